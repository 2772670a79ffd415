//! The report that `ptxrun analyze` gives on a kernel, as text, JSON or a Graphviz graph.
//!
//! [`Analyzer`] builds the [`model`], and the three `write_` functions format it. The region trees
//! come from the parsed module, so they need no instruction to be implemented. All that concerns
//! lanes comes from the JIT.
//!
//! This crate is internal to ptxrun, and its API changes without notice.

mod dot;
mod execution;
mod flow;
mod kernel;
mod lines;
pub mod model;
mod structure;
mod text;

use std::io::{self, Write};

pub use dot::write_dot;
pub use kernel::{Analyzer, declared_block};
pub use text::write_text;

/// Writes the report as JSON, on one line.
pub fn write_json(report: &model::Report, output: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *output, report)?;
    writeln!(output)
}
