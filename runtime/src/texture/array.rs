//! Arrays and mipmapped arrays. Each is one allocation, with no gaps between its rows, slices and
//! levels.

use ptxrun_machine::texture::{Format, Geometry, Image, Level};

use super::{limits, require};
use crate::{Allocation, Error, Extent, Memory, MemoryKind, Result, Strided};

/// The flags of an array, which the runtime API and the driver API number alike.
#[derive(Clone, Copy, Debug)]
pub struct ArrayFlags(pub u32);

impl ArrayFlags {
    const LAYERED: u32 = 0x01;
    pub const SURFACE: u32 = 0x02;
    const CUBE: u32 = 0x04;
    const GATHER: u32 = 0x08;
    const SPARSE: u32 = 0x40;
    const DEFERRED_MAPPING: u32 = 0x80;
    /// All the known flags. Those for depth, colour attachments and video only choose a GPU's
    /// layout.
    const ALL: u32 = 0x1ff;

    pub fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ArrayDescription {
    pub format: Format,
    /// The size in texels, with 0 for an axis that the array lacks. The depth counts layers or
    /// faces, if it has those.
    pub extent: [u64; 3],
    pub flags: ArrayFlags,
}

impl ArrayDescription {
    /// Returns the geometry that the flags and the extent stand for, if an array can have them.
    fn geometry(&self, is_mipmapped: bool) -> Result<Geometry> {
        let flags = self.flags;
        let [width, height, depth] = self.extent;
        require(flags.0 <= ArrayFlags::ALL, "unknown flags for an array")?;
        if flags.has(ArrayFlags::SPARSE | ArrayFlags::DEFERRED_MAPPING) {
            return Err(Error::NotImplemented(
                "an array that is sparse or has a deferred mapping".into(),
            ));
        }
        let geometry =
            match (flags.has(ArrayFlags::CUBE), flags.has(ArrayFlags::LAYERED), height, depth) {
                (false, false, 0, 0) => Some(Geometry::Line),
                (false, false, 1.., 0) => Some(Geometry::Plane),
                (false, false, 1.., 1..) => Some(Geometry::Volume),
                (false, true, 0, 1..) => Some(Geometry::LayeredLine),
                (false, true, 1.., 1..) => Some(Geometry::LayeredPlane),
                (true, false, _, 6) if width == height => Some(Geometry::Cube),
                (true, true, _, 6..) if width == height && depth % 6 == 0 => {
                    Some(Geometry::LayeredCube)
                }
                _ => None,
            };
        let allowed = geometry.filter(|&geometry| {
            let can_gather = geometry == Geometry::Plane
                && limits::allows(limits::TEXTURE_2D_GATHER, &self.extent);
            width > 0
                && limits::allow_array(
                    geometry,
                    self.extent,
                    is_mipmapped,
                    flags.has(ArrayFlags::SURFACE),
                )
                && (can_gather || !flags.has(ArrayFlags::GATHER))
        });
        allowed.ok_or_else(|| {
            Error::InvalidValue(format!("no such array has the extent {:?}", self.extent))
        })
    }

    /// Returns the extent of a mipmap level.
    fn shrunk(&self, geometry: Geometry, level: u32) -> [u64; 3] {
        let mut extent = self.extent;
        extent[..geometry.axes()].iter_mut().for_each(|size| *size = (*size >> level).max(1));
        extent
    }
}

#[derive(Clone, Debug)]
pub struct Array {
    pub description: ArrayDescription,
    pub image: Image,
    pub allocation: Allocation,
}

impl Array {
    /// Allocates an array. With `levels` it is mipmapped, and has the nearest number of levels that
    /// it can.
    pub fn new(
        memory: &Memory,
        description: ArrayDescription,
        levels: Option<u32>,
    ) -> Result<Self> {
        let format = description.format;
        let is_mipmapped = levels.is_some();
        let geometry = description.geometry(is_mipmapped)?;
        let longest = description.extent[..geometry.axes()]
            .iter()
            .fold(1, |longest, &size| size.max(longest));
        let mut bytes = 0;
        let mut levels: Vec<_> = (0..levels.unwrap_or(1).clamp(1, 1 + longest.ilog2()))
            .map(|number| {
                let size = description.shrunk(geometry, number).map(|size| size.max(1) as u32);
                let level =
                    Level { address: bytes, size, row_pitch: u64::from(size[0]) * format.bytes() };
                bytes += level.slice_pitch() * u64::from(size[2]);
                level
            })
            .collect();
        let allocation = memory.allocate_block(bytes, MemoryKind::Device)?;
        levels.iter_mut().for_each(|level| level.address += allocation.start);
        let image = Image { format, geometry, levels, is_mipmapped, allocation: allocation.start };
        Ok(Self { description, image, allocation })
    }

    /// Returns each mipmap level, as an array that shares this one's memory.
    pub fn levels(&self) -> impl Iterator<Item = Self> {
        (0..).zip(&self.image.levels).map(|(number, &level)| Self {
            description: ArrayDescription {
                extent: self.description.shrunk(self.image.geometry, number),
                ..self.description
            },
            image: Image { levels: vec![level], is_mipmapped: false, ..self.image },
            allocation: self.allocation,
        })
    }

    pub fn texel_bytes(&self) -> u64 {
        self.image.format.bytes()
    }

    /// Returns where a box of the array lies. Its corner and its extent count bytes along a row.
    pub fn window(&self, corner: [u64; 3], extent: Extent) -> Result<Strided> {
        let level = &self.image.levels[0];
        let size = [level.row_pitch, level.size[1].into(), level.size[2].into()];
        let fits = (0..3).all(|axis| corner[axis].saturating_add(extent[axis]) <= size[axis]);
        require(fits, "the copy leaves the array")?;
        let row_pitch = level.row_pitch;
        let slice_pitch = level.slice_pitch();
        let address = level.address + corner[0] + corner[1] * row_pitch + corner[2] * slice_pitch;
        Ok(Strided { address, row_pitch, slice_pitch })
    }

    /// Returns the address of bytes that start in one row and may run on into the next.
    pub fn run(&self, byte: u64, row: u64, bytes: u64) -> Result<u64> {
        let level = &self.image.levels[0];
        let start = self.window([byte, row, 0], [0, 1, 1])?.address;
        let end = level.address + level.slice_pitch() * u64::from(level.size[2]);
        require(bytes <= end - start, "the copy leaves the array")?;
        Ok(start)
    }
}
