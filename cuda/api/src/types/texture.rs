//! What a texture is made from, and how it is read, in each API's structures.

use ptxrun_runtime::texture::{AddressMode, Format, Image, Kind, Object, Sampler};

use super::Handle;
use super::format::{ChannelFormat, Describes, DriverFormat};
use super::pointers::given;
use super::status::{Failure, Result, require};

#[derive(Clone, Copy)]
pub enum Resource {
    Array(Handle),
    Mipmapped(Handle),
    Linear {
        address: u64,
        format: Format,
        bytes: u64,
    },
    /// The sizes are the width, the height and the pitch.
    Pitched {
        address: u64,
        format: Format,
        sizes: [u64; 3],
    },
}

/// `cudaResourceDesc`, as far as CUDA 12 has it, or the start of `CUDA_RESOURCE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ResourceDescriptor<F> {
    kind: u32,
    handle_or_address: u64,
    pub format: F,
    pub sizes: [u64; 3],
}

impl<F: Describes> ResourceDescriptor<F> {
    pub fn of(resource: Resource) -> Self {
        let (kind, handle_or_address, format, sizes) = match resource {
            Resource::Array(handle) => (0, handle as u64, F::default(), [0; 3]),
            Resource::Mipmapped(handle) => (1, handle as u64, F::default(), [0; 3]),
            Resource::Linear { address, format, bytes } => {
                (2, address, F::of(format), [bytes, 0, 0])
            }
            Resource::Pitched { address, format, sizes } => (3, address, F::of(format), sizes),
        };
        Self { kind, handle_or_address, format, sizes }
    }

    pub fn resource(self) -> Result<Resource> {
        let Self { kind, handle_or_address: address, format, sizes } = self;
        match kind {
            0 => Ok(Resource::Array(address as Handle)),
            1 => Ok(Resource::Mipmapped(address as Handle)),
            2 => Ok(Resource::Linear { address, format: format.format()?, bytes: sizes[0] }),
            3 => Ok(Resource::Pitched { address, format: format.format()?, sizes }),
            _ => Err(Failure::INVALID_VALUE),
        }
    }
}

/// `CUDA_RESOURCE_DESC`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverResource {
    start: ResourceDescriptor<DriverFormat>,
    reserved: [u32; 22],
    flags: u32,
}

impl DriverResource {
    pub fn of(resource: Resource) -> Self {
        Self { start: ResourceDescriptor::of(resource), reserved: [0; 22], flags: 0 }
    }

    pub fn resource(self) -> Result<Resource> {
        require(self.flags == 0)?;
        self.start.resource()
    }
}

/// `cudaResourceViewDesc` and `CUDA_RESOURCE_VIEW_DESC`, without the reserved end that CUDA 12
/// lacks.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ViewDescriptor {
    pub format: u32,
    pub extent: [u64; 3],
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}

const ADDRESS_MODES: [AddressMode; 4] =
    [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];

const READ_AS_INTEGER: u32 = 0x01;

const NORMALIZED_COORDINATES: u32 = 0x02;
const SRGB: u32 = 0x10;
/// Only a GPU takes shortcuts between levels.
const EXACT_TRILINEAR: u32 = 0x20;
const SEAMLESS: u32 = 0x40;

/// `CUDA_TEXTURE_DESC`, which is also the form in which the settings of a texture are kept.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Settings {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub level_filter: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub border: [u32; 4],
    reserved: [u32; 12],
}

impl Settings {
    /// Those that a reference's declaration can make. `clamp_ogl` has no number, and becomes a
    /// clamp.
    pub fn declared(sampler: Sampler) -> Self {
        let number =
            |mode| ADDRESS_MODES.iter().position(|&known| known == mode).map_or(1, |at| at as u32);
        Self {
            address_modes: sampler.address.map(number),
            filter: sampler.linear.into(),
            flags: u32::from(sampler.normalized) * NORMALIZED_COORDINATES,
            ..Self::default()
        }
    }

    pub fn sampler(&self) -> Result<Sampler> {
        let known_flags =
            READ_AS_INTEGER | NORMALIZED_COORDINATES | SRGB | EXACT_TRILINEAR | SEAMLESS;
        require(self.flags & !known_flags == 0 && self.filter <= 1 && self.level_filter <= 1)?;
        let [x, y, z] = self.address_modes.map(|mode| given(ADDRESS_MODES.get(mode as usize)));
        Ok(Sampler {
            address: [x?, y?, z?],
            linear: self.filter == 1,
            normalized: self.flags & NORMALIZED_COORDINATES != 0,
            srgb: self.flags & SRGB != 0,
            border: self.border,
            linear_between_levels: self.level_filter == 1,
            level_bias: self.level_bias,
            level_range: self.level_range,
            max_anisotropy: self.max_anisotropy,
            seamless: self.flags & SEAMLESS != 0,
        })
    }

    pub fn texture(&self, mut image: Image) -> Result<Object> {
        let sampler = self.sampler()?;
        require(!sampler.seamless || image.geometry.is_cube())?;
        if self.flags & READ_AS_INTEGER == 0 {
            image.format = image.format.normalized();
        }
        Ok(Object { kind: Kind::Texture, image, sampler })
    }
}

/// `cudaTextureDesc`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TextureDescriptor {
    address_modes: [u32; 3],
    filter: u32,
    reads_normalized: u32,
    srgb: u32,
    border: [u32; 4],
    normalized_coordinates: u32,
    max_anisotropy: u32,
    level_filter: u32,
    level_bias: f32,
    level_range: [f32; 2],
    exact_trilinear: u32,
    seamless: u32,
}

impl TextureDescriptor {
    pub fn of(settings: Settings) -> Self {
        let has = |flag| u32::from(settings.flags & flag != 0);
        Self {
            address_modes: settings.address_modes,
            filter: settings.filter,
            reads_normalized: 1 - has(READ_AS_INTEGER),
            srgb: has(SRGB),
            border: settings.border,
            normalized_coordinates: has(NORMALIZED_COORDINATES),
            max_anisotropy: settings.max_anisotropy,
            level_filter: settings.level_filter,
            level_bias: settings.level_bias,
            level_range: settings.level_range,
            exact_trilinear: has(EXACT_TRILINEAR),
            seamless: has(SEAMLESS),
        }
    }

    pub fn settings(self) -> Result<Settings> {
        require(self.reads_normalized <= 1)?;
        let flags = [
            (1 - self.reads_normalized, READ_AS_INTEGER),
            (self.normalized_coordinates, NORMALIZED_COORDINATES),
            (self.srgb, SRGB),
            (self.exact_trilinear, EXACT_TRILINEAR),
            (self.seamless, SEAMLESS),
        ];
        Ok(Settings {
            flags: flags.iter().filter(|(setting, _)| *setting != 0).map(|(_, flag)| flag).sum(),
            address_modes: self.address_modes,
            filter: self.filter,
            max_anisotropy: self.max_anisotropy,
            level_filter: self.level_filter,
            level_bias: self.level_bias,
            level_range: self.level_range,
            border: self.border,
            reserved: [0; 12],
        })
    }
}

pub type RuntimeResource = ResourceDescriptor<ChannelFormat>;

pub const OVERRIDE_FORMAT: u32 = 1;
