//! Chooses the interior of the grid for specialised code, and leaves the edges to the general code.
//! Guards such as `i < n`, clamped coordinates and periodic borders then fold away.

use super::strips::is_long;
use super::substitute::substitute;
use super::{Blocks, Known};
use crate::ir::{Function, Lanewise, Op};
use crate::pass_log::PassLog;
use crate::plan::split_inductions;

/// An axis with fewer blocks than this keeps both its edges.
const MIN_BLOCKS_FOR_A_SIDE: u32 = 4;

/// Returns a large box of blocks in which the kernel has as few tests as in the interior.
pub fn choose(kernel: &Function, known: &Known, block_width: u32, pass_log: PassLog) -> Blocks {
    let tests = |blocks: &Blocks| {
        let function = split_inductions(substitute(kernel, known, blocks, pass_log), pass_log);
        let is_test = |op: Op| {
            use Lanewise::*;
            matches!(op, Op::Lanewise(Less { .. } | Equal | Min { .. } | Max { .. }))
        };
        function.values().filter(|&value| is_test(function[value].op)).count()
    };
    let whole: Blocks = [0, 1, 2].map(|axis| 0..known.grid.axis(axis));
    let mut inner =
        whole.clone().map(|all| if all.end < MIN_BLOCKS_FOR_A_SIDE { all } else { 1..all.end - 1 });
    if !is_long(known.grid.x, block_width) {
        inner[0] = whole[0].clone();
    }
    if inner == whole {
        return whole;
    }
    let fewest = tests(&inner);
    if tests(&whole) <= fewest {
        return whole;
    }
    for axis in 0..3 {
        for grows_down in [true, false] {
            let mut wider = inner.clone();
            if grows_down {
                wider[axis].start = 0
            } else {
                wider[axis].end = whole[axis].end
            }
            if wider != inner && tests(&wider) <= fewest {
                inner = wider;
            }
        }
    }
    inner
}
