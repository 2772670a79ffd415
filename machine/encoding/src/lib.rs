//! The bit layouts of the float formats, each described once.
//!
//! Conversions in both engines, the tensor cores and the replaced libraries derive their constants
//! from these. To add a format, describe it here, and name it in `machine`'s `Format` or `Element`.
//! The compiler then lists the matches that need an arm.
//!
//! Internal to ptxrun: this API changes without notice.

/// A binary float format: a sign bit, then a biased exponent, then a fraction. It has subnormals.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    pub non_finite: NonFinite,
}

/// Which codes of a format are not finite numbers.
#[derive(Clone, Copy, Debug)]
pub enum NonFinite {
    /// As in IEEE 754, the highest exponent is for infinities and NaNs.
    Ieee,
    /// There is no infinity, and only a magnitude of all ones is NaN.
    NanOnly,
    /// Every code is a finite number.
    None,
}

impl Encoding {
    pub const E2M1: Self = Self::new(2, 1, NonFinite::None);
    pub const E2M3: Self = Self::new(2, 3, NonFinite::None);
    pub const E3M2: Self = Self::new(3, 2, NonFinite::None);
    pub const E4M3: Self = Self::new(4, 3, NonFinite::NanOnly);
    pub const E5M2: Self = Self::new(5, 2, NonFinite::Ieee);
    pub const F16: Self = Self::new(5, 10, NonFinite::Ieee);
    pub const BF16: Self = Self::new(8, 7, NonFinite::Ieee);
    /// A register holds these 19 bits at its high end, so that they read as an `f32`.
    pub const TF32: Self = Self::new(8, 10, NonFinite::Ieee);
    pub const F32: Self = Self::new(8, 23, NonFinite::Ieee);

    const fn new(exponent_bits: u32, fraction_bits: u32, non_finite: NonFinite) -> Self {
        Self { exponent_bits, fraction_bits, non_finite }
    }

    /// The number of bits below the sign.
    pub const fn magnitude_bits(self) -> u32 {
        self.exponent_bits + self.fraction_bits
    }

    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The exponent of the least normal number, which subnormals share.
    pub const fn min_exponent(self) -> i32 {
        1 - self.bias()
    }

    /// How many more fraction bits an `f32` has.
    pub const fn dropped_bits(self) -> u32 {
        Self::F32.fraction_bits - self.fraction_bits
    }

    /// The code of the NaN that a GPU gives: a magnitude of all ones. In a format without NaNs,
    /// that is the largest number.
    pub const fn nan(self) -> u32 {
        (1 << self.magnitude_bits()) - 1
    }

    /// The code of positive infinity, if the format has one.
    pub const fn infinity(self) -> Option<u32> {
        match self.non_finite {
            NonFinite::Ieee => Some(self.first_non_finite()),
            NonFinite::NanOnly | NonFinite::None => None,
        }
    }

    /// The least code that is an infinity or a NaN. All magnitudes below it are finite.
    pub const fn first_non_finite(self) -> u32 {
        match self.non_finite {
            NonFinite::Ieee => ((1 << self.exponent_bits) - 1) << self.fraction_bits,
            NonFinite::NanOnly => self.nan(),
            NonFinite::None => 1 << self.magnitude_bits(),
        }
    }

    /// The largest finite number, such as 448 for `e4m3`.
    pub const fn largest(self) -> f32 {
        let rebias = ((Self::F32.bias() - self.bias()) as u32) << Self::F32.fraction_bits;
        f32::from_bits(((self.first_non_finite() - 1) << self.dropped_bits()) + rebias)
    }

    /// The distance between neighbours in a binade, which is the range between two powers of two.
    /// Binade 0 is that of the least normal number, and subnormals have its spacing.
    #[inline]
    fn spacing(self, binade: u32) -> f32 {
        2f32.powi(self.min_exponent() + binade as i32 - self.fraction_bits as i32)
    }

    /// Rounds to the nearest finite number of a format of at most 8 bits.
    #[inline]
    pub fn to_byte(self, value: f32) -> u8 {
        if value.is_nan() {
            return self.nan() as u8;
        }
        let magnitude = value.abs().min(self.largest());
        let binade = ((magnitude.to_bits() >> 23) as i32 - 127 - self.min_exponent()).max(0) as u32;
        // The count includes the hidden bit, so adding it also raises the exponent of a normal
        // number.
        let steps = (magnitude / self.spacing(binade)).round_ties_even() as u32;
        let sign = u8::from(value.is_sign_negative()) << self.magnitude_bits();
        sign | ((binade << self.fraction_bits) + steps) as u8
    }

    /// Decodes a number of a format of at most 8 bits. Any bits above it are ignored.
    #[inline]
    pub fn value_of(self, byte: u8) -> f32 {
        let sign = 1 << self.magnitude_bits();
        let code = u32::from(byte & (sign - 1));
        let magnitude = if code < self.first_non_finite() {
            let binade = (code >> self.fraction_bits).saturating_sub(1);
            (code - (binade << self.fraction_bits)) as f32 * self.spacing(binade)
        } else if Some(code) == self.infinity() {
            f32::INFINITY
        } else {
            f32::NAN
        };
        if byte & sign == 0 { magnitude } else { -magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_those_of_the_formats() {
        for (encoding, min_exponent, largest) in [
            (Encoding::E2M1, 0, 6.0),
            (Encoding::E2M3, 0, 7.5),
            (Encoding::E3M2, -2, 28.0),
            (Encoding::E4M3, -6, 448.0),
            (Encoding::E5M2, -14, 57344.0),
            (Encoding::F16, -14, half::f16::MAX.into()),
            (Encoding::BF16, -126, half::bf16::MAX.into()),
            (Encoding::TF32, -126, f32::from_bits(0x7f7f_e000)),
            (Encoding::F32, -126, f32::MAX),
        ] {
            assert_eq!((encoding.min_exponent(), encoding.largest()), (min_exponent, largest));
        }
    }
}
