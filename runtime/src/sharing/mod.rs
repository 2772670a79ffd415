//! Memory and events that processes share.
//!
//! All of it lies in files in memory, which have no names and so end with their last user. A
//! program either passes such a file's [`descriptor`] on by itself, or passes a [`Token`], for
//! which the exporter's [`exchange`] hands the file out.

mod descriptor;
mod event;
mod exchange;
mod memory;

pub use descriptor::{Note, PoolIdentity};
pub(crate) use descriptor::{Subject, create_described, open_described};
pub use event::{ForeignRecord, Record, SharedEvent};
pub(crate) use exchange::Exchange;
pub use exchange::Token;

use crate::Error;

/// Makes the error for a file, a socket or a mapping that the host has refused.
pub(crate) fn refused(cause: impl Into<std::io::Error>) -> Error {
    let cause = cause.into();
    let flag = match cause.raw_os_error() {
        Some(libc::EMFILE) => ". Raise `ulimit -n`",
        Some(libc::EFBIG) => ". Raise `ulimit -f`",
        _ => "",
    };
    Error::Exhausted(format!("cannot share with another process: {cause}{flag}"))
}
