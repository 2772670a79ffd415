//! An observer's state for each resident block.

use ptxrun_machine::launch::Dim3;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct PerBlock<T> {
    /// That of the block that runs.
    pub current: T,
    owner: Option<Dim3>,
    others: FxHashMap<Dim3, T>,
}

impl<T: Default> PerBlock<T> {
    /// For `block_resumed`. A new block gets a default state, or what a finished one has left.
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

    /// For `block_finished`.
    pub fn finish(&mut self) {
        self.owner = None;
    }

    pub fn get(&self, block: Dim3) -> Option<&T> {
        if self.owner == Some(block) { Some(&self.current) } else { self.others.get(&block) }
    }
}
