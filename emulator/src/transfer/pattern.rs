//! Recognises rows of addresses that allow vector accesses.

use ptxrun_machine::row::Word;

/// Lanes go in groups of this many, so that the rows of an 8x8 or 16x16 tile are vector accesses
/// too.
pub const GROUP: usize = 8;

/// How the addresses lie within each group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Each lane's access directly follows that of the lane before.
    Consecutive,
    Same,
    Irregular,
}

/// The pattern that all the groups have, for accesses of `size` bytes.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub fn classify<A: Word>(groups: &[[A; GROUP]], size: u64) -> Pattern {
    use std::arch::x86_64::*;

    let ramp: [A; GROUP] = std::array::from_fn(|lane| A::cut(lane as u64 * size));
    let mut not_same = _mm256_setzero_si256();
    let mut not_consecutive = _mm256_setzero_si256();
    for group in groups {
        for piece in 0..size_of_val(group) / size_of::<__m256i>() {
            // SAFETY: the piece is inside the array.
            let load = |array: &[A; GROUP]| unsafe {
                _mm256_loadu_si256(array.as_ptr().cast::<__m256i>().add(piece))
            };
            let distance = match size_of::<A>() {
                4 => _mm256_sub_epi32(load(group), _mm256_set1_epi32(group[0].into() as i32)),
                _ => _mm256_sub_epi64(load(group), _mm256_set1_epi64x(group[0].into() as i64)),
            };
            not_same = _mm256_or_si256(not_same, distance);
            not_consecutive =
                _mm256_or_si256(not_consecutive, _mm256_xor_si256(distance, load(&ramp)));
        }
    }
    if _mm256_testz_si256(not_consecutive, not_consecutive) != 0 {
        Pattern::Consecutive
    } else if _mm256_testz_si256(not_same, not_same) != 0 {
        Pattern::Same
    } else {
        Pattern::Irregular
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
pub fn classify<A: Word>(groups: &[[A; GROUP]], size: u64) -> Pattern {
    let in_steps = |step: u64| {
        let follows = |pair: &[A]| pair[1] == A::cut(pair[0].into().wrapping_add(step));
        groups.iter().all(|group| group.windows(2).all(follows))
    };
    match (in_steps(size), in_steps(0)) {
        (true, _) => Pattern::Consecutive,
        (_, true) => Pattern::Same,
        _ => Pattern::Irregular,
    }
}
