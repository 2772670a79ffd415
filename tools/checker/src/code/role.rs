//! What each instruction means to the race detector, in the detector's own terms.
//!
//! The decoded operation carries its order, scope and asynchronous role. Every match here is
//! exhaustive, so a new kind of operation does not compile until it has been given a meaning.

use ptxrun_machine::asynchronous::AsyncOp;
use ptxrun_machine::program::{
    Access, AsyncRole, BarrierOp, Collective, CopyKind, Marker, Operation, Order, Scope, Service,
};

use super::Grain;
use crate::race::Strength;
use ptxrun_machine::matrix::Matrix;

/// The part that an instruction plays in synchronisation, besides the accesses that it makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// No part, or one that its strength and order describe in full.
    Plain,
    Fence,
    Barrier {
        is_cluster: bool,
    },
    /// The first step of a cluster's barrier, at which a warp's lanes meet.
    Gathering,
    /// The store of a `cp.async`.
    Copy,
    /// The access of a `st.async` or `red.async`.
    RemoteStore,
    /// The end of a group of asynchronous copies.
    Commit {
        is_bulk: bool,
    },
    /// A wait for all but the latest `groups` of copies. Without a number, it waits for
    /// uncommitted copies too.
    Wait {
        is_bulk: bool,
        groups: Option<u8>,
    },
    /// `cp.async.mbarrier.arrive`
    CopyArrives,
    /// `tensormap.cp_fenceproxy`, which is one copy for the whole warp and is complete at once.
    WarpCopy,
    /// The first step of a test of an `mbarrier`, which tells the barrier's address.
    PhaseLoad,
    /// The second step of that test, which tells whether the phase has ended.
    PhaseTest,
    /// A fence that acquires one tensor map.
    AcquireMap,

    /// `wgmma.fence`
    ProductFence,
    CommitProducts,
    WaitForProducts {
        groups: u8,
    },
    /// `griddepcontrol.launch_dependents`
    LaunchDependents,
    /// `griddepcontrol.wait`
    WaitForPrerequisites,
}

/// What is known of one instruction before the kernel runs.
#[derive(Clone, Copy)]
pub struct Fact {
    pub role: Role,
    /// The strength of the accesses that the instruction makes.
    pub strength: Strength,
    /// The scope of an access or a fence. It is [`Scope::Device`] for anything else.
    pub scope: Scope,
    pub acquires: bool,
    pub releases: bool,
    /// All threads of a barrier must be at this very instruction.
    pub is_aligned: bool,
    /// An atomic whose result is tested, so that its thread knows which others came before.
    pub is_tested: bool,
    /// The finest sets of threads that the instruction can synchronise.
    pub grain: Grain,
    /// Whether it is a proxy fence for shared memory, for global memory, and for tensor maps.
    pub fences: [bool; 3],
}

impl Fact {
    /// An instruction that orders nothing, and whose accesses, if any, are weak.
    const PLAIN: Self = Self {
        role: Role::Plain,
        strength: Strength::Weak,
        scope: Scope::Device,
        acquires: false,
        releases: false,
        is_aligned: false,
        is_tested: false,
        grain: Grain::Block,
        fences: [false; 3],
    };

    pub fn new(operation: &Operation) -> Self {
        match *operation {
            Operation::Load { access, .. }
            | Operation::Store { access, .. }
            | Operation::Atomic { access, .. } => Self::of_access(access),
            Operation::Service { service, order, scope, .. } => {
                Self::of_service(service, order, scope)
            }
            Operation::Fence { order, scope } => Self::fence(order, scope),
            Operation::Mark(marker) => Self::of_marker(marker),
            Operation::Barrier { op, threads, order, is_aligned, .. } => {
                Self { is_aligned, ..Self::of_barrier(op, threads.is_some(), order) }
            }
            Operation::Collective { precedes_cluster_barrier: true, .. } => {
                Self::with_role(Role::Gathering)
            }
            Operation::Collective { op, .. } => Self::of_collective(op),
            Operation::Matrix { .. } => Self { grain: Grain::Warp, ..Self::PLAIN },
            Operation::Compute { .. }
            | Operation::Special { .. }
            | Operation::FrameAddress { .. }
            | Operation::ActiveMask { .. }
            | Operation::Branch { .. }
            | Operation::BranchTable { .. }
            | Operation::Call { .. }
            | Operation::Sleep
            | Operation::Return
            | Operation::Exit
            | Operation::Trap => Self::PLAIN,
        }
    }

    /// Whether the instruction is a bulk copy or a warpgroup's product, whose reads need a proxy fence.
    pub fn is_by_proxy(operation: &Operation) -> bool {
        matches!(
            operation,
            Operation::Service {
                service: Service::Async(AsyncOp::Bulk(_) | AsyncOp::Tensor { .. }),
                ..
            } | Operation::Matrix { op: Matrix::Warpgroup(_), .. }
        )
    }

    pub fn polls(&self) -> bool {
        self.strength == Strength::Poll
    }

    fn with_role(role: Role) -> Self {
        Self { role, ..Self::PLAIN }
    }

    /// Makes the instruction acquire and release as `order` says. Either can order any two threads.
    fn ordered(self, order: Order) -> Self {
        let acquires = order.acquires();
        let releases = order.releases();
        let grain = if acquires || releases { Grain::Any } else { self.grain };
        Self { acquires, releases, grain, ..self }
    }

    fn fence(order: Order, scope: Scope) -> Self {
        Self { scope, ..Self::with_role(Role::Fence) }.ordered(order)
    }

    fn accessing(order: Order, scope: Scope) -> Self {
        let strength = match order {
            Order::Weak | Order::Uncached => Strength::Weak,
            Order::Volatile => Strength::Volatile,
            Order::Relaxed | Order::Acquire | Order::Release | Order::AcquireRelease => {
                Strength::Strong(scope)
            }
        };
        Self { strength, scope, ..Self::PLAIN }.ordered(order)
    }

    fn of_access(Access { order, scope, role, .. }: Access) -> Self {
        let (role, order) = match role {
            AsyncRole::None => (Role::Plain, order),
            AsyncRole::CopyStore => (Role::Copy, order),
            AsyncRole::RemoteStore => (Role::RemoteStore, order),
            // The test that follows acquires, and only if the phase has ended.
            AsyncRole::PhaseLoad => (Role::PhaseLoad, Order::Relaxed),
        };
        Self { role, ..Self::accessing(order, scope) }
    }

    fn of_service(service: Service, order: Order, scope: Scope) -> Self {
        match service {
            Service::WideAtomic(_) => Self::accessing(order, scope),
            Service::Async(op) => match op {
                AsyncOp::Bulk(_) | AsyncOp::Tensor { .. } => Self::accessing(order, scope),
                // An `mbarrier` has a vector clock of its own, which serves every scope.
                AsyncOp::Barrier(_) => Self::PLAIN.ordered(order),
                AsyncOp::ArriveAfterCopies(_) => Self::with_role(Role::CopyArrives),
                // It releases only to the tensor map proxy.
                AsyncOp::CopyTensorMap => Self::with_role(Role::WarpCopy),
                AsyncOp::ReadPart(_) | AsyncOp::Zero | AsyncOp::Cancel | AsyncOp::Replace(_) => {
                    Self::PLAIN
                }
            },
            Service::Printf
            | Service::AssertFail
            | Service::Malloc
            | Service::Free
            | Service::Overflow
            | Service::Texture(_) => Self::PLAIN,
        }
    }

    fn of_marker(marker: Marker) -> Self {
        let is_bulk = |kind| match kind {
            CopyKind::Plain => false,
            CopyKind::Bulk => true,
        };
        match marker {
            Marker::Commit(kind) => Self::with_role(Role::Commit { is_bulk: is_bulk(kind) }),
            Marker::Wait { kind, pending_groups } => {
                Self::with_role(Role::Wait { is_bulk: is_bulk(kind), groups: pending_groups })
            }
            Marker::PhaseTest { order, .. } => Self::with_role(Role::PhaseTest).ordered(order),
            // Taking it for a full fence can hide a race, but never invents one.
            Marker::RestrictedFence { order, scope, is_for_async } => {
                Self { fences: [is_for_async, false, false], ..Self::fence(order, scope) }
            }
            Marker::AsyncProxyFence { shared, global } => {
                Self { fences: [shared, global, false], ..Self::PLAIN }
            }
            Marker::ReleaseMaps => Self { fences: [false, false, true], ..Self::PLAIN },
            Marker::AcquireMap(_) => Self::with_role(Role::AcquireMap),
            Marker::ProductFence => Self::with_role(Role::ProductFence),
            Marker::CommitProducts => Self::with_role(Role::CommitProducts),
            Marker::WaitForProducts { pending_groups } => {
                Self::with_role(Role::WaitForProducts { groups: pending_groups })
            }
            Marker::LaunchDependents => Self::with_role(Role::LaunchDependents),
            Marker::WaitForPrerequisites => Self::with_role(Role::WaitForPrerequisites),
            Marker::Inert => Self::PLAIN,
        }
    }

    /// The detector has a rule for each kind of barrier. Only an arrival at the cluster's can be
    /// relaxed, so only there does it ask for the order.
    fn of_barrier(op: BarrierOp, counts_threads: bool, order: Order) -> Self {
        let (is_cluster, grain) = match op {
            BarrierOp::ClusterArrive | BarrierOp::ClusterWait => (true, Grain::Any),
            BarrierOp::Warpgroup => (false, Grain::Any),
            BarrierOp::Sync
            | BarrierOp::Arrive
            | BarrierOp::Count
            | BarrierOp::All
            | BarrierOp::Any => (false, if counts_threads { Grain::Any } else { Grain::Block }),
        };
        let releases = is_cluster && order.releases();
        Self { grain, releases, ..Self::with_role(Role::Barrier { is_cluster }) }
    }

    /// Of the collectives, only `bar.warp.sync` orders memory.
    fn of_collective(op: Collective) -> Self {
        match op {
            Collective::Sync => Self { grain: Grain::Warp, ..Self::PLAIN },
            Collective::Shuffle(_)
            | Collective::VoteAll
            | Collective::VoteAny
            | Collective::VoteUniform
            | Collective::Ballot
            | Collective::MatchAny(_)
            | Collective::MatchAll(_)
            | Collective::Reduce(..) => Self::PLAIN,
        }
    }
}
