//! The float formats that have conversions but no arithmetic: `tf32` and the 8-bit floats.

use half::f16;

use super::number::Float;
use super::{Consumer, give};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// An `f32` whose 13 low bits are zero, rounded to nearest with ties to even.
    Tf32,
    Tf32TiesAway,
    Tf32TowardZero,
    /// The 8-bit floats round to nearest, and saturate at their largest finite number.
    E4m3,
    E5m2,
}

impl Format {
    pub const fn is_tf32(self) -> bool {
        !matches!(self, Self::E4m3 | Self::E5m2)
    }

    pub const fn fraction_bits(self) -> u32 {
        match self {
            Self::E4m3 => 3,
            Self::E5m2 => 2,
            _ => 10,
        }
    }

    /// The exponent of the least normal number.
    pub const fn least_exponent(self) -> i32 {
        match self {
            Self::E4m3 => -6,
            Self::E5m2 => -14,
            _ => -126,
        }
    }

    pub const fn largest(self) -> f32 {
        match self {
            Self::E4m3 => 448.0,
            Self::E5m2 => 57344.0,
            _ => f32::from_bits(0x7f7f_e000),
        }
    }

    pub const fn nan(self) -> u32 {
        if self.is_tf32() { 0x7fff_e000 } else { 0x7f }
    }
}

pub fn encode<C: Consumer>(format: Format, to: C) -> C::Output {
    let (below_half, tie_goes_up) = match format {
        Format::Tf32 => (0xfff, 1),
        Format::Tf32TiesAway => (0x1000, 0),
        Format::Tf32TowardZero => (0, 0),
        Format::E4m3 | Format::E5m2 => return give!(to, slow |a: f32| to_byte(format, a)),
    };
    give!(to, fast |a: f32| {
        let rounded = a.to_bits().wrapping_add(below_half + (a.to_bits() >> 13 & tie_goes_up)) & !0x1fff;
        if a.is_nan() { Format::Tf32.nan() } else { rounded }
    })
}

pub fn decode<C: Consumer>(format: Format, to: C) -> C::Output {
    give!(to, slow |a: u8| f16::from_f32(from_byte(format, a)).canonical())
}

/// The distance between neighbours in a binade, counted from that of the least normal number.
fn spacing(format: Format, binade: u32) -> f32 {
    2f32.powi(format.least_exponent() + binade as i32 - format.fraction_bits() as i32)
}

fn to_byte(format: Format, value: f32) -> u8 {
    if value.is_nan() {
        return format.nan() as u8;
    }
    let magnitude = value.abs().min(format.largest());
    let binade = ((magnitude.to_bits() >> 23) as i32 - 127 - format.least_exponent()).max(0) as u32;
    let steps = (magnitude / spacing(format, binade)).round_ties_even() as u32;
    u8::from(value.is_sign_negative()) << 7 | ((binade << format.fraction_bits()) + steps) as u8
}

fn from_byte(format: Format, byte: u8) -> f32 {
    let bits = u32::from(byte & 0x7f);
    let binade = (bits >> format.fraction_bits()).saturating_sub(1);
    let magnitude =
        match (bits - (binade << format.fraction_bits())) as f32 * spacing(format, binade) {
            finite if finite <= format.largest() => finite,
            // Only `e5m2` has an infinity.
            65536.0 => f32::INFINITY,
            _ => f32::NAN,
        };
    if byte < 0x80 { magnitude } else { -magnitude }
}
