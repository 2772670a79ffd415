//! The vector instructions that products need, at two widths.

use std::arch::x86_64::*;
use std::is_x86_feature_detected as has;

use crate::abi::Panels;

/// A value of such a type is proof that the processor has its instructions, and those of AVX2.
pub trait Vectors: Copy {
    type Vector: Copy;
    const LANES: usize;
    /// The most columns of tiles whose sums the registers hold.
    const COLUMNS: usize;

    /// Loads as many of the first words as a vector holds.
    fn load(self, words: &[u32]) -> Self::Vector;
    fn store(self, vector: Self::Vector, words: &mut [u32]);
    fn repeat(self, quad: &[u32; 4]) -> Self::Vector;
    /// Copies one lane of each quad into all four.
    fn spread(self, vector: Self::Vector, lane: usize) -> Self::Vector;
    fn multiply_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;
    /// Multiplies words as pairs of `i16`, and adds both products to an `i32`.
    fn dot_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;
    /// Converts as many of the first `f16` as a vector holds.
    fn widen(self, halves: &[__m128i]) -> Self::Vector;
    /// Rounds to the nearest `f16`.
    fn round(self, vector: Self::Vector) -> Self::Vector;
    /// Runs a closure that is always inlined, as a function of its own with these instructions.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;
}

/// The methods that differ only in the names of their instructions.
macro_rules! alike {
    (
        $features:literal, $lanes:literal, $vector:ty, $load:ident, $store:ident, $permute:ident,
        $fma:ident, [$integers:ident, $dot:ident, $add:ident, $floats:ident],
        [$narrow:ident, $widen:ident]
    ) => {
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

        #[inline(always)]
        fn dot_add(self, a: $vector, b: $vector, sum: $vector) -> $vector {
            // SAFETY: `self` proves the instructions.
            unsafe { $floats($add($dot($integers(a), $integers(b)), $integers(sum))) }
        }

        #[inline(always)]
        fn round(self, vector: $vector) -> $vector {
            // SAFETY: `self` proves the instructions.
            unsafe { $widen($narrow::<_MM_FROUND_TO_NEAREST_INT>(vector)) }
        }

        #[inline(always)]
        fn run<T>(self, work: impl FnOnce() -> T) -> T {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn with_features<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `self` proves the features.
            unsafe { with_features(work) }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        Panels::are_supported().then_some(Self(()))
    }
}

impl Vectors for Avx2 {
    alike!(
        "avx2,fma,f16c",
        8,
        __m256,
        _mm256_loadu_ps,
        _mm256_storeu_ps,
        _mm256_permute_ps,
        _mm256_fmadd_ps,
        [_mm256_castps_si256, _mm256_madd_epi16, _mm256_add_epi32, _mm256_castsi256_ps],
        [_mm256_cvtps_ph, _mm256_cvtph_ps]
    );
    const COLUMNS: usize = 2;

    #[inline(always)]
    fn repeat(self, quad: &[u32; 4]) -> __m256 {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm256_set_m128(bytemuck::cast(*quad), bytemuck::cast(*quad)) }
    }

    #[inline(always)]
    fn widen(self, halves: &[__m128i]) -> __m256 {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm256_cvtph_ps(halves[0]) }
    }
}

#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        (has!("avx512f") && has!("avx512bw")).then_some(Self(()))
    }
}

impl Vectors for Avx512 {
    alike!(
        "avx512f,avx512bw",
        16,
        __m512,
        _mm512_loadu_ps,
        _mm512_storeu_ps,
        _mm512_permute_ps,
        _mm512_fmadd_ps,
        [_mm512_castps_si512, _mm512_madd_epi16, _mm512_add_epi32, _mm512_castsi512_ps],
        [_mm512_cvtps_ph, _mm512_cvtph_ps]
    );
    const COLUMNS: usize = 4;

    #[inline(always)]
    fn repeat(self, quad: &[u32; 4]) -> __m512 {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm512_broadcast_f32x4(bytemuck::cast(*quad)) }
    }

    #[inline(always)]
    fn widen(self, halves: &[__m128i]) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm512_cvtph_ps(_mm256_set_m128i(halves[1], halves[0])) }
    }
}
