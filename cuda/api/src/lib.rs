//! The replacement for libcudart and libcuda.
//!
//! Each module exports the calls of one topic for both APIs, converts their arguments and hands them to
//! the runtime. Callers are trusted to pass pointers that are null or valid, as CUDA requires of them;
//! handles and device addresses are checked.

#[macro_use]
mod call;

mod action;
mod architecture;
mod atomics;
mod context;
mod copy;
mod device;
mod event;
mod execution_context;
mod function;
mod graph;
mod handles;
mod last_error;
mod launch;
mod list;
mod loading;
mod memory;
mod module;
mod process;
mod properties;
mod registration;
mod status;
mod status_names;
mod stream;
mod texture;
mod visible;

/// The CUDA release whose interface this is.
const VERSION: i32 = 13050;
/// The last release of CUDA 12, whose interface this is too.
const VERSION_12: i32 = 12090;
