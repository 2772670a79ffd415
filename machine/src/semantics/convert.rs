//! The semantics of `cvt`.

use super::float::finish;
use super::number::{Float, Int};
use super::{Consumer, give, rounding, with_float, with_integer, with_unsigned};
use crate::compute::{FloatMode, Rounding, Type, Width};

/// Evaluates `$body` with the rounding as a constant, since a choice in each lane would not
/// vectorise.
macro_rules! with_rounding {
    ($rounding:expr, $NAME:ident => $body:expr) => {
        with_rounding!($rounding, $NAME => $body; NearestEven, Zero, Down, Up)
    };
    ($rounding:expr, $NAME:ident => $body:expr; $($mode:ident),*) => {
        match $rounding {
            $(Rounding::$mode => {
                const $NAME: Rounding = Rounding::$mode;
                $body
            })*
        }
    };
}

pub fn describe<C: Consumer>(
    target: Type,
    source: Type,
    mode: FloatMode,
    integral: bool,
    to: C,
) -> C::Output {
    match (target.is_float(), source.is_float()) {
        (false, false) => with_unsigned!(target.width(), T => with_integer!(source, S => {
            between_integers::<T, S, C>(mode.saturate, target.is_signed(), to)
        })),
        (true, false) => {
            with_float!(target, T => with_integer!(source, S => to_float::<T, S, C>(mode, to)))
        }
        (false, true) => {
            with_integer!(target, T => with_float!(source, S => to_integer::<T, S, C>(mode, to)))
        }
        // A GPU only shifts these bits, so a NaN keeps them.
        _ if (target, source, mode) == (Type::F32, Type::Bf16, FloatMode::default()) => {
            give!(to, fast |a: u16| u32::from(a) << 16)
        }
        (true, true) => {
            with_float!(target, T => with_float!(source, S => {
                between_floats::<T, S, C>(mode, integral, to)
            }))
        }
    }
}

/// Converts between integers. `T` is unsigned, since the target's sign matters only to saturation.
fn between_integers<T: Int, S: Int, C: Consumer>(saturate: bool, signed: bool, to: C) -> C::Output {
    if !saturate {
        return give!(to, fast |a: S| T::from_raw(a.extend()));
    }
    let (min, max) = if signed { (!(T::MAX >> 1), T::MAX >> 1) } else { (0, T::MAX) };
    give!(to, slow |a: S| T::from_raw(a.exact().max(min).min(max) as u64))
}

fn to_float<T: Float, S: Int, C: Consumer>(mode: FloatMode, to: C) -> C::Output {
    if T::NATIVE && mode.rounding == Rounding::NearestEven && !mode.saturate {
        return give!(to, fast if T::NATIVE, |a: S| {
            T::nearest(if T::BITS == 32 { a.to_f32().into() } else { a.to_f64() })
        });
    }
    give!(to, slow |a: S| finish::<T>(rounding::from_integer(a, mode.rounding), mode))
}

fn to_integer<T: Int, S: Float, C: Consumer>(mode: FloatMode, to: C) -> C::Output {
    let flush = mode.flush && S::BITS == 32;
    with_rounding!(mode.rounding, ROUNDING => give!(to, fast if S::NATIVE && T::BITS == 32, |a: S| {
        saturating::<T, S>(rounding::to_integral(a.flush_if(flush).to_f64(), ROUNDING))
    }))
}

/// Converts a whole number that came from an `S`.
#[inline(always)]
fn saturating<T: Int, S: Float>(whole: f64) -> T {
    // Adding this leaves a 32-bit integer in the low bits, which vector code does faster than `as`.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let bits = match (T::BITS, T::SIGNED) {
        (64, true) => whole as i64 as u64,
        (64, false) => whole as u64,
        _ => (whole.clamp(T::MIN as f64, T::MAX as f64) + ROUNDER).to_bits(),
    };
    let for_nan = if S::BITS == 64 || T::BITS == 64 { 1 << (T::BITS - 1) } else { 0 };
    T::from_raw(if whole.is_nan() { for_nan } else { bits })
}

fn between_floats<T: Float, S: Float, C: Consumer>(
    mode: FloatMode,
    integral: bool,
    to: C,
) -> C::Output {
    // `.ftz` applies only to whichever side is `f32`, and a GPU ignores it on the way to `f16`.
    let flush =
        mode.flush && S::BITS == 32 && T::FRACTION_BITS != <half::f16 as Float>::FRACTION_BITS;
    let mode = FloatMode { flush: mode.flush && T::BITS == 32, ..mode };
    if integral {
        with_rounding!(mode.rounding, ROUNDING
            => give!(to, fast if S::NATIVE && T::BITS == S::BITS, |a: S| {
            let whole = T::nearest(rounding::to_integral(a.flush_if(flush).to_f64(), ROUNDING));
            // The host's library and its instructions differ in whether they make a NaN quiet.
            let quiet_bit = u64::from(whole.is_nan()) << (T::FRACTION_BITS - 1);
            finish(T::from_raw(whole.raw() | quiet_bit), mode)
        }))
    } else if mode.rounding == Rounding::NearestEven {
        give!(to, fast if S::NATIVE && T::NATIVE, |a: S| {
            let a = if flush { a.flush_if(true).canonical() } else { a };
            finish(T::nearest(a.to_f64()), mode)
        })
    } else {
        give!(to, slow |a: S| {
            finish::<T>(rounding::narrow(a.flush_if(flush).to_f64(), mode.rounding), mode)
        })
    }
}
