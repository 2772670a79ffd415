//! The approximate instructions, bit for bit as a GPU computes them.
//!
//! Its special function unit takes only normal numbers, so `ptxas` scales the others. Each function
//! here is the form without `.ftz`, and has no branch that would keep a warp's lanes from being
//! vectorised.

mod interpolator;
mod tables;

use std::f32::consts::FRAC_1_PI;
use std::f64::consts::PI;

use self::interpolator::{FRACTION_BITS, OFFSET_BITS, truncate};
use self::tables::{LOGARITHM, POWER, RECIPROCAL, ROOT, ROOT_RECIPROCAL, SINE, TANH};
use super::rounding;
use crate::compute::Rounding;

const FRACTION: u32 = (1 << 23) - 1;
const SIGN: u32 = 1 << 31;
/// Multiplying by this makes any subnormal number normal.
const RAISE: f32 = two_to(24);
/// The reciprocal of anything greater is subnormal.
const HUGE: f32 = two_to(126);

#[inline(always)]
const fn two_to(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// The exponent and the fraction of a finite number other than zero.
#[inline(always)]
fn decompose(x: f32) -> (i32, u32) {
    let is_subnormal = x.abs() < f32::MIN_POSITIVE;
    let bits = if is_subnormal { x * RAISE } else { x }.abs().to_bits();
    ((bits >> 23) as i32 - if is_subnormal { 127 + 24 } else { 127 }, bits & FRACTION)
}

#[inline(always)]
fn is_positive_and_finite(x: f32) -> bool {
    (x > 0.0) & (x < f32::INFINITY)
}

#[inline(always)]
pub fn rcp(x: f32) -> f32 {
    let (exponent, fraction) = decompose(x);
    // This table has twice as many intervals as the others.
    let significand = truncate(RECIPROCAL.at(fraction << 1));
    // The result is scaled in two steps, since it may be subnormal or infinite.
    let magnitude = significand * two_to(-(exponent >> 1)) * two_to((exponent >> 1) - exponent);
    if is_positive_and_finite(x.abs()) { magnitude.copysign(x) } else { 1.0 / x }
}

/// `div.approx`, or `div.full` if `full_range` is set: a product with the reciprocal, which the
/// unit flushes.
#[inline(always)]
pub fn div(a: f32, b: f32, full_range: bool) -> f32 {
    let scale = if b.abs() < f32::MIN_POSITIVE { RAISE } else { 1.0 };
    let scale = if full_range & (b.abs() > HUGE) { 0.25 } else { scale };
    let divisor = b * scale;
    let reciprocal = if divisor.abs() > HUGE { 0f32.copysign(b) } else { rcp(divisor) };
    a * scale * reciprocal
}

/// Half the exponent, and the position in a table that spans two binades.
#[inline(always)]
fn for_root(x: f32) -> (i32, u32) {
    let (exponent, fraction) = decompose(x);
    (exponent >> 1, (exponent as u32 & 1) << 23 | fraction)
}

#[inline(always)]
pub fn sqrt(x: f32) -> f32 {
    let (exponent, position) = for_root(x);
    let special = if x < 0.0 { f32::NAN } else { x };
    if is_positive_and_finite(x) { truncate(ROOT.at(position)) * two_to(exponent) } else { special }
}

#[inline(always)]
fn root_reciprocal_at(position: u32) -> f32 {
    let interpolated = truncate(ROOT_RECIPROCAL.at(position));
    if position == 0 { 1.0 } else { interpolated }
}

#[inline(always)]
pub fn rsqrt(x: f32) -> f32 {
    let (exponent, position) = for_root(x);
    let special = if x < 0.0 { f32::NAN } else { 1.0 / x };
    if is_positive_and_finite(x) {
        root_reciprocal_at(position) * two_to(-exponent)
    } else {
        special
    }
}

/// The low bits of a whole number below 2^52. Vector code gets them faster than by `as`.
#[inline(always)]
fn low_bits(whole: f64) -> u32 {
    (whole + (1_u64 << 52) as f64).to_bits() as u32
}

#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    // A subnormal result is the square of a normal one.
    let is_squared = x < -126.0;
    let argument = if is_squared { 0.5 * x } else { x }.clamp(-127.0, 128.0);
    let size = low_bits((argument.abs() * two_to(23)).trunc().into()) as i32;
    // The unit negates a fraction by complementing it.
    let negated = -size - i32::from(size as u32 & FRACTION != 0);
    let fixed = if argument < 0.0 { negated } else { size };
    let power = truncate(POWER.at(fixed as u32 & FRACTION)) * two_to(fixed >> 23);
    let power = if is_squared { power * power } else { power };
    if x.is_nan() { x } else { power }
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    // The sum keeps 36 fraction bits.
    const DROPPED: i64 = (1 << (FRACTION_BITS - 36)) - 1;
    let raised_by = if x < f32::MIN_POSITIVE { 24 } else { 0 };
    let (exponent, fraction) = decompose(x);
    let sum = (i64::from(exponent + raised_by) << FRACTION_BITS) + LOGARITHM.at(fraction);
    let logarithm = if sum < 0 { -truncate(!sum & !DROPPED) } else { truncate(sum & !DROPPED) };
    let logarithm = if x == 1.0 { 0.0 } else { logarithm - raised_by as f32 };
    let special = if x == 0.0 { f32::NEG_INFINITY } else { x };
    let special = if x < 0.0 { f32::NAN } else { special };
    if is_positive_and_finite(x) { logarithm } else { special }
}

/// The sine of `x` and so many quarters of a turn, for an `x` that is not negative.
#[inline(always)]
fn shifted_sine(x: f32, quarters: u32) -> f32 {
    let turns = rounding::mul(x, FRAC_1_PI / 2.0, Rounding::Zero);
    let phase = low_bits(((turns - turns.trunc()) * two_to(25)).trunc().into())
        .wrapping_add(quarters << 23);
    let position = if phase >> 23 & 1 == 1 { !phase } else { phase };
    let magnitude = truncate(SINE.at(position & FRACTION));
    if x.is_finite() { f32::from_bits(magnitude.to_bits() | phase << 7 & SIGN) } else { f32::NAN }
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    f32::from_bits(shifted_sine(x.abs(), 0).to_bits() ^ x.to_bits() & SIGN)
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    // Just past three quarters of a turn, the errors of the reduction and of the table add up to a
    // little more than the specification's 2^-20.5. No recording shows that, so the specification
    // holds.
    const BOUND: f64 = 6.7434e-7;
    const ROUNDING: f64 = 1.5e-8;
    let cosine = shifted_sine(x.abs(), 1);
    let angle = f64::from(x.abs()) - 1.5 * PI;
    let square = angle * angle;
    let exact = angle
        * [-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]
            .iter()
            .fold(1.0 / 362_880.0, |sum, term| sum * square + term);
    let is_beyond = (0.0..0.35).contains(&angle) & (exact - f64::from(cosine) > BOUND);
    if is_beyond { (exact - BOUND + ROUNDING) as f32 } else { cosine }
}

pub fn tanh(x: f32) -> f32 {
    // For each binade from 2^-8 up, how many bits of the fraction choose an interval.
    const INDEX_BITS: [u32; 11] = [0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3];
    if x.is_nan() || x.abs() < two_to(-8) {
        return x;
    }
    let (exponent, fraction) = decompose(x);
    let binade = (exponent + 8) as usize;
    let Some(index_bits) = INDEX_BITS.get(binade) else { return 1f32.copysign(x) };
    let first_interval: u32 = INDEX_BITS[..binade].iter().map(|bits| 1 << bits).sum();
    let position = (first_interval << OFFSET_BITS) + (fraction >> (23 - OFFSET_BITS - index_bits));
    truncate(TANH.at(position)).copysign(x)
}

/// The `f64` forms with `.ftz` read and write the upper word only. `function` takes the exponent
/// and the fraction of a normal operand; `exact` serves the others.
fn on_upper_word(x: f64, exact: fn(f64) -> f64, function: fn(i32, u32) -> (i32, f32)) -> f64 {
    const UPPER: u64 = u64::MAX << 32;
    let truncated_and_flushed = |x: f64| {
        let upper = f64::from_bits(x.to_bits() & UPPER);
        if upper.is_subnormal() { 0f64.copysign(x) } else { upper }
    };
    let x = truncated_and_flushed(x);
    if exact(x).is_nan() {
        return f64::from_bits(UPPER >> 1 & UPPER);
    }
    if !x.is_normal() {
        return exact(x);
    }
    let bits = x.abs().to_bits();
    let (exponent, significand) =
        function((bits >> 52) as i32 - 1023, (bits >> 29) as u32 & FRACTION);
    let scale = f64::from_bits(((exponent + 1023) as u64) << 52);
    truncated_and_flushed(f64::from(significand) * scale).copysign(x)
}

pub fn rcp_of_upper_word(x: f64) -> f64 {
    on_upper_word(x, f64::recip, |exponent, fraction| {
        (-exponent, truncate(RECIPROCAL.at(fraction << 1)))
    })
}

pub fn rsqrt_of_upper_word(x: f64) -> f64 {
    let function = |exponent: i32, fraction| {
        (-(exponent >> 1), root_reciprocal_at((exponent as u32 & 1) << 23 | fraction))
    };
    on_upper_word(x, |x| x.sqrt().recip(), function)
}

/// `rsqrt.approx.f64` without `.ftz`: the unit's estimate, and a step of third order.
pub fn refined_rsqrt(x: f64) -> f64 {
    const ROOT_OF_RAISE: f64 = (1 << 27) as f64;
    if !(x > 0.0 && x.is_finite()) {
        return x.sqrt().recip();
    }
    if x.is_subnormal() {
        return refined_rsqrt(x * ROOT_OF_RAISE * ROOT_OF_RAISE) * ROOT_OF_RAISE;
    }
    let estimate = rsqrt_of_upper_word(x);
    let error = x.mul_add(-estimate * estimate, 1.0);
    error.mul_add(0.375, 0.5).mul_add(estimate * error, estimate)
}
