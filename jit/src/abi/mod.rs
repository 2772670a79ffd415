//! The contract between compiled code and its callers.
//!
//! A compiled segment is a function of one argument, a pointer to a [`Context`]. It leaves what it
//! cannot do itself to the host: it writes the operands to the context's mailbox, and calls
//! [`Context::serve`] with the index of a [`Request`] that was made along with the code.
//!
//! Both the compiler and the drivers in `run` build on this module, so it imports from neither.

mod context;
mod matrix;
mod request;
mod types;
mod variables;

use ptxrun_machine::program::FunctionId;

pub use context::{
    Context, DeferredSum, Entry, Fragments, MAILBOX_ROW_BYTES, MAILBOX_ROWS, Region,
};
pub use matrix::{Factor, MatrixJob, MatrixStep, Panels, Source};
pub use request::{AddressTerm, Argument, Job, Request, Target, Transfer};
pub use types::{Access, HostCall, Location, Ty};
pub use variables::Variables;

/// The function of a program at which a launch starts.
pub const KERNEL: FunctionId = FunctionId(0);
