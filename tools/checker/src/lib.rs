//! `ptxrun check`: finds the memory errors, races and synchronisation bugs that a GPU hides.
//!
//! [`Checker`] observes the emulator inside the process that launches kernels. It sends
//! [`Message`]s to the command, which gathers them in a [`Report`].
//!
//! | Module | Job |
//! |---|---|
//! | `code` | What is known of a kernel before it runs |
//! | `observer` | Turns the emulator's events into checks, with one file for each family |
//! | `shadow` | Which bytes may be accessed, and which hold a defined value |
//! | `race` | The happens-before race detector |
//! | `process` | The state that lasts from launch to launch, and the host's events |
//! | `transfers` | The checks of the host's copies and fills |
//! | `host`, `python` | The stacks of host code |
//! | `finding`, `report` | What is found, and how the command prints it |
//!
//! Internal to ptxrun: this API changes without notice.

mod code;
mod finding;
mod footprint;
mod host;
mod host_faults;
mod observer;
mod operands;
mod places;
mod process;
mod python;
mod race;
mod report;
mod shadow;
mod table;
mod tool;
mod transfers;

pub use finding::{Check, Finding};
pub use report::{Report, Suppressions};
pub use tool::{Checker, Message, Settings};
