//! Tensor maps in the GPU's own layout, which the CuTe DSL writes without asking the driver.
//!
//! NVIDIA does not publish the layout. This is what the DSL's maps for known tensors show, and any
//! other bit is refused.

use std::array::from_fn;

use super::bad_map::BadMap;
use super::tensor_map::{BYTES, TensorMap};

/// These constants are the indices of the map's 32-bit words.
const MODES: usize = 2;
const LOW_STRIDES: usize = 3;
const HIGH_STRIDES: usize = 7;
const SIZES: usize = 8;
const STEPS_AND_FIRST_BOX_SIZE: usize = 13;
const BOX_SIZES_OR_CORNERS: usize = 14;
const PIXELS: usize = 15;

/// The bit of `MODES` that marks the GPU's layout. That word is zero in a map of ptxrun's own
/// layout.
const PACKED: u32 = 1 << 1;
/// Two bits for the L2 promotion, and the one that Triton and CUTLASS clear, change no result.
const KNOWN_MODES: u32 = 0x27_67f3;
const KNOWN_STEPS: u32 = 0xff00_7fff;
const STRIDE_UNIT: u64 = 16;

/// Reads a map in either layout.
pub fn unpack(bytes: [u8; BYTES]) -> Result<TensorMap, BadMap> {
    let words: [u32; BYTES / 4] = bytemuck::cast(bytes);
    let own = TensorMap::from_bytes(bytes);
    if words[MODES] & PACKED == 0 {
        return Ok(own);
    }
    if words[MODES] & !KNOWN_MODES != 0 || words[STEPS_AND_FIRST_BOX_SIZE] & !KNOWN_STEPS != 0 {
        return Err(BadMap::UnknownPackedMode);
    }
    let bits = |word: usize, first: usize, count: usize| words[word] >> first & ((1 << count) - 1);
    let stride =
        |at| u64::from(bits(HIGH_STRIDES, 4 * at, 4)) << 32 | u64::from(words[LOW_STRIDES + at]);
    let mut map = TensorMap {
        address: own.address,
        im2col: bits(MODES, 0, 1) as u8,
        last_dimension: bits(MODES, 4, 3) as u8,
        // The numbers are those of `tensormap.replace`, but `tf32` is `f32` with one more bit.
        element: match (bits(MODES, 7, 4), bits(MODES, 16, 1)) {
            (element @ ..=10, 0) => element as u8,
            (float @ (7 | 8), _) => float as u8 + 4,
            _ => u8::MAX,
        },
        swizzle: bits(MODES, 13, 2) as u8,
        strides: from_fn(|at| {
            if LOW_STRIDES + at < HIGH_STRIDES { STRIDE_UNIT * stride(at) } else { 0 }
        }),
        sizes: from_fn(|at| words[SIZES + at].saturating_add(1)),
        steps: from_fn(|at| bits(STEPS_AND_FIRST_BOX_SIZE, 3 * at, 3) as u8 + 1),
        box_sizes: from_fn(|at| match at {
            0 => bits(STEPS_AND_FIRST_BOX_SIZE, 24, 8) + 1,
            _ => bits(BOX_SIZES_OR_CORNERS, 8 * (at - 1), 8) + 1,
        }),
        ..TensorMap::default()
    };
    if map.im2col != 0 && (3..=5).contains(&map.rank()) {
        let width = map.corner_bits() as usize;
        for (side, axis) in (0..map.rank() - 2).flat_map(|axis| [(0, axis), (1, axis)]) {
            let corner = bits(BOX_SIZES_OR_CORNERS, 16 * side + width * axis, width) as i16;
            map.corners[side][axis] = corner << (16 - width) >> (16 - width);
        }
        map.box_sizes = [map.box_sizes[0], words[PIXELS].saturating_add(1), 0, 0, 0];
    }
    Ok(map)
}
