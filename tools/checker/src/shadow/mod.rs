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
pub use regions::{Grants, Maker, Region, Regions};
pub use registers::{Registers, Taint};
pub use shared::Shared;

use crate::places::Place;

/// Where an undefined value was first read. It travels with the value, for the report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub cause: Cause,
    pub place: Place,
    /// The generic address that was read, the lane that a shuffle asked for, or the number of a NaN's birth.
    pub detail: u64,
    /// Whether the value has been computed with since, as padding never is.
    pub is_computed: bool,
}

/// Why a value is undefined: it comes from an unwritten register or state space, or from a lane
/// that took no part in a shuffle.
///
/// A value that mixes several keeps the greatest, since later variants are reported at more uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The value is a NaN that an instruction has made. It is defined, but is followed in the same way.
    Nan,
    #[default]
    Register,
    Local,
    Shared,
    Shuffle,
    Global,
}
