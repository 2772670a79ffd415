//! Rows: one register of all the lanes of a warp.
//!
//! A row of predicates is a `u32` with a bit for each lane. A row of 64-bit values is `[u64; 32]`,
//! and one of any other width is `[u32; 32]`, in which readers ignore the bits above that width.
//! The helpers here are written so that they vectorise when inlined.

use std::ops::{BitAnd, BitOr, BitXor};

use crate::WARP_SIZE;
use crate::compute::Width;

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

#[inline(always)]
pub fn has_lane(mask: u32, lane: usize) -> bool {
    selector(mask, lane) < 0
}

/// A row made lane by lane. Unlike `std::array::from_fn`, this is always inlined.
#[inline(always)]
pub fn tabulate<W: Word>(value: impl Fn(usize) -> W) -> [W; WARP_SIZE] {
    let mut row = [W::default(); WARP_SIZE];
    for (lane, word) in row.iter_mut().enumerate() {
        *word = value(lane);
    }
    row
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
