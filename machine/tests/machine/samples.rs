//! Random operands that favour the edges.

use fastrand::Rng;
use ptxrun_machine::compute::{FloatMode, Rounding, Width};

pub const ROUNDINGS: [Rounding; 4] =
    [Rounding::NearestEven, Rounding::Down, Rounding::Up, Rounding::Zero];

pub fn rounded(rounding: Rounding) -> FloatMode {
    FloatMode { rounding, ..FloatMode::default() }
}

pub fn integer(rng: &mut Rng, width: Width) -> u64 {
    let magnitude = match rng.u8(..4) {
        0 => rng.u64(..70),
        1 => (1u64 << rng.u32(..width.bits())).wrapping_add_signed(rng.i64(-1..2)),
        2 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    };
    width.mask() & if rng.u8(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

pub fn float(rng: &mut Rng, width: Width) -> u64 {
    let fraction_bits = match width {
        Width::B64 => 52,
        Width::B32 => 23,
        _ => 10,
    };
    let top = (width.mask() >> 1) >> fraction_bits;
    let exponent = match rng.u8(..6) {
        0 => rng.u64(..3),
        1 => top - rng.u64(..3),
        2 => rng.u64(..=top),
        3 => (top / 2 + rng.u64(..70)).min(top),
        _ => top / 2 - 3 + rng.u64(..6),
    };
    let fraction = match rng.u8(..5) {
        0 => 0,
        1 => rng.i64(-3..4) as u64,
        2 => rng.u64(..) << rng.u32(..fraction_bits),
        _ => rng.u64(..),
    };
    u64::from(rng.bool()) << (width.bits() - 1)
        | exponent << fraction_bits
        | fraction & ((1 << fraction_bits) - 1)
}
