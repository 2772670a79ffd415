//! Races, by happens-before under PTX's memory model.
//!
//! Each line of memory has a [`History`] of the accesses that may yet race. Each block has an [`Order`], which
//! knows the accesses that its threads come after. Memory that is only read needs just a [`Journal`].

mod channel;
mod clock;
mod compaction;
mod history;
mod journal;
mod order;
mod readers;

pub use channel::Channel;
pub use clock::Clock;
pub use history::{Conflict, History, Present};
pub use journal::{Entry, Journal, Offsets};
pub use order::Order;
pub use readers::{Need, Reader, Readers};

use crate::footprint::Footprint;
use crate::places::Place;
pub use ptxrun_machine::program::Scope;

/// Counts the times that a block's threads have synchronised.
pub type Time = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId {
    pub launch: u32,
    /// Its place in the grid.
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Weak,
    Volatile,
    /// A volatile load that a loop waits on.
    Poll,
    Strong(Scope),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub writes: bool,
    pub strength: Strength,
}

impl Kind {
    pub const PLAIN_READ: Self = Self { writes: false, strength: Strength::Weak };
    pub const ATOMIC_WRITE: Self = Self { writes: true, strength: Strength::Strong(Scope::Device) };

    /// Whether two such accesses need an order, if `scope` is the least that holds both threads.
    pub fn conflicts_with(self, other: Self, scope: Scope) -> bool {
        use Strength::*;
        let is_atomic = match (self.strength, other.strength) {
            (Strong(a), Strong(b)) => a.min(b) >= scope,
            (Strong(own), Volatile | Poll) | (Volatile | Poll, Strong(own)) => own >= scope,
            (Poll, _) | (_, Poll) => true,
            _ => false,
        };
        (self.writes || other.writes) && !is_atomic
    }

    pub fn name(self) -> String {
        let verb = if self.writes { "write" } else { "read" };
        match self.strength {
            Strength::Weak => verb.into(),
            Strength::Volatile | Strength::Poll => format!("volatile {verb}"),
            Strength::Strong(Scope::Block) => format!("block-scoped atomic {verb}"),
            Strength::Strong(Scope::Cluster) => format!("cluster-scoped atomic {verb}"),
            Strength::Strong(Scope::Device) => format!("atomic {verb}"),
        }
    }
}

/// What one instruction of a warp did in one line.
#[derive(Clone, Copy)]
pub struct Access {
    pub footprint: Footprint,
    pub block: BlockId,
    pub warp: u8,
    pub time: Time,
    pub kind: Kind,
    pub place: Place,
}
