//! Tracks which bits of a warp's registers are undefined. Usually none is, and then nothing is
//! stored and instructions need no attention.

use ptxrun_machine::program::{Operand, Register};
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::Origin;

/// The undefined bits of one lane's value, and where they came from.
#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub bits: u64,
    pub origin: Origin,
}

/// The shadow of one register across the warp.
#[derive(Clone, Default)]
struct Row {
    /// The lanes that have undefined bits. The taints of the others are stale.
    lanes: u32,
    /// Each lane's taint. The allocation is kept for reuse once no lane needs it.
    taints: Option<Box<[Taint; WARP_SIZE]>>,
}

/// The shadow of a warp's registers. A lane is in one call at each depth, so a depth and a
/// register's number identify a register.
#[derive(Clone, Default)]
pub struct Registers {
    /// The rows, by call depth and register.
    calls: Vec<Vec<Row>>,
    /// The number of rows in which some lane has undefined bits.
    tainted_rows: usize,
}

impl Registers {
    /// Whether every register of every lane is defined.
    #[inline]
    pub fn are_clean(&self) -> bool {
        self.tainted_rows == 0
    }

    /// Returns the lanes in which an operand has undefined bits.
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

    /// Marks a register as defined in these lanes.
    #[inline]
    pub fn clean(&mut self, depth: usize, register: Register, lanes: u32) {
        let row = self.calls.get_mut(depth).and_then(|rows| rows.get_mut(register.0 as usize));
        if let Some(row) = row.filter(|row| row.lanes != 0) {
            row.lanes &= !lanes;
            self.tainted_rows -= usize::from(row.lanes == 0);
        }
    }

    /// Forgets these lanes' registers at this call depth and deeper.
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

    /// Copies taints between calls. The target and the source each come with their depth.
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
