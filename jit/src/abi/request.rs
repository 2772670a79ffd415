//! The work that compiled code may ask the host to do.

use ptxrun_machine::compute::{Compute, Type};
use ptxrun_machine::program::AtomicOp;
use ptxrun_machine::texture::TextureOp;
use serde::{Deserialize, Serialize};

use super::{Access, HostCall, Location, MatrixJob, Ty};

/// One call of the host, described at compile time. Only its operands are passed at run time.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The mask of the lanes to serve.
    pub lanes: Argument,
    pub job: Job,
}

/// Where the host finds a value for each lane. A `row` is one of the mailbox.
#[derive(Clone, Copy, Serialize, Deserialize)]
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
#[derive(Serialize, Deserialize)]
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
    /// A texture or surface instruction that has a form for a warp. `rows` hold the words of its other
    /// arguments. Its results are four rows of words, with no gap between them.
    Texture {
        op: TextureOp,
        location: Location,
        handle: Argument,
        rows: Vec<usize>,
    },
    Copy(Vec<Transfer>),
    Matrix(MatrixJob),
    Host {
        call: HostCall,
        location: Location,
        arguments: Vec<Argument>,
    },
}

/// A copy from global to shared memory.
#[derive(Serialize, Deserialize)]
pub struct Transfer {
    pub from: Location,
    pub to: Access,
    /// The rows of the addresses.
    pub sources: usize,
    pub targets: usize,
    /// How many bytes are read. The others are zeros.
    pub size: Argument,
}

/// An address, as a sum of type `ty`.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub access: Access,
    pub ty: Ty,
    pub terms: Vec<AddressTerm>,
}

#[derive(Serialize, Deserialize)]
pub struct AddressTerm {
    pub value: Argument,
    pub factor: i64,
    /// Whether the value has 32 bits and must be sign-extended.
    pub signed: bool,
}
