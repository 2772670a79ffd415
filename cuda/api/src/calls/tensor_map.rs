//! Tensor maps, which describe a tensor to the bulk copies of a kernel.

use ptxrun_runtime::launch::tensor_map::{MAX_RANK, TensorMap};

use crate::state::architecture;
use crate::types::call::Call;
use crate::types::status::Result;
use crate::types::tensor_map::refusal;
use crate::types::tensor_map::{ELEMENTS, List, Place, narrow};

/// Fills in what tiled and im2col maps have in common.
fn describe(
    call: Call, (element, rank, address): (u32, u32, u64), [sizes, strides]: [List<u64>; 2],
    steps: List<u32>, [interleave, swizzle, promotion, fill]: [u32; 4],
) -> Result<TensorMap> {
    if architecture::of(call.device()?).number < 90 {
        return Err(call.not_implemented("a tensor map on a device before sm_90 (see --device)"));
    }
    let rank = rank as usize;
    let demand = |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| refusal(&rule));
    demand((1..=MAX_RANK).contains(&rank), &format!("its rank is {rank}, not 1 to {MAX_RANK}"))?;
    let sizes: [u64; MAX_RANK] = sizes.read(rank)?;
    demand(
        sizes[..rank].iter().all(|size| (1..=1 << 32).contains(size)),
        "a size of its tensor is not 1 to 2^32",
    )?;
    demand(promotion <= 3, "its L2 promotion is unknown")?;
    Ok(TensorMap {
        address,
        strides: strides.read(rank - 1)?,
        // No coordinate reaches the last element of the largest size.
        sizes: sizes.map(|size| size.min(u32::MAX.into()) as u32),
        steps: steps.read(rank)?,
        last_dimension: rank as u8 - 1,
        element: ELEMENTS.get(element as usize).copied().unwrap_or(u8::MAX),
        interleave: narrow(interleave)?,
        swizzle: narrow(swizzle)?,
        fill: narrow(fill)?,
        ..TensorMap::default()
    })
}

export! {
    fn cuTensorMapEncodeTiled(
        call, place: Place, element: u32, rank: u32, address: u64, sizes: List<u64>,
        strides: List<u64>, box_sizes: List<u32>, steps: List<u32>, interleave: u32, swizzle: u32,
        promotion: u32, fill: u32,
    ) {
        let modes = [interleave, swizzle, promotion, fill];
        let map = describe(call, (element, rank, address), [sizes, strides], steps, modes)?;
        place.set(TensorMap { box_sizes: box_sizes.read(map.rank())?, ..map })
    }

    fn cuTensorMapEncodeIm2col(
        call, place: Place, element: u32, rank: u32, address: u64, sizes: List<u64>,
        strides: List<u64>, lower: List<i32>, upper: List<i32>, channels: u32, pixels: u32,
        steps: List<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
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
