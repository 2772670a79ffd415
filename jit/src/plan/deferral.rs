//! Finds the atomic additions to global memory that a worker may sum up by itself, and make later.
//!
//! That cannot be seen if they return nothing, the kernel reads those bytes in no other way, and it
//! orders nothing after them. Only integers qualify, since a sum of floats depends on its grouping.

use ptxrun_machine::program::{AtomicOp, Order, Service};
use ptxrun_machine::space::Space;
use rustc_hash::FxHashSet;

use super::Buffers;
use crate::ir::{Access, Function, HostCall, Location, Op, ThreadOp, Value};

/// With more pairs of accesses than this, nothing is deferred. That bounds the compile time.
const MAX_PAIRS: usize = 1 << 16;

pub struct Deferred {
    pub locations: FxHashSet<Location>,
    /// The size that all of the additions have.
    pub bytes: u8,
}

pub fn deferred_additions(function: &Function, buffers: &Buffers) -> Option<Deferred> {
    function.values().all(|value| orders_nothing(function[value].op)).then_some(())?;
    let uses = function.use_counts();
    let describe = |value: Value| {
        let op = function[value].op;
        let access = op.access().filter(|it| matches!(it.space, Space::Global | Space::Generic))?;
        let adds =
            matches!(op, Op::Thread(ThreadOp::Atomic(_, AtomicOp::Add, ty)) if !ty.is_float());
        Some((access, adds && access.bytes >= 4 && uses[value.index()] == 0))
    };
    let all: Vec<(Access, bool)> = function.values().filter_map(describe).collect();
    let bytes = all.iter().find(|(_, only_adds)| *only_adds)?.0.bytes;
    let (additions, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|&(access, only_adds)| only_adds && access.bytes == bytes);
    (additions.len() * others.len() <= MAX_PAIRS).then_some(())?;
    let is_alone = |own: &Access| others.iter().all(|&(other, _)| buffers.are_apart(*own, other));
    let locations: FxHashSet<_> =
        additions.into_iter().map(|it| it.0).filter(is_alone).map(|it| it.location).collect();
    (!locations.is_empty()).then_some(Deferred { locations, bytes })
}

/// Whether an operation tells other blocks and the host nothing about earlier accesses, and reads
/// global memory only as a load or an atomic does.
fn orders_nothing(op: Op) -> bool {
    let Op::Thread(own) = op else { return true };
    match own {
        _ if op.access().is_some_and(|access| access.space == Space::Shared) => true,
        ThreadOp::Load(access, _) | ThreadOp::Store(access) => access.order == Order::Weak,
        ThreadOp::Atomic(access, ..) => access.order == Order::Relaxed,
        ThreadOp::Fence { beyond_block } => !beyond_block,
        ThreadOp::Host(HostCall::Service(service), _) => service == Service::AssertFail,
        ThreadOp::Copy(_) | ThreadOp::Matrix(..) => false,
        _ => true,
    }
}
