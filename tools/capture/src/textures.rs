//! Texture and surface objects, as a capture's header has them.

use ptxrun_machine::texture::{
    AddressMode, Format, Geometry, Image, Kind, Level, Number, Object, Sampler,
};
use serde::{Deserialize, Serialize};

/// A texture, sampler or surface object. The names of the fields are part of the format.
#[derive(Serialize, Deserialize)]
pub struct Texture {
    pub handle: u64,
    #[serde(with = "KindName")]
    kind: Kind,
    #[serde(with = "GeometryName")]
    geometry: Geometry,
    #[serde(with = "NumberName")]
    number: Number,
    channel_bits: [u8; 4],
    pub allocation: u64,
    /// The mipmap levels, each as its address, its size and its row pitch.
    levels: Vec<(u64, [u32; 3], u64)>,
    mipmapped: bool,
    address_modes: [Mode; 3],
    linear: bool,
    normalized: bool,
    srgb: bool,
    seamless: bool,
    linear_between_levels: bool,
    max_anisotropy: u32,
    border: [u32; 4],
    /// The bias of the level of detail, and its least and greatest value. They are the bits of
    /// floats, since JSON has no infinity.
    detail: [u32; 3],
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind", rename_all = "kebab-case")]
enum KindName {
    Texture,
    Sampler,
    Surface,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Geometry", rename_all = "kebab-case")]
enum GeometryName {
    Buffer,
    Line,
    Plane,
    Volume,
    Cube,
    LayeredLine,
    LayeredPlane,
    LayeredCube,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Number", rename_all = "kebab-case")]
enum NumberName {
    Unsigned,
    Signed,
    Float,
    UnsignedNormalized,
    SignedNormalized,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AddressMode", rename_all = "kebab-case")]
enum ModeName {
    Wrap,
    Mirror,
    HalfBorder,
    Clamp,
    Border,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Mode(#[serde(with = "ModeName")] AddressMode);

impl Texture {
    pub fn of((handle, Object { kind, image, sampler }): (u64, Object)) -> Self {
        Self {
            handle,
            kind,
            geometry: image.geometry,
            number: image.format.number(),
            channel_bits: image.format.bits(),
            allocation: image.allocation,
            levels: image.levels.iter().map(|it| (it.address, it.size, it.row_pitch)).collect(),
            mipmapped: image.is_mipmapped,
            address_modes: sampler.address.map(Mode),
            linear: sampler.linear,
            normalized: sampler.normalized,
            srgb: sampler.srgb,
            seamless: sampler.seamless,
            linear_between_levels: sampler.linear_between_levels,
            max_anisotropy: sampler.max_anisotropy,
            border: sampler.border,
            detail: [sampler.level_bias, sampler.level_range[0], sampler.level_range[1]]
                .map(f32::to_bits),
        }
    }

    /// Returns the object that this describes, or `None` if no device could have it.
    pub fn object(&self) -> Option<Object> {
        let channels = self.channel_bits.iter().filter(|&&bits| bits > 0).count() as u32;
        let format = Format::new(self.number, self.channel_bits[0].into(), channels);
        let format = Some(format.unwrap_or(Format::PACKED_10_10_10_2))
            .filter(|it| (it.number(), it.bits()) == (self.number, self.channel_bits))?;
        let level = |&(address, size, row_pitch)| Level { address, size, row_pitch };
        let image = Image {
            format,
            geometry: self.geometry,
            levels: self.levels.iter().map(level).collect(),
            is_mipmapped: self.mipmapped,
            allocation: self.allocation,
        };
        let [level_bias, level_range @ ..] = self.detail.map(f32::from_bits);
        let sampler = Sampler {
            address: self.address_modes.map(|Mode(mode)| mode),
            linear: self.linear,
            normalized: self.normalized,
            srgb: self.srgb,
            border: self.border,
            linear_between_levels: self.linear_between_levels,
            level_bias,
            level_range,
            max_anisotropy: self.max_anisotropy,
            seamless: self.seamless,
        };
        (!image.levels.is_empty()).then_some(Object { kind: self.kind, image, sampler })
    }
}
