//! `ptxrun profile`: counts instructions, divergence and the cost of memory accesses.
//!
//! [`Profiler`] counts inside the process that launches kernels. The command adds its [`Message`]s
//! up in a [`Collector`], and writes the [`Profile`] as text, JSON or HTML.
//!
//! Internal to ptxrun: this API changes without notice.

mod code;
mod collect;
mod counter;
mod figures;
mod flops;
mod html;
mod memory;
mod model;
mod text;
mod tool;

pub use collect::Collector;
pub use model::{Policy, Profile};
pub use tool::{Message, Profiler, Settings};
