//! `ptxrun coverage`: counts the threads that run each line, branch and function of device code.
//!
//! [`Recorder`] counts inside the process that launches kernels. The command adds its [`Message`]s up
//! in a [`Coverage`], and writes that in lcov's format.
//!
//! Internal to ptxrun: this API changes without notice.

mod probes;
mod report;
mod tool;

pub use report::Coverage;
pub use tool::{Message, Recorder, Settings, note_binary};
