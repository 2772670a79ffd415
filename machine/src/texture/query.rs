//! `txq` and `suq`.

use serde::{Deserialize, Serialize};

use super::{Format, Geometry, Kind, Number, Object, Outcome, Reference, Sampler, table};
use crate::memory::DeviceMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    /// The size along this axis.
    Size(u8),
    ChannelType,
    ChannelOrder,
    Layers,
    Levels,
    Samples,
    IsLinearMemory,
    IsNormalized,
    ForcesUnnormalized,
    Filter,
    /// The address mode of this axis.
    AddressMode(u8),
}

impl Query {
    pub(super) fn run(
        self,
        memory: &DeviceMemory,
        handle: u64,
        kind: Kind,
        level: u32,
    ) -> Outcome<u32> {
        table::with(memory, handle, kind, |object| Ok(self.of_object(object, level))).or_else(
            |fault| {
                // A reference has sampler settings even while it has no image.
                let reference =
                    Reference::at(memory, handle).filter(|found| found.kind != Kind::Surface);
                let answer = reference.and_then(|reference| match self {
                    Self::ForcesUnnormalized => Some(reference.forces_unnormalized.into()),
                    _ => self.of_sampler(&reference.sampler()),
                });
                answer.ok_or(fault)
            },
        )
    }

    fn of_sampler(self, sampler: &Sampler) -> Option<u32> {
        match self {
            Self::IsNormalized => Some(sampler.normalized.into()),
            Self::Filter => Some(sampler.linear.into()),
            Self::AddressMode(axis) => Some(sampler.address[usize::from(axis)] as u32),
            _ => None,
        }
    }

    fn of_object(self, Object { image, sampler, .. }: &Object, level: u32) -> u32 {
        match self {
            Self::Size(axis) => image.levels.get(level as usize).map_or(0, |level| {
                if usize::from(axis) < image.geometry.axes() {
                    level.size[usize::from(axis)]
                } else {
                    1
                }
            }),
            Self::ChannelType => opencl_type(image.format),
            // OpenCL's CL_R, CL_RG and CL_RGBA.
            Self::ChannelOrder => [0x10b0, 0x10b2, 0x10b5][image.format.channels() / 2],
            Self::Layers if image.geometry.is_layered() => image.layers(),
            Self::Levels if image.is_mipmapped => image.levels.len() as u32,
            Self::IsLinearMemory => (image.geometry == Geometry::Buffer).into(),
            Self::Layers | Self::Levels | Self::Samples | Self::ForcesUnnormalized => 0,
            Self::IsNormalized | Self::Filter | Self::AddressMode(_) => {
                self.of_sampler(sampler).unwrap_or(0)
            }
        }
    }
}

/// Returns OpenCL's number for the type of a format's channels. No other language numbers them.
fn opencl_type(format: Format) -> u32 {
    let doublings = (u32::from(format.bits()[0]) / 8).ilog2();
    match format.number() {
        _ if format == Format::PACKED_10_10_10_2 => 0x10e0,
        Number::SignedNormalized => 0x10d0 + doublings,
        Number::UnsignedNormalized => 0x10d2 + doublings,
        Number::Signed => 0x10d7 + doublings,
        Number::Unsigned => 0x10da + doublings,
        Number::Float => 0x10dc + doublings,
    }
}
