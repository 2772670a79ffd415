//! PTX text to a typed, resolved module and back.
//!
//! [`parse`] reads a [`Module`], and `Display` prints one. [`parse_linked`] joins several. [`isa`]
//! declares the instructions, and [`outline`] parses single kernels of a large module.
//!
//! Internal to ptxrun: this API changes without notice.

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
pub use parse::{parse, parse_target, parse_version};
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

/// A place where a text that was cut from a longer one leaves something out.
#[derive(Clone, Copy, Debug)]
pub struct Omission {
    /// The offset in the shorter text.
    pub at: u32,
    /// How many lines are left out here and earlier.
    pub lines: u32,
}

impl Omission {
    /// How many lines are left out before the span.
    pub fn lines_before(omissions: &[Self], span: Span) -> u32 {
        omissions[..omissions.partition_point(|it| it.at <= span.start)]
            .last()
            .map_or(0, |it| it.lines)
    }
}

/// Finds the lines of many spans in one text.
#[derive(Clone, Debug)]
pub struct LineIndex {
    breaks: Vec<u32>,
    omissions: Vec<Omission>,
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        Self::with_omissions(text, &[])
    }

    /// Numbers the lines as the longer text does from which this one was cut.
    pub fn with_omissions(text: &str, omissions: &[Omission]) -> Self {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32).collect();
        Self { breaks, omissions: omissions.into() }
    }

    /// The line on which the span starts, from 1.
    pub fn line(&self, span: Span) -> u32 {
        let own = self.breaks.partition_point(|&at| at < span.start) as u32;
        own + Omission::lines_before(&self.omissions, span) + 1
    }
}

/// A syntax or type error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Span,
}
