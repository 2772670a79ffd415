//! The weighted sum of a filter, in the arithmetic that a GPU has for each format.

use smallvec::SmallVec;

use super::axis::ONE;
use super::format::{Format, Texel};
use super::{Number, srgb};
use crate::row::{each, floor};

const LEAST_NORMAL_HALF: f64 = 1.0 / (1 << 14) as f64;

const SINGLE_NAN: u32 = 0x7fff_ffff;
const HALF_NAN: u32 = 0x7fff_e000;

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = f32::INFINITY.to_bits();
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Single,
    Half,
    Srgb,
    /// 16-bit integers, to which a channel of this many bits is widened.
    Unsigned(u8),
    SignedShort,
    SignedByte,
}

/// One channel of one texel, and its weight, for each of `N` lanes.
#[derive(Clone, Copy)]
pub struct Term<const N: usize> {
    operands: [f32; N],
    weights: [i32; N],
}

/// The weighted sum of one channel of a footprint, which is at most two by two texels of one slice
/// of one level.
#[derive(Clone, Copy)]
pub struct Sum<const N: usize> {
    totals: [f64; N],
    /// The bits of the power of two that the operands were aligned to.
    binades: [u32; N],
}

/// Takes the texels of one lane, a footprint at a time.
pub struct Blend {
    format: Format,
    is_srgb: bool,
    /// The sums of each channel.
    sums: [SmallVec<[Sum<1>; 4]>; 4],
    weight: i32,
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
    let unit = binade(value).max(least_normal) * f64::from(1 << fraction_bits).recip();
    let rounded = ((value + (unit / 2.0).copysign(value)) / unit).trunc() * unit;
    if value.is_finite() { rounded } else { value }
}

#[inline(always)]
fn flush(bits: u32) -> u32 {
    if bits & EXPONENT == 0 { bits & SIGN } else { bits }
}

#[inline(always)]
fn finish<const N: usize>(floats: [u32; N], nan: u32) -> [u32; N] {
    each(|lane| if f32::from_bits(floats[lane]).is_nan() { nan } else { flush(floats[lane]) })
}

impl Arithmetic {
    #[inline(always)]
    pub fn of(format: Format, channel: usize, is_srgb: bool) -> Self {
        match (format.number(), format.bits()[channel]) {
            (Number::Float, 32) => Self::Single,
            (Number::Float, _) => Self::Half,
            (Number::SignedNormalized, 8) => Self::SignedByte,
            (Number::SignedNormalized, _) => Self::SignedShort,
            _ if is_srgb && format.can_be_srgb(channel) => Self::Srgb,
            (_, bits) => Self::Unsigned(bits),
        }
    }

    /// What the filter takes a decoded channel for. A texel with no weight becomes -0, which changes
    /// no sum, so that it does not spread its NaN or infinity.
    #[inline(always)]
    pub fn term<const N: usize>(self, decoded: [u32; N], weights: [i32; N]) -> Term<N> {
        let code = |lane: usize, one: f64| f64::from(f32::from_bits(decoded[lane])) * one + 0.5;
        let one = match self {
            Self::SignedShort => 32767.0,
            Self::SignedByte => 127.0,
            _ => 65535.0,
        };
        let operands: [f32; N] = match self {
            Self::Single | Self::Half | Self::Srgb => {
                each(|lane| f32::from_bits(flush(decoded[lane])))
            }
            Self::Unsigned(10) => each(|lane| {
                let code = floor(code(lane, 1023.0));
                (code << 6 | code >> 4) as f32
            }),
            _ => each(|lane| code(lane, one).floor() as f32),
        };
        Term {
            operands: each(|lane| if weights[lane] > 0 { operands[lane] } else { -0.0 }),
            weights,
        }
    }

    /// The floats of a footprint are aligned to the largest of them, and keep this many of its
    /// fraction bits.
    #[inline(always)]
    fn kept_bits(self) -> Option<u32> {
        match self {
            Self::Single => Some(27),
            Self::Half => Some(14),
            Self::Srgb => Some(7),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn sum<const N: usize>(self, footprint: &[Term<N>]) -> Sum<N> {
        let mut binades = [0; N];
        for Term { operands, .. } in footprint {
            binades = match self {
                Self::Srgb => each(|lane| {
                    binades[lane].max(srgb::last_of_block(operands[lane]).to_bits() & EXPONENT)
                }),
                _ => each(|lane| binades[lane].max(operands[lane].to_bits() & EXPONENT)),
            };
        }
        let mut totals = [-0.0; N];
        for Term { operands, weights } in footprint {
            let aligned: [f32; N] = match self.kept_bits() {
                None => *operands,
                Some(kept) => each(|lane| {
                    let bits = operands[lane].to_bits();
                    let below = binades[lane].wrapping_sub(bits & EXPONENT) >> FRACTION_BITS;
                    let lost = (below + FRACTION_BITS).saturating_sub(kept);
                    let mask = if lost > FRACTION_BITS { SIGN } else { u32::MAX << lost };
                    f32::from_bits(bits & mask)
                }),
            };
            totals =
                each(|lane| totals[lane] + f64::from(weights[lane]) * f64::from(aligned[lane]));
        }
        Sum { totals, binades }
    }

    /// The filter's result, for footprints whose weights come to `weight`.
    #[inline(always)]
    pub fn mean<const N: usize>(self, sums: &[Sum<N>], weight: i32) -> [u32; N] {
        let mut totals = [-0.0; N];
        match self.kept_bits() {
            // Footprints are aligned to each other too, with one more bit.
            Some(kept) if sums.len() > 1 && self != Self::Srgb => {
                let mut binades = [0; N];
                for sum in sums {
                    binades = each(|lane| binades[lane].max(sum.binades[lane]));
                }
                let scale = f64::from(2 << kept).recip();
                for sum in sums {
                    totals = each(|lane| {
                        let unit = f64::from(f32::from_bits(binades[lane])) * scale;
                        let aligned = (sum.totals[lane] / unit).floor() * unit;
                        totals[lane] + if aligned.is_nan() { sum.totals[lane] } else { aligned }
                    });
                }
            }
            _ => {
                totals = sums[0].totals;
                for sum in &sums[1..] {
                    totals = each(|lane| totals[lane] + sum.totals[lane]);
                }
            }
        }
        self.results(each(|lane| totals[lane] / f64::from(weight)))
    }

    /// The filter's result for texels that have all the weight.
    #[inline(always)]
    pub fn alone<const N: usize>(self, decoded: [u32; N]) -> [u32; N] {
        match self {
            // Nothing is aligned or rounded then.
            Self::Single => finish(decoded, SINGLE_NAN),
            _ => self.mean(&[self.sum(&[self.term(decoded, [ONE; N])])], ONE),
        }
    }

    #[inline(always)]
    fn results<const N: usize>(self, means: [f64; N]) -> [u32; N] {
        let bits = |value: f64| (value as f32).to_bits();
        let signed = |short: f64| bits((short / 32767.0).max(-1.0));
        let (fraction_bits, least_normal, nan) = match self {
            Self::Single => (FRACTION_BITS, f32::MIN_POSITIVE.into(), SINGLE_NAN),
            Self::Half | Self::Srgb => (10, LEAST_NORMAL_HALF, HALF_NAN),
            Self::Unsigned(_) => return each(|lane| bits((means[lane] + 0.5).floor() / 65535.0)),
            Self::SignedShort => return each(|lane| signed((means[lane] + 0.5).floor())),
            Self::SignedByte => {
                return each(|lane| {
                    let sum = floor(means[lane] * f64::from(ONE));
                    signed((sum + ((257 * (sum >> 4) + 1024) >> 11)).into())
                });
            }
        };
        finish(each(|lane| bits(round(means[lane], fraction_bits, least_normal))), nan)
    }
}

impl Blend {
    #[inline(always)]
    pub fn new(format: Format, is_srgb: bool) -> Self {
        Self { format, is_srgb, sums: Default::default(), weight: 0 }
    }

    /// Adds the weighted texels of one footprint.
    #[inline(always)]
    pub fn add<const TEXELS: usize>(&mut self, footprint: [(Texel, i32); TEXELS]) {
        for (channel, sums) in self.sums.iter_mut().enumerate().take(self.format.channels()) {
            let arithmetic = Arithmetic::of(self.format, channel, self.is_srgb);
            let terms =
                footprint.map(|(texel, weight)| arithmetic.term([texel[channel]], [weight]));
            sums.push(arithmetic.sum(&terms));
        }
        self.weight += footprint.iter().map(|(_, weight)| weight).sum::<i32>();
    }

    pub fn mean(&self) -> Texel {
        let mut texel = [0; 4];
        for (channel, bits) in texel.iter_mut().enumerate().take(self.format.channels()) {
            let arithmetic = Arithmetic::of(self.format, channel, self.is_srgb);
            [*bits] = arithmetic.mean(&self.sums[channel], self.weight);
        }
        texel
    }
}
