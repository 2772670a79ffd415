//! The approximate functions, mostly as series without branches, within PTX's error bounds.
//!
//! Every back end gets the same operations, and so the same bits.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E};

use ptxrun_machine::compute::Rounding;

use super::float::{constant, sign_of, with};
use crate::ir::{Builder, Float, Lanewise, Ty, Value};

/// Adding this leaves the nearest integer in the low bits of an `f32`.
const ROUNDER: f64 = (3 << 22) as f64;

fn polynomial(
    b: &mut Builder,
    x: Value,
    coefficients: impl DoubleEndedIterator<Item = f64>,
) -> Value {
    let terms: Vec<_> =
        coefficients.rev().map(|coefficient| constant(b, Ty::I32, coefficient)).collect();
    terms[1..].iter().fold(terms[0], |sum, &term| b.float(Float::Fma, &[sum, x, term]))
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// Applies `Lesser` or `Greater` so that NaN passes through.
fn limit(b: &mut Builder, op: Float, bound: f64, x: Value) -> Value {
    let bound = constant(b, Ty::I32, bound);
    b.float(op, &[bound, x])
}

pub fn exp2(b: &mut Builder, x: Value, flushes: bool) -> Value {
    let clamped = limit(b, Float::Lesser, 128.0, x);
    let clamped = if flushes { clamped } else { limit(b, Float::Greater, -160.0, clamped) };
    let shifted = with(b, Float::Add, clamped, ROUNDER);
    let whole = with(b, Float::Sub, shifted, ROUNDER);
    let fraction = b.float(Float::Sub, &[clamped, whole]);
    let power = polynomial(b, fraction, (0..8).map(|n| LN_2.powi(n) / factorial(n)));
    if flushes {
        let exponent = b.shl(shifted, 23);
        let scaled = b.add(power, exponent);
        let smallest = constant(b, Ty::I32, -126.0);
        let normal = b.float(Float::LessOrEqual, &[smallest, x]);
        let zero_or_nan = limit(b, Float::Greater, 0.0, x);
        return b.select(normal, scaled, zero_or_nan);
    }
    // The result is scaled in two steps, since it may be subnormal.
    let exponent = b.sub(shifted, i64::from((ROUNDER as f32).to_bits()));
    let half = b.shr_signed(exponent, 1);
    [half, b.sub(exponent, half)].into_iter().fold(power, |product, part| {
        let biased = b.add(part, 127);
        let factor = b.shl(biased, 23);
        b.float(Float::Mul, &[product, factor])
    })
}

pub fn log2(b: &mut Builder, x: Value) -> Value {
    let tiny = with(b, Float::Less, x, f32::MIN_POSITIVE.into());
    let raised = with(b, Float::Mul, x, 2f64.powi(24));
    let normal = b.select(tiny, raised, x);
    // The mantissa is taken from [1/sqrt(2), sqrt(2)), where the series of atanh converges fast.
    let centred = b.sub(normal, i64::from((FRAC_1_SQRT_2 as f32).to_bits()));
    let exponent = b.shr_signed(centred, 23);
    let exponent_bits = b.and(centred, -1 << 23);
    let mantissa = b.sub(normal, exponent_bits);
    let above = with(b, Float::Sub, mantissa, 1.0);
    let below = with(b, Float::Add, mantissa, 1.0);
    let ratio = b.float(Float::Div, &[above, below]);
    let square = b.float(Float::Mul, &[ratio, ratio]);
    let series = polynomial(b, square, (0..5).map(|n| 2.0 * LOG2_E / f64::from(2 * n + 1)));
    let lowered = b.sub(exponent, 24);
    let exponent = b.select(tiny, lowered, exponent);
    let whole = b.float(Float::FromInteger { signed: true }, &[exponent]);
    let logarithm = b.float(Float::Fma, &[series, ratio, whole]);

    let negative = with(b, Float::Less, x, 0.0);
    let zero = with(b, Float::Equal, x, 0.0);
    let nan = b.int(Ty::I32, i32::MAX.into());
    let minus_infinity = constant(b, Ty::I32, f64::NEG_INFINITY);
    let finite = with(b, Float::Less, x, f64::INFINITY);
    let result = b.select(finite, logarithm, x);
    let result = b.select(zero, minus_infinity, result);
    b.select(negative, nan, result)
}

/// Reduces the angle as a GPU does, so that the zeros and the peaks are at the same arguments.
pub fn sine(b: &mut Builder, x: Value, cosine: bool) -> Value {
    const QUARTER_TURN: i64 = 1 << 23;
    // This near to its peak the sine rounds to 1, which the series falls just short of.
    const PEAK_WIDTH: i64 = 1 << 10;
    let size = b.float(Float::Abs, &[x]);
    let per_radian = constant(b, Ty::I32, FRAC_1_PI / 2.0);
    let visits = product_toward_zero(b, size, per_radian);
    let whole = b.float(Float::Round(Rounding::Zero), &[visits]);
    let fraction = b.float(Float::Sub, &[visits, whole]);
    let scaled = with(b, Float::Mul, fraction, (4 * QUARTER_TURN) as f64);
    let phase = b.float(Float::ToInteger { signed: true }, &[scaled]);
    let phase = b.add(phase, if cosine { QUARTER_TURN } else { 0 });

    let odd_quarter = b.shl(phase, 8);
    let mirror = b.shr_signed(odd_quarter, 31);
    let mirrored = b.xor(phase, mirror);
    let steps = b.and(mirrored, QUARTER_TURN - 1);
    let angle = b.float(Float::FromInteger { signed: true }, &[steps]);
    let angle = with(b, Float::Mul, angle, 1.0 / QUARTER_TURN as f64);
    let square = b.float(Float::Mul, &[angle, angle]);
    let term = |n: i32| (-1f64).powi(n) * FRAC_PI_2.powi(2 * n + 1) / factorial(2 * n + 1);
    let series = polynomial(b, square, (0..7).map(term));
    let zero_or_nan = with(b, Float::Mul, fraction, 0.0);
    let magnitude = b.float(Float::Fma, &[angle, series, zero_or_nan]);
    let magnitude = limit(b, Float::Lesser, 1.0, magnitude);
    let past_peak = b.sub(steps, QUARTER_TURN - PEAK_WIDTH);
    let at_peak = b.below(past_peak, PEAK_WIDTH);
    let one = with(b, Float::Add, zero_or_nan, 1.0);
    let magnitude = b.select(at_peak, one, magnitude);

    let second_half = b.shl(phase, 7);
    let signs = if cosine { second_half } else { b.xor(second_half, x) };
    let sign = sign_of(b, signs);
    b.xor(magnitude, sign)
}

/// Multiplies with rounding toward zero. The factors must not be negative, and the product must not
/// overflow.
fn product_toward_zero(b: &mut Builder, x: Value, y: Value) -> Value {
    let nearest = b.float(Float::Mul, &[x, y]);
    let negated = b.float(Float::Neg, &[nearest]);
    let error = b.float(Float::Fma, &[x, y, negated]);
    let is_above = with(b, Float::Less, error, 0.0);
    let previous = b.sub(nearest, 1);
    b.select(is_above, previous, nearest)
}

pub fn tanh(b: &mut Builder, x: Value) -> Value {
    let magnitude = b.float(Float::Abs, &[x]);
    let sign = sign_of(b, x);
    let exponent = with(b, Float::Mul, magnitude, -2.0 * LOG2_E);
    let decay = exp2(b, exponent, true);
    let one = constant(b, Ty::I32, 1.0);
    let above = b.float(Float::Sub, &[one, decay]);
    let below = b.float(Float::Add, &[one, decay]);
    let ratio = b.float(Float::Div, &[above, below]);
    // A GPU gives exactly 1 from here on.
    let saturation = constant(b, Ty::I32, 8.0);
    let is_saturated = b.float(Float::LessOrEqual, &[saturation, magnitude]);
    let ratio = b.select(is_saturated, one, ratio);
    // Near zero the difference cancels, and the argument itself is closer.
    let small = with(b, Float::Less, magnitude, 1.0 / 256.0);
    let signed = b.xor(ratio, sign);
    b.select(small, x, signed)
}

/// The `f64` reciprocal, or that of the square root, which reads and writes the upper word only.
pub fn on_upper_word(b: &mut Builder, x: Value, root: bool) -> Value {
    let flushed = |b: &mut Builder, word: Value| {
        let exponent = b.and(word, 0x7ff0_0000);
        let tiny = b.equal(exponent, 0);
        let sign = sign_of(b, word);
        b.select(tiny, sign, word)
    };
    let zero = b.int(Ty::I32, 0);
    let upper = b.lanewise(Lanewise::High, &[x]);
    let upper = flushed(b, upper);
    let one = constant(b, Ty::I64, 1.0);
    let operand = b.lanewise(Lanewise::Join, &[zero, upper]);
    let divisor = if root { b.float(Float::Sqrt, &[operand]) } else { operand };
    let exact = b.float(Float::Div, &[one, divisor]);
    let upper = b.lanewise(Lanewise::High, &[exact]);
    let upper = flushed(b, upper);
    let nan = b.int(Ty::I32, i32::MAX.into());
    let is_nan = b.float(Float::Unordered, &[exact, exact]);
    let upper = b.select(is_nan, nan, upper);
    b.lanewise(Lanewise::Join, &[zero, upper])
}
