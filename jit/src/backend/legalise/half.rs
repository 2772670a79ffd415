//! Conversions of `f16`, for processors that may lack them.

use crate::ir::{Builder, Float, Ty, Value};

/// Adding this turns the exponent field of an `f16` into that of an `f32`.
const REBIAS: i64 = (127 - 15) << 23;
const SMALLEST_NORMAL_HALF: i64 = REBIAS + (1 << 23);
const INFINITY: i64 = 0xff << 23;

pub fn from_half(b: &mut Builder, half: Value) -> Value {
    let magnitude = b.and(half, 0x7fff);
    let sign = b.and(half, 0x8000);
    let subnormal = b.less(magnitude, 0x400);
    let finite = b.less(magnitude, 0x7c00);
    let rebias = b.int(Ty::I32, REBIAS);
    let smallest = b.int(Ty::I32, SMALLEST_NORMAL_HALF);
    let bias = b.select(finite, rebias, 2 * REBIAS);
    // A subnormal is given a leading one, which the subtraction takes away again.
    let bias = b.select(subnormal, smallest, bias);
    let excess = b.select(subnormal, smallest, 0);
    let aligned = b.shl(magnitude, 13);
    let sign = b.shl(sign, 16);
    let biased = b.add(aligned, bias);
    let magnitude = b.float(Float::Sub, &[biased, excess]);
    b.or(magnitude, sign)
}

pub fn to_half(b: &mut Builder, single: Value) -> Value {
    let magnitude = b.and(single, 0x7fff_ffff);
    let high = b.shr(single, 16);
    let kept = b.shr(magnitude, 13);
    let sign = b.and(high, 0x8000);
    let odd = b.and(kept, 1);
    let nudged = b.add(magnitude, 0xfff - REBIAS);
    let rounded = b.add(nudged, odd);
    let normal = b.shr(rounded, 13);
    let normal = b.min_signed(normal, 0x7c00);
    // The last place of 0.5 is that of a subnormal `f16`, so the addition rounds.
    let one_half = b.bits(Ty::I32, 0.5f32.to_bits().into());
    let sum = b.float(Float::Add, &[magnitude, one_half]);
    let subnormal = b.sub(sum, one_half);
    let is_small = b.less(magnitude, SMALLEST_NORMAL_HALF);
    let payload = b.and(kept, 0x3ff);
    let is_number = b.less(magnitude, INFINITY + 1);
    let number = b.select(is_small, subnormal, normal);
    let nan = b.or(payload, 0x7e00);
    let magnitude = b.select(is_number, number, nan);
    b.or(magnitude, sign)
}
