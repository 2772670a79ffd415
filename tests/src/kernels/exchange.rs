//! Converged lanes that pass data to each other through memory, with no barrier and no `volatile`.

use super::{Kernel, emit};

impl Kernel {
    /// `%mailbox` has a word for each thread of the block, which only its warp uses.
    pub fn exchange(&mut self) {
        let partner = self.partner();
        let (space, base) = match self.is_tiled || self.dice.percent(50) {
            true => ("global", "%mailbox".into()),
            false => ("shared", self.temporary("%d", "mov.u64", "mailbox")),
        };
        let is_generic = self.dice.percent(20);
        let base = if is_generic {
            self.temporary("%d", &format!("cvta.{space}.u64"), &base)
        } else {
            base
        };
        let prefix = if is_generic { String::new() } else { format!(".{space}") };
        let own = self.temporary("%d", "mad.wide.u32", &format!("%rank, 4, {base}"));
        let other = self.temporary("%d", "mad.wide.u32", &format!("{partner}, 4, {base}"));
        if space == "shared" || self.dice.percent(50) {
            emit!(self, "st{prefix}.u32 [{own}], {};", self.register());
        }
        let (from, to) = if self.dice.percent(50) { (own, other) } else { (other, own) };
        let passed = self.variable();
        emit!(self, "ld{prefix}.u32 {passed}, [{from}];");
        self.arithmetic();
        let guard = self.guard();
        emit!(self, "{guard}st{prefix}.u32 [{to}], {passed};");
        if self.dice.percent(50) {
            emit!(self, "ld{prefix}.u32 {}, [{from}];", self.variable());
        }
    }

    /// The rank of another thread of the warp, if there is one. No two threads get the same.
    fn partner(&mut self) -> String {
        let bits = match self.is_tiled {
            true => self.dice.below(1 << self.tile_width.trailing_zeros().min(5)),
            false => self.dice.below(32),
        };
        let bits = match self.is_tiled || self.dice.percent(70) {
            true => bits.to_string(),
            false => self.temporary("%t", "and.b32", &format!("{}, 31", self.uniform_register())),
        };
        let partner = self.temporary("%t", "xor.b32", &format!("%rank, {bits}"));
        if !self.threads.is_multiple_of(32) {
            let is_missing =
                self.temporary("%p", "setp.ge.u32", &format!("{partner}, {}", self.threads));
            emit!(self, "@{is_missing} mov.u32 {partner}, %rank;");
        }
        partner
    }
}
