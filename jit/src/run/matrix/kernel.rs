//! Multiplies packed panels.
//!
//! The accumulators keep their layout. Four neighbouring lanes hold one row of a tile, so for each
//! `k` they all need one element of `A`, and every such quad needs the same four of `B`. The sums
//! go in ascending `k`. cuBLAS's products of short floats have the same order, so the two agree as
//! they do on a GPU.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::Row;

use super::vectors::Vectors;

/// Adds the products of one panel of `A` and `COLUMNS` panels of `B`, which follow each other, to
/// the tiles that start at the rows `tiles`. If there is a `period`, the sums are rounded to `f16`
/// after so many slabs.
#[inline(always)]
pub fn multiply<V: Vectors, const COLUMNS: usize, const INTEGERS: bool>(
    unit: V,
    a: &[Row],
    b: &[Row],
    period: Option<usize>,
    sums: &mut [Row],
    tiles: [usize; COLUMNS],
) {
    let mut panels = [b; COLUMNS];
    for (column, panel) in panels.iter_mut().enumerate() {
        *panel = &b[column * a.len()..][..a.len()];
    }
    for first in (0..WARP_SIZE / V::LANES / 2).map(|pair| 2 * pair * V::LANES) {
        let second = first + V::LANES;
        // The totals are by column of tiles, by the parity of their own columns, and by vector.
        let mut totals = [[[unit.repeat(&[0; 4]); 2]; 2]; COLUMNS];
        for (totals, tile) in totals.iter_mut().zip(tiles) {
            for (total, sum) in totals.iter_mut().zip(&sums[tile..][..2]) {
                *total = [unit.load(&sum[first..]), unit.load(&sum[second..])];
            }
        }
        let mut rounds_after = period.unwrap_or(0);
        for (slab, a) in a.iter().enumerate() {
            let a = [unit.load(&a[first..]), unit.load(&a[second..])];
            add::<V, COLUMNS, INTEGERS, 0>(unit, a, &panels, slab, &mut totals);
            add::<V, COLUMNS, INTEGERS, 1>(unit, a, &panels, slab, &mut totals);
            add::<V, COLUMNS, INTEGERS, 2>(unit, a, &panels, slab, &mut totals);
            add::<V, COLUMNS, INTEGERS, 3>(unit, a, &panels, slab, &mut totals);
            if !INTEGERS && slab + 1 == rounds_after {
                rounds_after += period.unwrap_or(0);
                for totals in &mut totals {
                    for total in totals {
                        *total = [unit.round(total[0]), unit.round(total[1])];
                    }
                }
            }
        }
        for (totals, tile) in totals.iter().zip(tiles) {
            for (total, sum) in totals.iter().zip(&mut sums[tile..][..2]) {
                unit.store(total[0], &mut sum[first..]);
                unit.store(total[1], &mut sum[second..]);
            }
        }
    }
}

#[inline(always)]
fn add<V: Vectors, const COLUMNS: usize, const INTEGERS: bool, const WORD: usize>(
    unit: V,
    a: [V::Vector; 2],
    panels: &[&[Row]; COLUMNS],
    slab: usize,
    totals: &mut [[[V::Vector; 2]; 2]; COLUMNS],
) {
    let a = [unit.spread(a[0], WORD), unit.spread(a[1], WORD)];
    for (totals, panel) in totals.iter_mut().zip(panels) {
        for (odd, totals) in totals.iter_mut().enumerate() {
            let b = unit.repeat(&panel[slab].as_chunks().0[2 * WORD + odd]);
            for (total, a) in totals.iter_mut().zip(a) {
                *total = match INTEGERS {
                    true => unit.dot_add(a, b, *total),
                    false => unit.multiply_add(a, b, *total),
                };
            }
        }
    }
}
