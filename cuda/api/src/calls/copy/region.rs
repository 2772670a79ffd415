//! Resolves each way to name the two ends of a copy to a [`Transfer`] and a direction.

use std::sync::Arc;

use ptxrun_runtime::texture::Array;
use ptxrun_runtime::{Extent, Strided, Transfer};

use crate::state::devices;
use crate::state::texture::array;
use crate::types::Handle;
use crate::types::copy::{DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED};
use crate::types::region::{
    ARRAY, DEVICE, DriverEnd, DriverEnd2D, DriverMemcpy2D, DriverMemcpy3D, HOST, Memcpy3D,
    PeerMemcpy3D, Pitched, RuntimeEnd, UNIFIED, common_texel, in_bytes,
};
use crate::types::status::{Failure, Result, require};

/// One end of a copy.
pub enum End {
    Array(Arc<Array>),
    Memory(Pitched),
}

impl End {
    pub fn array(handle: Handle) -> Result<Self> {
        array::plain(handle).map(Self::Array)
    }

    pub fn texel_bytes(&self) -> Option<u64> {
        match self {
            Self::Array(array) => Some(array.texel_bytes()),
            Self::Memory(_) => None,
        }
    }

    /// Locates a box whose corner counts bytes along a row.
    pub fn window(&self, corner: [u64; 3], extent: Extent) -> Result<Strided> {
        match self {
            Self::Array(array) => Ok(array.window(corner, extent)?),
            Self::Memory(memory) => memory.window(corner, extent),
        }
    }

    /// Locates a box whose corner counts texels along an array's row, and bytes along any other.
    pub fn window_at_texel(&self, corner: [u64; 3], extent: Extent) -> Result<Strided> {
        self.window(in_bytes(corner, self.texel_bytes().unwrap_or(1)), extent)
    }
}

impl RuntimeEnd {
    fn end(self) -> Result<End> {
        require((self.array == 0) != (self.memory.address == 0))?;
        if self.array == 0 { Ok(End::Memory(self.memory)) } else { End::array(self.array) }
    }
}

impl Memcpy3D {
    pub fn resolve(&self) -> Result<(Transfer, u32)> {
        let to = self.to.end()?;
        let from = self.from.end()?;
        let extent = in_bytes(self.extent, common_texel(to.texel_bytes(), from.texel_bytes())?);
        let to = to.window_at_texel(self.to.corner, extent)?;
        let from = from.window_at_texel(self.from.corner, extent)?;
        Ok((Transfer { to, from, extent }, self.direction))
    }
}

impl PeerMemcpy3D {
    pub fn resolve(&self) -> Result<(Transfer, u32)> {
        devices::select(self.from_device).and(devices::select(self.to_device))?;
        Memcpy3D { from: self.from, to: self.to, extent: self.extent, direction: DEVICE_TO_DEVICE }
            .resolve()
    }
}

impl DriverEnd {
    fn window(&self, extent: Extent) -> Result<Strided> {
        require(self.level == 0)?;
        // A pitch or height of 0 leaves no gap.
        let given_or_least = |given, axis: usize| match given {
            0 => self.corner[axis].saturating_add(extent[axis]),
            _ => given,
        };
        let pitch = given_or_least(self.pitch, 0);
        let height = given_or_least(self.height, 1);
        let end = match self.place.kind {
            HOST => End::Memory(Pitched { address: self.place.host, pitch, width: 0, height }),
            DEVICE | UNIFIED => {
                End::Memory(Pitched { address: self.place.device, pitch, width: 0, height })
            }
            ARRAY => End::array(self.place.array)?,
            _ => return Err(Failure::INVALID_VALUE),
        };
        require(self.corner[0].is_multiple_of(end.texel_bytes().unwrap_or(1)))?;
        end.window(self.corner, extent)
    }
}

impl DriverMemcpy3D {
    pub fn resolve(&self) -> Result<(Transfer, u32)> {
        let Self { to, from, extent } = *self;
        let direction = match (to.place.kind, from.place.kind) {
            (DEVICE | ARRAY, DEVICE | ARRAY) => DEVICE_TO_DEVICE,
            (DEVICE | ARRAY, HOST) => HOST_TO_DEVICE,
            (HOST, DEVICE | ARRAY) => DEVICE_TO_HOST,
            _ => INFERRED,
        };
        Ok((Transfer { to: to.window(extent)?, from: from.window(extent)?, extent }, direction))
    }
}

impl DriverMemcpy2D {
    pub fn resolve(&self) -> Result<(Transfer, u32)> {
        let deepen = |DriverEnd2D { corner: [x, y], place, pitch }| DriverEnd {
            corner: [x, y, 0],
            place,
            pitch,
            ..DriverEnd::default()
        };
        let [width, height] = self.extent;
        DriverMemcpy3D { from: deepen(self.from), to: deepen(self.to), extent: [width, height, 1] }
            .resolve()
    }
}
