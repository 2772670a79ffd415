//! `D = A * B + C`, for fragments of any shape and type.
//!
//! The tiles of `A` and of the accumulators go down the rows first, and those of `B` along `k`
//! first. A tile of an accumulator has eight columns, so unless it holds halves it is two
//! registers: its even columns, then its odd ones.

use serde::{Deserialize, Serialize};

use super::arithmetic::{Bits, Doubles, Integers, MAX_ROWS, Number, Singles, Summation, Terms};
use super::element::{narrow_to_halves, widen_halves};
use super::hardware::{TensorCore, Unit};
use super::{Element, LINES, Row, Sums, sparse};
use crate::compute::Rounding;
use crate::row::{tabulate, vectorised};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Product {
    /// The number of tiles along `m`.
    pub row_tiles: u8,
    /// The number of tiles along `n`.
    pub column_tiles: u8,
    /// The tiles of `B` along `k`. A sparse `A` has half as many.
    pub depth: u8,
    pub a: Element,
    pub b: Element,
    pub c: Element,
    pub d: Element,
    /// For a sparse `A`, which lanes hold the metadata.
    pub selector: Option<u8>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    Plain,
    /// Integer sums saturate, as `.satfinite` asks.
    Saturate,
    /// Single bits are combined by exclusive or, not by and.
    Xor,
    /// Sums of `f64` are rounded in this way.
    Round(Rounding),
}

#[derive(Clone, Copy)]
pub(super) struct Factors<'a> {
    pub a: &'a [Row],
    pub b: &'a [Row],
    /// The positions of the elements of a sparse `A`. It is empty for a dense one.
    pub metadata: &'a [Row],
}

impl Product {
    /// The tiles of `A` along `k`.
    #[inline(always)]
    pub(super) fn stored_depth(&self) -> usize {
        usize::from(self.depth) >> usize::from(self.selector.is_some())
    }

    #[inline(always)]
    pub fn a_rows(&self) -> usize {
        usize::from(self.row_tiles) * self.stored_depth() * self.a.rows_per_register()
    }

    #[inline(always)]
    pub fn b_rows(&self) -> usize {
        usize::from(self.column_tiles) * usize::from(self.depth) * self.b.rows_per_register()
    }

    #[inline(always)]
    pub fn accumulator_rows(&self, element: Element) -> usize {
        usize::from(self.row_tiles) * usize::from(self.column_tiles) * element.bits() / 16
    }

    #[inline(always)]
    pub(super) fn factor_rows(&self) -> usize {
        self.a_rows() + self.b_rows() + usize::from(self.selector.is_some())
    }

    #[inline]
    pub(super) fn run(&self, [a, rest]: [&[Row]; 2], accumulator: &mut [Row], sums: Sums) {
        let (b, metadata) = rest.split_at(self.b_rows());
        self.widen(accumulator);
        self.accumulate(Factors { a, b, metadata }, accumulator, sums, Unit::Warp);
        self.narrow(accumulator);
    }

    /// Makes `C` fit for summing, which takes `f32` in place of `f16`.
    #[inline]
    pub fn widen(&self, accumulator: &mut [Row]) {
        if self.c == Element::F16 {
            let rows = &mut accumulator[..self.accumulator_rows(Element::F32)];
            vectorised(
                #[inline(always)]
                || widen_halves(rows),
            );
        }
    }

    /// Turns the sums into `D`.
    #[inline]
    pub fn narrow(&self, accumulator: &mut [Row]) {
        if self.d == Element::F16 {
            let rows = &mut accumulator[..self.accumulator_rows(Element::F32)];
            vectorised(
                #[inline(always)]
                || narrow_to_halves(rows),
            );
        }
    }

    #[inline(never)]
    pub(super) fn accumulate(
        &self,
        factors: Factors,
        accumulator: &mut [Row],
        sums: Sums,
        unit: Unit,
    ) {
        match (self.a, sums) {
            (Element::B1, _) => {
                self.with::<_, 16>(Bits { xor: self.mode == Mode::Xor }, factors, accumulator)
            }
            (Element::U4 | Element::S4 | Element::U8 | Element::S8, _) => {
                // A GPU clamps after each 128 bits that a row of `A` stores. Nothing is known of a
                // warpgroup's.
                let group = if unit == Unit::Warp { 128 / self.a.bits() } else { usize::MAX };
                let clamp_after = (self.mode == Mode::Saturate).then_some(group);
                self.with::<_, 128>(Integers { clamp_after }, factors, accumulator)
            }
            (Element::F64, _) => self.with::<_, 32>(Doubles::new(self.mode), factors, accumulator),
            (_, Sums::Fastest) => self.with::<_, 64>(Singles, factors, accumulator),
            (_, Sums::Like(architecture)) => {
                self.with::<_, 64>(TensorCore::new(self, architecture, unit), factors, accumulator)
            }
        }
    }

    /// Multiplies with one kind of summation. `SIZE` bounds both `k`, and the elements that `A`
    /// stores in a row of all tiles together.
    fn with<S: Summation, const SIZE: usize>(
        &self,
        summation: S,
        factors: Factors,
        accumulator: &mut [Row],
    ) {
        vectorised(
            #[inline(always)]
            || self.multiply::<S, SIZE>(&summation, factors, accumulator),
        );
    }

    /// Takes a column of tiles at a time. The lines of every tile are in the order of
    /// [`sorted_line`].
    #[inline(always)]
    fn multiply<S: Summation, const SIZE: usize>(
        &self,
        summation: &S,
        factors: Factors,
        sums: &mut [Row],
    ) {
        let row_tiles = usize::from(self.row_tiles);
        let size = S::Number::ROWS;
        let per_register = if self.a == Element::B1 { 1 } else { self.a.per_register() };
        let per_tile = 4 * per_register;
        let depth = usize::from(self.depth);
        let [mut a, mut b] = [[[S::Number::default(); LINES]; SIZE]; 2];
        for along_k in 0..self.stored_depth() {
            for tile in 0..row_tiles {
                let register = &factors.a[(along_k * row_tiles + tile) * size..];
                unpack(
                    self.a,
                    register,
                    per_register,
                    &mut a[along_k * per_tile * row_tiles + tile..],
                    row_tiles,
                );
            }
        }
        let positions = factors.metadata.first().map(
            #[inline(always)]
            |metadata| sparse::positions(self, metadata),
        );
        let values = &mut [[S::Number::default(); LINES]; MAX_ROWS][..LINES * row_tiles];
        for column in 0..usize::from(self.column_tiles) {
            for along_k in 0..depth {
                let register = &factors.b[(column * depth + along_k) * size..];
                unpack(self.b, register, per_register, &mut b[along_k * per_tile..], 1);
            }
            let sums = &mut sums[2 * size * row_tiles * column..];
            // The row and the quad of lanes that hold the even or the odd columns of a row of
            // `values`.
            let place =
                |at: usize| ((at / 2 / LINES * 2 + at % 2) * size, sorted_line(at / 2 % LINES));
            for (at, quad) in values.as_flattened_mut().as_chunks_mut().0.iter_mut().enumerate() {
                *quad = Number::get(&sums[place(at).0..], place(at).1);
            }
            let count = self.stored_depth() * per_tile;
            let positions = positions.as_ref().map(|it| it.as_flattened());
            summation.add(values, &Terms { count, a: a.as_flattened(), b: &b, positions });
            for (at, &quad) in values.as_flattened().as_chunks().0.iter().enumerate() {
                Number::set(quad, &mut sums[place(at).0..], place(at).1);
            }
        }
    }
}

/// The even lines of a tile, then the odd ones, as an accumulator has its columns.
pub(super) const fn sorted_line(at: usize) -> usize {
    at % 4 * 2 + at / 4
}

/// The lane of a tile that goes to `lane` when it is sorted by word, and then as in
/// [`sorted_line`].
const fn sorted_by_word(lane: usize) -> usize {
    sorted_line(lane % LINES) * 4 + lane / LINES
}

/// Sorts a tile by word, with the even lines before the odd ones.
#[inline(always)]
pub fn sort(tile: &Row) -> Row {
    tabulate(|lane| tile[sorted_by_word(lane)])
}

/// Puts the elements for each `k` of a tile in every `step`th of `values`. A register holds
/// `count`.
#[inline(always)]
fn unpack<T: Number>(
    element: Element,
    register: &[Row],
    count: usize,
    values: &mut [[T; LINES]],
    step: usize,
) {
    let low = sort(&register[0]);
    let high = sort(&register[T::ROWS - 1]);
    for index in 0..count {
        let unpacked = [element.unpack(&low, index), high];
        for word in 0..4 {
            let quads = values[(word * count + index) * step].as_chunks_mut().0;
            quads[0] = T::get(&unpacked, 2 * word);
            quads[1] = T::get(&unpacked, 2 * word + 1);
        }
    }
}
