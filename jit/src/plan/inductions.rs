//! Splits an induction variable that advances alike in all threads into its start and a uniform
//! distance.
//!
//! A pointer that walks an array then costs one scalar addition in each iteration, and its accesses
//! keep their stride. If the loop's trip count has a known limit, the distance has one too, which
//! may prove the accesses to be in bounds.

use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Dominators, LoopForest};
use rustc_hash::FxHashMap;

use super::simple_loop::SimpleLoop;
use super::trip_count::last_iteration;
use crate::copy::Copier;
use crate::ir::{Function, Lanewise, Op, ThreadOp, Ty, Value, Variable};
use crate::pass_log::PassLog;

/// Chains of additions are followed this far.
const MAX_STEPS: usize = 16;

/// A phi of a loop's header, to which each iteration adds `steps`.
pub struct Induction {
    pub phi: Value,
    pub start: Value,
    steps: Vec<Value>,
    /// The sum of the steps, if it is a constant.
    pub step: Option<i64>,
    starts_per_thread: bool,
}

/// A new uniform variable that starts at 0, from which a loop's induction variables are computed.
struct Counter {
    variable: Variable,
    at_header: Value,
    /// What each iteration adds. If this is empty, the counter counts the iterations.
    steps: Vec<Value>,
}

pub fn split_inductions(function: Function, pass_log: PassLog) -> Function {
    let pass = pass_log.start("split-inductions");
    let loops = find_inductions(&function);
    if loops.is_empty() {
        pass.end(&function);
        return function;
    }
    let mut copier = Copier::whole(&function);
    let mut counters = FxHashMap::<BlockId, Vec<Counter>>::default();
    // A header is copied after the block that enters it, so its counters are set to 0 only at the
    // end.
    let mut entries = Vec::new();
    for (index, block) in BlockId::enumerate(&function.blocks) {
        copier.begin(index);
        let mut positions = FxHashMap::default();
        if let Some((simple, inductions, has_accesses)) = loops.get(&index) {
            let last =
                has_accesses.then(|| last_iteration(&mut copier, simple, inductions)).flatten();
            counters.insert(index, split(&mut copier, inductions, last, &mut positions));
        }
        for &value in &block.nodes {
            let Some(&position) = positions.get(&value) else {
                copier.copy(value);
                continue;
            };
            pass.remark(Action::Replaced, function.origin(value), || {
                format!(
                    "{} by its start plus a uniform distance",
                    pass_log.name(function.origin(value))
                )
            });
            copier.define(value, position);
        }
        for &to in block.terminator.targets().iter().filter(|to| loops.contains_key(to)) {
            match counters.get(&to) {
                Some(counters) => counters.iter().for_each(|counter| advance(&mut copier, counter)),
                None => entries.push((copier.builder.block, to)),
            }
        }
        copier.finish(index, |_| None);
    }
    let mut b = copier.builder;
    for (from, header) in entries {
        b.block = from;
        for counter in &counters[&header] {
            let zero = b.int(b[counter.at_header].ty, 0);
            b.set(counter.variable, zero);
        }
    }
    pass.finish(b)
}

/// Returns, by its header, each loop that gains from the split, its induction variables, and
/// whether it accesses memory.
fn find_inductions(function: &Function) -> FxHashMap<BlockId, (SimpleLoop, Vec<Induction>, bool)> {
    let cfg = function.cfg();
    let loops = LoopForest::new(&cfg);
    // An estimate is enough: the split never changes a result.
    let mut per_thread = vec![false; function.nodes.len()];
    for value in function.values() {
        per_thread[value.index()] =
            matches!(function[value].op, Op::Thread(ThreadOp::Index { .. } | ThreadOp::Atomic(..)))
                || function[value].args.iter().any(|arg| per_thread[arg.index()]);
    }
    let mut accesses = vec![false; loops.loops.len()];
    for node in function.values().map(|value| &function[value]) {
        if let (Op::Thread(ThreadOp::Load(..) | ThreadOp::Store(_)), Some(index)) =
            (node.op, loops.innermost(node.block))
        {
            accesses[index] = true;
        }
    }
    for (index, inner) in loops.loops.iter().enumerate().rev() {
        inner.parent.into_iter().for_each(|parent| accesses[parent] |= accesses[index]);
    }
    let describe = |simple: SimpleLoop| {
        let phis = function.phis(simple.header);
        let inductions: Vec<_> =
            phis.filter_map(|phi| induction(function, &simple, &per_thread, phi)).collect();
        let has_accesses = accesses[simple.index];
        let gains = |it: &Induction| it.starts_per_thread || (has_accesses && it.step.is_some());
        inductions.iter().any(gains).then_some((simple.header, (simple, inductions, has_accesses)))
    };
    SimpleLoop::all(function, &loops, &Dominators::of(&cfg))
        .into_iter()
        .filter_map(describe)
        .collect()
}

fn induction(
    function: &Function,
    simple: &SimpleLoop,
    per_thread: &[bool],
    phi: Value,
) -> Option<Induction> {
    let [start, mut next] = simple.inputs(function, phi);
    let ty = function[phi].ty;
    let mut steps = Vec::new();
    while next != phi {
        let mut operands: [_; 2] =
            function.operands(next, Lanewise::Add).filter(|_| steps.len() < MAX_STEPS)?;
        operands.sort_by_key(|&it| {
            (per_thread[it.index()], function.constant(it).is_none(), it == phi)
        });
        steps.push(Some(operands[0]).filter(|&step| !per_thread[step.index()] && step != phi)?);
        next = operands[1];
    }
    let sum =
        steps.iter().try_fold(0u64, |sum, &step| Some(sum.wrapping_add(function.constant(step)?)));
    let step = sum.map(|sum| ty.signed(sum));
    let starts_per_thread = per_thread[start.index()];
    (ty != Ty::Bool && !steps.is_empty()).then_some(Induction {
        phi,
        start,
        steps,
        step,
        starts_per_thread,
    })
}

/// Emits the values that replace the phis of a loop's header, and puts them in `positions`.
fn split(
    copier: &mut Copier,
    inductions: &[Induction],
    last_iteration: Option<u32>,
    positions: &mut FxHashMap<Value, Value>,
) -> Vec<Counter> {
    let mut counters = Vec::new();
    let mut by_step = FxHashMap::default();
    for Induction { phi, start, steps, step, starts_per_thread } in inductions {
        let ty = copier.source[*phi].ty;
        copier.builder.origin = copier.source.origin(*phi);
        let start = copier.read(*start);
        let b = &mut copier.builder;
        let mut counter = |ty: Ty, steps: &[Value]| {
            let variable = b.variable(ty, false);
            counters.push(Counter { variable, at_header: b.get(variable), steps: steps.into() });
            counters[counters.len() - 1].at_header
        };
        let distance = match (*step, last_iteration) {
            (Some(step), Some(last)) => {
                let iteration = *by_step.entry(None).or_insert_with(|| counter(Ty::I32, &[]));
                // The minimum never changes the value. It lets the range analysis see the limit, in
                // idle lanes too.
                let iteration = b.min_unsigned(iteration, i64::from(last));
                let iteration = b.resize(iteration, ty, false);
                b.mul(iteration, step)
            }
            _ if !starts_per_thread => continue,
            (Some(step), None) => {
                *by_step.entry(Some((ty, step))).or_insert_with(|| counter(ty, steps))
            }
            (None, _) => counter(ty, steps),
        };
        positions.insert(*phi, b.add(start, distance));
    }
    counters
}

/// Emits the increment of a counter at the end of a loop's latch.
fn advance(copier: &mut Copier, Counter { variable, at_header, steps }: &Counter) {
    let first = copier.builder.add(*at_header, i64::from(steps.is_empty()));
    let next = steps.iter().fold(first, |sum, &step| {
        let step = copier.read(step);
        copier.builder.add(sum, step)
    });
    copier.builder.set(*variable, next);
}
