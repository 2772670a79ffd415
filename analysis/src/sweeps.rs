//! A work list for forward data flow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The position before the first sweep. Every number is behind it, so all go into the same sweep.
const START: (u32, u32) = (0, u32::MAX);

/// Gives out numbers in ascending sweeps. One that is added behind the sweep waits for the next, so
/// that a loop does not repeat all the loops within it.
pub(crate) struct Sweeps {
    queue: BinaryHeap<Reverse<(u32, u32)>>,
    is_queued: Vec<bool>,
    /// The sweep, and the number that it gave out last.
    current: (u32, u32),
}

impl Sweeps {
    pub fn new(limit: usize) -> Self {
        Self { queue: BinaryHeap::new(), is_queued: vec![false; limit], current: START }
    }

    pub fn push(&mut self, number: usize) {
        let (sweep, last) = self.current;
        if !std::mem::replace(&mut self.is_queued[number], true) {
            self.queue.push(Reverse((sweep + u32::from(number as u32 <= last), number as u32)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn pop(&mut self) -> Option<usize> {
        self.current = START;
        self.current = self.queue.pop()?.0;
        self.is_queued[self.current.1 as usize] = false;
        Some(self.current.1 as usize)
    }
}
