//! The operations of the IR.

use ptxrun_machine::compute::Rounding;
use ptxrun_machine::program::AtomicOp;

use super::{Home, ThreadOp, Ty};
use crate::abi::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    /// The address of the run's [`Context`](crate::abi::Context).
    Context,
    /// A load that may move freely, because nothing writes there before its last use.
    ReadOnly(Layout),
    Lanewise(Lanewise),
    Phi,
    /// Reads a variable. Variables stand in for phis while a function is being built.
    Get(Variable),
    Set(Variable),
    /// An alias that the next rebuild removes.
    Copy,
    Thread(ThreadOp),
    Vector(VectorOp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable(pub u32);

/// Pure operations that work on each lane by itself, or on scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanewise {
    Add,
    Sub,
    Mul,
    MulHigh {
        signed: bool,
    },
    /// Divides, and never traps, since idle lanes divide too. A divisor of 0 gives 0 or the
    /// dividend, and one of -1 may give anything.
    Div {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    And,
    Or,
    Xor,
    /// Shifts left. The amount of any shift or rotation is an `I32`, taken modulo the width.
    Shl,
    Shr {
        signed: bool,
    },
    RotateLeft,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
    Equal,
    Less {
        signed: bool,
    },
    /// Takes a condition, the value for true, and the value for false.
    Select,
    Extend {
        signed: bool,
    },
    Low,
    High,
    /// Makes an `I64` from its low and its high word.
    Join,
    /// Returns its operand, and asserts that it is at most `max` and a multiple of the power of two
    /// `step`.
    Bounded {
        max: u32,
        step: u32,
    },
    Float(Float),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
    /// An operation with a rounding mode of its own. Only a back end's shortcuts make it.
    Directed(Directed, Rounding),
    Neg,
    Abs,
    /// `if a < b { a } else { b }`
    Lesser,
    /// `if a > b { a } else { b }`
    Greater,
    Round(Rounding),
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    /// Converts between `f32` and `f64`, to nearest.
    Resize,
    /// The `f32` that equals the `f16` in the low half of a word. A NaN keeps its payload, and
    /// becomes quiet.
    FromHalf,
    /// Rounds an `f32` to the nearest `f16`, zero-extended. A NaN keeps its high bits, and becomes
    /// quiet.
    ToHalf,
    FromInteger {
        signed: bool,
    },
    /// Truncates and saturates; NaN gives 0.
    ToInteger {
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Directed {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
}

/// Operations on whole vectors and on host memory, for the back ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp {
    Splat,
    /// The vector of each lane's number times this step.
    Steps(i64),
    Any,
    All,
    /// A mask as an `I32`, with lane 0 in bit 0.
    Bits,
    /// Whether every lane is below a scalar, as unsigned numbers.
    AllBelow,
    FirstLane,
    /// For each lane, the lane of the first operand that the second names.
    Permute,
    /// Loads from a pointer.
    Read(Layout),
    /// Stores a value to a pointer, under a mask if it is a vector. If `private`, no other host
    /// thread uses the memory, and idle lanes may write back what they read.
    Write {
        layout: Layout,
        private: bool,
    },
    /// Loads from a pointer and unsigned indices, which `Layout::stride` scales. Idle lanes read
    /// too.
    Gather(Layout),
    /// Stores to a pointer and indices, under a mask. Of lanes with the same index, the last one
    /// wins.
    Scatter {
        layout: Layout,
        private: bool,
    },
    /// A scalar `Add`, `Exchange` or `CompareAndSwap`. Takes a pointer and two operands.
    Atomic(AtomicOp),
    Fence,
    /// Prefetches at this offset from a pointer, which need not be valid.
    Prefetch(i32),
    /// Does nothing, but forces its operand to have been computed by this point.
    Hold,
    /// Has the host serve the [`Request`](crate::abi::Request) with this index. Takes the thread in
    /// lane 0. A fault ends the function.
    Request(u32),
}

/// Where values lie relative to a pointer. Short ones are zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub bytes: u8,
    pub offset: i32,
    /// The distance between lanes, or 0 for a scalar.
    pub stride: i32,
}

impl Layout {
    pub const fn scalar(ty: Ty, offset: usize) -> Self {
        Self { bytes: ty.bytes(), offset: offset as i32, stride: 0 }
    }

    pub const fn row(ty: Ty, offset: usize) -> Self {
        Self { bytes: ty.bytes(), offset: offset as i32, stride: ty.bytes() as i32 }
    }
}

impl Op {
    /// Whether the result depends on the operands alone, so that the node belongs to no particular
    /// block.
    pub fn is_pure(self) -> bool {
        use {ThreadOp as T, VectorOp as V};
        match self {
            Self::Const(_) | Self::Context | Self::ReadOnly(_) | Self::Lanewise(_) => true,
            Self::Thread(T::Restore(slot)) => slot.home != Home::Transfer,
            Self::Thread(op) => matches!(op, T::Index { .. } | T::Compute(_)),
            Self::Vector(op) => matches!(
                op,
                V::Splat
                    | V::Steps(_)
                    | V::Any
                    | V::All
                    | V::Bits
                    | V::AllBelow
                    | V::FirstLane
                    | V::Permute
            ),
            Self::Phi | Self::Get(_) | Self::Set(_) | Self::Copy => false,
        }
    }

    /// The access of a load, a store or an atomic, whose first operand is then the address.
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Thread(
                ThreadOp::Load(access, _) | ThreadOp::Store(access) | ThreadOp::Atomic(access, ..),
            ) => Some(access),
            _ => None,
        }
    }

    /// Whether the node must stay even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        let only_reads = matches!(
            self,
            Self::Phi
                | Self::Vector(VectorOp::Read(_) | VectorOp::Gather(_))
                | Self::Thread(
                    ThreadOp::Restore(_)
                        | ThreadOp::Result(_)
                        | ThreadOp::Take(_)
                        | ThreadOp::ActiveMask
                        | ThreadOp::InAllLanes
                )
        );
        !self.is_pure() && !only_reads
    }
}
