//! The work that compiled code may ask the host to do.

use std::ops::Range;

use ptxrun_machine::compute::{Compute, Type};
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::program::{AtomicOp, Collective};

use super::{Access, HostCall, Location, Ty};

/// One call of the host, described at compile time. Only its operands are passed at run time.
pub struct Request {
    /// The mask of the lanes to serve.
    pub lanes: Argument,
    pub job: Job,
}

/// Where the host finds a value for each lane. A `row` is one of the mailbox.
#[derive(Clone, Copy)]
pub enum Argument {
    Constant(u64),
    /// The row holds the value of lane 0, and the others follow at a stride.
    Affine {
        row: usize,
        ty: Ty,
        stride: i64,
    },
    Lanes {
        row: usize,
        ty: Ty,
    },
}

/// What the host is to do. A job that has results leaves them in the mailbox's first rows.
pub enum Job {
    /// Reads at each member's offset from the target, and copies the bytes into a buffer. There,
    /// members are as far apart as their offsets, and lanes are `stride` apart. The result is the
    /// address of lane 0's lowest member.
    Load {
        target: Target,
        members: Vec<(i64, Location)>,
        stride: i64,
    },
    Store {
        target: Target,
        offset: i64,
        values: Vec<Argument>,
    },
    Atomic {
        target: Target,
        offset: i64,
        op: AtomicOp,
        ty: Type,
        operands: [Argument; 2],
    },
    Semantics {
        op: Compute,
        operands: Vec<Argument>,
        result: Ty,
    },
    Collective {
        op: Collective,
        members: Argument,
        operand: Argument,
    },
    Matrix(MatrixJob),
    Host {
        call: HostCall,
        location: Location,
        arguments: Vec<Argument>,
    },
}

/// An address, as a sum of type `ty`.
pub struct Target {
    pub access: Access,
    pub ty: Ty,
    pub terms: Vec<AddressTerm>,
}

pub struct AddressTerm {
    pub value: Argument,
    pub factor: i64,
    /// Whether the value has 32 bits and must be sign-extended.
    pub signed: bool,
}

/// A batch of matrix instructions, which run in order.
pub struct MatrixJob(pub Vec<MatrixStep>);

pub struct MatrixStep {
    pub op: Matrix,
    pub location: Location,
    /// The rows to copy before the instruction runs, each as source and destination.
    pub copies: Vec<[usize; 2]>,
    pub factors: [Range<usize>; 2],
    /// The rows of the results, which do not overlap the factors.
    pub results: Range<usize>,
}
