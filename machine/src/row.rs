//! Rows: one register of all the lanes of a warp.
//!
//! A row of predicates is a `u32` with a bit for each lane. A row of 64-bit values is `[u64; 32]`,
//! and one of any other width is `[u32; 32]`, in which readers ignore the bits above that width.
//! The helpers here are written so that they vectorise when inlined.

use std::ops::{BitAnd, BitOr, BitXor};

use crate::WARP_SIZE;
use crate::compute::Width;
use crate::encoding::Encoding;

/// The element of a row.
pub trait Word:
    bytemuck::Pod
    + Default
    + Eq
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Into<u64>
{
    /// Keeps the low bits.
    fn cut(value: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn cut(value: u64) -> Self {
        value as Self
    }
}

impl Word for u64 {
    #[inline(always)]
    fn cut(value: u64) -> Self {
        value
    }
}

/// For each mask of eight lanes, all ones in those lanes. If the compiler could see that these
/// choose between two values, it would use masked stores, which AMD processors run ten times slower
/// than a blend.
static SELECTORS: [[i32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        table[index / 8][index % 8] = -(((index / 8) >> (index % 8)) as i32 & 1);
        index += 1;
    }
    table
};

/// All ones if the mask has the lane, else 0.
#[inline(always)]
fn selector(mask: u32, lane: usize) -> i32 {
    SELECTORS[(mask >> (lane & 24)) as usize & 0xff][lane % 8]
}

impl Width {
    pub const fn row_bytes(self) -> usize {
        match self {
            Self::Pred => size_of::<u32>(),
            Self::B64 => size_of::<[u64; WARP_SIZE]>(),
            _ => size_of::<[u32; WARP_SIZE]>(),
        }
    }
}

/// On x86-64, whether the processor has `avx2,fma,bmi1,bmi2,lzcnt,popcnt`. Elsewhere the baseline
/// will do.
pub fn has_vector_unit() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::is_x86_feature_detected as has;
        has!("avx2")
            && has!("fma")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
    }
    #[cfg(not(target_arch = "x86_64"))]
    true
}

/// Runs a closure that is always inlined, compiled for AVX2 if the processor has that.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_vector_unit() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[inline(always)]
pub fn has_lane(mask: u32, lane: usize) -> bool {
    selector(mask, lane) < 0
}

/// An array made lane by lane. Unlike `std::array::from_fn`, this is always inlined.
#[inline(always)]
pub fn each<T: Copy + Default, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    let mut values = [T::default(); N];
    for (lane, place) in values.iter_mut().enumerate() {
        *place = value(lane);
    }
    values
}

/// A row made lane by lane.
#[inline(always)]
pub fn tabulate<W: Word>(value: impl Fn(usize) -> W) -> [W; WARP_SIZE] {
    each(value)
}

/// Rounds down a number whose result fits. Unlike `as`, which saturates, this vectorises.
#[inline(always)]
pub(crate) fn floor(value: f64) -> i32 {
    const NO_FRACTION: f64 = (3_u64 << 51) as f64;
    (value.floor() + NO_FRACTION).to_bits() as i32
}

/// The bits of the `f32` that equals the short float in the high bits of a word. The other bits
/// are ignored. `encoding` should be a constant, so that this becomes a few vector instructions.
#[inline(always)]
pub(crate) fn widen(encoding: Encoding, word: u32) -> u32 {
    let unused_bits = 31 - encoding.magnitude_bits();
    let sign = word & 0x8000_0000;
    let magnitude = word & encoding.nan() << unused_bits;
    let aligned = magnitude >> (Encoding::F32.exponent_bits - encoding.exponent_bits);
    let rebias = ((Encoding::F32.bias() - encoding.bias()) as u32) << 23;
    let smallest_normal = rebias + (1 << 23);
    sign | if magnitude >= encoding.first_non_finite() << unused_bits {
        aligned | 0x7f80_0000
    } else if aligned < 1 << 23 {
        (f32::from_bits(aligned + smallest_normal) - f32::from_bits(smallest_normal)).to_bits()
    } else {
        aligned + rebias
    }
}

/// The mask of the lanes for which `test` holds.
#[inline(always)]
pub fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    to_mask(&tabulate(|lane| u32::from(test(lane)).wrapping_neg()))
}

/// Copies the lanes in the mask.
#[inline(always)]
pub fn merge<W: Word>(row: &mut [W; WARP_SIZE], values: &[W; WARP_SIZE], lanes: u32) {
    let mut merged = *values;
    if lanes != u32::MAX {
        for lane in 0..WARP_SIZE {
            merged[lane] =
                row[lane] ^ (row[lane] ^ values[lane]) & W::cut(selector(lanes, lane) as u64);
        }
    }
    *row = merged;
}

/// [`merge`] for a row of predicates.
#[inline(always)]
pub fn merge_mask(row: &mut u32, values: u32, lanes: u32) {
    *row = *row & !lanes | values & lanes;
}

/// The mask of the lanes that hold all ones. The others hold 0.
#[inline(always)]
pub fn to_mask(values: &[u32; WARP_SIZE]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32};
        // SAFETY: every x86-64 processor has SSE2.
        let half = |[a, b, c, d]: [__m128i; 4]| unsafe {
            _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d))) as u32
        };
        let [low, high] = bytemuck::cast(*values);
        half(low) | half(high) << 16
    }
    #[cfg(not(target_arch = "x86_64"))]
    values.iter().enumerate().fold(0, |mask, (lane, value)| mask | value & 1 << lane)
}
