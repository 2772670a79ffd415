//! The divergence profile.
//!
//! [`Profiler`] counts inside the process that launches kernels. The command adds its [`Message`]s up in a
//! [`Collector`], and writes the [`Profile`].
//!
//! Internal to ptxrun: this API changes without notice.

mod code;
mod collect;
mod counter;
mod html;
mod memory;
mod model;
mod text;
mod tool;

pub use collect::Collector;
pub use model::{Policy, Profile};
pub use tool::{Message, Profiler, Settings};
