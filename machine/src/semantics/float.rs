//! Floating-point arithmetic and comparison.

use super::number::{Float, Int, Lane};
use super::{Consumer, approximate, give, rounding};
use crate::compute::{Comparison, FloatClass, FloatMode, FloatOp, Rounding};

/// Applies `.ftz` and `.sat` to a result.
#[inline(always)]
pub fn finish<T: Float>(result: T, mode: FloatMode) -> T {
    let zero = T::from_raw(0);
    let one = T::nearest(1.0);
    let result = result.flush_if(mode.flush).canonical();
    let clamped = if result > one { one } else { result };
    let clamped = if result > zero { clamped } else { zero };
    if mode.saturate { clamped } else { result }
}

/// A GPU flushes a product or quotient that is subnormal when rounded to the full precision, even
/// if the coarser subnormal spacing takes it up to the least normal number. Twice the result has
/// that precision.
#[inline(always)]
fn flush_by_double<T: Float>(result: T, doubled: T) -> T {
    let tiny = doubled.abs() < T::from_raw(2 << T::FRACTION_BITS);
    if tiny { T::from_raw(result.raw() & T::SIGN) } else { result }
}

/// An operation of the host, rounded to nearest. In `f32` the detour through `f64` does not change
/// the result of a sum, product, quotient or root, and the compiler takes it out.
macro_rules! host {
    (|$($operand:ident),*| $body:expr) => {{
        $(let $operand = $operand.to_f64();)*
        T::nearest($body)
    }};
}

/// Computes `add.rn` for atomics, which are too frequent to look their semantics up in each lane.
#[inline(always)]
pub fn nearest_sum<T: Float>(a: u64, b: u64, flush: bool) -> u64 {
    let a = T::from_raw(a).flush_if(flush);
    let b = T::from_raw(b).flush_if(flush);
    finish(host!(|a, b| a + b), FloatMode { flush, ..FloatMode::default() }).raw()
}

#[inline(always)]
fn host_fma<T: Float>(a: T, b: T, c: T) -> T {
    let single = |value: T| f32::from_raw(value.raw());
    match T::BITS {
        64 => host!(|a, b, c| a.mul_add(b, c)),
        32 => T::from_raw(single(a).mul_add(single(b), single(c)).raw()),
        _ => rounding::fma(a, b, c, Rounding::NearestEven),
    }
}

/// An approximate function, which only `f32` and narrower types have. A half is the `f32` result,
/// truncated.
#[inline(always)]
fn in_f32<T: Float>(a: T, function: impl Fn(f32) -> f32) -> T {
    let result = f64::from(function(a.to_f64() as f32));
    let overflows = result >= 2.0 * T::from_raw(T::INFINITY - (1 << T::FRACTION_BITS)).to_f64();
    if T::BITS == 32 || overflows {
        T::nearest(result)
    } else {
        rounding::narrow(result, Rounding::Zero)
    }
}

#[inline(always)]
fn extremum<T: Float>(a: T, b: T, maximum: bool, propagate_nan: bool, xorsign_abs: bool) -> T {
    let sign = if xorsign_abs { (a.raw() ^ b.raw()) & T::SIGN } else { 0 };
    let (a, b) = if xorsign_abs { (a.abs(), b.abs()) } else { (a, b) };
    // Equal values differ at most in the sign of zero, and -0 is the smaller.
    let tie = T::from_raw(if maximum { a.raw() & b.raw() } else { a.raw() | b.raw() });
    let a_wins = if maximum { a > b } else { a < b };
    let winner = if a_wins | b.is_nan() { a } else { b };
    let winner = T::from_raw(if a == b { tie } else { winner }.raw() | sign);
    let is_nan = winner.is_nan() | propagate_nan & (a.is_nan() | b.is_nan());
    if is_nan { host!(|a, b| a + b) } else { winner }
}

#[inline(always)]
fn is_in_class<T: Float>(a: T, class: FloatClass) -> bool {
    let magnitude = a.magnitude().extend();
    let subnormal = (1..1 << T::FRACTION_BITS).contains(&magnitude);
    match class {
        FloatClass::Finite => magnitude < T::INFINITY,
        FloatClass::Infinite => magnitude == T::INFINITY,
        FloatClass::Number => magnitude <= T::INFINITY,
        FloatClass::NotANumber => magnitude > T::INFINITY,
        FloatClass::Normal => magnitude < T::INFINITY && !subnormal,
        FloatClass::Subnormal => subnormal,
    }
}

pub fn describe<T: Float, C: Consumer>(op: FloatOp, mode: FloatMode, to: C) -> C::Output {
    let FloatMode { rounding: round, flush, .. } = mode;

    // An operation whose operands and result are subject to the modifiers. If its result can round
    // up to the least normal number, `doubled` is the factor of the first operand that doubles that
    // result.
    macro_rules! modified {
        ($fast:expr, |$first:ident $(, $rest:ident)*| $body:expr $(, doubled by $factor:expr)?) => {
            give!(to, fast if $fast, |$first: T $(, $rest: T)*| {
                let $first = $first.flush_if(flush);
                $(let $rest = $rest.flush_if(flush);)*
                let result = $body;
                $(
                    let $first = host!(|$first| $first * $factor);
                    let flushes = flush && T::BITS == 32;
                    let result = if flushes { flush_by_double(result, $body) } else { result };
                )?
                finish::<T>(result, mode)
            })
        };
    }
    // An operation that IEEE 754 defines, given rounded to nearest and rounded as `round` says.
    macro_rules! rounded {
        (|$($operand:ident),*| $nearest:expr, $directed:expr $(, doubled by $factor:expr)?) => {
            if mode == FloatMode::default() {
                give!(to, fast if T::NATIVE, |$($operand: T),*| $nearest.canonical())
            } else if round == Rounding::NearestEven {
                modified!(T::BITS == 32, |$($operand),*| $nearest $(, doubled by $factor)?)
            } else {
                modified!(T::BITS == 32, |$($operand),*| $directed $(, doubled by $factor)?)
            }
        };
    }

    match op {
        FloatOp::Add => rounded!(|a, b| host!(|a, b| a + b), rounding::add(a, b, round)),
        FloatOp::Sub => {
            rounded!(|a, b| host!(|a, b| a - b), rounding::add(a, negate_number(b), round))
        }
        FloatOp::Mul => {
            rounded!(|a, b| host!(|a, b| a * b), rounding::mul(a, b, round), doubled by 2.0)
        }
        FloatOp::Fma => rounded!(|a, b, c| host_fma(a, b, c), rounding::fma(a, b, c, round)),
        FloatOp::Div => {
            rounded!(|a, b| host!(|a, b| a / b), rounding::div(a, b, round), doubled by 2.0)
        }
        FloatOp::Rcp => {
            rounded!(|a| host!(|a| 1.0 / a), rounding::div(T::nearest(1.0), a, round),
                doubled by 0.5)
        }
        FloatOp::Sqrt => rounded!(|a| host!(|a| a.sqrt()), rounding::sqrt(a, round)),
        FloatOp::DivApprox | FloatOp::DivFull => modified!(T::BITS == 32, |a, b| {
            let full_range = op == FloatOp::DivFull;
            in_f32(a, #[inline(always)] |a| approximate::div(a, b.to_f64() as f32, full_range))
        }, doubled by 2.0),
        FloatOp::RcpApprox if T::BITS == 64 => {
            give!(to, slow |a: f64| approximate::rcp_of_upper_word(a))
        }
        FloatOp::RsqrtApprox if T::BITS == 64 && flush => {
            give!(to, slow |a: f64| approximate::rsqrt_of_upper_word(a))
        }
        FloatOp::RsqrtApprox if T::BITS == 64 => {
            give!(to, slow |a: f64| approximate::refined_rsqrt(a))
        }
        FloatOp::RcpApprox => modified!(T::BITS == 32, |a| in_f32(a, approximate::rcp)),
        FloatOp::SqrtApprox => modified!(T::BITS == 32, |a| in_f32(a, approximate::sqrt)),
        FloatOp::RsqrtApprox => modified!(T::BITS == 32, |a| in_f32(a, approximate::rsqrt)),
        FloatOp::SinApprox => modified!(T::BITS == 32, |a| in_f32(a, approximate::sin)),
        FloatOp::CosApprox => modified!(T::BITS == 32, |a| in_f32(a, approximate::cos)),
        FloatOp::Lg2Approx => modified!(T::BITS == 32, |a| in_f32(a, approximate::log2)),
        FloatOp::Ex2Approx => modified!(T::BITS == 32, |a| in_f32(a, approximate::exp2)),
        FloatOp::TanhApprox => modified!(false, |a| in_f32(a, approximate::tanh)),
        FloatOp::Abs => give!(to, fast if T::NATIVE, |a: T| {
            if a.is_nan() { a.canonical() } else { a.flush_if(flush).abs() }
        }),
        FloatOp::Neg => {
            give!(to, fast if T::NATIVE, |a: T| negate_number(a.flush_if(flush)).canonical())
        }
        FloatOp::Copysign => {
            give!(to, fast if T::NATIVE, |a: T, b: T| {
                T::from_raw(a.raw() & T::SIGN | b.abs().raw())
            })
        }
        FloatOp::Min { propagate_nan: false, xorsign_abs: false } => {
            modified!(T::NATIVE, |a, b| extremum(a, b, false, false, false))
        }
        FloatOp::Max { propagate_nan: false, xorsign_abs: false } => {
            modified!(T::NATIVE, |a, b| extremum(a, b, true, false, false))
        }
        FloatOp::Min { propagate_nan, xorsign_abs }
        | FloatOp::Max { propagate_nan, xorsign_abs } => {
            let maximum = matches!(op, FloatOp::Max { .. });
            modified!(false, |a, b| extremum(a, b, maximum, propagate_nan, xorsign_abs))
        }
        FloatOp::Test(class) => give!(to, slow |a: T| is_in_class(a, class)),
    }
}

/// A subtraction or a negation passes a NaN on with the sign that it had.
#[inline(always)]
fn negate_number<T: Float>(a: T) -> T {
    if a.is_nan() { a } else { a.neg() }
}

pub fn compare<T: Float, C: Consumer>(comparison: Comparison, flush: bool, to: C) -> C::Output {
    use Comparison::*;
    // Each unordered comparison is the negation of an ordered one.
    let negated = matches!(comparison, Neu | Equ | Geu | Gtu | Leu | Ltu | Num);
    macro_rules! test {
        (|$a:ident, $b:ident| $holds:expr) => {
            if flush {
                give!(to, fast if T::BITS == 32, |$a: T, $b: T| {
                    let $a = $a.flush_if(true);
                    let $b = $b.flush_if(true);
                    negated ^ ($holds)
                })
            } else {
                give!(to, fast if T::NATIVE, |$a: T, $b: T| negated ^ ($holds))
            }
        };
    }
    match comparison {
        Eq | Neu => test!(|a, b| a == b),
        Ne | Equ => test!(|a, b| a.lt(&b) | a.gt(&b)),
        Lt | Geu => test!(|a, b| a < b),
        Le | Gtu => test!(|a, b| a <= b),
        Gt | Leu => test!(|a, b| a > b),
        Ge | Ltu => test!(|a, b| a >= b),
        Nan | Num => test!(|a, b| a.is_nan() | b.is_nan()),
    }
}
