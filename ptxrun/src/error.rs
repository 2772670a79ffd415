//! The error type of the Rust API.

use ptxrun_runtime as runtime;

/// The result of any fallible call of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. It displays as the message that the command would print, which may span several
/// lines.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The module is not valid PTX, or the kernel reaches an instruction that is not implemented.
    InvalidModule,
    /// No kernel has the name, or several do.
    NotFound,
    /// An option, a launch shape or an argument is wrong.
    InvalidArgument,
    /// The device has too little memory left.
    OutOfMemory,
    /// A kernel faulted. As on a GPU, all later use of its device fails in the same way.
    Fault,
    /// The request is valid, but ptxrun does not implement it.
    NotImplemented,
    /// A defect of ptxrun, or a resource that the operating system refused.
    Internal,
}

impl Error {
    /// Returns what the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Converts the runtime's error. A `From` implementation would make that type a part of the
    /// public API.
    pub(crate) fn new(error: runtime::Error) -> Self {
        use runtime::Error::*;
        let kind = match error {
            InvalidPtx(_)
            | UnsupportedPtxVersion(_)
            | InvalidFatbin(_)
            | NoPtx
            | NoImageForDevice(_) => ErrorKind::InvalidModule,
            NotFound(_) => ErrorKind::NotFound,
            InvalidValue(_)
            | InvalidTensorMap(_)
            | InvalidShape(_)
            | InvalidCluster(_)
            | CooperativeLaunchTooLarge(_)
            | TooManyRegisters(_)
            | AlreadyRegistered
            | NotRegistered => ErrorKind::InvalidArgument,
            OutOfMemory(_) | Exhausted(_) => ErrorKind::OutOfMemory,
            Fault { .. } => ErrorKind::Fault,
            NotImplemented(_) => ErrorKind::NotImplemented,
            InvalidHandle(_) | Abandoned | Internal(_) => ErrorKind::Internal,
        };
        Self { kind, message: error.to_string() }
    }
}
