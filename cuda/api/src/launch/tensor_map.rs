//! Tensor maps, which describe a tensor to the bulk copies of a kernel.

use ptxrun_runtime::launch::tensor_map::{ALIGNMENT, BYTES, MAX_RANK, TensorMap};

use crate::call::{Call, require};
use crate::status::{Result, Status};

/// For each `CUtensorMapDataType` that sm_90 has, its number in PTX.
const ELEMENTS: [u8; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

/// A `CUtensorMap *`. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
struct Place(*mut [u8; BYTES]);

/// An array with an element for each dimension that needs one. Only C code can make one.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
struct List<T>(*const T);

impl Place {
    fn check(self) -> Result {
        require(!self.0.is_null() && (self.0 as u64).is_multiple_of(ALIGNMENT))
    }

    fn get(self) -> Result<TensorMap> {
        // SAFETY: the caller passed a pointer to a map.
        self.check().map(|()| TensorMap::from_bytes(unsafe { self.0.read() }))
    }

    fn set(self, map: TensorMap) -> Result {
        require(map.check().is_ok())?;
        // SAFETY: the caller passed a pointer to a map.
        self.check().map(|()| unsafe { self.0.write(map.to_bytes()) })
    }
}

impl<T: Copy> List<T> {
    /// Fails for an element that does not fit its new type.
    fn read<U: TryFrom<T> + Default + Copy, const N: usize>(self, count: usize) -> Result<[U; N]> {
        require(count <= N && (count == 0 || !self.0.is_null()))?;
        let mut values = [U::default(); N];
        for (index, value) in values[..count].iter_mut().enumerate() {
            // SAFETY: the caller passed this many elements.
            *value = narrow(unsafe { self.0.add(index).read_unaligned() })?;
        }
        Ok(values)
    }
}

fn narrow<T, U: TryFrom<T>>(value: T) -> Result<U> {
    value.try_into().map_err(|_| Status::INVALID_VALUE)
}

/// All that both kinds of map have in common.
fn describe(
    call: Call,
    (element, rank, address): (u32, u32, u64),
    [sizes, strides]: [List<u64>; 2],
    steps: List<u32>,
    [interleave, swizzle, promotion, fill]: [u32; 4],
) -> Result<TensorMap> {
    if crate::architecture::of(call.device()?).number < 90 {
        return Err(call.not_implemented("a tensor map on a device before sm_90 (see --device)"));
    }
    let rank = rank as usize;
    let sizes: [u64; MAX_RANK] = sizes.read(rank)?;
    require(
        rank > 0 && promotion <= 3 && sizes[..rank].iter().all(|size| (1..=1 << 32).contains(size)),
    )?;
    Ok(TensorMap {
        address,
        strides: strides.read(rank - 1)?,
        // No coordinate reaches the last element of the largest size.
        sizes: sizes.map(|size| size.min(u32::MAX.into()) as u32),
        steps: steps.read(rank)?,
        last_dimension: rank as u8 - 1,
        element: *ELEMENTS.get(element as usize).ok_or(Status::INVALID_VALUE)?,
        interleave: narrow(interleave)?,
        swizzle: narrow(swizzle)?,
        fill: narrow(fill)?,
        ..TensorMap::default()
    })
}

export! {
    fn cuTensorMapEncodeTiled(
        call, place: Place, element: u32, rank: u32, address: u64, sizes: List<u64>, strides: List<u64>,
        box_sizes: List<u32>, steps: List<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        let modes = [interleave, swizzle, promotion, fill];
        let map = describe(call, (element, rank, address), [sizes, strides], steps, modes)?;
        place.set(TensorMap { box_sizes: box_sizes.read(map.rank())?, ..map })
    }

    fn cuTensorMapEncodeIm2col(
        call, place: Place, element: u32, rank: u32, address: u64, sizes: List<u64>, strides: List<u64>,
        lower: List<i32>, upper: List<i32>, channels: u32, pixels: u32, steps: List<u32>,
        interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        let modes = [interleave, swizzle, promotion, fill];
        let map = describe(call, (element, rank, address), [sizes, strides], steps, modes)?;
        let axes = map.rank().saturating_sub(2);
        let corners = [lower.read(axes)?, upper.read(axes)?];
        place.set(TensorMap { im2col: 1, corners, box_sizes: [channels, pixels, 0, 0, 0], ..map })
    }

    fn cuTensorMapReplaceAddress(call, place: Place, address: u64) {
        call.device()?;
        place.set(TensorMap { address, ..place.get()? })
    }
}
