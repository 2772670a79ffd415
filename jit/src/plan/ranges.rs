//! Index-set splitting for the thread loop.
//!
//! The block's threads are split into ranges in each of which a test such as `tid < stride` has one
//! outcome. Each range gets a loop of its own, without those tests.

use std::ops::Range;

use ptxrun_analysis::hooks::Action;

use super::tables::ThreadTables;
use super::{Routine, Tier};
use crate::copy::rewrite;
use crate::ir::{Function, Home, Lanewise, Op, ThreadOp, Ty, Value};
use crate::pass_log::PassLog;
use crate::specialise::Budget;

const MAX_RANGES: usize = 4;
/// The budget for all copies together.
const BUDGET: Budget = Budget { general: 300, specialised: 1200 };

/// Returns a copy of the segment for each range of threads.
pub fn split_threads(
    routine: &Routine,
    segment: Function,
    pass_log: PassLog,
) -> Vec<(Range<u32>, Function)> {
    let lanes = routine.lanes;
    let threads = (routine.shape.volume() as u32).next_multiple_of(routine.lanes);
    if routine.tier == Tier::General || routine.strips().is_some() {
        return vec![(0..threads, segment)];
    }
    let tables = ThreadTables::new(&segment, 0..threads);
    let nodes = BUDGET.nodes(routine.known.as_ref());
    let most = MAX_RANGES.min(nodes / segment.values().count().max(1));
    let mut cuts = vec![0, threads];
    let mut tests = Vec::new();
    let is_test = |value: Value| {
        matches!(segment[value].op, Op::Lanewise(Lanewise::Less { .. } | Lanewise::Equal))
    };
    for test in segment.values().filter(|&value| is_test(value)) {
        let Some(table) = tables.of(test) else { continue };
        let outcomes: Vec<_> = table.chunks(lanes as usize).map(common_outcome).collect();
        let changes =
            (1..outcomes.len()).filter(|&vector| outcomes[vector] != outcomes[vector - 1]);
        let mut more: Vec<_> =
            changes.map(|vector| vector as u32 * lanes).chain(cuts.iter().copied()).collect();
        more.sort_unstable();
        more.dedup();
        if more.len() <= most + 1 && outcomes.iter().any(Option::is_some) {
            cuts = more;
            tests.push((test, outcomes));
        }
    }
    if tests.is_empty() {
        drop(tables);
        return vec![(0..threads, segment)];
    }
    let copy = |mut range: Range<u32>| {
        let pass = pass_log.start("split-threads");
        pass.remark(Action::Created, segment[tests[0].0].origin, || {
            format!("a loop for the threads {range:?}")
        });
        let function = pass.finish(rewrite(&segment, |b, value| match segment[value].op {
            Op::Thread(ThreadOp::Index { .. }) => Some(b.thread_index(range.clone())),
            _ => {
                let (_, outcomes) = tests.iter().find(|&&(test, _)| test == value)?;
                Some(b.bits(Ty::Bool, outcomes[(range.start / lanes) as usize]?))
            }
        }));
        if !function.values().any(|value| is_work(function[value].op)) {
            range.end = range.start + lanes;
        }
        (range, function)
    };
    cuts.windows(2).map(|pair| copy(pair[0]..pair[1])).collect()
}

fn common_outcome(lanes: &[u64]) -> Option<u64> {
    lanes.iter().all(|&lane| lane == lanes[0]).then_some(lanes[0])
}

/// Whether every thread must run this operation. A value that is kept once for the block can be
/// saved by any vector.
pub fn is_work(op: Op) -> bool {
    match op {
        Op::Thread(ThreadOp::Save(slot)) => !matches!(slot.home, Home::Block { .. }),
        op => op.has_effect(),
    }
}
