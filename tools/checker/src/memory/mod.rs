//! Which bytes a kernel may touch, and which of them hold a value.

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

/// Where an undefined value has come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub cause: Cause,
    pub place: Place,
    /// A generic address, or the lane that a shuffle asked for.
    pub detail: u64,
}

/// The later ones are reported sooner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    #[default]
    Register,
    Local,
    Shared,
    Shuffle,
    Global,
}
