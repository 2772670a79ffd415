//! Special registers. Thread coordinates are arithmetic on the linear index, so that their shapes
//! follow from the rules for any other value.

use std::mem::offset_of;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::program::Special;

use super::{Activation, Translator};
use crate::abi::Context;
use crate::ir::{HostCall, Lanewise, Ty, Value};

impl Translator<'_> {
    pub(super) fn special(&mut self, at: &Activation, register: Special) -> Value {
        let word_of = |array: usize, axis: u8| array + 4 * usize::from(axis);
        match register {
            Special::ThreadIndex(axis) => self.coordinate(axis),
            Special::BlockSize(axis) => self.b.int(Ty::I32, self.setting.shape.axis(axis).into()),
            Special::BlockIndex(axis) => {
                self.b.field(Ty::I32, word_of(offset_of!(Context, block_index), axis))
            }
            Special::GridSize(axis) => {
                self.b.field(Ty::I32, word_of(offset_of!(Context, grid_size), axis))
            }
            Special::ClusterSize(axis) => {
                self.b.field(Ty::I32, word_of(offset_of!(Context, cluster_size), axis))
            }
            Special::Lane => self.lane(),
            Special::Warp => {
                let index = self.thread_index();
                self.quotient(index, WARP_SIZE as u32)
            }
            Special::LaneMaskEq => self.shifted_by_lane(1, false),
            Special::LaneMaskGe => self.shifted_by_lane(-1, false),
            Special::LaneMaskGt => self.shifted_by_lane(-2, false),
            Special::LaneMaskLt => self.shifted_by_lane(-1, true),
            Special::LaneMaskLe => self.shifted_by_lane(-2, true),
            _ => self.call_host(at, HostCall::Special(register), &[]),
        }
    }

    fn thread_index(&mut self) -> Value {
        let shape = self.setting.shape;
        if !self.setting.one_row {
            return self
                .b
                .thread_index(0..(shape.volume() as u32).next_multiple_of(WARP_SIZE as u32));
        }
        (0..3).rev().fold(self.b.int(Ty::I32, 0), |outer, axis| {
            let before = self.b.mul(outer, i64::from(shape.axis(axis)));
            let coordinate = self.coordinate(axis);
            self.b.add(before, coordinate)
        })
    }

    pub(super) fn lane(&mut self) -> Value {
        let index = self.thread_index();
        self.b.and(index, WARP_SIZE as i64 - 1)
    }

    fn shifted_by_lane(&mut self, bits: i64, complemented: bool) -> Value {
        let bits = self.b.int(Ty::I32, bits);
        let lane = self.lane();
        let shifted = self.b.shl(bits, lane);
        self.b.xor(shifted, -i64::from(complemented))
    }

    fn coordinate(&mut self, axis: u8) -> Value {
        let size = self.setting.shape.axis(axis);
        if self.setting.one_row && axis == 0 {
            return self.b.thread_index(0..size);
        } else if self.setting.one_row {
            let coordinate =
                self.b.field(Ty::I32, offset_of!(Context, row) + 4 * usize::from(axis - 1));
            return self.b.at_most(coordinate, size - 1);
        }
        let inner: u32 = (0..axis).map(|lower| self.setting.shape.axis(lower)).product();
        let index = self.thread_index();
        let rows = self.quotient(index, inner);
        if size > 1 && u64::from(inner * size) == self.setting.shape.volume() {
            return rows;
        }
        if size.is_power_of_two() {
            return self.b.and(rows, i64::from(size) - 1);
        }
        let whole = self.quotient(rows, size);
        let multiple = self.b.mul(whole, i64::from(size));
        let remainder = self.b.sub(rows, multiple);
        self.b.lanewise(Lanewise::Bounded { max: size - 1, step: 1 }, &[remainder])
    }

    /// Divides a thread's index. The shift comes first, so that a row of whole vectors is uniform.
    fn quotient(&mut self, index: Value, divisor: u32) -> Value {
        // Indices and divisors have at most 10 bits, so a reciprocal of 20 bits is exact.
        const PRECISION: i64 = 20;
        let shifted = self.b.shr(index, i64::from(divisor.trailing_zeros()));
        let odd = divisor >> divisor.trailing_zeros();
        if odd == 1 {
            return shifted;
        }
        let scaled = self.b.mul(shifted, i64::from((1u32 << PRECISION).div_ceil(odd)));
        self.b.shr(scaled, PRECISION)
    }
}
