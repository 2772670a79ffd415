//! The work that compiled code may ask the host to do.

use std::ops::Range;

use ptxrun_machine::compute::{Compute, Type};
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::program::{AtomicOp, Collective};

use super::{Access, Location, Question, Ty};

pub struct Request {
    /// A bit for each lane to serve.
    pub lanes: Argument,
    pub job: Job,
}

/// A value for each lane. Rows are those of the mailbox.
#[derive(Clone, Copy)]
pub enum Argument {
    Constant(u64),
    /// The row holds lane 0.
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

/// Each job that has results leaves them in the first rows.
pub enum Job {
    /// Reads at each member's offset from the target, into a copy in which members are as far apart as
    /// their offsets and lanes by `stride`. The result is the address of lane 0's lowest member.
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
    Ask {
        question: Question,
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
    /// The value has 32 bits and a sign.
    pub signed: bool,
}

/// Instructions to run one after another.
pub struct MatrixJob(pub Vec<MatrixStep>);

pub struct MatrixStep {
    pub op: Matrix,
    pub location: Location,
    /// From one row to another, before it runs.
    pub copies: Vec<[usize; 2]>,
    pub factors: [Range<usize>; 2],
    /// Apart from the factors.
    pub results: Range<usize>,
}
