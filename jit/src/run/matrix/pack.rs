//! Converts the tiles of a factor to *slabs*, the form in which they are multiplied.
//!
//! A slab is four words along `k` of all eight lines. A word is an `f32`, or two integers as `i16`.
//! `A` has them line by line. `B` has them word by word, with the even lines before the odd ones.

use std::arch::x86_64::*;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::{Element, LINES, Row, sort, transposed};
use ptxrun_machine::row::tabulate;

use super::vectors::Vectors;

type Lines = [__m128i; LINES];

/// The number of slabs that a tile makes.
pub fn slabs_per_tile(element: Element) -> usize {
    element.per_register() / if element.is_integer() { 2 } else { 1 }
}

/// Packs a tile of `A`, or else of `B`. If `transposes`, the tile is yet to be transposed as one of
/// 16-bit elements.
#[inline(always)]
pub fn pack(
    unit: impl Vectors,
    element: Element,
    is_a: bool,
    tile: Row,
    transposes: bool,
    slabs: &mut [Row],
) {
    match element {
        Element::F16 => widen(unit, arrange(unit, is_a, tile, transposes), slabs),
        Element::Bf16 => {
            let halves: [[u16; WARP_SIZE]; 2] =
                bytemuck::cast(arrange(unit, is_a, tile, transposes));
            for (slab, halves) in slabs[..2].iter_mut().zip(halves) {
                *slab = tabulate(|at| u32::from(halves[at]) << 16);
            }
        }
        _ => {
            let tile = if transposes { transposed(&tile) } else { tile };
            match element {
                Element::E4m3 | Element::E5m2 => pack_bytes(unit, element, is_a, tile, slabs),
                _ => pack_words(element, &if is_a { tile } else { sort(&tile) }, slabs),
            }
        }
    }
}

/// Puts 16-bit elements in the order of two slabs.
#[inline(always)]
fn arrange(_: impl Vectors, is_a: bool, tile: Row, transposes: bool) -> Lines {
    let [a, b, c, d, e, f, g, h]: Lines =
        bytemuck::cast(if is_a && transposes { transposed(&tile) } else { tile });
    // SAFETY: the unit proves the instructions.
    unsafe {
        if is_a {
            use {_mm_unpackhi_epi64 as high, _mm_unpacklo_epi64 as low};
            [
                low(a, b),
                low(c, d),
                low(e, f),
                low(g, h),
                high(a, b),
                high(c, d),
                high(e, f),
                high(g, h),
            ]
        } else if transposes {
            let evens_first = _mm_set_epi64x(0x0f0e_0b0a_0706_0302, 0x0d0c_0908_0504_0100);
            let mut lines = [a, b, c, d, e, f, g, h];
            for line in &mut lines {
                *line = _mm_shuffle_epi8(*line, evens_first);
            }
            lines
        } else {
            bytemuck::cast(transposed(&bytemuck::cast([a, c, e, g, b, d, f, h])))
        }
    }
}

#[inline(always)]
fn widen<V: Vectors>(unit: V, halves: Lines, slabs: &mut [Row]) {
    let words = slabs[..2].as_flattened_mut();
    for first in (0..2 * WARP_SIZE / V::LANES).map(|vector| vector * V::LANES) {
        unit.store(unit.widen(&halves[first / 8..]), &mut words[first..]);
    }
}

/// Packs 8-bit floats, as two tiles of `f16`.
#[inline(always)]
fn pack_bytes(unit: impl Vectors, element: Element, is_a: bool, tile: Row, slabs: &mut [Row]) {
    for (part, slabs) in slabs[..4].chunks_mut(2).enumerate() {
        let mut lines: Lines = bytemuck::cast(tile);
        for line in &mut lines {
            // SAFETY: the unit proves the instructions.
            *line = unsafe {
                match part {
                    0 => _mm_unpacklo_epi8(_mm_setzero_si128(), *line),
                    _ => _mm_unpackhi_epi8(_mm_setzero_si128(), *line),
                }
            };
        }
        let mut halves: Row = bytemuck::cast(lines);
        if element == Element::E4m3 {
            // The byte is read as a half with a fifth exponent bit, which only a NaN carries into,
            // and a bias that is 8 more.
            halves = tabulate(|at| {
                let magnitudes = halves[at] & 0x7f00_7f00;
                let carries = (magnitudes + 0x0100_0100) & 0x8000_8000;
                halves[at] & 0x8000_8000 | (magnitudes | carries) >> 1
            });
        }
        widen(unit, arrange(unit, is_a, halves, false), slabs);
        if element == Element::E4m3 {
            for word in slabs.as_flattened_mut() {
                *word = (f32::from_bits(*word) * 256.0).to_bits();
            }
        }
    }
}

/// Packs `tf32` or integers, whose words are in order. Sums of integers are the same in any order,
/// so each slab takes a pair of elements from every word.
#[inline(always)]
fn pack_words(element: Element, tile: &Row, slabs: &mut [Row]) {
    if element == Element::Tf32 {
        slabs[0] = Element::Tf32.unpack(tile, 0);
        return;
    }
    let bits = element.bits();
    let field = ((1 << bits) - 1) * 0x0001_0001;
    let sign: u16 = if matches!(element, Element::S4 | Element::S8) { 1 << (bits - 1) } else { 0 };
    for (index, slab) in slabs[..16 / bits].iter_mut().enumerate() {
        *slab = tabulate(|at| tile[at] >> (index * bits) & field);
        for half in bytemuck::cast_mut::<_, [u16; 2 * WARP_SIZE]>(slab) {
            *half = (*half ^ sign).wrapping_sub(sign);
        }
    }
}
