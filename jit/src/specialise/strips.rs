//! Merges the blocks along `x` into *strips*, if their threads share nothing.
//!
//! If a kernel reads `%ctaid.x` and `%tid.x` only as `%ctaid.x * %ntid.x + %tid.x`, one loop can
//! run a row of threads across many blocks. Short rows then fill whole vectors, memory is walked in
//! long runs, and all that follows from `y` and `z` leaves the loop.

use ptxrun_analysis::LoopForest;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Order, Service};
use ptxrun_machine::space::Space;
use serde::{Deserialize, Serialize};

use crate::copy::rewrite;
use crate::ir::{Builder, Function, HostCall, Lanewise, Op, Terminator, ThreadOp, Ty, Value};
use crate::plan::{
    Buffers, Flow, Group, Setting, Shapes, WARP_LANES, find_exchange, holds_only_constants,
    into_lcssa,
};
use crate::vectorise::Addresses;

/// The longest strip. It is short enough that the next row in `y` finds its memory in the cache.
const MAX_STRIP_THREADS: u32 = 4096;

/// In a kernel with loops, threads that share data or take the same path should run soon after
/// each other. So its strips are short, and rows that fill a vector are left in their tiles.
const MAX_STRIP_THREADS_WITH_LOOPS: u32 = 128;
const LONG_ROW: u32 = 16;

/// Only a row of the grid with this many threads is worth numbering through.
const MIN_NUMBERED_THREADS: u32 = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strips {
    /// Whether threads are numbered along the whole row of the grid. That gives indices exact ranges,
    /// but a strip must then be whole vectors. Otherwise each strip numbers its own threads, and the
    /// context names its first block.
    pub is_numbered: bool,
    pub block_width: u32,
    /// A multiple of the warp size that all numbers of threads are below.
    pub threads: u32,
    max_blocks: u32,
}

impl Strips {
    #[inline]
    pub fn blocks_at_once(&self, first: u32, available: u32, lanes: u32) -> u32 {
        // The unit is the smallest number of blocks that makes whole vectors.
        let unit = lanes >> self.block_width.trailing_zeros().min(lanes.ilog2());
        if !self.is_numbered {
            return available.min(self.max_blocks);
        }
        let left = (self.threads / self.block_width).saturating_sub(first);
        let count = available.min(left).min(self.max_blocks.max(unit)) & !(unit - 1);
        if first & (unit - 1) == 0 { count } else { 0 }
    }

    /// Whether the last vector of a strip may have lanes beyond its end.
    pub fn has_ragged_end(&self, lanes: u32) -> bool {
        !self.is_numbered && !self.block_width.is_multiple_of(lanes)
    }
}

/// Whether strips would leave most lanes of a large launch idle.
pub fn is_too_narrow(grid: Dim3, block: Dim3) -> bool {
    const MIN_THREADS: u64 = 1 << 12;
    block.volume() > block.x.into()
        && u64::from(grid.x) * u64::from(block.x) < LONG_ROW.into()
        && grid.volume().saturating_mul(block.volume()) >= MIN_THREADS
}

/// Merges the blocks. `row` translates the kernel for one row of a block. An error says why the
/// blocks must stay apart.
pub fn merge(
    kernel: &Function,
    row: impl FnOnce() -> Function,
    setting: Setting,
    buffers: &Buffers,
) -> Result<(Builder, Strips), &'static str> {
    let block_width = setting.shape.x;
    let blocks = setting.known.map(|known| known.grid.x);
    let has_loops = !LoopForest::new(&kernel.cfg()).loops.is_empty();
    let is_flat = setting.shape.volume() == block_width.into();
    if !threads_are_independent(kernel, setting) {
        return Err("the threads of a block depend on each other");
    } else if blocks == Some(1) || !setting.has_wide_grid {
        return Err("the grid is too narrow");
    } else if has_loops && block_width.is_multiple_of(LONG_ROW) {
        return Err("the kernel has loops, and its rows are long enough");
    }
    let row =
        if is_flat && block_width.is_multiple_of(WARP_LANES) { kernel.clone() } else { row() };
    let is_block = |value: Value| match setting.known {
        Some(_) => is_bounded_block_index(&row, value),
        None => row.is_block_index(value, 0),
    };
    if !is_balanced(&row, block_width, &is_block) {
        return Err("the kernel reads %tid.x or %ctaid.x by itself");
    }
    let [(kernel, flow), (row, row_flow)] = [kernel.clone(), row].map(into_lcssa);
    if !is_flat && dense_accesses(&row, &row_flow) < dense_accesses(&kernel, &flow) {
        return Err("its accesses do not run along the rows");
    } else if find_exchange(&kernel, &flow, setting.shape, buffers).is_some() {
        return Err("the lanes of a warp may exchange data");
    }
    let longest = if has_loops { MAX_STRIP_THREADS_WITH_LOOPS } else { MAX_STRIP_THREADS };
    let max_blocks = (longest / block_width).max(1);
    let all = blocks.and_then(|blocks| blocks.checked_mul(block_width));
    let all = all.filter(|all| (MIN_NUMBERED_THREADS..1 << 31).contains(all));
    let threads = match all {
        Some(all) => all / WARP_LANES * WARP_LANES,
        None => (max_blocks * block_width).next_multiple_of(WARP_LANES),
    };
    let merged = rewrite(&row, |b, value| match row[value].op {
        Op::Thread(ThreadOp::Index { .. }) => Some(b.thread_index(0..threads)),
        _ => (all.is_some() && is_bounded_block_index(&row, value)).then(|| b.int(Ty::I32, 0)),
    });

    Ok((merged, Strips { is_numbered: all.is_some(), block_width, threads, max_blocks }))
}

/// Counts the accesses whose lanes lie a short stride apart.
fn dense_accesses(function: &Function, flow: &Flow) -> usize {
    const LANES: u32 = 4;
    let shapes = Shapes::new(function, flow, Group::Vector(LANES));
    let addresses = Addresses::new(function, flow, &shapes);
    let strides = function.values().filter_map(|it| addresses.stride(function.address(it)?));
    strides.filter(|stride| stride.unsigned_abs() <= 64).count()
}

fn threads_are_independent(kernel: &Function, Setting { program, known, .. }: Setting) -> bool {
    let has_shared =
        program.static_shared_bytes > 0 || known.is_none_or(|it| it.dynamic_shared_bytes > 0);
    let shares_stack = holds_only_constants(kernel);
    let is_independent = |value: Value| match kernel[value].op {
        op if let Some(access) = op.access() => {
            access.order != Order::Volatile
                && (shares_stack || !access.may_be_local())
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

/// Whether a value is the block's index as specialised code has it, with its bound.
fn is_bounded_block_index(function: &Function, value: Value) -> bool {
    let clamped = function.with_constant(value, Lanewise::Min { signed: false });
    clamped.is_some_and(|(index, _)| function.is_block_index(index, 0))
}

/// Whether the kernel depends only on `%ctaid.x * width + %tid.x`. It does if no value changes when
/// the block index falls by 1 and the thread index rises by `width`.
fn is_balanced(function: &Function, width: u32, is_block: &dyn Fn(Value) -> bool) -> bool {
    // This holds the amount by which each value would change.
    let mut changes = vec![0u64; function.nodes.len()];
    for value in function.values() {
        let node = &function[value];
        let change = |at: usize| changes[node.args[at].index()];
        let factor = node.args.get(1).and_then(|&arg| function.constant(arg));
        let is_index =
            |value: Value| matches!(function[value].op, Op::Thread(ThreadOp::Index { .. }));
        let change = match (node.op, factor) {
            _ if is_block(value) => u64::MAX,
            (Op::Thread(ThreadOp::Index { .. }), _) => width.into(),
            (Op::Lanewise(Lanewise::Add), _) => change(0).wrapping_add(change(1)),
            (Op::Lanewise(Lanewise::Sub), _) => change(0).wrapping_sub(change(1)),
            (Op::Lanewise(Lanewise::Mul), Some(factor)) => change(0).wrapping_mul(factor),
            (Op::Lanewise(Lanewise::Shl), Some(amount)) => change(0) << amount,
            (Op::Lanewise(Lanewise::Low), _) => change(0),
            // Extension is linear for these two, since neither can wrap.
            (Op::Lanewise(Lanewise::Extend { .. }), _)
                if is_index(node.args[0]) || follows_block(function, node.args[0], is_block) =>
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
fn follows_block(function: &Function, value: Value, is_block: &dyn Fn(Value) -> bool) -> bool {
    let steps = [Lanewise::Add, Lanewise::Mul, Lanewise::Shl];
    let inner = steps.into_iter().find_map(|op| function.with_constant(value, op));
    is_block(value)
        || (function[value].facts.is_non_negative()
            && inner.is_some_and(|(inner, _)| {
                function.is_exact(value) && follows_block(function, inner, is_block)
            }))
}
