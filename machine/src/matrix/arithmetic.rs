//! The sums that PTX defines exactly, and plain `f32` ones.

use super::{LINES, Mode, Row};
use crate::compute::{Compute, FloatMode, FloatOp, Rounding, Type};

/// A value that takes `ROWS` rows. It moves by quads of lanes.
pub trait Number: bytemuck::Pod + Default {
    const ROWS: usize = 1;

    #[inline(always)]
    fn get(rows: &[Row], quad: usize) -> [Self; 4] {
        bytemuck::cast(rows[0].as_chunks::<4>().0[quad])
    }

    #[inline(always)]
    fn set(values: [Self; 4], rows: &mut [Row], quad: usize) {
        rows[0].as_chunks_mut::<4>().0[quad] = bytemuck::cast(values);
    }
}

impl Number for i32 {}

impl Number for f32 {}

impl Number for f64 {
    const ROWS: usize = 2;

    #[inline(always)]
    fn get(rows: &[Row], quad: usize) -> [Self; 4] {
        let low = i32::get(rows, quad);
        let high = i32::get(&rows[1..], quad);
        bytemuck::cast([low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3]])
    }

    #[inline(always)]
    fn set(values: [Self; 4], rows: &mut [Row], quad: usize) {
        let words: [i32; 8] = bytemuck::cast(values);
        for half in 0..2 {
            i32::set(
                [words[half], words[2 + half], words[4 + half], words[6 + half]],
                &mut rows[half..],
                quad,
            );
        }
    }
}

/// A value for each column of a tile.
pub type Columns<T> = [T; LINES];

/// The most rows that a product has.
pub const MAX_ROWS: usize = 32;

/// The products that make one column of tiles of `D`.
pub struct Terms<'a, T> {
    /// The number of terms in each sum.
    pub count: usize,
    /// The elements of `A`, by term and then by row.
    pub a: &'a [T],
    /// The elements of `B`, by `k`.
    pub b: &'a [Columns<T>],
    /// For a sparse `A`, the `k` of each of its elements.
    pub positions: Option<&'a [u8]>,
}

impl<T: Copy> Terms<'_, T> {
    /// Takes one term into the state of every sum. `step` gets that state, both factors, and the
    /// row and column.
    #[inline(always)]
    pub fn take<S: Copy>(
        &self,
        term: usize,
        states: &mut [Columns<S>],
        step: impl Fn(S, T, T, [usize; 2]) -> S,
    ) {
        let first = term * states.len();
        let a = &self.a[first..][..states.len()];
        for (row, (states, &a)) in states.iter_mut().zip(a).enumerate() {
            let b = self.b[self.positions.map_or(term, |positions| positions[first + row].into())];
            // Without this barrier the compiler vectorises the rows and not the columns, which
            // takes many shuffles.
            std::hint::black_box(());
            let mut next = *states;
            for column in 0..LINES {
                next[column] = step(next[column], a, b[column], [row, column]);
            }
            *states = next;
        }
    }

    /// Takes all terms in order.
    #[inline(always)]
    fn fold(&self, sums: &mut [Columns<T>], step: impl Fn(T, T, T) -> T) {
        for term in 0..self.count {
            self.take(
                term,
                sums,
                #[inline(always)]
                |sum, a, b, _| step(sum, a, b),
            );
        }
    }
}

pub trait Summation {
    type Number: Number;

    /// Adds the terms to the sums, which are stored by row.
    fn add(&self, sums: &mut [Columns<Self::Number>], terms: &Terms<Self::Number>);
}

pub struct Integers {
    /// For `.satfinite`, how many terms are added between two clamps of the sum.
    pub clamp_after: Option<usize>,
}

impl Summation for Integers {
    type Number = i32;

    #[inline(always)]
    fn add(&self, sums: &mut [Columns<i32>], terms: &Terms<i32>) {
        let Some(group) = self.clamp_after else {
            return terms.fold(sums, |sum, a, b| sum.wrapping_add(a * b));
        };
        for first in (0..terms.count).step_by(group) {
            // The products of one group cannot overflow.
            let totals = &mut [[0; LINES]; MAX_ROWS][..sums.len()];
            for term in first..terms.count.min(first + group) {
                terms.take(
                    term,
                    totals,
                    #[inline(always)]
                    |total, a, b, _| total + a * b,
                );
            }
            for (sum, &total) in sums.as_flattened_mut().iter_mut().zip(totals.as_flattened()) {
                *sum = sum.saturating_add(total);
            }
        }
    }
}

/// Sums of single bits, of which each term holds 32.
pub struct Bits {
    pub xor: bool,
}

impl Summation for Bits {
    type Number = i32;

    #[inline(always)]
    fn add(&self, sums: &mut [Columns<i32>], terms: &Terms<i32>) {
        let combine = |a: i32, b: i32| if self.xor { a ^ b } else { a & b };
        terms.fold(
            sums,
            #[inline(always)]
            |sum, a, b| sum.wrapping_add(combine(a, b).count_ones() as i32),
        );
    }
}

/// Sums in `f32`. No factor has more than 11 significant bits, so a product needs no rounding.
pub struct Singles;

impl Summation for Singles {
    type Number = f32;

    #[inline(always)]
    fn add(&self, sums: &mut [Columns<f32>], terms: &Terms<f32>) {
        terms.fold(sums, |sum, a, b| a.mul_add(b, sum));
    }
}

/// A chain of fused multiply-adds, by ascending `k`.
pub struct Doubles {
    /// The directed operation, or `None` to round to nearest.
    directed: Option<Compute>,
}

impl Doubles {
    pub fn new(mode: Mode) -> Self {
        let directed = match mode {
            Mode::Round(rounding) if rounding != Rounding::NearestEven => Some(Compute::Float(
                FloatOp::Fma,
                Type::F64,
                FloatMode { rounding, ..FloatMode::default() },
            )),
            _ => None,
        };
        Self { directed }
    }
}

impl Summation for Doubles {
    type Number = f64;

    #[inline(always)]
    fn add(&self, sums: &mut [Columns<f64>], terms: &Terms<f64>) {
        match self.directed {
            None => terms.fold(sums, |sum, a, b| a.mul_add(b, sum)),
            Some(fma) => terms.fold(sums, |sum, a, b| {
                f64::from_bits(fma.evaluate([a, b, sum, 0.0].map(f64::to_bits)))
            }),
        }
    }
}
