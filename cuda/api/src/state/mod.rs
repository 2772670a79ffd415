//! What the process keeps between calls, and the operations on it.
//!
//! [`PROCESS`] holds all of it, but for what CUDA makes thread-local. `owned` has what belongs to a
//! context, and `reset` says how that ends.

pub mod action;
pub mod architecture;
pub mod call;
pub mod context;
pub mod copy;
pub mod devices;
pub mod errors;
pub mod event;
pub mod function;
pub mod graph;
pub mod handles;
pub mod image;
pub mod last_error;
pub mod launch;
pub mod library;
pub mod link;
pub mod loader;
pub mod log;
pub mod memory;
pub mod module;
pub mod owned;
pub mod patches;
mod process;
pub mod profiling;
pub mod registration;
pub mod reset;
pub mod sanitizers;
pub mod stream;
pub mod texture;
pub mod visible;

pub use self::process::PROCESS;
