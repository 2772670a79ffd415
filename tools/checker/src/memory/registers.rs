//! Which bits of a warp's registers are undefined. Mostly none is, and then nothing is kept.

use ptxrun_machine::program::{Operand, Register};
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::Origin;

/// One lane's undefined bits.
#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub bits: u64,
    pub origin: Origin,
}

#[derive(Clone, Default)]
struct Row {
    lanes: u32,
    /// Kept for reuse once no lane needs them.
    taints: Option<Box<[Taint; WARP_SIZE]>>,
}

/// A lane is in one call at each depth, so the depth names its registers.
#[derive(Clone, Default)]
pub struct Registers {
    calls: Vec<Vec<Row>>,
    tainted_rows: usize,
}

impl Registers {
    #[inline]
    pub fn are_clean(&self) -> bool {
        self.tainted_rows == 0
    }

    #[inline]
    pub fn lanes(&self, depth: usize, operand: Operand) -> u32 {
        self.row(depth, operand).map_or(0, |row| row.lanes)
    }

    pub fn get(&self, depth: usize, operand: Operand, lane: usize) -> Option<Taint> {
        Some(
            self.row(depth, operand).filter(|row| row.lanes >> lane & 1 != 0)?.taints.as_ref()?
                [lane],
        )
    }

    #[inline]
    pub fn clean(&mut self, depth: usize, register: Register, lanes: u32) {
        let row = self.calls.get_mut(depth).and_then(|rows| rows.get_mut(register.0 as usize));
        if let Some(row) = row.filter(|row| row.lanes != 0) {
            row.lanes &= !lanes;
            self.tainted_rows -= usize::from(row.lanes == 0);
        }
    }

    /// These lanes have left the calls from this depth on.
    pub fn leave(&mut self, depth: usize, lanes: u32) {
        for depth in depth..if self.are_clean() { 0 } else { self.calls.len() } {
            (0..self.calls[depth].len() as u32)
                .for_each(|register| self.clean(depth, Register(register), lanes));
        }
    }

    pub fn set(&mut self, depth: usize, register: Register, lanes: u32, taint: Taint) {
        if taint.bits == 0 || lanes == 0 {
            return self.clean(depth, register, lanes);
        }
        self.calls.resize_with(self.calls.len().max(depth + 1), Vec::new);
        let rows = &mut self.calls[depth];
        let index = register.0 as usize;
        rows.resize_with(rows.len().max(index + 1), Row::default);
        let row = &mut rows[index];
        self.tainted_rows += usize::from(row.lanes == 0);
        row.lanes |= lanes;
        let taints = row.taints.get_or_insert_default();
        lanes_of(lanes).for_each(|lane| taints[lane] = taint);
    }

    /// Each place is a depth and what is there.
    pub fn copy(
        &mut self,
        (depth, target): (usize, Register),
        source: (usize, Operand),
        lanes: u32,
    ) {
        self.clean(depth, target, lanes);
        for lane in lanes_of(lanes & self.lanes(source.0, source.1)) {
            self.set(
                depth,
                target,
                1 << lane,
                self.get(source.0, source.1, lane).unwrap_or_default(),
            );
        }
    }

    #[inline]
    fn row(&self, depth: usize, operand: Operand) -> Option<&Row> {
        self.calls.get(depth)?.get(operand.register()?.0 as usize)
    }
}
