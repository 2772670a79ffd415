//! How each API names the format of a texel.

use ptxrun_runtime::Error;
use ptxrun_runtime::texture::{Format, Number};

use super::status::{Failure, Result};

/// One API's way to describe a format.
pub trait Describes: Copy + Default + PartialEq {
    fn of(format: Format) -> Self;
    fn format(self) -> Result<Format>;
}

/// `cudaChannelFormatDesc`
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct ChannelFormat {
    pub bits: [u32; 4],
    pub kind: u32,
}

/// A `CUarray_format` and a number of channels.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct DriverFormat {
    pub code: u32,
    pub channels: u32,
}

fn every_format() -> impl Iterator<Item = Format> {
    use Number::*;
    let shapes =
        || [8, 16, 32].into_iter().flat_map(|bits| [1, 2, 4].map(|channels| (bits, channels)));
    [Unsigned, Signed, Float, UnsignedNormalized, SignedNormalized]
        .into_iter()
        .flat_map(move |number| {
            shapes().filter_map(move |(bits, channels)| Format::new(number, bits, channels))
        })
        .chain([Format::PACKED_10_10_10_2])
}

/// 0, 1 or 2 for channels of 8, 16 or 32 bits.
fn size_rank(format: Format) -> u32 {
    u32::from(format.bits()[0]) / 16
}

/// Enumerations that name both the size and the number of channels count through the number first.
fn shape_rank(format: Format) -> u32 {
    3 * size_rank(format) + format.channels() as u32 / 2
}

fn not_implemented() -> Failure {
    Error::NotImplemented("a block-compressed or video format of texels".into()).into()
}

impl Describes for ChannelFormat {
    fn of(format: Format) -> Self {
        let kind = match format.number() {
            _ if format == Format::PACKED_10_10_10_2 => 31,
            Number::Signed => 0,
            Number::Unsigned => 1,
            Number::Float => 2,
            Number::UnsignedNormalized => 5 + shape_rank(format),
            Number::SignedNormalized => 11 + shape_rank(format),
        };
        Self { bits: format.bits().map(u32::from), kind }
    }

    fn format(self) -> Result<Format> {
        every_format().find(|&format| Self::of(format) == self).ok_or_else(|| match self.kind {
            4 | 17..=30 | 32..=45 => not_implemented(),
            _ => Failure::INVALID_CHANNEL_DESCRIPTOR,
        })
    }
}

impl Describes for DriverFormat {
    fn of(format: Format) -> Self {
        let code = match format.number() {
            _ if format == Format::PACKED_10_10_10_2 => 0x50,
            Number::Unsigned => 0x01 + size_rank(format),
            Number::Signed => 0x08 + size_rank(format),
            Number::Float => 0x10 * size_rank(format),
            Number::UnsignedNormalized => 0xc0 + shape_rank(format),
            Number::SignedNormalized => 0xc6 + shape_rank(format),
        };
        Self { code, channels: format.channels() as u32 }
    }

    fn format(self) -> Result<Format> {
        every_format().find(|&format| Self::of(format) == self).ok_or_else(|| match self.code {
            0x51..=0x5e | 0x91..=0xb5 => not_implemented(),
            _ => Failure::INVALID_VALUE,
        })
    }
}

/// Both APIs number the formats of views alike. 0 keeps the array's.
pub fn of_view(code: u32) -> Result<Option<Format>> {
    use Number::*;
    const CHANNELS: [(Number, u32); 8] = [
        (Unsigned, 8),
        (Signed, 8),
        (Unsigned, 16),
        (Signed, 16),
        (Unsigned, 32),
        (Signed, 32),
        (Float, 16),
        (Float, 32),
    ];
    match code {
        0 => Ok(None),
        1..=0x18 => {
            let (number, bits) = CHANNELS[(code as usize - 1) / 3];
            Ok(Format::new(number, bits, 1 << ((code - 1) % 3)))
        }
        0x19..=0x22 => Err(not_implemented()),
        _ => Err(Failure::INVALID_VALUE),
    }
}
