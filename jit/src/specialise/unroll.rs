//! Fully unrolls loops with a constant trip count. In a reduction tree, a scan or a sorting
//! network, the stride of each iteration then is a constant, which reveals the pattern of its
//! accesses.

use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Dominators, LoopForest};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Budget, Known};
use crate::copy::Copier;
use crate::ir::{Float, Node};
use crate::ir::{Function, Lanewise, Op, Terminator, ThreadOp, Value, fold};
use crate::pass_log::PassLog;
use crate::plan::{SimpleLoop, into_lcssa};

const MAX_ITERATIONS: usize = 16;
const MIN_BLOCKED_SUMS: usize = 8;
const MAX_NESTING: usize = 3;
const MAX_EXPRESSION_DEPTH: u32 = 12;

/// The most nodes that all iterations may have together. A loop that merely counts has a lower
/// limit, since it saves little more than its own overhead.
const MAX_NODES: usize = 2500;
const MAX_NODES_IF_IT_COUNTS: usize = 400;
const MAX_PRODUCT_NODES: usize = 3500;
/// The budget for the whole function.
const BUDGET: Budget = Budget { general: 1000, specialised: 8000 };

pub fn unroll(mut function: Function, known: Option<&Known>, pass_log: PassLog) -> Function {
    let has_products = function.block_ids().any(|block| is_product(&function, block));
    let most = if has_products { BUDGET.specialised } else { BUDGET.nodes(known) };
    for _ in 0..MAX_NESTING {
        if function.values().count() >= most || LoopForest::new(&function.cfg()).loops.is_empty() {
            break;
        }
        let (source, flow) = into_lcssa(function);
        let loops = &flow.tree.loops;
        let dominators = Dominators::of(&flow.cfg);
        let mut room = most.saturating_sub(source.values().count());
        // The loops to unroll are kept by header. An inner loop waits for the next pass, since its
        // trip count may follow from the outer one's counter.
        let mut chosen = FxHashMap::default();
        for simple in SimpleLoop::all(&source, loops, &dominators) {
            let is_inner = loops
                .enclosing(simple.header)
                .any(|it| chosen.contains_key(&loops.loops[it].headers[0]));
            let mut blocks = loops.blocks(simple.index).to_vec();
            if !is_inner
                && let Some(iterations) =
                    worthwhile_trip_count(&source, &simple, &blocks, &mut room)
            {
                blocks.sort_unstable();
                chosen.insert(simple.header, (blocks, iterations));
            }
        }
        if chosen.is_empty() {
            return source;
        }
        function = copy_iterations(&source, &chosen, pass_log);
    }
    function
}

/// Whether a block has matrix instructions, or is a step of a register-blocked product. The steps of
/// either gain much from being in one block, where they are fused or tiled.
fn is_product(function: &Function, block: BlockId) -> bool {
    let nodes = function.blocks[block].nodes.iter().map(|&value| &function[value]);
    let starts_sum = |node: &&Node| {
        node.op == Op::Lanewise(Lanewise::Float(Float::Fma)) && function[node.args[2]].op == Op::Phi
    };
    nodes.clone().filter(starts_sum).count() >= MIN_BLOCKED_SUMS
        || nodes.into_iter().any(|node| matches!(node.op, Op::Thread(ThreadOp::Matrix(..))))
}

fn worthwhile_trip_count(
    function: &Function,
    simple: &SimpleLoop,
    blocks: &[BlockId],
    room: &mut usize,
) -> Option<usize> {
    let (iterations, only_counts) = trip_count(function, simple)?;
    let has_barrier = blocks
        .iter()
        .any(|&block| matches!(function.blocks[block].terminator, Terminator::Suspend(..)));
    let limit = match (only_counts, has_barrier) {
        (false, _) => MAX_NODES,

        (true, false) if blocks.iter().any(|&block| is_product(function, block)) => {
            MAX_PRODUCT_NODES
        }
        (true, false) => MAX_NODES_IF_IT_COUNTS,
        (true, true) => 0,
    };
    let all: usize = blocks.iter().map(|&block| function.blocks[block].nodes.len()).sum();
    let nodes = all - function.phis(simple.header).count();
    *room = room
        .checked_sub((iterations - 1) * nodes)
        .filter(|_| iterations == 1 || iterations * nodes <= limit)?;
    Some(iterations)
}

/// Finds the trip count, by interpreting the part of the loop that is constant. Also returns
/// whether the loop only ever adds constants to its counters.
fn trip_count(function: &Function, simple: &SimpleLoop) -> Option<(usize, bool)> {
    let phis = || function.phis(simple.header).map(|phi| (phi, simple.inputs(function, phi)));
    let mut known: FxHashMap<_, _> =
        phis().map(|(phi, [start, _])| (phi, function.constant(start))).collect();
    let mut only_counts = true;
    for iteration in 1..=MAX_ITERATIONS {
        let mut values = known.clone();
        let mut value_of = |value: Value| evaluate(function, &mut values, value, 0);
        if simple.tests.iter().any(|&(test, goes_on)| value_of(test) == Some((!goes_on).into())) {
            return Some((iteration, only_counts));
        }
        for (phi, [_, next]) in phis() {
            let counts = function.with_constant(next, Lanewise::Add).is_some()
                || function.constant(next).is_some();
            only_counts &= counts || value_of(next).is_none();
            known.insert(phi, value_of(next));
        }
    }
    None
}

fn evaluate(
    function: &Function,
    values: &mut FxHashMap<Value, Option<u64>>,
    value: Value,
    depth: u32,
) -> Option<u64> {
    let node = &function[value];
    let Op::Lanewise(op) = node.op else {
        return function.constant(value).or_else(|| *values.get(&value)?);
    };
    if !values.contains_key(&value) && depth < MAX_EXPRESSION_DEPTH {
        let operands: Option<SmallVec<[u64; 3]>> =
            node.args.iter().map(|&arg| evaluate(function, values, arg, depth + 1)).collect();
        values.insert(
            value,
            operands.and_then(|operands| fold(op, function[node.args[0]].ty, node.ty, &operands)),
        );
    }
    *values.get(&value)?
}

fn copy_iterations(
    source: &Function,
    chosen: &FxHashMap<BlockId, (Vec<BlockId>, usize)>,
    pass_log: PassLog,
) -> Function {
    let pass = pass_log.start("unroll");
    let mut copier = Copier::whole(source);
    let mut is_copied = vec![false; source.blocks.len()];
    for block in source.block_ids() {
        let Some((blocks, iterations)) = chosen.get(&block) else {
            if !is_copied[block] {
                copier.body(block);
                copier.finish(block, |_| None);
            }
            continue;
        };
        let origin = blocks
            .iter()
            .rev()
            .find_map(|&it| source[source.blocks[it].terminator.condition()?].origin);
        pass.remark(Action::Replaced, origin, || format!("a loop by its {iterations} rounds"));
        // The iteration after the last is left unreachable, since constant folding decides the exit
        // test.
        for _ in 0..*iterations {
            let next_iteration = copier.builder.new_block();
            for &inside in blocks {
                copier.body(inside);
                copier.finish(inside, |to| (to == block).then_some(next_iteration));
                is_copied[inside] = true;
            }
            copier.repeat(blocks, next_iteration);
        }
    }
    pass.finish(copier.builder)
}
