//! Passes from PTX to PTX, and the extraction of one kernel. All are pure and deterministic.
//!
//! [`optimise`] lifts each function to a `Routine` of basic blocks, runs the passes on those, and
//! lowers them again. To add a pass, give it a module with a `run` function, and an entry in
//! [`PASSES`].
//!
//! This crate is internal to ptxrun, and its API changes without notice.

mod common_subexpressions;
mod constant_fold;
mod dead_code;
mod debug;
mod effects;
mod extract;
mod if_convert;
mod inline;
mod pipeline;
mod routine;
mod simplify_cfg;
mod structurize;

pub use extract::{Extracted, extract};
pub use pipeline::{Error, PASSES, Pass, optimise};
