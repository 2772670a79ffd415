//! Conversions to and from `tf32` and the floats of 4 to 8 bits.

use ptxrun_machine::compute::{Format, Rounding, Type};
use ptxrun_machine::encoding::Encoding;

use super::float::{constant, with};
use super::half::{self, round_off};
use crate::ir::{Builder, Float, Ty, Value};

pub fn encode(b: &mut Builder, format: Format, x: Value) -> Value {
    let dropped = i64::from(format.encoding().dropped_bits());
    let bits = match format {
        Format::Tf32 => {
            let kept = round_off(b, x, dropped);
            b.shl(kept, dropped)
        }
        Format::Tf32TiesAway | Format::Tf32TowardZero => {
            let biased = b.add(x, i64::from(format == Format::Tf32TiesAway) << (dropped - 1));
            b.and(biased, -1 << dropped)
        }
        Format::E4m3 | Format::E5m2 | Format::E2m3 | Format::E3m2 | Format::E2m1 => {
            to_byte(b, format.encoding(), x, dropped)
        }
    };
    let is_nan = b.float(Float::Unordered, &[x, x]);
    let nan = b.bits(Ty::I32, format.nan().into());
    b.select(is_nan, nan, bits)
}

fn to_byte(b: &mut Builder, encoding: Encoding, x: Value, dropped: i64) -> Value {
    let least = encoding.min_exponent();
    let magnitude = b.float(Float::Abs, &[x]);
    let magnitude = with(b, Float::Lesser, magnitude, encoding.largest().into());
    let rebased = b.sub(magnitude, i64::from(126 + least) << 23);
    let normal = round_off(b, rebased, dropped);
    // The last place of this sum is that of the format's subnormals.
    let rounder = constant(b, Ty::I32, 2f64.powi(least + dropped as i32));
    let subnormal = b.float(Float::Add, &[magnitude, rounder]);
    let is_subnormal = with(b, Float::Less, magnitude, 2f64.powi(least));
    let bits = b.select(is_subnormal, subnormal, normal);
    let sign_position = i64::from(encoding.magnitude_bits());
    let upper = b.shr(x, 31 - sign_position);
    let bits = b.and(bits, (1 << sign_position) - 1);
    let sign = b.and(upper, 1 << sign_position);
    b.or(bits, sign)
}

pub fn decode(b: &mut Builder, format: Format, x: Value) -> Value {
    let encoding = format.encoding();
    let sign_position = i64::from(encoding.magnitude_bits());
    let magnitude = b.and(x, (1 << sign_position) - 1);
    let raised = b.shl(x, 15 - sign_position);
    let nan = b.int(Ty::I32, 0x7fff);
    match format {
        // An `e5m2` is the high byte of an `f16`, infinity included.
        Format::E5m2 => {
            let is_number = b.below(magnitude, i64::from(encoding.first_non_finite() + 1));
            b.select(is_number, raised, nan)
        }
        // With its fraction moved into place, each of these is an `f16` that is too small by the
        // difference of the biases.
        Format::E4m3 | Format::E2m3 | Format::E3m2 | Format::E2m1 => {
            let half = Encoding::F16;
            let aligned = b.shl(magnitude, i64::from(half.fraction_bits - encoding.fraction_bits));
            let sign = b.and(raised, 0x8000);
            let small = half::operand(b, aligned, Type::F16, false);
            let wide = with(b, Float::Mul, small, 2f64.powi(half.bias() - encoding.bias()));
            let bits = half::narrow(b, wide, Type::F16, Rounding::NearestEven);
            let is_number = b.below(magnitude, i64::from(encoding.first_non_finite()));
            let signed = b.or(bits, sign);
            b.select(is_number, signed, nan)
        }
        Format::Tf32 | Format::Tf32TiesAway | Format::Tf32TowardZero => {
            unreachable!("PTX has no conversion from `tf32`")
        }
    }
}
