//! Merges the blocks along `x` into *strips*, if their threads share nothing.
//!
//! If a kernel reads `%ctaid.x` and `%tid.x` only as `%ctaid.x * %ntid.x + %tid.x`, one loop can
//! run a row of threads across many blocks. Short rows then fill whole vectors, memory is walked in
//! long runs, and all that follows from `y` and `z` leaves the loop.

use std::mem::offset_of;
use std::ops::Range;

use ptxrun_analysis::LoopForest;
use ptxrun_machine::program::{Order, Service};
use ptxrun_machine::space::Space;
use serde::{Deserialize, Serialize};

use super::Known;
use crate::abi::Context;
use crate::copy::rewrite;
use crate::ir::{Builder, Function, HostCall, Lanewise, Op, Terminator, ThreadOp, Ty, Value};
use crate::plan::{Buffers, Setting, WARP_LANES, find_exchange, into_lcssa};

/// The longest strip. It is short enough that the next row in `y` finds its memory in the cache.
const MAX_STRIP_THREADS: u32 = 4096;

/// Rows this long fill a register. In a kernel with loops, they are better left in their tiles,
/// whose threads share data and tend to take the same path.
const LONG_ROW: u32 = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strips {
    /// The block in which the strip's thread 0 lies.
    pub first_block: u32,
    pub block_width: u32,
    /// The number of threads across all blocks, rounded down to a multiple of the warp size.
    pub threads: u32,
    max_blocks: u32,
}

impl Strips {
    pub(super) fn blocks_at_once(&self, first: u32, available: u32, lanes: u32) -> u32 {
        // The unit is the smallest number of blocks that makes whole vectors.
        let unit = lanes >> self.block_width.trailing_zeros().min(lanes.ilog2());
        let before = first - self.first_block;
        let left = (self.threads / self.block_width).saturating_sub(before);
        let count = available.min(left).min(self.max_blocks.max(unit)) & !(unit - 1);
        if before & (unit - 1) == 0 { count } else { 0 }
    }
}

/// Merges the blocks. `row` translates the kernel for one row of a block. An error says why the
/// blocks must stay apart.
pub fn merge(
    kernel: &Function,
    row: impl FnOnce() -> Function,
    setting: Setting,
    known: &Known,
    buffers: &Buffers,
    blocks: &Range<u32>,
) -> Result<(Builder, Strips), &'static str> {
    let block_width = setting.shape.x;
    let has_loops = !LoopForest::new(&kernel.cfg()).loops.is_empty();
    let threads = u64::from(blocks.end - blocks.start) * u64::from(block_width);
    if !threads_are_independent(kernel, setting, known) {
        return Err("the threads of a block depend on each other");
    } else if blocks.len() < 2 || !(4 * u64::from(WARP_LANES)..1 << 31).contains(&threads) {
        return Err("the grid is too narrow or too wide");
    } else if has_loops && block_width.is_multiple_of(LONG_ROW) {
        return Err("the kernel has loops, and its rows are long enough");
    }
    let row = row();
    if !is_balanced(&row, block_width) {
        return Err("the kernel reads %tid.x or %ctaid.x by itself");
    }
    let (kernel, flow) = into_lcssa(kernel.clone());
    if find_exchange(&kernel, &flow, setting.shape, buffers).is_some() {
        return Err("the lanes of a warp may exchange data");
    }
    let threads = threads as u32 / WARP_LANES * WARP_LANES;
    let merged = rewrite(&row, |b, value| match row[value].op {
        Op::Thread(ThreadOp::Index { .. }) => Some(b.thread_index(0..threads)),
        _ => is_block_index(&row, value).then(|| b.int(Ty::I32, 0)),
    });
    let max_blocks = if has_loops { 1 } else { MAX_STRIP_THREADS / block_width };
    Ok((merged, Strips { first_block: blocks.start, block_width, threads, max_blocks }))
}

fn threads_are_independent(
    kernel: &Function,
    Setting { program, .. }: Setting,
    known: &Known,
) -> bool {
    let has_shared = program.static_shared_bytes > 0 || known.dynamic_shared_bytes > 0;
    let is_independent = |value: Value| match kernel[value].op {
        Op::Thread(
            ThreadOp::Load(access, _) | ThreadOp::Store(access) | ThreadOp::Atomic(access, ..),
        ) => {
            access.order != Order::Volatile
                && !access.may_be_local()
                && !(has_shared && matches!(access.space, Space::Shared | Space::Generic))
        }
        Op::Thread(ThreadOp::Host(call, _)) => {
            matches!(
                call,
                HostCall::Alarm
                    | HostCall::Trap
                    | HostCall::BadBranchIndex
                    | HostCall::Service(Service::AssertFail)
            )
        }
        Op::Thread(op) => matches!(op, ThreadOp::Index { .. } | ThreadOp::Compute(_)),
        _ => true,
    };
    !program.assumes_lockstep
        && kernel.values().all(is_independent)
        && kernel.blocks.iter().all(|block| !matches!(block.terminator, Terminator::Suspend(..)))
}

/// Whether a value is the block's distance from the first block, as [`Builder::within`] emits it.
fn is_block_index(function: &Function, value: Value) -> bool {
    function.with_constant(value, Lanewise::Min { signed: false }).is_some_and(|(distance, _)| {
        let index =
            function.with_constant(distance, Lanewise::Add).map_or(distance, |(index, _)| index);
        function.field_offset(index) == Some(offset_of!(Context, block_index))
    })
}

/// Whether the kernel depends only on `%ctaid.x * width + %tid.x`. It does if no value changes when
/// the block index falls by 1 and the thread index rises by `width`.
fn is_balanced(function: &Function, width: u32) -> bool {
    // This holds the amount by which each value would change.
    let mut changes = vec![0u64; function.nodes.len()];
    for value in function.values() {
        let node = &function[value];
        let change = |at: usize| changes[node.args[at].index()];
        let factor = node.args.get(1).and_then(|&arg| function.constant(arg));
        let is_index =
            |value: Value| matches!(function[value].op, Op::Thread(ThreadOp::Index { .. }));
        let change = match (node.op, factor) {
            _ if is_block_index(function, value) => u64::MAX,
            (Op::Thread(ThreadOp::Index { .. }), _) => width.into(),
            (Op::Lanewise(Lanewise::Add), _) => change(0).wrapping_add(change(1)),
            (Op::Lanewise(Lanewise::Sub), _) => change(0).wrapping_sub(change(1)),
            (Op::Lanewise(Lanewise::Mul), Some(factor)) => change(0).wrapping_mul(factor),
            (Op::Lanewise(Lanewise::Shl), Some(amount)) => change(0) << amount,
            (Op::Lanewise(Lanewise::Low), _) => change(0),
            // Extension is linear for these two, since neither can wrap.
            (Op::Lanewise(Lanewise::Extend { .. }), _)
                if is_index(node.args[0]) || follows_block(function, node.args[0]) =>
            {
                Ty::I32.signed(change(0)) as u64
            }
            (Op::Phi, _) => 0,
            _ if (0..node.args.len()).all(|at| change(at) == 0) => 0,
            _ => return false,
        };
        changes[value.index()] = change & node.ty.mask();
    }
    let mut phis = function.values().filter(|&value| function[value].op == Op::Phi);
    phis.all(|phi| function[phi].args.iter().all(|input| changes[input.index()] == 0))
}

/// Whether a value is the block's index, scaled and moved by constants with no overflow.
fn follows_block(function: &Function, value: Value) -> bool {
    let steps = [Lanewise::Add, Lanewise::Mul, Lanewise::Shl];
    let inner = steps.into_iter().find_map(|op| function.with_constant(value, op));
    is_block_index(function, value)
        || (function[value].facts.is_non_negative()
            && inner.is_some_and(|(inner, _)| {
                function.is_exact(value) && follows_block(function, inner)
            }))
}
