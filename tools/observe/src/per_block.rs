//! Keeps an observer's state for each resident thread block.

use ptxrun_machine::launch::Dim3;
use rustc_hash::FxHashMap;

/// One `T` for each resident thread block. That of the running block is reached without a look-up.
#[derive(Clone, Default)]
pub struct PerBlock<T> {
    /// The state of the block that is running.
    pub current: T,
    owner: Option<Dim3>,
    others: FxHashMap<Dim3, T>,
}

impl<T: Default> PerBlock<T> {
    /// Switches to a block's state, as `block_resumed` should. A new block gets the default, or
    /// what a finished one has left, so the observer must reset it.
    #[inline]
    pub fn resume(&mut self, block: Dim3) {
        let previous = self.owner.replace(block);
        if previous == Some(block) {
            return;
        }
        if let Some(previous) = previous {
            self.others.insert(previous, std::mem::take(&mut self.current));
        }
        if let Some(state) = self.others.remove(&block) {
            self.current = state;
        }
    }

    /// Frees the running block's state for reuse, as `block_finished` should.
    pub fn finish(&mut self) {
        self.owner = None;
    }

    pub fn get(&self, block: Dim3) -> Option<&T> {
        if self.owner == Some(block) { Some(&self.current) } else { self.others.get(&block) }
    }
}
