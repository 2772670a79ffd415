//! `mma.m8n8k4` on halves, which is four products, each in two quads of lanes.

use serde::{Deserialize, Serialize};

use super::element::{narrow_to_halves, widen_halves};
use super::hardware::Unit;
use super::product::Factors;
use super::{Element, LINES, Mode, Product, Row, Sums};
use crate::WARP_SIZE;
use crate::row::tabulate;

/// Takes two registers each of `A` and `B`, then `C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quads {
    /// For `A` and for `B`, whether a lane's elements run along `k`.
    pub along_k: [bool; 2],
    pub c: Element,
    pub d: Element,
}

/// The lane that is number `member` among the eight of a product.
fn lane_of(product: usize, member: usize) -> usize {
    4 * product + member % 4 + member / 4 * 16
}

/// The member and the register that hold an element of an accumulator, once that is widened.
fn holder(element: Element, row: usize, column: usize) -> (usize, usize) {
    if element == Element::F16 {
        (row, column)
    } else {
        (row & 5 | column & 2, row & 2 | column & 5)
    }
}

impl Quads {
    pub(super) const FACTOR_ROWS: usize = 4;

    pub fn accumulator_rows(element: Element) -> usize {
        element.bits() / 4
    }

    /// Moves each product into the usual tiles, whose other half along `k` is zeros.
    pub(super) fn run(&self, factors: &[Row], accumulator: &mut [Row], sums: Sums) {
        let Self { c, d, .. } = *self;
        let accumulator = &mut accumulator[..LINES];
        let a = Element::F16;
        let b = Element::F16;
        let product = Product {
            row_tiles: 1,
            column_tiles: 1,
            depth: 1,
            a,
            b,
            c,
            d,
            selector: None,
            mode: Mode::Plain,
        };
        if c == Element::F16 {
            widen_halves(accumulator);
        }
        for index in 0..4 {
            let [a, b] =
                [0, 1].map(|factor| [tile(&factors[2 * factor..], index, self.along_k[factor])]);
            let place = |element, odd: usize, lane: usize| {
                let (member, register) = holder(element, lane / 4, lane % 4 * 2 + odd);
                (register, lane_of(index, member))
            };
            let read = |(register, lane): (usize, usize)| accumulator[register][lane];
            let mut tile = [0, 1].map(|odd| tabulate(|lane| read(place(c, odd, lane))));
            product.accumulate(
                Factors { a: &a, b: &b, metadata: &[] },
                &mut tile,
                sums,
                Unit::Warp,
            );
            for (at, &sum) in tile.as_flattened().iter().enumerate() {
                let (register, lane) = place(d, at / WARP_SIZE, at % WARP_SIZE);
                accumulator[register][lane] = sum;
            }
        }
        if d == Element::F16 {
            narrow_to_halves(accumulator);
        }
    }
}

fn tile(registers: &[Row], product: usize, along_k: bool) -> Row {
    let element = |line: usize, k: usize| {
        let (member, at) = if along_k { (line, k) } else { (line & 4 | k, line % 4) };
        registers[at / 2][lane_of(product, member)] >> (16 * (at % 2)) & 0xffff
    };
    tabulate(|lane| match (lane / 4, lane % 4 * 2) {
        (line, k @ ..4) => element(line, k) | element(line, k + 1) << 16,
        _ => 0,
    })
}
