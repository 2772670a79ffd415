//! Decides whether a warp may run as several narrow vectors.
//!
//! On a GPU, converged lanes all load before any of them stores. Narrow vectors run one after
//! another, which is allowed only if it cannot be seen: between two barriers, no lane may store to
//! what another lane of its warp accesses.

mod buffers;
mod footprint;
mod presence;

use std::cell::{LazyCell, OnceCell};

use ptxrun_analysis::BlockId;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{AtomicOp, Service};
use ptxrun_machine::space::Space;
use ptxrun_machine::texture::TextureOp;

pub use self::buffers::Buffers;
use self::footprint::Footprint;
use self::presence::Phases;
pub use self::presence::possible_lanes;
use super::{Flow, Group, Shapes, ThreadTables, WARP_LANES};
use crate::ir::{Access, Function, HostCall, Lanewise, Op, ThreadOp, Value};

/// After this many comparisons, lanes are assumed to exchange data. That bounds the compile time.
const MAX_COMPARISONS: usize = 1 << 15;
/// The same limit for pairs of accesses, of which most need no comparison.
const MAX_PAIRS: usize = 1 << 21;

/// An access to memory that other threads may use too.
#[derive(Clone, Copy)]
struct Use {
    value: Value,
    access: Access,
    address: Value,
    writes: bool,
}

impl Use {
    fn all(function: &Function) -> impl Iterator<Item = Self> {
        let of_value = |value: Value| {
            let (access, writes) = match function[value].op {
                Op::Thread(ThreadOp::Load(access, _)) => (access, false),
                Op::Thread(ThreadOp::Store(access) | ThreadOp::Atomic(access, ..)) => {
                    (access, true)
                }
                _ => return None,
            };
            Some(Self { value, access, address: function[value].args[0], writes })
        };
        let is_common =
            |it: &Self| matches!(it.access.space, Space::Global | Space::Shared | Space::Generic);
        function.values().filter_map(of_value).filter(is_common)
    }
}

/// Returns an instruction by which one lane of a warp may affect another, if there is one. The
/// function must be in LCSSA form.
pub fn find_exchange(
    function: &Function,
    flow: &Flow,
    shape: Dim3,
    buffers: &Buffers,
) -> Option<Value> {
    let threads = shape.volume() as usize;
    if let Some(value) = function.values().find(|&value| shows_order(function[value].op)) {
        return Some(value);
    }
    let uses: Vec<_> = Use::all(function).collect();
    let writes = || uses.iter().filter(|it| it.writes);
    if writes().count() * uses.len() > MAX_PAIRS {
        return writes().next().map(|it| it.value);
    }
    let phases = Phases::new(function);
    let counts = function.use_counts();
    let tables = ThreadTables::new(function, 0..threads as u32);
    let shapes = LazyCell::new(|| Shapes::new(function, flow, Group::Vector(WARP_LANES)));
    let lanes = LazyCell::new(|| possible_lanes(function, &tables, threads));
    let footprints: Vec<_> = uses.iter().map(|_| OnceCell::new()).collect();
    let footprint = |index: usize| {
        let Use { address, access, .. } = uses[index];
        let new = || Footprint::new(function, &shapes, &tables, threads, address, access.bytes);
        footprints[index].get_or_init(new).as_ref()
    };
    let mut comparisons = 0;
    for (first, a) in uses.iter().enumerate().filter(|(_, it)| it.writes) {
        for (second, b) in
            uses.iter().enumerate().filter(|&(second, it)| second >= first || !it.writes)
        {
            let blocks = [a, b].map(|it| function[it.value].block);
            let may_follow = |block: BlockId| {
                blocks.iter().any(|&from| phases.after(from).contains(block.index()))
            };
            // A GPU too may run the two sides of a branch in either order.
            let are_alternatives = blocks[0] != blocks[1] && !blocks.into_iter().any(may_follow);
            // The lanes of one instruction reach memory in ascending order at every width.
            if buffers.are_apart(a.access, b.access)
                || !phases.share_one(blocks[0], blocks[1])
                || are_alternatives
                || (first == second && !may_follow(blocks[0]))
                || commute(function, &counts, [a.value, b.value])
                || lie_apart(function, a, b)
                || are_other_fields(function, a, b)
            {
                continue;
            }
            comparisons += threads.div_ceil(WARP_LANES as usize);
            let is_steady = |value: Value| !may_follow(function[value].block);
            let meet = |(a, b): (&Footprint, &Footprint)| {
                a.meets(b, blocks.map(|block| &*lanes[block]), is_steady)
            };
            if comparisons > MAX_COMPARISONS
                || footprint(first).zip(footprint(second)).is_none_or(meet)
            {
                return Some(a.value);
            }
        }
    }
    None
}

/// Whether the host does something whose order shows, such as printing or a store to a surface.
fn shows_order(op: Op) -> bool {
    let Op::Thread(ThreadOp::Host(HostCall::Service(service), _)) = op else { return false };
    !matches!(
        service,
        Service::AssertFail
            | Service::Overflow
            | Service::Texture(TextureOp::Fetch(_) | TextureOp::Query(..) | TextureOp::Is(_))
    )
}

/// Whether two writes leave the same bytes in either order, and no result reveals the order.
fn commute(function: &Function, counts: &[u32], [a, b]: [Value; 2]) -> bool {
    match (function[a].op, function[b].op) {
        (
            Op::Thread(ThreadOp::Atomic(_, op, ty)),
            Op::Thread(ThreadOp::Atomic(_, other_op, other_ty)),
        ) => {
            use AtomicOp::*;
            (op, ty) == (other_op, other_ty)
                && matches!(op, Add | Min | Max | And | Or | Xor)
                && !ty.is_float()
                && counts[a.index()] + counts[b.index()] == 0
        }
        (Op::Thread(ThreadOp::Store(access)), Op::Thread(ThreadOp::Store(other))) => {
            let values = &function[a].args[1..];
            access.bytes == other.bytes
                && *values == function[b].args[1..]
                && values.iter().all(|&value| function.constant(value).is_some())
        }
        _ => false,
    }
}

/// Whether the ranges of two addresses keep the accesses apart.
fn lie_apart(function: &Function, a: &Use, b: &Use) -> bool {
    let ends_before = |a: &Use, b: &Use| {
        function[a.address].facts.max.saturating_add(a.access.bytes.into())
            <= function[b.address].facts.min
    };
    a.access.space == b.access.space && (ends_before(a, b) || ends_before(b, a))
}

/// Whether two accesses are to different fields of the records in one array, whichever records
/// those are.
fn are_other_fields(function: &Function, a: &Use, b: &Use) -> bool {
    let field =
        |it: &Use| function.with_constant(it.address, Lanewise::Add).unwrap_or((it.address, 0));
    let [(record, first), (other, second)] = [a, b].map(field);
    let Some(terms) = function.operands::<2>(record, Lanewise::Add).filter(|_| record == other)
    else {
        return false;
    };
    let size = |array: Value, offset: Value| {
        let shifted =
            || function.with_constant(offset, Lanewise::Shl).map(|(_, amount)| 1 << amount);
        let size = function.with_constant(offset, Lanewise::Mul).map(|it| it.1).or_else(shifted);
        size.filter(|_| matches!(function[array].op, Op::ReadOnly(_)) && function.is_exact(offset))
    };
    size(terms[0], terms[1]).or_else(|| size(terms[1], terms[0])).is_some_and(|size| {
        let ends = [
            first.saturating_add(a.access.bytes.into()),
            second.saturating_add(b.access.bytes.into()),
        ];
        ends[0].max(ends[1]) <= size && (ends[0] <= second || ends[1] <= first)
    })
}
