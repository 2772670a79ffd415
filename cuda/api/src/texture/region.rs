//! The many ways to name the two ends of a copy, each resolved to a [`Transfer`] and a direction.

use std::sync::Arc;

use ptxrun_runtime::texture::Array;
use ptxrun_runtime::{Extent, Strided, Transfer};

use super::array;
use crate::call::require;
use crate::copy::{DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED};
use crate::device;
use crate::handles::Handle;
use crate::status::{Result, Status};

const MAX_PITCH: u64 = i32::MAX as u64;

/// `cudaPitchedPtr`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    /// The rows of a slice.
    pub height: u64,
}

impl Pitched {
    pub fn rows(address: u64, pitch: u64) -> Self {
        Self { address, pitch, ..Self::default() }
    }

    fn describing(strided: Strided, [width, height, _]: Extent) -> Self {
        let height = strided.slice_pitch.checked_div(strided.row_pitch).unwrap_or(0).max(height);
        Self { address: strided.address, pitch: strided.row_pitch.max(width), width, height }
    }

    /// Where a box lies. The pitch matters only to one of several rows, and the height to one of several slices.
    pub fn window(
        self,
        [x, y, z]: [u64; 3],
        extent @ [width, height, depth]: Extent,
    ) -> Result<Strided> {
        if !extent.contains(&0) {
            if (height > 1 || depth > 1)
                && !(x.saturating_add(width)..=MAX_PITCH).contains(&self.pitch)
            {
                return Err(Status::INVALID_PITCH);
            }
            require(depth == 1 || y.saturating_add(height) <= self.height)?;
        }
        let row_pitch = self.pitch;
        let slice_pitch = self.pitch.saturating_mul(self.height);
        let steps = [x, y.saturating_mul(row_pitch), z.saturating_mul(slice_pitch)];
        // A null pointer stays one.
        let start =
            steps.into_iter().filter(|_| self.address != 0).fold(self.address, u64::saturating_add);
        Ok(Strided { address: start, row_pitch, slice_pitch })
    }
}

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

    /// The corner counts bytes along a row.
    pub fn window(&self, corner: [u64; 3], extent: Extent) -> Result<Strided> {
        match self {
            Self::Array(array) => Ok(array.window(corner, extent)?),
            Self::Memory(memory) => memory.window(corner, extent),
        }
    }

    /// The corner counts texels along an array's row, and bytes along any other.
    pub fn window_at_texel(&self, corner: [u64; 3], extent: Extent) -> Result<Strided> {
        self.window(in_bytes(corner, self.texel_bytes().unwrap_or(1)), extent)
    }
}

pub fn in_bytes([x, y, z]: [u64; 3], texel_bytes: u64) -> [u64; 3] {
    [x.saturating_mul(texel_bytes), y, z]
}

/// The unit of a copy's width, from the texels of the arrays at its ends.
pub fn common_texel(to: Option<u64>, from: Option<u64>) -> Result<u64> {
    require(to.zip(from).is_none_or(|(to, from)| to == from))?;
    Ok(to.or(from).unwrap_or(1))
}

/// The fields that the runtime API has for each end.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct RuntimeEnd {
    array: Handle,
    corner: [u64; 3],
    memory: Pitched,
}

impl RuntimeEnd {
    fn end(self) -> Result<End> {
        require((self.array == 0) != (self.memory.address == 0))?;
        if self.array == 0 { Ok(End::Memory(self.memory)) } else { End::array(self.array) }
    }
}

/// `cudaMemcpy3DParms`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Memcpy3D {
    from: RuntimeEnd,
    to: RuntimeEnd,
    extent: [u64; 3],
    direction: u32,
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

    pub fn describing(Transfer { to, from, extent }: Transfer, direction: u32) -> Self {
        let end = |strided| RuntimeEnd {
            memory: Pitched::describing(strided, extent),
            ..RuntimeEnd::default()
        };
        Self { from: end(from), to: end(to), extent, direction }
    }
}

/// `cudaMemcpy3DPeerParms`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PeerMemcpy3D {
    from: RuntimeEnd,
    from_device: i32,
    to: RuntimeEnd,
    to_device: i32,
    extent: [u64; 3],
}

impl PeerMemcpy3D {
    pub fn resolve(&self) -> Result<(Transfer, u32)> {
        device::select(self.from_device).and(device::select(self.to_device))?;
        Memcpy3D { from: self.from, to: self.to, extent: self.extent, direction: DEVICE_TO_DEVICE }
            .resolve()
    }
}

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The driver's ways to name memory, and which of them counts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Place {
    kind: u32,
    host: u64,
    device: u64,
    array: Handle,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct DriverEnd {
    corner: [u64; 3],
    level: u64,
    place: Place,
    /// That of a peer copy. One address space serves all contexts.
    context: Handle,
    pitch: u64,
    height: u64,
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
            _ => return Err(Status::INVALID_VALUE),
        };
        require(self.corner[0].is_multiple_of(end.texel_bytes().unwrap_or(1)))?;
        end.window(self.corner, extent)
    }
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverMemcpy3D {
    from: DriverEnd,
    to: DriverEnd,
    extent: Extent,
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

    pub fn describing(Transfer { to, from, extent }: Transfer, direction: u32) -> Self {
        let end = |strided, on_device| {
            let Pitched { address, pitch, height, .. } = Pitched::describing(strided, extent);
            let place = match direction {
                INFERRED => Place { kind: UNIFIED, device: address, ..Place::default() },
                _ if direction == on_device || direction == DEVICE_TO_DEVICE => {
                    Place { kind: DEVICE, device: address, ..Place::default() }
                }
                _ => Place { kind: HOST, host: address, ..Place::default() },
            };
            DriverEnd { place, pitch, height, ..DriverEnd::default() }
        };
        Self { from: end(from, DEVICE_TO_HOST), to: end(to, HOST_TO_DEVICE), extent }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DriverEnd2D {
    corner: [u64; 2],
    place: Place,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverMemcpy2D {
    from: DriverEnd2D,
    to: DriverEnd2D,
    extent: [u64; 2],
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
