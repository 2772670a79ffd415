//! The types of a matrix's elements, and how registers pack them.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::Row;
use crate::WARP_SIZE;
use crate::row::tabulate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The room that one takes.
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

    /// How many one lane's register holds.
    #[inline(always)]
    pub const fn per_register(self) -> usize {
        32_usize.div_ceil(self.bits())
    }

    #[inline(always)]
    pub const fn rows_per_register(self) -> usize {
        self.bits().div_ceil(32)
    }

    /// The exponent of subnormal numbers.
    pub(super) const fn lowest_exponent(self) -> i32 {
        match self {
            Self::E4m3 => -6,
            Self::E5m2 | Self::F16 => -14,
            _ => -126,
        }
    }

    /// The sign bits of a register of floats.
    pub(super) const fn signs(self) -> u32 {
        match self.bits() {
            8 => 0x8080_8080,
            16 => 0x8000_8000,
            _ => 0x8000_0000,
        }
    }

    /// One element of each lane's register, as the bits of an `f32` or an `i32`. Single bits stay packed.
    #[inline(always)]
    pub(super) fn unpack(self, register: &Row, index: usize) -> Row {
        let bits = self.bits();
        let up = 32_usize.saturating_sub(bits * (index + 1));
        let down = 32_usize.saturating_sub(bits);
        let top = |lane: usize| register[lane] << up;
        match self {
            Self::U4 | Self::U8 => tabulate(|lane| top(lane) >> down),
            Self::S4 | Self::S8 => tabulate(|lane| (top(lane) as i32 >> down) as u32),
            Self::E4m3 => tabulate(|lane| widen::<4>(top(lane) & 0xff00_0000, 0x7f00_0000)),
            Self::E5m2 => tabulate(|lane| widen::<5>(top(lane) & 0xff00_0000, 0x7c00_0000)),
            Self::F16 => tabulate(|lane| widen::<5>(top(lane) & 0xffff_0000, 0x7c00_0000)),
            Self::Bf16 => tabulate(|lane| top(lane) & 0xffff_0000),
            Self::Tf32 => tabulate(|lane| register[lane] & 0xffff_e000),
            Self::B1 | Self::S32 | Self::F32 | Self::F64 => *register,
        }
    }
}

/// The `f32` for a short float in the high bits of a word. Magnitudes from `special` up are not finite.
#[inline(always)]
fn widen<const EXPONENT_BITS: u32>(word: u32, special: u32) -> u32 {
    let sign = word & 0x8000_0000;
    let magnitude = word & 0x7fff_ffff;
    let aligned = magnitude >> (8 - EXPONENT_BITS);
    let rebias = (128 - (1 << (EXPONENT_BITS - 1))) << 23;
    let smallest_normal = rebias + (1 << 23);
    sign | if magnitude >= special {
        aligned | 0x7f80_0000
    } else if aligned < 1 << 23 {
        (f32::from_bits(aligned + smallest_normal) - f32::from_bits(smallest_normal)).to_bits()
    } else {
        aligned + rebias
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
