//! Tracks which bytes of a warp's local memory, its threads' stacks, hold a defined value.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Origin;

#[derive(Clone, Default)]
pub struct Local {
    /// For each address, the mask of the lanes in which it is defined. It grows as the stack is
    /// written.
    defined: Vec<u32>,
    /// The origin of each undefined value that was stored, by word and lane.
    copies: FxHashMap<(u64, usize), Origin>,
}

impl Local {
    /// Makes these lanes' stacks undefined from `start` up, for a new frame.
    pub fn forget_from(&mut self, start: u64, lanes: u32) {
        self.defined.iter_mut().skip(start as usize).for_each(|defined| *defined &= !lanes);
        self.copies.retain(|&(word, lane), _| word < start / 4 || lanes >> lane & 1 == 0);
    }

    /// Returns the lanes in which this byte is undefined.
    pub fn undefined(&self, address: u64) -> u32 {
        !self.defined.get(address as usize).unwrap_or(&0)
    }

    pub fn origin(&self, address: u64, lane: usize) -> Option<Origin> {
        self.copies.get(&(address / 4, lane)).copied()
    }

    pub fn define(&mut self, bytes: Range<u64>, lanes: u32) {
        let bytes = bytes.start as usize..bytes.end as usize;
        self.defined.resize(bytes.end.max(self.defined.len()), 0);
        self.defined[bytes].iter_mut().for_each(|defined| *defined |= lanes);
    }

    /// Marks a byte that a lane has just stored as holding an undefined value.
    pub fn undefine(&mut self, address: u64, lane: usize, origin: Origin) {
        self.defined[address as usize] &= !(1 << lane);
        self.copies.insert((address / 4, lane), origin);
    }
}
