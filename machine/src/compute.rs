//! Operations whose one result depends on their operands alone.
//!
//! A value is the bits of a `u64`, zero above its width. A predicate is 0 or 1.

use serde::{Deserialize, Serialize};

pub use crate::semantics::{Format, WarpFunction};

/// The NaN that a tensor copy gives to each 16 bits outside the tensor, and that `fma.oob` looks
/// for.
pub const OUT_OF_BOUNDS_NAN: u16 = 0x7ff7;

/// The size of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Width {
    Pred,
    B8,
    B16,
    B32,
    B64,
}

impl Width {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B8 => 8,
            Self::B16 => 16,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Ones in every bit that a value of this width has.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// How an operation reads bits. PTX's untyped `.bN` is the unsigned type of that width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Pred,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    pub const fn width(self) -> Width {
        match self {
            Self::Pred => Width::Pred,
            Self::U8 | Self::S8 => Width::B8,
            Self::U16 | Self::S16 | Self::F16 | Self::Bf16 => Width::B16,
            Self::U32 | Self::S32 | Self::F32 => Width::B32,
            Self::U64 | Self::S64 | Self::F64 => Width::B64,
        }
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

/// A pure operation. Its operands come in PTX's order, and each register has exactly the width that
/// the operation expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compute {
    Move(Width),
    /// `a` if the predicate `c` holds, else `b`.
    Select(Width),
    /// Joins two values of this width, `a` in the low half.
    Pack(Width),
    /// Part `index` of a value of width `whole`, counted from the low end.
    Unpack {
        whole: Width,
        part: Width,
        index: u8,
    },
    /// Logic on predicates is `And`, `Or`, `Xor` or `Not` on [`Type::Pred`].
    Integer(IntegerOp, Type),
    Float(FloatOp, Type, FloatMode),
    Compare {
        comparison: Comparison,
        ty: Type,
        flush: bool,
    },
    /// `integral` is set for `.rni` and its kin, which round to a whole number.
    Convert {
        to: Type,
        from: Type,
        mode: FloatMode,
        integral: bool,
    },
    /// Converts an `f32` to a format that has no arithmetic.
    Encode(Format),
    /// Converts the float in the low bits of a byte to an `f16`.
    Decode(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntegerOp {
    Add,
    AddSat,
    Sub,
    SubSat,
    /// `a + b + c`, where the predicate `c` is the incoming carry.
    AddWithCarry,
    /// The predicate that `AddWithCarry` of the same operands overflows as unsigned.
    CarryOut,
    MulLo,
    MulHi,
    MulWide,
    MadLo,
    MadHi,
    MadHiSat,
    MadWide,
    Mul24Lo,
    Mul24Hi,
    Sad,
    /// Division by zero gives all ones. The most negative number over -1 gives itself.
    Div,
    /// The remainder by zero is all ones.
    Rem,
    Abs,
    Neg,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    Lop3(u8),
    Shl,
    Shr,
    FunnelLeft {
        clamp: bool,
    },
    FunnelRight {
        clamp: bool,
    },
    Popc,
    Clz,
    Bfind {
        shift_amount: bool,
    },
    Brev,
    Bfe,
    Bfi,
    Bmsk {
        clamp: bool,
    },
    Szext {
        clamp: bool,
    },
    Fns,
    Prmt(PermuteMode),
    /// `dp4a`. The operation's type gives the signedness of `a`.
    Dp4a {
        b_signed: bool,
    },
    Dp2a {
        b_signed: bool,
        high: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PermuteMode {
    Generic,
    Forward4,
    Backward4,
    Replicate8,
    EdgeClampLeft,
    EdgeClampRight,
    Replicate16,
}

impl PermuteMode {
    /// What a named mode does for each value of its operand's two low bits, as the generic mode's
    /// selectors.
    pub const fn selectors(self) -> Option<[u32; 4]> {
        Some(match self {
            Self::Generic => return None,
            Self::Forward4 => [0x3210, 0x4321, 0x5432, 0x6543],
            Self::Backward4 => [0x5670, 0x6701, 0x7012, 0x0123],
            Self::Replicate8 => [0x0000, 0x1111, 0x2222, 0x3333],
            Self::EdgeClampLeft => [0x3210, 0x3211, 0x3222, 0x3333],
            Self::EdgeClampRight => [0x0000, 0x1110, 0x2210, 0x3210],
            Self::Replicate16 => [0x1010, 0x3232, 0x1010, 0x3232],
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    DivApprox,
    DivFull,
    Rcp,
    RcpApprox,
    Sqrt,
    SqrtApprox,
    RsqrtApprox,
    SinApprox,
    CosApprox,
    Lg2Approx,
    Ex2Approx,
    TanhApprox,
    Abs,
    Neg,
    /// The magnitude of `b` with the sign of `a`.
    Copysign,
    Min {
        propagate_nan: bool,
        xorsign_abs: bool,
    },
    Max {
        propagate_nan: bool,
        xorsign_abs: bool,
    },
    Test(FloatClass),
}

impl FloatOp {
    /// Whether PTX gives only a bound for the error.
    pub const fn is_approximate(self) -> bool {
        use FloatOp::*;
        matches!(self, DivApprox | DivFull | RcpApprox | SqrtApprox | RsqrtApprox)
            || matches!(self, SinApprox | CosApprox | Lg2Approx | Ex2Approx | TanhApprox)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatClass {
    Finite,
    Infinite,
    Number,
    NotANumber,
    Normal,
    Subnormal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatMode {
    pub rounding: Rounding,
    /// `.ftz`: subnormal inputs and results become zeros of the same sign.
    pub flush: bool,
    /// `.sat`: a float result is clamped to [0, 1], an integer result to its type's range.
    pub saturate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    #[default]
    NearestEven,
    Zero,
    Down,
    Up,
}

/// The `u` forms also hold when an operand is NaN. PTX's `lo`, `ls`, `hi` and `hs` are `Lt`, `Le`,
/// `Gt` and `Ge` on an unsigned type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Equ,
    Neu,
    Ltu,
    Leu,
    Gtu,
    Geu,
    Num,
    Nan,
}
