//! Global code motion (after Click, 1995): gives each live pure node its block, and drops the dead.
//!
//! A node leaves the loops that it can, and sinks into the conditional code that needs it.
//! Otherwise it keeps the source's order, which has the fewest values live at once.

use ptxrun_analysis::{BlockId, Dominators, LoopForest};

use crate::ir::{Function, Op, ThreadOp, Value, VectorOp};

pub fn schedule_nodes(function: &mut Function) {
    let cfg = function.cfg();
    let dominators = Dominators::of(&cfg);
    let post = Dominators::post(&cfg);
    let loops = LoopForest::new(&cfg);
    let live = find_live(function);
    let values = || (0..live.len() as u32).map(Value).filter(|value| live[value.index()]);

    // This is Click's early schedule: the first block in which all operands exist. Operands have
    // lower numbers than their users, except for phis.
    let mut earliest = vec![BlockId::ENTRY; live.len()];
    for value in values() {
        let node = &function[value];
        let later = |a: BlockId, b: BlockId| if dominators.dominates(a, b) { b } else { a };
        earliest[value.index()] = match node.op.is_pure() {
            true => node.args.iter().map(|arg| earliest[arg.index()]).fold(BlockId::ENTRY, later),
            false => node.block,
        };
    }

    // This is the late schedule: the last block that dominates all uses.
    let mut latest: Vec<Option<BlockId>> = vec![None; live.len()];
    let note_use = |latest: &mut [Option<BlockId>], (value, block): (Value, BlockId)| {
        latest[value.index()] = dominators.common(block, latest[value.index()].unwrap_or(block));
    };
    let pinned = values().filter(|&value| !function[value].op.is_pure());
    pinned
        .flat_map(|value| function.reads(value))
        .chain(function.conditions())
        .for_each(|used| note_use(&mut latest, used));

    // This finds the last block before each loop, to which its invariants are hoisted.
    let before: Vec<_> = (loops.loops.iter().enumerate())
        .map(|(index, it)| {
            let mut above =
                std::iter::successors(Some(it.headers[0]), |&block| dominators.immediate(block));
            above.find(|&block| !loops.contains(index, block))
        })
        .collect();

    for value in values().rev() {
        let Some(mut best) = latest[value.index()].filter(|_| function[value].op.is_pure()) else {
            continue;
        };
        let home = function[value].block;
        let first = earliest[value.index()];
        let stays = function.blocks[best].cold || matches!(function[value].op, Op::Const(_));
        let mut block = best;
        while !stays
            && block != first
            && (loops.depth(best) > 0 || dominators.dominates(home, block))
        {
            // A node gains from moving above its original block only if it leaves a loop.
            let own_loop = loops.innermost(best).filter(|&it| loops.contains(it, block));
            let above = match own_loop {
                Some(index) if !dominators.dominates(home, block) => before[index],
                _ => dominators.immediate(block),
            };
            let Some(above) = above.filter(|&above| dominators.dominates(first, above)) else {
                break;
            };
            block = above;
            let same_loop = loops.innermost(block) == loops.innermost(best);
            let leaves_loop = !same_loop && loops.within_loops_of(best, block);
            if leaves_loop
                || (same_loop && post.dominates(best, block) && dominators.dominates(home, block))
            {
                best = block;
            }
        }
        function.nodes[value.index()].block = best;
        function.reads(value).for_each(|used| note_use(&mut latest, used));
    }

    function.placed = true;
    let mut lists = vec![Vec::new(); function.blocks.len()];
    values().for_each(|value| lists[function[value].block].push(value));
    let mut state = vec![Visit::InOrder; live.len()];
    for (block, mut list) in BlockId::enumerate(lists) {
        list.sort_by_key(|&value| function[value].op != Op::Phi);
        function.blocks[block].nodes = order(function, block, &list, &mut state);
    }
}

pub fn find_live(function: &Function) -> Vec<bool> {
    let mut live = vec![false; function.nodes.len()];
    let effects = function.values().filter(|&value| function[value].op.has_effect());
    let mut work: Vec<_> =
        effects.chain(function.blocks.iter().filter_map(|b| b.terminator.condition())).collect();
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            work.extend(&function[value].args);
        }
    }
    live
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    InOrder,
    BeforeFirstUse,
}

/// Orders the nodes of a block. One that takes a register without freeing any is delayed until it
/// is needed.
fn order(function: &Function, block: BlockId, list: &[Value], visits: &mut [Visit]) -> Vec<Value> {
    let can_wait = |value: Value| match function[value].op {
        Op::ReadOnly(layout) => layout.stride != 0,
        Op::Thread(op @ ThreadOp::Restore(_)) => Op::Thread(op).is_pure(),
        Op::Vector(VectorOp::Splat) => {
            !matches!(function[function[value].args[0]].op, Op::Vector(VectorOp::Read(_)))
        }
        _ => false,
    };
    let local_operands = |value: Value| {
        let args = if function[value].op == Op::Phi { &[][..] } else { &function[value].args[..] };
        args.iter().copied().filter(move |&arg| function[arg].block == block)
    };
    for arg in list.iter().flat_map(|&value| local_operands(value)).filter(|&arg| can_wait(arg)) {
        visits[arg.index()] = Visit::BeforeFirstUse;
    }
    let in_order: Vec<_> =
        list.iter().copied().filter(|value| visits[value.index()] == Visit::InOrder).collect();
    let mut ordered = Vec::with_capacity(list.len());
    for value in in_order {
        for arg in local_operands(value) {
            if std::mem::replace(&mut visits[arg.index()], Visit::InOrder) == Visit::BeforeFirstUse
            {
                ordered.push(arg);
            }
        }
        ordered.push(value);
    }
    ordered
}
