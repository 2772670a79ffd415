//! `suld`, `sust` and `sured`.

use serde::{Deserialize, Serialize};

use super::texels::{Row, Texels};
use super::{Arguments, Geometry, Image, Number, Outcome};
use crate::compute::Type;
use crate::fault::{BadAccess, FaultKind};
use crate::memory::{DeviceMemory, update_global};
use crate::program::AtomicOp;
use crate::row::{each, lanes_where};
use crate::space::Space;

/// A surface instruction. Its arguments are the surface, the layer if it has one, the coordinates,
/// and the values to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SurfaceAccess {
    pub action: SurfaceAction,
    pub geometry: Geometry,
    pub boundary: Boundary,
    /// The type of one element.
    pub ty: Type,
    /// The number of elements, which is 1, 2 or 4.
    pub elements: u8,
    /// `.p`: x does not count bytes, and the surface's format says what the values mean.
    pub is_formatted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SurfaceAction {
    Load,
    Store,
    Reduce(AtomicOp),
}

/// What becomes of an access outside the surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Boundary {
    Trap,
    Clamp,
    Zero,
}

impl SurfaceAccess {
    pub(super) fn run(
        self,
        image: &Image,
        mut arguments: Arguments,
        memory: &DeviceMemory,
    ) -> Outcome<[u64; 4]> {
        let element = self.ty.width().bytes() as usize;
        let converts = self.is_formatted && self.action == SurfaceAction::Store;
        let bytes = if converts {
            image.format.bytes() as usize
        } else {
            element * usize::from(self.elements)
        };
        let Some(access) = self.locate(image, &mut arguments, bytes as u32)? else {
            return Ok([0; 4]);
        };
        let mut buffer = [0; 32];
        let mut results = [0; 4];
        let data = &mut buffer[..bytes];
        match self.action {
            SurfaceAction::Load => memory.read(access.address, data).map(|()| {
                for (result, bytes) in results.iter_mut().zip(data.chunks(element)) {
                    *result =
                        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                }
            }),
            SurfaceAction::Store if converts => {
                let stored = image.format.encode([(); 4].map(|()| arguments.word()));
                memory.write(access.address, &stored.to_le_bytes()[..bytes])
            }
            SurfaceAction::Store => {
                for bytes in data.chunks_mut(element) {
                    bytes.copy_from_slice(&arguments.whole().to_le_bytes()[..element]);
                }
                memory.write(access.address, data)
            }
            SurfaceAction::Reduce(op) => {
                let ty =
                    match (self.is_formatted && image.format.number() == Number::Signed, self.ty) {
                        (true, Type::U32) => Type::S32,
                        (true, Type::U64) => Type::S64,
                        (_, ty) => ty,
                    };
                if !access.address.is_multiple_of(element as u64) {
                    return Err(FaultKind::MisalignedAddress(access));
                }
                memory.access(access.address, element as u64, true, |pointer| {
                    // SAFETY: `access` vouches for the bytes of `ty`, and their alignment has been
                    // tested.
                    unsafe { update_global(pointer, op, ty, [arguments.whole(), 0]) };
                })
            }
        }
        .map_err(|_| FaultKind::IllegalAddress(access))?;
        Ok(results)
    }

    pub(super) fn has_warp_form(self) -> bool {
        matches!(self.action, SurfaceAction::Load | SurfaceAction::Store)
            && !self.is_formatted
            && self.ty.width().bytes() <= 4
    }

    /// Makes the accesses of a warp, or none and returns `None` unless all are aligned and inside.
    #[inline(always)]
    pub(super) fn run_together(
        self,
        image: &Image,
        lanes: u32,
        arguments: &[&Row],
        results: &mut [Row; 4],
        memory: &DeviceMemory,
    ) -> Option<()> {
        let level = &image.levels[0];
        let texels = Texels::new(image, memory)?;
        let element = self.ty.width().bytes();
        let bytes = element * u32::from(self.elements);
        let (layer, arguments) = arguments.split_at(self.geometry.is_layered().into());
        let (coordinates, values) = arguments.split_at(self.geometry.axes());
        let x = coordinates[0];
        let y = coordinates.get(1).map_or(&[0; _], |&row| row);
        let z = coordinates.get(2).or(layer.first()).map_or(&[0; _], |&row| row);
        let last = (level.size[0] * image.format.bytes() as u32).checked_sub(bytes)?;
        let fits = |lane: usize| {
            (x[lane] & (bytes - 1) == 0)
                & (x[lane] <= last)
                & (y[lane] < level.size[1])
                & (z[lane] < level.size[2])
        };
        if lanes_where(fits) != u32::MAX {
            return None;
        }
        let [_, row, slice] = texels.strides.map(|stride| stride as u32);
        let offsets: Row = each(|lane| x[lane] + y[lane] * row + z[lane] * slice);
        let starts = (0..bytes).step_by(element as usize);
        if self.action == SurfaceAction::Store {
            return texels.write(&offsets, lanes, element, values);
        }
        for (result, start) in results.iter_mut().zip(starts) {
            *result = texels.read(&offsets, start, element)?;
        }
        Some(())
    }

    /// Finds the address of the access, or returns `None` if it is to have no effect.
    fn locate(
        self,
        image: &Image,
        arguments: &mut Arguments,
        bytes: u32,
    ) -> Outcome<Option<BadAccess>> {
        let level = &image.levels[0];
        let size = i64::from(bytes);
        let layer = if self.geometry.is_layered() { arguments.word() } else { 0 };
        let [x, y, z] =
            arguments.vector(self.geometry.axes(), |arguments| i64::from(arguments.word() as i32));
        let byte = if self.is_formatted { x * size } else { x };
        let access = |[x, y, z]: [i64; 3]| BadAccess {
            space: Space::Global,
            address: level.address_of(x, y, z),
            bytes,
            writes: self.action != SurfaceAction::Load,
        };
        let wanted = [byte, y, z + i64::from(layer)];
        let [width, height, slices] = level.size.map(i64::from);
        let last =
            [(width * image.format.bytes() as i64 / size - 1) * size, height - 1, slices - 1];
        let nearest = [0, 1, 2].map(|axis| wanted[axis].min(last[axis]).max(0));
        let fits = last[0] >= 0;
        match self.boundary {
            _ if byte % size != 0 => Err(FaultKind::MisalignedAddress(access(wanted))),
            _ if fits && nearest == wanted => Ok(Some(access(wanted))),
            Boundary::Trap => Err(FaultKind::IllegalAddress(access(wanted))),
            Boundary::Clamp if fits => Ok(Some(access(nearest))),
            Boundary::Clamp | Boundary::Zero => Ok(None),
        }
    }
}
