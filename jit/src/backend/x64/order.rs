//! Orders the blocks for the register allocator and the emitter.

use ptxrun_analysis::{BlockId, LoopForest};
use smallvec::SmallVec;

use crate::ir::Function;

/// Returns a reverse postorder in which each loop is contiguous, and a slow path comes before the
/// code that it joins. The values that only it needs then die early.
pub fn order_blocks(function: &Function, loops: &LoopForest) -> Vec<BlockId> {
    let mut ranks = vec![0; function.blocks.len()];
    let mut is_seen = vec![false; function.blocks.len()];
    let mut left = function.blocks.len();
    let mut stack = vec![(BlockId::ENTRY, false)];
    while let Some((block, is_done)) = stack.pop() {
        if is_done {
            left -= 1;
            ranks[block] = left;
        } else if !std::mem::replace(&mut is_seen[block], true) {
            let mut targets =
                SmallVec::<[_; 2]>::from_slice(function.blocks[block].terminator.targets());
            targets.sort_by_key(|&to| (!function.blocks[to].cold, to));
            stack.push((block, true));
            stack.extend(targets.into_iter().map(|to| (to, false)));
        }
    }
    let first_rank = |index: usize| loops.loops[index].headers.iter().map(|&it| ranks[it]).min();
    let path = |&block: &BlockId| {
        let mut path: SmallVec<[_; 4]> = loops.enclosing(block).filter_map(first_rank).collect();
        path.reverse();
        path.push(ranks[block]);
        path
    };
    let mut order: Vec<_> = function.block_ids().filter(|&block| is_seen[block]).collect();
    order.sort_by_cached_key(path);
    order
}
