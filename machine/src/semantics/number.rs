//! The Rust types that stand for PTX's, and what the generic semantics need of them.

use half::{bf16, f16};

use crate::compute::Width;

/// One thread's value of an operand or result.
pub trait Lane: Copy + 'static {
    /// The width of the value, or `None` for `()`, the operand that is not there.
    const WIDTH: Option<Width>;

    /// Makes a value from bits, and ignores those above its width.
    fn from_raw(bits: u64) -> Self;

    /// The bits, zero above the width.
    fn raw(self) -> u64;
}

impl Lane for () {
    const WIDTH: Option<Width> = None;

    #[inline(always)]
    fn from_raw(_: u64) {}

    fn raw(self) -> u64 {
        0
    }
}

macro_rules! lanes {
    ($($ty:ty, $width:expr, |$bits:tt| $from:expr, |$value:tt| $raw:expr;)*) => {$(
        impl Lane for $ty {
            const WIDTH: Option<Width> = $width;

            #[inline(always)]
            fn from_raw($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn raw(self) -> u64 {
                let $value = self;
                $raw
            }
        }
    )*};
}

lanes! {
    bool, Some(Width::Pred), |bits| bits & 1 != 0, |value| value.into();
    f16, Some(Width::B16), |bits| f16::from_bits(bits as u16), |value| value.to_bits().into();
    bf16, Some(Width::B16), |bits| bf16::from_bits(bits as u16), |value| value.to_bits().into();
    f32, Some(Width::B32), |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64, Some(Width::B64), |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// An integer type, whose arithmetic wraps.
pub trait Int: Lane + Ord {
    const BITS: u32;
    const SIGNED: bool;
    const MIN: i128;
    const MAX: i128;
    /// The type that is twice as wide, up to 64 bits.
    type Wide: Int;

    /// Extends by the type's own signedness.
    fn extend(self) -> u64;
    fn exact(self) -> i128;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// Returns the quotient and the remainder, or `None` if the divisor is zero.
    fn div_rem(self, divisor: Self) -> Option<(Self, Self)>;
    /// Shifts left. An amount beyond the width shifts every bit out.
    fn shl(self, amount: u32) -> Self;
    fn shr(self, amount: u32) -> Self;
    /// Rounds to nearest.
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    #[inline(always)]
    fn widen(self) -> Self::Wide {
        Self::Wide::from_raw(self.extend())
    }

    #[inline(always)]
    fn is_negative(self) -> bool {
        self < Self::from_raw(0)
    }
}

macro_rules! integers {
    ($($ty:ty, $width:ident, $wide:ty;)*) => {$(
        lanes!($ty, Some(Width::$width), |bits| bits as $ty,
            |value| value as u64 & Width::$width.mask(););

        impl Int for $ty {
            const BITS: u32 = <$ty>::BITS;
            const SIGNED: bool = <$ty>::MIN != 0;
            const MIN: i128 = <$ty>::MIN as i128;
            const MAX: i128 = <$ty>::MAX as i128;
            type Wide = $wide;

            #[inline(always)]
            fn extend(self) -> u64 { self as u64 }
            #[inline(always)]
            fn exact(self) -> i128 { self.into() }
            #[inline(always)]
            fn add(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn sub(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn div_rem(self, divisor: Self) -> Option<(Self, Self)> {
                (divisor != 0).then(|| (self.wrapping_div(divisor), self.wrapping_rem(divisor)))
            }
            #[inline(always)]
            fn shl(self, amount: u32) -> Self { self.unbounded_shl(amount) }
            #[inline(always)]
            fn shr(self, amount: u32) -> Self { self.unbounded_shr(amount) }
            #[inline(always)]
            fn to_f32(self) -> f32 { self as f32 }
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
        }
    )*};
}

integers! {
    u8, B8, u16;
    i8, B8, i16;
    u16, B16, u32;
    i16, B16, i32;
    u32, B32, u64;
    i32, B32, i64;
    u64, B64, u64;
    i64, B64, i64;
}

pub trait Float: Lane + PartialOrd {
    const BITS: u32;
    const FRACTION_BITS: u32;
    const SIGN: u64 = 1 << (Self::BITS - 1);
    const INFINITY: u64 = Self::SIGN - (1 << Self::FRACTION_BITS);
    /// Whether the host has arithmetic of this type.
    const NATIVE: bool = Self::BITS >= 32;
    /// The unsigned integer of the same width.
    type Bits: Int;

    fn to_f64(self) -> f64;
    /// Rounds to nearest, ties to even.
    fn nearest(value: f64) -> Self;

    #[inline(always)]
    fn magnitude(self) -> Self::Bits {
        Self::Bits::from_raw(self.raw() & !Self::SIGN)
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::from_raw(self.raw() & !Self::SIGN)
    }

    #[inline(always)]
    fn neg(self) -> Self {
        Self::from_raw(self.raw() ^ Self::SIGN)
    }

    /// Makes a subnormal a zero of the same sign, if `enabled`.
    #[inline(always)]
    fn flush_if(self, enabled: bool) -> Self {
        let tiny = self.raw() & Self::INFINITY == 0;
        if enabled & tiny { Self::from_raw(self.raw() & Self::SIGN) } else { self }
    }

    /// Replaces a NaN by the one that a GPU gives. In `f64` a GPU keeps the payload.
    #[inline(always)]
    fn canonical(self) -> Self {
        // This works on integers, since the compiler takes one NaN for another where it sees
        // floats.
        let bits = self.raw() as u32;
        let sign = Self::SIGN as u32;
        let nan = ((Self::INFINITY as u32).wrapping_sub(bits & !sign) as i32 >> 31) as u32;
        if Self::BITS < 64 { Self::from_raw(((bits | nan) ^ nan & sign).into()) } else { self }
    }
}

macro_rules! floats {
    ($($ty:ty, $bits:ty, |$value:ident| $nearest:expr;)*) => {$(
        impl Float for $ty {
            const BITS: u32 = <$bits>::BITS;
            const FRACTION_BITS: u32 = <$ty>::MANTISSA_DIGITS - 1;
            type Bits = $bits;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn nearest($value: f64) -> Self {
                $nearest
            }
        }
    )*};
}

floats! {
    f16, u16, |value| f16::from_f32(super::rounding::to_odd_f32(value));
    bf16, u16, |value| bf16::from_f32(super::rounding::to_odd_f32(value));
    f32, u32, |value| value as f32;
    f64, u64, |value| value;
}
