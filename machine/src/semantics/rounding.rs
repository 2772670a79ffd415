//! Correctly rounded arithmetic in every rounding mode, without changing the host's own.
//!
//! A narrow type computes in `f64`, rounding to odd: an inexact result gets a last bit of 1, so
//! that it rounds again as the exact one would (Boldo and Melquiond, 2008). `f64` itself uses
//! software.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float as _, Round, StatusAnd};

use super::number::{Float, Int};
use crate::compute::Rounding;

/// Corrects a value that was rounded to nearest. `excess` has the sign of the exact value minus it.
#[inline(always)]
pub fn redirect<T: Float>(nearest: T, excess: f64, rounding: Rounding) -> T {
    let negative = nearest.raw() & T::SIGN != 0;
    let above = excess > 0.0;
    let below = excess < 0.0;
    let to_zero = rounding == Rounding::Zero;
    let up = above & ((rounding == Rounding::Up) | to_zero & negative);
    let down = below & ((rounding == Rounding::Down) | to_zero & !negative);
    let step = if up == negative { u64::MAX } else { 1 };
    if up | down { T::from_raw(nearest.raw().wrapping_add(step)) } else { nearest }
}

#[inline(always)]
fn to_odd<T: Float>(nearest: T, excess: f64) -> T {
    let inexact = excess.abs() > 0.0;
    T::from_raw(redirect(nearest, excess, Rounding::Zero).raw() | u64::from(inexact))
}

#[inline(always)]
pub fn to_odd_f32(value: f64) -> f32 {
    to_odd(value as f32, value - f64::from(value as f32))
}

/// Rounds a value that is exact or rounded to odd.
#[inline(always)]
pub fn narrow<T: Float>(value: f64, rounding: Rounding) -> T {
    let nearest = T::nearest(value);
    redirect(nearest, value - nearest.to_f64(), rounding)
}

#[inline(always)]
pub fn from_integer<T: Float, I: Int>(value: I, rounding: Rounding) -> T {
    let nearest = value.to_f64();
    let excess = if I::BITS < 64 { 0.0 } else { (value.exact() - nearest as i128) as f64 };
    if T::BITS < 64 {
        narrow(to_odd(nearest, excess), rounding)
    } else {
        redirect(T::nearest(nearest), excess, rounding)
    }
}

#[inline(always)]
pub fn to_integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// The sum of two values that cannot overflow `f64`, rounded to a narrower type.
#[inline(always)]
fn narrow_sum<T: Float>(a: f64, b: f64, rounding: Rounding) -> T {
    let sum = a + b;
    // Knuth's TwoSum.
    let b_part = sum - a;
    let excess = (a - (sum - b_part)) + (b - b_part);
    // Opposite values cancel to -0 when rounding down.
    let sum = if rounding == Rounding::Down { -(-a - b) } else { sum };
    narrow(to_odd(sum, excess), rounding)
}

/// Runs a software operation, unless the host's result is NaN: its payload is the same in every
/// mode.
fn software<T: Float, const N: usize>(
    host: f64,
    operands: [T; N],
    rounding: Rounding,
    operation: fn([Double; N], Round) -> StatusAnd<Double>,
) -> T {
    if host.is_nan() {
        return T::nearest(host);
    }
    let round = match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    };
    let operands = operands.map(|operand| Double::from_bits(operand.raw().into()));
    T::from_raw(operation(operands, round).value.to_bits() as u64)
}

#[inline(always)]
pub fn add<T: Float>(a: T, b: T, rounding: Rounding) -> T {
    let x = a.to_f64();
    let y = b.to_f64();
    if T::BITS < 64 {
        return narrow_sum(x, y, rounding);
    }
    software(x + y, [a, b], rounding, |[a, b], round| a.add_r(b, round))
}

#[inline(always)]
pub fn mul<T: Float>(a: T, b: T, rounding: Rounding) -> T {
    let product = a.to_f64() * b.to_f64();
    if T::BITS < 64 {
        return narrow(product, rounding);
    }
    software(product, [a, b], rounding, |[a, b], round| a.mul_r(b, round))
}

#[inline(always)]
pub fn fma<T: Float>(a: T, b: T, c: T, rounding: Rounding) -> T {
    let x = a.to_f64();
    let y = b.to_f64();
    let z = c.to_f64();
    if T::BITS < 64 {
        return narrow_sum(x * y, z, rounding);
    }
    software(x.mul_add(y, z), [a, b, c], rounding, |[a, b, c], round| a.mul_add_r(b, c, round))
}

/// Divides. An inexact quotient or root of narrow values is never so near a narrow value that `f64`
/// rounds onto it.
#[inline(always)]
pub fn div<T: Float>(a: T, b: T, rounding: Rounding) -> T {
    let quotient = a.to_f64() / b.to_f64();
    if T::BITS < 64 {
        return narrow(quotient, rounding);
    }
    software(quotient, [a, b], rounding, |[a, b], round| a.div_r(b, round))
}

#[inline(always)]
pub fn sqrt<T: Float>(a: T, rounding: Rounding) -> T {
    let value = a.to_f64();
    let root = a.to_f64().sqrt();
    if T::BITS < 64 {
        return narrow(root, rounding);
    }
    // The value is scaled, so that the remainder does not underflow.
    let scale = if value < 1.0 { (1u128 << 100) as f64 } else { 1.0 };
    let excess = (-root * scale).mul_add(root * scale, value * scale * scale);
    redirect(T::nearest(root), excess, rounding)
}
