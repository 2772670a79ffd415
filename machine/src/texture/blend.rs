//! The weighted sum of a filter, in the arithmetic that a GPU has for each format.

use smallvec::SmallVec;

use super::filter::{ONE, floor};
use super::format::{Format, Texel};
use super::{Number, srgb};

const LEAST_NORMAL_HALF: f64 = 1.0 / (1 << 14) as f64;

#[derive(Clone, Copy, PartialEq)]
enum Arithmetic {
    Single,
    Half,
    Srgb,
    /// 16-bit integers, to which a channel of this many bits is widened.
    Unsigned(u8),
    SignedShort,
    SignedByte,
}

/// Takes the texels one footprint at a time: at most two by two, of one slice of one level.
pub struct Blend {
    format: Format,
    is_srgb: bool,
    /// The weighted sum of each channel of each footprint.
    footprints: SmallVec<[[f64; 4]; 4]>,
    /// For each channel of floats, the coarsest unit that a footprint was truncated to.
    units: [f64; 4],
    weight: i64,
}

/// The greatest power of two that the magnitude reaches, or infinity for a NaN.
#[inline(always)]
pub fn binade(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

/// Rounds toward zero to a multiple of `unit`.
#[inline(always)]
pub fn truncate(value: f64, unit: f64) -> f64 {
    ((value / unit) as i64 as f64 * unit).copysign(value)
}

/// Rounds to a float with this many fraction bits and this least normal number, ties away from
/// zero.
#[inline(always)]
fn round(value: f64, fraction_bits: u32, least_normal: f64) -> f64 {
    let unit = binade(value).max(least_normal) / f64::from(1 << fraction_bits);
    if value.is_finite() { truncate(value + (unit / 2.0).copysign(value), unit) } else { value }
}

#[inline(always)]
fn flush(value: f64) -> f64 {
    if value.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(value) } else { value }
}

impl Arithmetic {
    /// What the filter takes a channel's value for.
    #[inline(always)]
    fn operand(self, bits: u32) -> f64 {
        let value = f64::from(f32::from_bits(bits));
        let code = |one: f64| floor(value * one + 0.5);
        match self {
            Self::Single => flush(value),
            Self::Half | Self::Srgb => value,
            Self::Unsigned(10) => (code(1023.0) << 6 | code(1023.0) >> 4) as f64,
            Self::Unsigned(_) => code(65535.0) as f64,
            Self::SignedShort => code(32767.0) as f64,
            Self::SignedByte => code(127.0) as f64,
        }
    }

    /// The floats of a footprint are aligned to the largest of them, and lose their bits below its
    /// unit.
    #[inline(always)]
    fn unit(self, operand: f64) -> f64 {
        match self {
            Self::Single => binade(operand) / f64::from(1 << 27),
            Self::Half => binade(operand) / f64::from(1 << 14),
            Self::Srgb => binade(srgb::last_of_block(operand)) / f64::from(1 << 7),
            _ => 0.0,
        }
    }

    #[inline(always)]
    fn result(self, mean: f64) -> u32 {
        let signed = |short: i64| (short as f64 / 32767.0).max(-1.0);
        let value = match self {
            Self::Single if mean.is_nan() => return 0x7fff_ffff,
            Self::Half if mean.is_nan() => return 0x7fff_e000,
            Self::Single => flush(round(mean, 23, f32::MIN_POSITIVE.into())),
            Self::Half | Self::Srgb => round(mean, 10, LEAST_NORMAL_HALF),
            Self::Unsigned(_) => floor(mean + 0.5) as f64 / 65535.0,
            Self::SignedShort => signed(floor(mean + 0.5)),
            Self::SignedByte => {
                let sum = floor(mean * ONE as f64);
                signed(sum + ((257 * (sum >> 4) + 1024) >> 11))
            }
        };
        (value as f32).to_bits()
    }
}

impl Blend {
    #[inline(always)]
    pub fn new(format: Format, is_srgb: bool) -> Self {
        Self { format, is_srgb, footprints: SmallVec::new(), units: [0.0; 4], weight: 0 }
    }

    #[inline(always)]
    fn arithmetic(&self, channel: usize) -> Arithmetic {
        match (self.format.number(), self.format.bits()[channel]) {
            (Number::Float, 32) => Arithmetic::Single,
            (Number::Float, _) => Arithmetic::Half,
            (Number::SignedNormalized, 8) => Arithmetic::SignedByte,
            (Number::SignedNormalized, _) => Arithmetic::SignedShort,
            _ if self.is_srgb && self.format.can_be_srgb(channel) => Arithmetic::Srgb,
            (_, bits) => Arithmetic::Unsigned(bits),
        }
    }

    /// Adds the weighted texels of one footprint. A texel with no weight must be all zeros.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, footprint: [(Texel, i64); N]) {
        let mut sums = [-0.0; 4];
        for (channel, sum) in sums.iter_mut().enumerate().take(self.format.channels()) {
            let arithmetic = self.arithmetic(channel);
            let terms =
                footprint.map(|(texel, weight)| (arithmetic.operand(texel[channel]), weight));
            let unit =
                terms.iter().fold(0.0, |unit, &(operand, _)| arithmetic.unit(operand).max(unit));
            for (operand, weight) in terms.into_iter().filter(|&(_, weight)| weight > 0) {
                *sum += weight as f64
                    * if unit.is_normal() { truncate(operand, unit) } else { operand };
            }
            if arithmetic != Arithmetic::Srgb {
                self.units[channel] = self.units[channel].max(unit);
            }
        }
        self.footprints.push(sums);
        self.weight += footprint.iter().map(|(_, weight)| weight).sum::<i64>();
    }

    #[inline(always)]
    pub fn mean(&self) -> Texel {
        let mut texel = [0; 4];
        for (channel, bits) in texel.iter_mut().enumerate().take(self.format.channels()) {
            // Footprints are aligned to each other too, with one more bit.
            let unit = self.units[channel] / 2.0;
            let aligns = self.footprints.len() > 1 && unit.is_normal();
            let aligned =
                |sum: f64| if aligns && sum != 0.0 { floor(sum / unit) as f64 * unit } else { sum };
            let sum =
                self.footprints.iter().fold(-0.0, |total, sums| total + aligned(sums[channel]));
            *bits = self.arithmetic(channel).result(sum / self.weight as f64);
        }
        texel
    }
}
