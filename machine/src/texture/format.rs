//! How a texel is stored, and what a kernel sees of it.

use half::f16;

use super::srgb;
use crate::encoding::Encoding;
use crate::row::{each, widen};

/// The bits of the red, green, blue and alpha channels: floats, unless the format is an integer
/// one.
pub(super) type Texel = [u32; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unsigned,
    Signed,
    Float,
    /// An unsigned integer that stands for a value from 0 to 1.
    UnsignedNormalized,
    /// A signed integer that stands for a value from -1 to 1.
    SignedNormalized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    number: Number,
    /// The width of each channel, from the lowest bit up. It is 0 for a channel that is absent.
    bits: [u8; 4],
}

/// Converts an `f32` to a half, toward zero. A NaN keeps the top of its payload, and stays a NaN.
fn to_half(bits: u32) -> u32 {
    let value = f32::from_bits(bits);
    if value.is_nan() {
        return bits >> 16 & 0x8000 | 0x7c00 | (bits >> 13 & 0x3ff).max(1);
    }
    let nearest = f16::from_f32(value);
    u32::from(nearest.to_bits()) - u32::from(nearest.to_f32().abs() > value.abs())
}

impl Format {
    pub const ONE_FLOAT: Self = Self { number: Number::Float, bits: [32, 0, 0, 0] };
    pub const PACKED_10_10_10_2: Self =
        Self { number: Number::UnsignedNormalized, bits: [10, 10, 10, 2] };

    /// Makes a format, or returns `None` for one that no GPU has.
    pub fn new(number: Number, bits: u32, channels: u32) -> Option<Self> {
        let has_size = match number {
            Number::Unsigned | Number::Signed => matches!(bits, 8 | 16 | 32),
            Number::Float => matches!(bits, 16 | 32),
            Number::UnsignedNormalized | Number::SignedNormalized => matches!(bits, 8 | 16),
        };
        let bits = [0, 1, 2, 3].map(|channel| if channel < channels { bits as u8 } else { 0 });
        (has_size && matches!(channels, 1 | 2 | 4)).then_some(Self { number, bits })
    }

    pub fn number(self) -> Number {
        self.number
    }

    pub fn bits(self) -> [u8; 4] {
        self.bits
    }

    pub fn channels(self) -> usize {
        self.bits.iter().take_while(|&&bits| bits > 0).count()
    }

    pub fn bytes(self) -> u64 {
        let [red, green, blue, alpha] = self.bits;
        u64::from(red + green + blue + alpha) / 8
    }

    pub fn is_integer(self) -> bool {
        matches!(self.number, Number::Unsigned | Number::Signed)
    }

    /// The same bytes read as normalized floats, which only integers of 8 and 16 bits can be.
    pub fn normalized(self) -> Self {
        let number = match (self.number, self.bits[0]) {
            (Number::Unsigned, 8 | 16) => Number::UnsignedNormalized,
            (Number::Signed, 8 | 16) => Number::SignedNormalized,
            (number, _) => number,
        };
        Self { number, ..self }
    }

    /// Whether sRGB applies to a channel. The last of two or four is alpha, which is always linear.
    pub(super) fn can_be_srgb(self, channel: usize) -> bool {
        let colours = if self.bits[3] > 0 { 3 } else { 1 };
        self.number == Number::UnsignedNormalized && self.bits[0] == 8 && channel < colours
    }

    /// The bit of a texel at which a channel starts.
    #[inline(always)]
    pub(super) fn start(self, channel: usize) -> usize {
        self.bits[..channel].iter().map(|&bits| usize::from(bits)).sum()
    }

    /// Decodes stored bits. An absent channel is 0.
    #[inline(always)]
    pub(super) fn decode(self, stored: [u32; 4], is_srgb: bool) -> Texel {
        if self.bits[0] == 32 {
            return stored;
        }
        let mut texel = [0; 4];
        for (channel, bits) in texel.iter_mut().enumerate().take(self.channels()) {
            [*bits] = self.decode_channel([stored[self.start(channel) / 32]], channel, is_srgb);
        }
        texel
    }

    /// Decodes one channel from the word of each texel that holds it. The least signed normalized
    /// integer comes out below -1, as a filter takes it.
    #[inline(always)]
    pub(super) fn decode_channel<const N: usize>(
        self,
        words: [u32; N],
        channel: usize,
        is_srgb: bool,
    ) -> [u32; N] {
        let spare = 32 - u32::from(self.bits[channel]);
        if spare == 0 {
            return words;
        }
        let above = spare - self.start(channel) as u32 % 32;
        let unsigned = |lane: usize| words[lane] << above >> spare;
        let signed = |lane: usize| (words[lane] << above) as i32 >> spare;
        let max = u32::MAX >> spare;
        match self.number {
            Number::Signed => each(|lane| signed(lane) as u32),
            Number::Float => each(|lane| widen(Encoding::F16, words[lane] << above)),
            Number::Unsigned => each(unsigned),
            _ if is_srgb && self.can_be_srgb(channel) => {
                each(|lane| srgb::decode(unsigned(lane) as u8).to_bits())
            }
            Number::UnsignedNormalized => {
                each(|lane| (unsigned(lane) as i32 as f32 / max as f32).to_bits())
            }
            Number::SignedNormalized => {
                each(|lane| (signed(lane) as f32 / (max / 2) as f32).to_bits())
            }
        }
    }

    /// What a fetch with no filter gives for decoded channels.
    #[inline(always)]
    pub(super) fn unfiltered<const N: usize>(self, decoded: [u32; N]) -> [u32; N] {
        match self.number {
            Number::SignedNormalized => each(|at| f32::from_bits(decoded[at]).max(-1.0).to_bits()),
            _ => decoded,
        }
    }

    /// The texel that stands for a border colour, which a GPU first converts to the format.
    pub(super) fn border(self, colour: Texel, is_srgb: bool) -> Texel {
        let stored = self.pack(|channel, bits| {
            let value = f32::from_bits(colour[channel]);
            // The value is truncated to four more bits than the channel has, and ties go toward
            // zero.
            let normalized = |least, bits: u32| {
                let fixed = (value.clamp(least, 1.0) * (16 << bits) as f32) as i64;
                let magnitude = (fixed.abs() * ((1 << bits) - 1) + (8 << bits) - 1) >> (bits + 4);
                (magnitude * fixed.signum()) as u32
            };
            match self.number {
                Number::Float if bits == 16 => to_half(colour[channel]),
                Number::Float | Number::Signed | Number::Unsigned => colour[channel],
                _ if is_srgb && self.can_be_srgb(channel) => srgb::encode(value).into(),
                Number::UnsignedNormalized => normalized(0.0, bits),
                Number::SignedNormalized => normalized(-1.0, bits - 1),
            }
        });
        self.decode([0, 32, 64, 96].map(|start| (stored >> start) as u32), is_srgb)
    }

    /// Joins the low bits of what `field` gives for each channel and its size.
    fn pack(self, field: impl Fn(usize, u32) -> u32) -> u128 {
        (0..self.channels()).rfold(0, |stored, channel| {
            let bits = u32::from(self.bits[channel]);
            stored << bits | u128::from(field(channel, bits) & u32::MAX >> (32 - bits))
        })
    }

    /// Encodes a texel for storage. A half is rounded toward zero, and all else to nearest. A NaN
    /// is 0 in a normalized format.
    pub(super) fn encode(self, texel: Texel) -> u128 {
        self.pack(|channel, bits| {
            let value = texel[channel];
            let max = u32::MAX >> (32 - bits);
            let float = f32::from_bits(value);
            let scaled = |least, one: u32| {
                (f64::from(float).clamp(least, 1.0) * f64::from(one)).round_ties_even() as i32
                    as u32
            };
            match self.number {
                Number::Unsigned => value.min(max),
                Number::Signed => (value as i32).clamp(!(max / 2) as i32, (max / 2) as i32) as u32,
                Number::Float if bits == 16 => to_half(value),
                Number::Float => value,
                Number::UnsignedNormalized => scaled(0.0, max),
                Number::SignedNormalized => scaled(-1.0, max / 2),
            }
        })
    }
}
