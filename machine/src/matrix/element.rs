//! The types of a matrix's elements, and how registers pack them.

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

use super::Row;
use crate::WARP_SIZE;
use crate::encoding::Encoding;
use crate::row::{tabulate, widen};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    B1,
    U4,
    S4,
    U8,
    S8,
    S32,
    E4m3,
    E5m2,
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
}

impl Element {
    /// Returns the number of bits that one element takes.
    #[inline(always)]
    pub const fn bits(self) -> usize {
        match self {
            Self::B1 => 1,
            Self::U4 | Self::S4 => 4,
            Self::U8 | Self::S8 | Self::E4m3 | Self::E5m2 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::S32 | Self::Tf32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    /// Returns how many elements one lane's register holds.
    #[inline(always)]
    pub const fn per_register(self) -> usize {
        32_usize.div_ceil(self.bits())
    }

    #[inline(always)]
    pub const fn rows_per_register(self) -> usize {
        self.bits().div_ceil(32)
    }

    #[inline(always)]
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U4 | Self::S4 | Self::U8 | Self::S8 | Self::S32)
    }

    /// The layout of a float that fits in an `f32`, and `None` for any other element.
    pub(super) const fn encoding(self) -> Option<Encoding> {
        match self {
            Self::E4m3 => Some(Encoding::E4M3),
            Self::E5m2 => Some(Encoding::E5M2),
            Self::F16 => Some(Encoding::F16),
            Self::Bf16 => Some(Encoding::BF16),
            Self::Tf32 => Some(Encoding::TF32),
            Self::F32 => Some(Encoding::F32),
            Self::B1 | Self::U4 | Self::S4 | Self::U8 | Self::S8 | Self::S32 | Self::F64 => None,
        }
    }

    /// The exponent of subnormal numbers, for an element that has an [encoding](Self::encoding).
    pub(super) fn lowest_exponent(self) -> i32 {
        self.encoding().unwrap_or(Encoding::F32).min_exponent()
    }

    /// The sign bits of a register of floats.
    pub(super) const fn signs(self) -> u32 {
        match self.bits() {
            8 => 0x8080_8080,
            16 => 0x8000_8000,
            _ => 0x8000_0000,
        }
    }

    /// One element of each lane's register, as the bits of an `f32` or an `i32`. Single bits stay
    /// packed.
    #[inline(always)]
    pub fn unpack(self, register: &Row, index: usize) -> Row {
        let bits = self.bits();
        let up = 32_usize.saturating_sub(bits * (index + 1));
        let down = 32_usize.saturating_sub(bits);
        let top = |lane: usize| register[lane] << up;
        match self {
            Self::U4 | Self::U8 => tabulate(|lane| top(lane) >> down),
            Self::S4 | Self::S8 => tabulate(|lane| (top(lane) as i32 >> down) as u32),
            Self::E4m3 => tabulate(|lane| widen(Encoding::E4M3, top(lane))),
            Self::E5m2 => tabulate(|lane| widen(Encoding::E5M2, top(lane))),
            Self::F16 => tabulate(|lane| widen(Encoding::F16, top(lane))),
            Self::Bf16 => tabulate(|lane| top(lane) & 0xffff_0000),
            Self::Tf32 => tabulate(|lane| register[lane] & 0xffff_e000),
            Self::B1 | Self::S32 | Self::F32 | Self::F64 => *register,
        }
    }
}

/// Turns the registers of halves in the first half of `rows` into twice as many of `f32`.
#[inline(always)]
pub fn widen_halves(rows: &mut [Row]) {
    for register in (0..rows.len() / 2).rev() {
        let halves = rows[register];
        rows[2 * register] = Element::F16.unpack(&halves, 0);
        rows[2 * register + 1] = Element::F16.unpack(&halves, 1);
    }
}

/// The inverse of [`widen_halves`], which rounds to nearest.
#[inline(always)]
pub fn narrow_to_halves(rows: &mut [Row]) {
    for register in 0..rows.len() / 2 {
        let mut halves = [f16::ZERO; 2 * WARP_SIZE];
        halves.convert_from_f32_slice(bytemuck::cast_slice(&rows[2 * register..][..2]));
        let bits =
            |at: usize| if halves[at].is_nan() { 0x7fff } else { u32::from(halves[at].to_bits()) };
        rows[register] = tabulate(|lane| bits(lane) | bits(WARP_SIZE + lane) << 16);
    }
}
