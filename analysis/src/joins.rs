//! Finds where lanes that diverge at a branch reconverge.

use crate::{BlockId, Cfg, Dominators};

/// Returns the reconvergence point of each block, which is its immediate post-dominator.
///
/// Lanes that take a way out, such as an early `return` or a trap, have nothing to reconverge for,
/// so such edges do not count. Otherwise one of them would keep all the other lanes apart to the
/// end of the function.
pub fn join_points(cfg: &Cfg, is_way_out: impl Fn(BlockId) -> bool + Copy) -> Vec<Option<BlockId>> {
    let blocks = cfg.block_count();
    // Whether a block's edges to a way out count. They must for the last exit of a loop that has no
    // other.
    let mut keeps_way_out: Vec<_> =
        cfg.blocks().map(|block| cfg.successors(block).all(is_way_out)).collect();
    let mut reaches_end = vec![false; blocks];
    let ends = cfg.blocks().filter(|&block| keeps_way_out[block] && !is_way_out(block));
    let exits = cfg.reverse_postorder().into_iter().rev();
    let exits = exits.filter(|&block| cfg.successors(block).any(is_way_out));
    for seed in ends.chain(exits).collect::<Vec<_>>() {
        keeps_way_out[seed] |= !reaches_end[seed];
        let mut pending = vec![seed];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut reaches_end[block], true) {
                pending.extend(cfg.predecessors(block));
            }
        }
    }

    let pruned = Cfg::new(
        blocks,
        cfg.edges().filter(|&(block, next)| keeps_way_out[block] || !is_way_out(next)),
    );
    let post_dominators = Dominators::post(&pruned);
    cfg.blocks().map(|block| post_dominators.immediate(block)).collect()
}
