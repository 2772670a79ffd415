//! The row and column of element `i` of a lane's fragment. `g` is the lane's group, and `t` its
//! place there.

use super::elements::{Problem, chunk};

pub type Cell = (usize, usize);

fn split(lane: usize) -> (usize, usize) {
    (lane >> 2, lane % 4)
}

/// For 16 rows, or 8.
pub fn of_a([m, k]: [usize; 2], bits: usize, lane: usize, i: usize) -> Cell {
    let (g, t) = split(lane);
    let row = |upper: bool| if upper { g } else { g + 8 };
    match (m, k, bits) {
        (8, ..) => (g, t * (k / 4) + i),
        (_, 4, _) => (row(i == 0), t),
        (_, 8, 16) => (row(i < 2), t * 2 + (i & 1)),
        (_, 8, _) => (row(i == 0 || i == 2), if i < 2 { t } else { t + 4 }),
        (_, 16, 16) => (row(matches!(i, 0..2 | 4..6)), t * 2 + (i & 1) + if i < 4 { 0 } else { 8 }),
        (_, 16, 64) => (row(i.is_multiple_of(2)), (i & !1) * 2 + t),
        (_, 16, 8) => (row(i < 4), t * 4 + (i & 3)),
        (_, 32, 4) => (row(i < 8), t * 8 + (i & 7)),
        (_, 32, 8) => {
            (row(matches!(i, 0..4 | 8..12)), t * 4 + (i & 3) + if i < 8 { 0 } else { 16 })
        }
        (_, 64, 4) => {
            (row(matches!(i, 0..8 | 16..24)), t * 8 + (i & 7) + if i < 16 { 0 } else { 32 })
        }
        (_, 128, 1) => (row(i < 32), t * 32 + (i & 31)),
        (_, 256, 1) => {
            (row(matches!(i, 0..32 | 64..96)), t * 32 + (i & 31) + if i < 64 { 0 } else { 128 })
        }
        _ => panic!("no layout of A for k = {k} and {bits} bits"),
    }
}

/// The row, and the first column of the range whose stored elements the register holds.
fn range_of_sparse_a(k: usize, bits: usize, lane: usize, i: usize) -> Cell {
    let (g, t) = split(lane);
    let row = |upper: bool| if upper { g } else { g + 8 };
    match (k, bits) {
        (16 | 32, 16) => (row(matches!(i, 0..2 | 4..6)), t * 4 + if i < 4 { 0 } else { 16 }),
        (8 | 16, 32) => (row(i == 0 || i == 2), t * 2 + if i < 2 { 0 } else { 8 }),
        (32 | 64, 8) => (row(matches!(i, 0..4 | 8..12)), t * 8 + if i < 8 { 0 } else { 32 }),
        (64 | 128, 4) => (row(matches!(i, 0..8 | 16..24)), t * 16 + if i < 16 { 0 } else { 64 }),
        _ => panic!("no layout of a sparse A for k = {k} and {bits} bits"),
    }
}

/// The row and the place among its stored elements. Each warp has the next 16 rows.
pub fn of_stored_a(problem: &Problem, thread: usize, i: usize) -> Cell {
    let [m, _, k] = problem.shape;
    let bits = problem.a.bits();
    let lane = thread % 32;
    let (row, column) = match problem.quarters {
        None => of_a([m, k], bits, lane, i),
        Some(_) => {
            let (row, first) = range_of_sparse_a(k, bits, lane, i);
            (row, first / 2 + i % (32 / bits))
        }
    };
    (thread / 32 * 16 + row, column)
}

pub fn of_b(bits: usize, lane: usize, i: usize) -> Cell {
    let (g, t) = split(lane);
    let row = match bits {
        1 => t * 32 + (i & 31) + i / 32 * 128,
        4 => t * 8 + (i & 7) + i / 8 * 32,
        8 => t * 4 + (i & 3) + i / 4 * 16,
        16 => t * 2 + (i & 1) + i / 2 * 8,
        _ => t + i * 4,
    };
    (row, g)
}

/// In `wgmma`, each warp has the next 16 rows, and each four elements the next 8 columns.
pub fn of_accumulator(thread: usize, i: usize) -> Cell {
    let (g, t) = split(thread % 32);
    (thread / 32 * 16 + if i % 4 < 2 { g } else { g + 8 }, i / 4 * 8 + t * 2 + (i & 1))
}

/// Nibble `i` of a thread's metadata, or `None` if the selector passes over the thread.
pub fn metadata(problem: &Problem, selector: usize, thread: usize, i: usize) -> Option<u64> {
    let (g, t) = split(thread % 32);
    let k = problem.shape[2];
    let ty = problem.a.ty;
    let (chosen, lower, column) = match (k, ty.bits()) {
        (16, 16) | (8, 32) => (t == selector, i / 4, i % 4 * chunk(ty)),
        (32, 16) | (16, 32) => (t / 2 == selector, i / 4, t % 2 * k / 2 + i % 4 * chunk(ty)),
        (32, 8) | (64, 4) => (t / 2 == selector, t % 2, i * chunk(ty)),
        _ => (true, t % 2, t / 2 * k / 2 + i * chunk(ty)),
    };
    let [first, second] =
        problem.quarters.as_ref()?[thread / 32 * 16 + g + 8 * lower][column / chunk(ty)];
    chosen.then_some((first | second << 2) as u64)
}

/// `mma.m8n8k4` on halves: `A` by rows or by columns. `B` is laid out as the transpose of the
/// opposite.
pub fn of_quad_a(by_rows: bool, lane: usize, i: usize) -> Cell {
    let high = if lane < 16 { 0 } else { 4 };
    if by_rows { (lane % 4 + high, i) } else { (i % 4 + high, lane % 4) }
}

pub fn of_quad_accumulator(bits: usize, lane: usize, i: usize) -> Cell {
    let high = if lane < 16 { 0 } else { 4 };
    match bits {
        16 => (lane % 4 + high, i),
        _ => ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)),
    }
}
