//! A kernel and every function that it reaches, decoded for the engines.
//!
//! Names are numbers and addresses here. One PTX instruction may become several [`Instruction`]s
//! with the same `origin`: each has one result where that is possible, the carry flag is an
//! ordinary predicate, and the parameters of device functions are 32-bit registers.

mod hash;
mod memory_model;
mod open;

use std::sync::OnceLock;

use ptx_parser::VariableId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::memory_model::{AsyncRole, CopyKind, Marker, Order, Scope};
pub use self::open::Loader;
use crate::asynchronous::AsyncOp;
use crate::compute::{Compute, Type, Width};
use crate::matrix::Matrix;
use crate::polling::Polling;
use crate::space::Space;
use crate::texture::TextureOp;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The program's functions, with the kernel first.
    pub functions: Vec<Function>,
    pub parameter_bytes: u32,
    /// Where dynamic shared memory starts: the size of the static variables, aligned.
    pub static_shared_bytes: u32,
    /// The local memory of one thread: the deepest chain of frames, with room for any recursion.
    pub stack_bytes: u32,
    /// The stack that the host has asked each thread to have, for recursion and `alloca`.
    pub stack_limit: u32,
    /// Whether the module targets a GPU older than sm_70, whose warps always run in lockstep.
    pub assumes_lockstep: bool,
    /// Whether the program has a `clusterlaunchcontrol.try_cancel`.
    pub cancels_clusters: bool,
    /// Whether the program reads `%smid`.
    pub reads_multiprocessor: bool,
    /// Whether the program may get global addresses other than through its parameters and its
    /// module's variables.
    pub loads_pointers: bool,
    /// Whether the emulator is to add the products of tensor cores as the JIT does, and not as a GPU.
    pub adds_as_compiled: bool,
    /// The global memory that each block gets to itself, if the kernel asks for any.
    pub block_memory_bytes: Option<u32>,
    /// Where each shared variable is, for a debugger.
    pub shared_offsets: FxHashMap<VariableId, u32>,
    /// How to get further functions, if the program is open.
    pub loader: Option<Loader>,
    pub(crate) polling: OnceLock<Polling>,
}

/// Calls can always nest this deep.
pub const MIN_CALL_DEPTH: usize = 1024;

impl Program {
    /// A call nested deeper than this is a stack overflow. On a GPU, each takes at least 8 bytes of
    /// stack.
    pub fn max_call_depth(&self) -> usize {
        MIN_CALL_DEPTH.max(self.stack_limit as usize / 8)
    }

    pub fn uses_heap(&self) -> bool {
        self.functions.iter().flat_map(|function| &function.body).any(|instruction| {
            matches!(
                instruction.operation,
                Operation::Service { service: Service::Malloc | Service::Free, .. }
            )
        })
    }
}

/// Every frame starts at a multiple of this, or of a larger alignment that some local variable has.
pub const FRAME_ALIGNMENT: u32 = 16;

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    /// What a pointer to this function holds, if the module takes one.
    pub address: Option<u64>,
    /// The width of each register that the body uses. One that was never written holds an arbitrary
    /// value.
    pub registers: Vec<Width>,
    /// The 32-bit registers that receive a call's arguments.
    pub parameters: Vec<Register>,
    /// The 32-bit registers that hold the results at a `Return`.
    pub results: Vec<Register>,
    /// The size of the local variables, rounded up so that a callee's frame can follow directly.
    /// The kernel's frame starts at local address 0.
    pub frame_bytes: u32,
    /// The instructions. Control never runs off their end.
    pub body: Vec<Instruction>,
    pub names: Names,
}

impl Function {
    pub(crate) fn reads_multiprocessor(&self) -> bool {
        (self.body.iter()).any(|it| {
            matches!(it.operation, Operation::Special { register: Special::Multiprocessor, .. })
        })
    }

    pub(crate) fn may_load_pointers(&self) -> bool {
        self.body.iter().any(|it| match &it.operation {
            Operation::Load { access, .. } | Operation::Atomic { access, result: Some(_), .. } => {
                access.space != Space::Param
                    && access.ty.width() == Width::B64
                    && !access.ty.is_float()
            }
            Operation::Service { service, .. } => {
                matches!(service, Service::Malloc | Service::WideAtomic(_))
            }
            _ => false,
        })
    }

    pub(crate) fn cancels_clusters(&self) -> bool {
        let cancel = Service::Async(AsyncOp::Cancel);
        self.body.iter().any(
            |it| matches!(it.operation, Operation::Service { service, .. } if service == cancel),
        )
    }
}

/// What became of a function's PTX variables, for a debugger.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The register of each variable, by its number within its declaration and its part. A part is
    /// a parameter's word, or else twice the component of a vector, plus 1 for the high half of a
    /// `.b128`.
    pub registers: FxHashMap<(VariableId, u32, u32), Register>,
    pub frame_offsets: FxHashMap<VariableId, u32>,
    /// How many instructions come before those of the first statement, whatever their `origin`.
    pub prologue: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register(pub u32);

/// An index into [`Program::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FunctionId(pub u32);

/// An instruction of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub function: FunctionId,
    /// An index into [`Function::body`].
    pub pc: u32,
}

#[derive(Clone, Debug, Hash)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub operation: Operation,
    /// Which statement of the parsed function this came from.
    pub origin: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: Register,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    /// A constant, whose bits are zero above the width that the operation expects.
    Immediate(u64),
}

#[derive(Clone, Debug, Hash)]
pub enum Operation {
    Compute {
        op: Compute,
        result: Register,
        operands: SmallVec<[Operand; 4]>,
    },
    /// Reads a special register, as 32 or 64 bits.
    Special {
        register: Special,
        result: Register,
    },
    /// The local address of a byte of the current frame, 64 bits wide.
    FrameAddress {
        offset: u32,
        result: Register,
    },
    /// Loads one result for each element, extended from `access.ty` to its register's width.
    Load {
        access: Access,
        results: SmallVec<[Register; 4]>,
    },
    /// Stores one value for each element, cut to `access.ty`.
    Store {
        access: Access,
        values: SmallVec<[Operand; 4]>,
    },
    /// `atom`, or `red`, which has no result. `operands[1]` is the new value of a compare-and-swap,
    /// and otherwise 0.
    Atomic {
        op: AtomicOp,
        access: Access,
        result: Option<Register>,
        operands: [Operand; 2],
    },
    /// A memory fence. One host thread runs a thread block, so an engine gets [`Scope::Block`] for
    /// free.
    Fence {
        order: Order,
        scope: Scope,
    },
    /// A barrier. Without `threads`, every thread of the block that has not exited takes part.
    Barrier {
        op: BarrierOp,
        id: Operand,
        threads: Option<Operand>,
        vote: Operand,
        result: Option<Register>,
        order: Order,
        /// The program promises that all threads of a warp reach the barrier at this instruction.
        is_aligned: bool,
    },
    /// A warp collective. Operands that `op` does not use are 0. A vote's predicate result is
    /// `flag`, and a ballot is `result`.
    Collective {
        op: Collective,
        members: Operand,
        operands: [Operand; 3],
        result: Option<Register>,
        flag: Option<Register>,
        /// The lanes only meet here to reach the cluster's barrier together.
        precedes_cluster_barrier: bool,
    },
    ActiveMask {
        result: Register,
    },
    Branch {
        target: u32,
    },
    /// `brx.idx`. An index beyond the table is a fault.
    BranchTable {
        index: Operand,
        targets: Vec<u32>,
    },
    /// A call. Its arguments and results are 32-bit words, as many as the callee has.
    Call {
        callee: Callee,
        arguments: Vec<Operand>,
        results: Vec<Register>,
    },
    /// What the device does for one thread. Each argument is whole, not cut into words.
    Service {
        service: Service,
        arguments: Vec<Operand>,
        /// The results, at most [`MAX_SERVICE_RESULTS`], each of which fits its register.
        results: Vec<Register>,
        /// The order of the accesses that the service makes.
        order: Order,
        scope: Scope,
    },
    /// What a warp does as one. Results are 32 bits wide, and are written after all operands are
    /// read.
    Matrix {
        op: Matrix,
        operands: Vec<Operand>,
        results: Vec<Register>,
    },
    /// `nanosleep`: a hint that the thread waits for another.
    Sleep,
    /// Does nothing, but observers see it.
    Mark(Marker),
    /// Returns from a device function. In a kernel, `ret` is `Exit`.
    Return,
    Exit,
    Trap,
}

impl Operation {
    /// A call of a service whose accesses order nothing.
    pub(crate) fn weak_service(
        service: Service,
        arguments: Vec<Operand>,
        results: Vec<Register>,
    ) -> Self {
        Self::Service { service, arguments, results, order: Order::Weak, scope: Scope::Device }
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Access {
    pub space: Space,
    /// The type of one element. The whole access must be aligned to its whole size.
    pub ty: Type,
    /// The address is `base + offset`, wrapping at the width of `base`, which is 32 or 64 bits.
    /// In a space that has a window, only the low 32 bits of that sum count.
    pub base: Operand,
    pub offset: i64,
    pub order: Order,
    pub scope: Scope,
    pub role: AsyncRole,
}

impl Access {
    /// An access that orders nothing and has no part in an asynchronous instruction.
    pub const fn weak(space: Space, ty: Type, base: Operand, offset: i64) -> Self {
        Self {
            space,
            ty,
            base,
            offset,
            order: Order::Weak,
            scope: Scope::Device,
            role: AsyncRole::None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    Add,
    /// A sum of `f32` that keeps subnormals in global memory too.
    AddNoFlush,
    Min,
    Max,
    Inc,
    Dec,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BarrierOp {
    Sync,
    Arrive,
    /// The warps of a warpgroup meet. The number and the thread count are unused.
    Warpgroup,
    /// `bar.red.popc`
    Count,
    /// `bar.red.and`
    All,
    /// `bar.red.or`
    Any,
    /// `barrier.cluster.arrive`. This and the next ignore the operands.
    ClusterArrive,
    ClusterWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collective {
    /// `bar.warp.sync`
    Sync,
    Shuffle(ShuffleMode),
    VoteAll,
    VoteAny,
    VoteUniform,
    Ballot,
    MatchAny(Width),
    MatchAll(Width),
    /// `redux.sync`, with `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Reduce(AtomicOp, Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Debug, Hash)]
pub enum Callee {
    Direct(FunctionId),
    /// A pointer that is not the address of one of `candidates` is a fault. But see
    /// [`Program::may_load`].
    Indirect {
        pointer: Operand,
        candidates: Vec<FunctionId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Service {
    /// `vprintf(format, arguments)`
    Printf,
    /// `__assertfail(message, file, line, function, char_size)`
    AssertFail,
    /// `malloc(size)`, which may have an alignment as a second argument
    Malloc,
    /// `free(pointer)`
    Free,
    /// The fault of an `alloca` that does not fit.
    Overflow,
    /// A 128-bit `atom.exch` or `atom.cas`. Takes a generic address. Each value is two words, the
    /// low one first.
    WideAtomic(AtomicOp),
    Async(AsyncOp),
    Texture(TextureOp),
}

impl Service {
    /// Whether a thread may call it again and again, until another thread changes the answer.
    pub fn polls(self) -> bool {
        match self {
            Self::Malloc | Self::WideAtomic(_) => true,
            Self::Printf
            | Self::AssertFail
            | Self::Free
            | Self::Overflow
            | Self::Async(_)
            | Self::Texture(_) => false,
        }
    }
}

pub const MAX_SERVICE_RESULTS: usize = 5;

pub type ServiceResults = [u64; MAX_SERVICE_RESULTS];

/// Special registers. An axis is 0, 1 or 2 for x, y or z. Those that are constants decode to a
/// `Move`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Special {
    ThreadIndex(u8),
    BlockSize(u8),
    BlockIndex(u8),
    GridSize(u8),
    ClusterSize(u8),
    /// 1 if the launch or the kernel gives a cluster shape, and otherwise 0.
    IsExplicitCluster,
    Lane,
    Warp,
    LaneMaskEq,
    LaneMaskLt,
    LaneMaskLe,
    LaneMaskGt,
    LaneMaskGe,
    Multiprocessor,
    MultiprocessorCount,
    MultiprocessorWarps,
    GridId,
    DynamicSharedBytes,
    TotalSharedBytes,
    Environment(u8),
    /// The 64-bit address of the block's own global memory.
    BlockMemory,
    /// The cycle counter, 64 bits wide.
    Clock,
    /// The time in nanoseconds, 64 bits wide.
    GlobalTimer,
}
