//! Which bytes of a warp's stacks hold a value.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Origin;

#[derive(Clone, Default)]
pub struct Local {
    /// By address, a bit for each lane. It grows as the stack is written.
    defined: Vec<u32>,
    /// By word and lane, where a copy of an undefined value came from.
    copies: FxHashMap<(u64, usize), Origin>,
}

impl Local {
    /// A new frame starts at this address.
    pub fn forget_from(&mut self, start: u64, lanes: u32) {
        self.defined.iter_mut().skip(start as usize).for_each(|defined| *defined &= !lanes);
        self.copies.retain(|&(word, lane), _| word < start / 4 || lanes >> lane & 1 == 0);
    }

    /// The lanes in which this byte is undefined.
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

    /// The byte has just been written.
    pub fn undefine(&mut self, address: u64, lane: usize, origin: Origin) {
        self.defined[address as usize] &= !(1 << lane);
        self.copies.insert((address / 4, lane), origin);
    }
}
