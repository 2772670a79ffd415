//! Where lanes that part at a branch meet again.

use std::ops::Range;

use ptxrun_analysis::{BlockId, Cfg};
use ptxrun_machine::program::{Function, Operation};

/// For each basic block, the start of the block where the lanes that part at its end meet.
pub fn join_points(function: &Function, blocks: &[Range<u32>], cfg: &Cfg) -> Vec<Option<u32>> {
    let is_way_out = |block: BlockId| {
        let last = &function.body[blocks[block].end as usize - 1];
        let lone_trap =
            matches!(last.operation, Operation::Trap) && cfg.predecessors(block).count() == 1;
        cfg.successors(block).next().is_none() && (blocks[block].len() == 1 || lone_trap)
    };
    let joins = ptxrun_analysis::join_points(cfg, is_way_out);
    joins.into_iter().map(|join| join.map(|join| blocks[join].start)).collect()
}
