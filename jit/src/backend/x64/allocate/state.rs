//! Which values the registers hold at one point of the code.

use crate::backend::x64::inst::{Physical, Virtual, members};

#[derive(Clone)]
pub struct State {
    holders: [Virtual; 64],
    /// A bit for each register that holds a value.
    pub taken: u64,
    /// A bit for each register whose value is in its slot too.
    pub clean: u64,
}

impl State {
    pub const EMPTY: Self = Self { holders: [Virtual(0); 64], taken: 0, clean: 0 };

    pub fn holder(&self, register: Physical) -> Virtual {
        self.holders[usize::from(register.0)]
    }

    pub fn held(&self) -> impl Iterator<Item = (Physical, Virtual)> + '_ {
        members(self.taken).map(|register| (register, self.holder(register)))
    }

    pub fn find(&self, value: Virtual) -> Option<Physical> {
        members(self.taken).find(|&register| self.holder(register) == value)
    }

    pub fn is_clean(&self, register: Physical) -> bool {
        self.clean & register.bit() != 0
    }

    pub fn put(&mut self, register: Physical, value: Virtual, is_clean: bool) {
        self.holders[usize::from(register.0)] = value;
        self.taken |= register.bit();
        self.clean = self.clean & !register.bit() | u64::from(is_clean) << register.0;
    }

    pub fn free(&mut self, register: Physical) {
        self.taken &= !register.bit();
    }
}
