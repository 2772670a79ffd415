//! Parses PTX text into a typed module whose names are resolved, and prints it again.
//!
//! [`parse`] reads a [`Module`], and `Display` prints one. [`parse_linked`] links several modules
//! into one. [`isa`] declares the instructions and explains how to add one. [`outline`] parses
//! single kernels of a large module.
//!
//! This crate is internal to ptxrun, and its API changes without notice.

mod debug;
mod instruction;
pub mod isa;
mod keywords;
mod link;
mod module;
pub mod outline;
mod parse;
mod print;
mod selector;

pub use debug::*;
pub use instruction::*;
pub use isa::{Family, Modifier, Opcode, Role, Shape};
pub use keywords::*;
pub use link::parse_linked;
pub use module::*;
pub use parse::{Mismatch, OperandError, parse, parse_target, parse_version};
pub use selector::*;

/// A range of bytes in the parsed text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub const fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A place where an [excerpt](outline::Excerpt) leaves out lines of the original text. It lets
/// messages about the excerpt give the original's line numbers.
#[derive(Clone, Copy, Debug)]
pub struct Omission {
    /// The byte offset in the excerpt at which the text resumes.
    pub at: u32,
    /// The total number of lines that are left out before that offset.
    pub lines: u32,
}

impl Omission {
    /// Returns how many lines are left out before the span. `omissions` must be sorted by offset.
    pub fn lines_before(omissions: &[Self], span: Span) -> u32 {
        omissions[..omissions.partition_point(|it| it.at <= span.start)]
            .last()
            .map_or(0, |it| it.lines)
    }
}

/// Maps spans to line numbers by binary search, for callers that look up many in one text.
#[derive(Clone, Debug)]
pub struct LineIndex {
    /// The offset of each line feed, in ascending order.
    breaks: Vec<u32>,
    omissions: Vec<Omission>,
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        Self::with_omissions(text, &[])
    }

    /// Indexes an excerpt, whose lines keep the numbers that they have in the original text.
    pub fn with_omissions(text: &str, omissions: &[Omission]) -> Self {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32).collect();
        Self { breaks, omissions: omissions.into() }
    }

    /// Returns the line on which the span starts, counted from 1.
    pub fn line(&self, span: Span) -> u32 {
        let own = self.breaks.partition_point(|&at| at < span.start) as u32;
        own + Omission::lines_before(&self.omissions, span) + 1
    }
}

/// A syntax, type or link error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// The text that the user has to correct.
    pub span: Span,
}
