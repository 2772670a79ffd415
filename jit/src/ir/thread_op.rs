//! The operations of the IR that speak of one CUDA thread.

use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::compute::{Compute, Type};
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::polling::Spin;
use ptxrun_machine::program::{AtomicOp, BarrierOp, Collective, FunctionId, Register};
use serde::{Deserialize, Serialize};

use super::{Access, HostCall, Location};

/// What one CUDA thread does. The vectoriser replaces all of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadOp {
    /// The linear index in the block. Lanes that pad the last warp continue the count, up to
    /// `last`.
    Index {
        first: u32,
        last: u32,
    },
    /// A pure PTX operation. It becomes native operations where `expand` has them, and otherwise a
    /// call of its semantics.
    Compute(Compute),
    /// Reads the element at this byte offset of an access.
    Load(Access, u8),
    /// Stores to the address that is the first operand. The others are the elements.
    Store(Access),
    Atomic(Access, AtomicOp, Type),
    /// A warp collective whose members are all present. The member mask is the first operand.
    Collective(Collective, Location),
    ActiveMask,
    /// True only if a condition holds in every lane of the vector, and nearly always then.
    InAllLanes,
    /// Whether every live member of each lane's mask is present.
    MembersPresent,
    /// Whether no lane of the warp is suspended. At a join in a segment, the operand is the join's
    /// resume point, and lanes that are on their way to an earlier one count as suspended.
    WarpTogether,
    Fence {
        beyond_block: bool,
    },
    /// Marks the start of each iteration of a loop that may wait for another thread.
    Spin(Spin),
    Host(HostCall, Location),
    /// A `cp.async` that need not read all its bytes, for this store. Takes the target, the source, and
    /// how many bytes to read. The others are zeros.
    Copy(Access),
    /// A matrix instruction. It has no value but its `Result`s. If it names the first of the rows in
    /// which its accumulator resides, it takes only its factors, and has no results.
    Matrix(Matrix, Location, Option<u16>),
    /// Reads a row in which an accumulator resides.
    Take(u16),
    Put(u16),
    /// One of the results of its operand, which is an `Host` or a `Matrix`.
    Result(u16),
    Restore(Slot),
    Save(Slot),
    /// Keeps a value alive and in place, for a report. Code with probes is never run.
    Probe(Probe, Location),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    Write(Register),
    Branch,
    Address(Access),
}

/// Where a value stays while its thread is suspended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub home: Home,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// One copy serves all threads.
    Block {
        alignment: u32,
    },
    /// Each vector keeps its first lane, since the value has this affine shape.
    Vector(Shape),
    Thread,
    /// The value is one of the words that a warp exchanges with its scheduler.
    Transfer,
}

impl Slot {
    /// The bytes of one word of every lane of a warp.
    pub const ROW_BYTES: u32 = 128;
    /// In the fast tier, holds where the block has stopped. In the general tier, it is 0 once some
    /// lane is suspended.
    pub const STATUS: Self = Self { home: Home::Block { alignment: 0 }, offset: 0 };
    /// In the fast tier, holds which threads have not exited, if some may while others go on.
    pub const ALIVE: Self = Self { home: Home::Thread, offset: 0 };
    /// In the general tier, holds which lanes run.
    pub const ACTIVE: Self = Self { home: Home::Transfer, offset: 0 };
    /// In the general tier, holds where each lane has stopped.
    pub const OUTCOME: Self = Self { home: Home::Transfer, offset: Self::ROW_BYTES };

    /// The offset in a warp's record of the rows in which accumulators reside. They follow `ALIVE`.
    pub const RESIDENT_OFFSET: u32 = Self::ROW_BYTES;

    /// The word with this index among those that a [`Wait`] sends or receives.
    pub const fn message(index: usize) -> Self {
        Self { home: Home::Transfer, offset: (index as u32 + 2) * Self::ROW_BYTES }
    }
}

/// Why a thread is suspended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// A barrier of the whole block, with this number.
    Block(u32, Location),
    /// The barrier of a warpgroup. If all threads reach it together, one of the block serves.
    Warpgroup(Location),
    /// Sends the barrier's number, its thread count if `counted`, and a vote. Receives a result.
    Barrier { op: BarrierOp, counted: bool, location: Location },
    /// Sends the member mask, both words of one operand, and a second operand. Receives a result.
    Collective(Collective, Location),
    /// Sends the arguments and receives the results.
    Call { callee: FunctionId, frame_offset: u32, location: Location },
    /// The thread is at the back edge of a loop that may wait for another thread.
    Poll,
    /// The thread is where lanes that a suspension has separated should reconverge.
    Join,
}

impl Wait {
    pub fn location(self) -> Option<Location> {
        match self {
            Self::Block(_, location)
            | Self::Warpgroup(location)
            | Self::Barrier { location, .. }
            | Self::Collective(_, location)
            | Self::Call { location, .. } => Some(location),
            Self::Poll | Self::Join => None,
        }
    }
}
