//! Finds where lanes that diverge at a branch reconverge.

use std::ops::Range;

use ptxrun_analysis::{BlockId, Cfg};
use ptxrun_machine::program::{Function, Operation};

/// Returns, for each basic block, the instruction at which lanes that diverge at its end
/// reconverge.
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
