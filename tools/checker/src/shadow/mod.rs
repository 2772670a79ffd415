//! Shadow memory: which bytes a kernel may access, and which of them hold a defined value.
//!
//! As in Valgrind's Memcheck, an undefined value is no error until it is used. Registers have a
//! shadow bit for each bit, and memory has one for each byte. The shadows of global and shared
//! memory also hold the race detector's histories.

mod contents;
mod local;
mod regions;
mod registers;
mod shared;

pub use contents::Contents;
pub use local::Local;
pub use regions::{Maker, Region, Regions};
pub use registers::{Registers, Taint};
pub use shared::Shared;

use crate::places::Place;

/// Where an undefined value was first read. It travels with the value, for the report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub cause: Cause,
    pub place: Place,
    /// The generic address that was read, or the lane that a shuffle asked for.
    pub detail: u64,
}

/// Why a value is undefined: it comes from an unwritten register or state space, or from a lane
/// that took no part in a shuffle.
///
/// A value that mixes several keeps the greatest, since later variants are reported at more uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    #[default]
    Register,
    Local,
    Shared,
    Shuffle,
    Global,
}
