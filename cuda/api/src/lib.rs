//! The replacement for libcudart and libcuda.
//!
//! The crate has layers, and each imports only those before it. `tests/layers.rs` checks that.
//!
//! 1. `types` has CUDA's structures, constants and status codes, and conversions that need no
//!    state.
//! 2. `state` has all that the process keeps between calls.
//! 3. `calls` has the exported functions of both APIs, by topic. They convert their arguments and
//!    hand them to the runtime.
//! 4. `loading` has what the dynamic loader runs, which leads a program's calls to ours.
//!
//! Callers are trusted to pass pointers that are null or valid, as CUDA requires of them;
//! handles and device addresses are checked.

mod calls;
mod loading;
mod state;
mod types;
