//! Finds which threads may run a block, and which blocks may run in the same *phase*, the time
//! between two barriers.

use std::cell::OnceCell;

use fixedbitset::FixedBitSet;
use ptxrun_analysis::BlockId;
use ptxrun_machine::WARP_SIZE;

use crate::ir::{Function, Lanewise, Terminator, Value};
use crate::plan::ThreadTables;

/// Conditions are taken apart to this depth.
const MAX_DEPTH: u32 = 4;

pub struct Phases<'a> {
    function: &'a Function,
    /// For each block, the phases that it is in.
    membership: Vec<FixedBitSet>,
    /// For each block, those that can follow it in a phase.
    later: Vec<OnceCell<FixedBitSet>>,
}

impl<'a> Phases<'a> {
    pub fn new(function: &'a Function) -> Self {
        let count = function.blocks.len();
        let resumes = function
            .blocks
            .iter()
            .filter(|block| matches!(block.terminator, Terminator::Suspend(..)));
        let starts = std::iter::once(BlockId::ENTRY)
            .chain(resumes.map(|block| block.terminator.targets()[0]));
        let mut phases =
            Self { function, membership: Vec::new(), later: vec![OnceCell::new(); count] };
        let mut membership = vec![FixedBitSet::new(); count];
        for (phase, start) in starts.enumerate() {
            phases
                .after(start)
                .ones()
                .map(BlockId::new)
                .chain([start])
                .for_each(|block| membership[block].grow_and_insert(phase));
        }
        phases.membership = membership;
        phases
    }

    pub fn share_one(&self, a: BlockId, b: BlockId) -> bool {
        !self.membership[a].is_disjoint(&self.membership[b])
    }

    /// The blocks that a thread may run after this one, before its next barrier.
    pub fn after(&self, block: BlockId) -> &FixedBitSet {
        self.later[block].get_or_init(|| {
            let mut found = FixedBitSet::with_capacity(self.later.len());
            let mut work = vec![block];
            while let Some(from) = work.pop() {
                let terminator = &self.function.blocks[from].terminator;
                if !matches!(terminator, Terminator::Suspend(..)) {
                    work.extend(terminator.targets().iter().filter(|&&to| !found.put(to.index())));
                }
            }
            found
        })
    }
}

/// Returns, for each block and warp, the mask of the lanes that tests of the thread index let
/// through.
pub fn possible_lanes(function: &Function, tables: &ThreadTables, threads: usize) -> Vec<Vec<u32>> {
    let mut lanes = vec![vec![0; threads.div_ceil(WARP_SIZE)]; function.blocks.len()];
    lanes[BlockId::ENTRY] = masks(&vec![1; threads], true);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (from, block) in BlockId::enumerate(&function.blocks) {
            for (side, &to) in block.terminator.targets().iter().enumerate() {
                let mut passing = lanes[from].clone();
                if let Some(condition) = block.terminator.condition() {
                    narrow(function, tables, (condition, side == 0), MAX_DEPTH, &mut passing);
                }
                for (known, passing) in lanes[to].iter_mut().zip(passing) {
                    changed |= to <= from && passing & !*known != 0;
                    *known |= passing;
                }
            }
        }
    }
    lanes
}

/// Clears the lanes in which `condition` cannot equal `holds`.
fn narrow(
    function: &Function,
    tables: &ThreadTables,
    (condition, holds): (Value, bool),
    depth: u32,
    lanes: &mut [u32],
) {
    if let Some(table) = tables.of(condition) {
        return lanes.iter_mut().zip(masks(table, holds)).for_each(|(lanes, mask)| *lanes &= mask);
    }
    let Some(depth) = depth.checked_sub(1) else { return };
    let parts = function.operands::<2>(condition, if holds { Lanewise::And } else { Lanewise::Or });
    let opposite = function.complement(condition).map(|opposite| (opposite, !holds));
    for part in parts.into_iter().flatten().map(|part| (part, holds)).chain(opposite) {
        narrow(function, tables, part, depth, lanes);
    }
}

fn masks(table: &[u64], holds: bool) -> Vec<u32> {
    let mask = |warp: &[u64]| {
        warp.iter().rfold(0, |mask, &bit| mask << 1 | u32::from((bit != 0) == holds))
    };
    table.chunks(WARP_SIZE).map(mask).collect()
}
