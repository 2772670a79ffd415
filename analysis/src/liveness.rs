//! Which values may still be read at the start of each block.

use crate::{BlockId, Cfg};

#[derive(Clone, Debug)]
pub struct Liveness {
    live_in: Vec<Vec<usize>>,
}

impl Liveness {
    /// `reads` has a `(value, block)` pair for each block that reads a value before it writes it,
    /// and `writes(value, block)` tells whether a block writes it at all. SSA is not needed; in
    /// SSA, a phi reads each input at the end of the block that it comes from.
    pub fn new(
        cfg: &Cfg,
        mut reads: Vec<(usize, BlockId)>,
        writes: impl Fn(usize, BlockId) -> bool,
    ) -> Self {
        reads.sort_unstable();
        let mut live_in = vec![Vec::new(); cfg.block_count()];
        let mut work = Vec::new();
        for (value, block) in reads {
            work.push(block);
            while let Some(block) = work.pop() {
                if live_in[block].last() != Some(&value) {
                    live_in[block].push(value);
                    work.extend(cfg.predecessors(block).filter(|&from| !writes(value, from)));
                }
            }
        }
        Self { live_in }
    }

    /// Returns the values that are live at the start of a block, in ascending order.
    pub fn live_in(&self, block: BlockId) -> &[usize] {
        &self.live_in[block]
    }
}
