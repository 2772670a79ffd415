//! The vector instructions that dense products need, at two widths.

use std::arch::x86_64::*;
use std::is_x86_feature_detected as has;

use super::Row;
use super::product::{sort, sorted_by_word};
use crate::WARP_SIZE;
use crate::row::tabulate;

/// A value of such a type is proof that the processor has its instructions.
pub trait Vectors: Copy {
    type Vector: Copy;
    const LANES: usize;

    /// Loads as many of the first words as a vector holds.
    fn load(self, words: &[u32]) -> Self::Vector;
    fn store(self, vector: Self::Vector, words: &mut [u32]);
    fn repeat(self, quad: &[u32; 4]) -> Self::Vector;
    /// Copies one lane of each quad into all four.
    fn spread(self, vector: Self::Vector, lane: usize) -> Self::Vector;
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;
    /// The `f16` in the low half of each word, as an `f32`.
    fn widen(self, words: Self::Vector) -> Self::Vector;

    /// Puts the lanes of a tile in the order of [`sorted_by_word`].
    #[inline(always)]
    fn sort(self, tile: &Row) -> Row {
        sort(tile)
    }

    #[inline(always)]
    fn load_pair(self, row: &Row, first: usize) -> [Self::Vector; 2] {
        [self.load(&row[first..]), self.load(&row[first + Self::LANES..])]
    }

    #[inline(always)]
    fn widen_all(self, halves: &Row) -> Row {
        let mut singles = [0; WARP_SIZE];
        for first in (0..WARP_SIZE / Self::LANES).map(|vector| vector * Self::LANES) {
            self.store(self.widen(self.load(&halves[first..])), &mut singles[first..]);
        }
        singles
    }
}

/// The methods that differ only in the names of their instructions.
macro_rules! alike {
    ($lanes:literal, $vector:ty, $load:ident, $store:ident, $permute:ident, $fma:ident) => {
        type Vector = $vector;
        const LANES: usize = $lanes;

        #[inline(always)]
        fn load(self, words: &[u32]) -> $vector {
            // SAFETY: `self` proves the instruction, and the slice holds a vector.
            unsafe { $load(words[..$lanes].as_ptr().cast()) }
        }

        #[inline(always)]
        fn store(self, vector: $vector, words: &mut [u32]) {
            // SAFETY: as in `load`.
            unsafe { $store(words[..$lanes].as_mut_ptr().cast(), vector) }
        }

        #[inline(always)]
        fn spread(self, vector: $vector, lane: usize) -> $vector {
            // SAFETY: `self` proves the instruction.
            unsafe {
                match lane {
                    0 => $permute::<0x00>(vector),
                    1 => $permute::<0x55>(vector),
                    2 => $permute::<0xaa>(vector),
                    _ => $permute::<0xff>(vector),
                }
            }
        }

        #[inline(always)]
        fn multiply_add(self, a: $vector, b: $vector, sum: $vector) -> $vector {
            // SAFETY: `self` proves the instruction.
            unsafe { $fma(a, b, sum) }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Self> {
        (has!("avx2") && has!("fma") && has!("f16c")).then_some(Self(()))
    }
}

impl Vectors for Avx2 {
    alike!(8, __m256, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_permute_ps, _mm256_fmadd_ps);

    #[inline(always)]
    fn repeat(self, quad: &[u32; 4]) -> __m256 {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm256_set_m128(bytemuck::cast(*quad), bytemuck::cast(*quad)) }
    }

    #[inline(always)]
    fn widen(self, words: __m256) -> __m256 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let packed = _mm256_shuffle_epi8(
                _mm256_castps_si256(words),
                _mm256_set1_epi64x(0x0d0c_0908_0504_0100),
            );
            _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(packed)))
        }
    }
}

#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    #[inline]
    pub fn detect() -> Option<Self> {
        (has!("avx512f") && has!("avx512bw")).then_some(Self(()))
    }
}

impl Vectors for Avx512 {
    alike!(16, __m512, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_permute_ps, _mm512_fmadd_ps);

    #[inline(always)]
    fn repeat(self, quad: &[u32; 4]) -> __m512 {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm512_broadcast_f32x4(bytemuck::cast(*quad)) }
    }

    #[inline(always)]
    fn widen(self, words: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_castps_si512(words))) }
    }

    #[inline(always)]
    fn sort(self, tile: &Row) -> Row {
        let sources: Row = tabulate(|lane| sorted_by_word(lane) as u32);
        let mut sorted = [0; WARP_SIZE];
        let low = self.load(tile);
        let high = self.load(&tile[Self::LANES..]);
        for first in [0, Self::LANES] {
            // SAFETY: `self` proves the instructions.
            let part = unsafe {
                _mm512_permutex2var_ps(low, _mm512_castps_si512(self.load(&sources[first..])), high)
            };
            self.store(part, &mut sorted[first..]);
        }
        sorted
    }
}
