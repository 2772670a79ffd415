//! Which multiprocessor each resident block is on, for a kernel that reads `%smid`.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Programs index scratch memory by `%smid`, so no multiprocessor may hold more blocks than its occupancy.
pub struct Residency {
    occupancy: usize,
    /// The linear indices of the blocks on each multiprocessor.
    blocks: Mutex<Vec<Vec<u64>>>,
}

impl Residency {
    pub fn new(multiprocessors: u32, occupancy: usize) -> Self {
        Self { occupancy, blocks: Mutex::new(vec![Vec::new(); multiprocessors as usize]) }
    }

    fn blocks(&self) -> MutexGuard<'_, Vec<Vec<u64>>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks go round the multiprocessors, and pass over those that are full. Some one must have room.
    pub fn admit(&self, block: u64) {
        let mut blocks = self.blocks();
        let due = (block % blocks.len() as u64) as usize;
        let (earlier, later) = blocks.split_at_mut(due);
        let free = later.iter_mut().chain(earlier).find(|residents| residents.len() < self.occupancy);
        free.expect("no more blocks are resident than the device holds").push(block);
    }

    pub fn retire(&self, block: u64) {
        self.blocks().iter_mut().for_each(|residents| residents.retain(|&other| other != block));
    }

    pub fn multiprocessor_of(&self, block: u64) -> Option<u32> {
        self.blocks().iter().position(|residents| residents.contains(&block)).map(|index| index as u32)
    }
}
