//! The float formats that have conversions but no arithmetic: `tf32`, and those of 4 to 8 bits.

use half::f16;
use serde::{Deserialize, Serialize};

use super::number::Float;
use super::{Consumer, give};
use crate::encoding::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    /// An `f32` whose 13 low bits are zero, rounded to nearest with ties to even.
    Tf32,
    Tf32TiesAway,
    Tf32TowardZero,
    /// The narrow floats round to nearest, and saturate at their largest finite number.
    E4m3,
    E5m2,
    E2m3,
    E3m2,
    E2m1,
}

impl Format {
    pub const fn encoding(self) -> Encoding {
        match self {
            Self::Tf32 | Self::Tf32TiesAway | Self::Tf32TowardZero => Encoding::TF32,
            Self::E4m3 => Encoding::E4M3,
            Self::E5m2 => Encoding::E5M2,
            Self::E2m3 => Encoding::E2M3,
            Self::E3m2 => Encoding::E3M2,
            Self::E2m1 => Encoding::E2M1,
        }
    }

    /// Whether a conversion gives the largest finite number for anything larger, by itself.
    pub const fn saturates(self) -> bool {
        match self {
            Self::Tf32 | Self::Tf32TiesAway | Self::Tf32TowardZero => false,
            Self::E4m3 | Self::E5m2 | Self::E2m3 | Self::E3m2 | Self::E2m1 => true,
        }
    }

    /// The bits that a conversion of NaN leaves in a register.
    pub const fn nan(self) -> u32 {
        let encoding = self.encoding();
        match self {
            Self::Tf32 | Self::Tf32TiesAway | Self::Tf32TowardZero => {
                encoding.nan() << encoding.dropped_bits()
            }
            Self::E4m3 | Self::E5m2 | Self::E2m3 | Self::E3m2 | Self::E2m1 => encoding.nan(),
        }
    }
}

pub fn encode<C: Consumer>(format: Format, to: C) -> C::Output {
    let (below_half, tie_goes_up) = match format {
        Format::Tf32 => (0xfff, 1),
        Format::Tf32TiesAway => (0x1000, 0),
        Format::Tf32TowardZero => (0, 0),
        Format::E4m3 | Format::E5m2 | Format::E2m3 | Format::E3m2 | Format::E2m1 => {
            let encoding = format.encoding();
            return give!(to, slow |a: f32| encoding.to_byte(a));
        }
    };
    give!(to, fast |a: f32| {
        let rounded = a.to_bits().wrapping_add(below_half + (a.to_bits() >> 13 & tie_goes_up)) & !0x1fff;
        if a.is_nan() { Format::Tf32.nan() } else { rounded }
    })
}

pub fn decode<C: Consumer>(format: Format, to: C) -> C::Output {
    let encoding = format.encoding();
    give!(to, slow |a: u8| f16::from_f32(encoding.value_of(a)).canonical())
}
