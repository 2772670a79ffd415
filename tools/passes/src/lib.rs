//! Passes from PTX to PTX, and the extraction of one kernel. All are pure and deterministic.
//!
//! Internal to ptxrun: this API changes without notice.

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
