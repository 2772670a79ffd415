//! Finds the memory errors, races and synchronisation bugs that a GPU hides.
//!
//! [`Checker`] watches the emulator inside the process that launches kernels. The command gathers its
//! [`Message`]s in a [`Report`].
//!
//! Internal to ptxrun: this API changes without notice.

mod code;
mod finding;
mod footprint;
mod host;
mod host_faults;
mod memory;
mod places;
mod process;
mod race;
mod report;
mod table;
mod tool;
mod watch;

pub use finding::{Check, Finding};
pub use report::{Report, Suppressions};
pub use tool::{Checker, Message, Settings};
