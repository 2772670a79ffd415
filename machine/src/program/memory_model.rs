//! What an operation means to PTX's memory consistency model: its order, its scope, and its part in
//! an asynchronous copy.
//!
//! The engines need little of this, because they complete every copy at once and give every access
//! the widest scope. The race detector needs all of it. The decoder records it in each operation,
//! so that nothing after the decoder has to look at modifiers.

use serde::{Deserialize, Serialize};

use super::Operand;

/// How an operation is ordered against the accesses of other threads. PTX calls this `.sem`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    Weak,
    /// A weak load that bypasses the first cache (`.cg`, `.cv`). Old code polls with it.
    Uncached,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    /// `.acq_rel`, and also a fence's `.sc`.
    AcquireRelease,
}

impl Order {
    pub const fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcquireRelease)
    }

    pub const fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcquireRelease)
    }
}

/// The threads with which an operation can synchronise. A wider scope compares as greater.
/// The scope of a weak operation means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// `.cta`: the thread block.
    Block,
    Cluster,
    /// `.gpu` and `.sys`, which are not told apart.
    Device,
}

/// The part that a load, a store or an atomic plays in an asynchronous instruction.
///
/// Those instructions decode to ordinary accesses where they can, so that they become vector code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsyncRole {
    /// The access is complete when its instruction is.
    None,
    /// The store of a `cp.async`. The program must wait for it before it uses the bytes.
    CopyStore,
    /// The access of a `st.async` or `red.async` that completes on an `mbarrier`.
    RemoteStore,
    /// The load of an `mbarrier`'s state, which a [`Marker::PhaseTest`] follows.
    PhaseLoad,
}

/// The two kinds of asynchronous copy, which a thread commits and awaits separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopyKind {
    /// `cp.async`
    Plain,
    /// `cp.async.bulk` and its kin
    Bulk,
}

/// An event of the memory model for which an engine has nothing to do.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Marker {
    /// `commit_group`: the thread's copies that are in no group become one.
    Commit(CopyKind),
    /// Waits for all of the thread's groups but the latest `pending_groups`. Without that number
    /// it is `wait_all`, which waits for uncommitted copies too.
    Wait { kind: CopyKind, pending_groups: Option<u8> },
    /// A test of the `mbarrier` that the thread has just loaded. The awaited phase has ended if
    /// [`PHASE_BIT`](crate::asynchronous::mbarrier::PHASE_BIT) is set in `difference`.
    PhaseTest { difference: Operand, order: Order },
    /// A fence for some accesses only, such as `fence.mbarrier_init`, that orders the threads of a
    /// cluster. One host thread runs them all.
    RestrictedFence {
        order: Order,
        scope: Scope,
        /// Whether it also fences shared memory for the asynchronous proxy.
        is_for_async: bool,
    },
    /// `fence.proxy.async`, for each of the two state spaces that it may cover.
    AsyncProxyFence { shared: bool, global: bool },
    /// `fence.proxy.tensormap::generic.release`
    ReleaseMaps,
    /// `fence.proxy.tensormap::generic.acquire`, with the map's generic address.
    AcquireMap(Operand),
    /// `wgmma.fence`
    ProductFence,
    /// `wgmma.commit_group`
    CommitProducts,
    /// `wgmma.wait_group`. The warps of the warpgroup meet after it.
    WaitForProducts { pending_groups: u8 },
    /// `griddepcontrol.launch_dependents`
    LaunchDependents,
    /// `griddepcontrol.wait`
    WaitForPrerequisites,
    /// A fence between aliases, a prefetch, or a request for registers or counters.
    Inert,
}
