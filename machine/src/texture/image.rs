//! Where the texels of a texture or surface lie.

use serde::{Deserialize, Serialize};

use super::{Format, Outcome};
use crate::fault::{BadAccess, FaultKind};
use crate::memory::DeviceMemory;
use crate::space::Space;

pub(super) const CUBE_FACES: u32 = 6;

/// The shape of an image, or the one that an instruction expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Geometry {
    /// Linear memory, which only integers can index.
    Buffer,
    Line,
    Plane,
    Volume,
    Cube,
    LayeredLine,
    LayeredPlane,
    LayeredCube,
}

impl Geometry {
    pub fn is_layered(self) -> bool {
        matches!(self, Self::LayeredLine | Self::LayeredPlane | Self::LayeredCube)
    }

    pub fn is_cube(self) -> bool {
        matches!(self, Self::Cube | Self::LayeredCube)
    }

    /// Returns the number of axes of one layer or face.
    pub fn axes(self) -> usize {
        match self {
            Self::Buffer | Self::Line | Self::LayeredLine => 1,
            Self::Plane | Self::LayeredPlane | Self::Cube | Self::LayeredCube => 2,
            Self::Volume => 3,
        }
    }

    /// Returns how many coordinates an instruction gives after the layer.
    pub fn coordinates(self) -> usize {
        if self.is_cube() { 3 } else { self.axes() }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Buffer => "linear-memory",
            Self::Line => "1D",
            Self::Plane => "2D",
            Self::Volume => "3D",
            Self::Cube => "cubemap",
            Self::LayeredLine => "layered 1D",
            Self::LayeredPlane => "layered 2D",
            Self::LayeredCube => "layered cubemap",
        }
    }
}

/// One level of a mipmap, or all of any other image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub address: u64,
    /// Texels in a row, rows in a slice, and slices. Each layer or cube face is one slice.
    /// Only a buffer's width can be 0.
    pub size: [u32; 3],
    pub row_pitch: u64,
}

impl Level {
    pub fn slice_pitch(&self) -> u64 {
        self.row_pitch * u64::from(self.size[1])
    }

    /// The address of a byte of a row, which need not lie inside the level.
    pub(super) fn address_of(&self, byte: i64, row: i64, slice: i64) -> u64 {
        let rows = slice.wrapping_mul(self.size[1].into()).wrapping_add(row);
        self.address
            .wrapping_add_signed(rows.wrapping_mul(self.row_pitch as i64).wrapping_add(byte))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub format: Format,
    pub geometry: Geometry,
    /// The mipmap levels, with the most detailed first. There is at least one.
    pub levels: Vec<Level>,
    pub is_mipmapped: bool,
    /// The start of the allocation that holds every level.
    pub allocation: u64,
}

impl Image {
    /// Returns the number of layers, which is 1 for an image that is not layered.
    pub fn layers(&self) -> u32 {
        match self.geometry {
            Geometry::LayeredCube => self.levels[0].size[2] / CUBE_FACES,
            Geometry::LayeredLine | Geometry::LayeredPlane => self.levels[0].size[2],
            _ => 1,
        }
    }

    /// The stored bits of a texel that lies inside the level.
    #[inline(always)]
    pub(super) fn read(
        &self,
        level: &Level,
        [x, y, z]: [i64; 3],
        memory: &DeviceMemory,
    ) -> Outcome<[u32; 4]> {
        let bytes = self.format.bytes();
        let address = level.address_of(x * bytes as i64, y, z);
        // SAFETY: `access` vouches for the bytes, and each arm reads no more than them.
        let stored = memory.access(address, bytes, false, |texel| unsafe {
            let word = |index| texel.cast::<u32>().add(index).read_unaligned();
            match bytes {
                16.. => [word(0), word(1), word(2), word(3)],
                8.. => [word(0), word(1), 0, 0],
                4.. => [word(0), 0, 0, 0],
                2.. => [texel.cast::<u16>().read_unaligned().into(), 0, 0, 0],
                1 => [texel.read().into(), 0, 0, 0],
                0 => [0; 4],
            }
        });
        let access =
            BadAccess { space: Space::Global, address, bytes: bytes as u32, writes: false };
        stored.map_err(|_| FaultKind::IllegalAddress(access))
    }
}
