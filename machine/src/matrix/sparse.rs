//! Where the stored elements of a sparse `A` belong.
//!
//! A row is cut into groups of four slots, of which two are stored; a nibble of metadata names
//! them. A slot is one element, but two of 4 bits, or half a `tf32`.

use super::product::sorted_line;
use super::{LINES, Product, Row};

/// The most elements that a row stores.
const MAX_STORED: usize = 64;

const ROWS: usize = 2 * LINES;

/// The `k` of each stored element, in each row.
#[inline(always)]
pub fn positions(product: &Product, metadata: &Row) -> [[u8; ROWS]; MAX_STORED] {
    let bits = product.a.bits();
    // How many of each four lanes hold metadata: one for every four nibbles of a row.
    let lanes = product.stored_depth() * if bits < 16 { 2 } else { 1 };
    let first = lanes * usize::from(product.selector.unwrap_or(0));
    // For every eight slots, their indices in each row.
    let mut indices = [[0; ROWS]; 4];
    for (part, indices) in indices[..lanes].iter_mut().enumerate() {
        for (row, indices) in indices.iter_mut().enumerate() {
            // A row and the one 8 below it alternate: by whole words for short elements, and
            // otherwise by half words.
            let (lane, half) =
                if bits < 16 { (part & 2 | (row / LINES), part % 2) } else { (part, row / LINES) };
            *indices =
                (metadata[4 * sorted_line(row % LINES) + first + lane] >> (16 * half)) as u16;
        }
    }
    let mut positions = [[0; ROWS]; MAX_STORED];
    let count = 4 * product.stored_depth() * product.a.per_register();
    let up = usize::from(bits == 32);
    let down = usize::from(bits == 4);
    for (at, positions) in positions[..count].iter_mut().enumerate() {
        let stored = at << up >> down;
        for (position, indices) in positions.iter_mut().zip(indices[stored / 8]) {
            let slot = (stored / 2 * 4) as u16 + (indices >> (stored % 8 * 2) & 3);
            *position = (slot << down >> up) as u8 + (at & down) as u8;
        }
    }
    positions
}
