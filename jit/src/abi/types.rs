//! The types that describe an operation both in the IR and in a request to the host.

use ptxrun_machine::program::{Order, Service, Special};
use ptxrun_machine::space::Space;
use serde::{Deserialize, Serialize};

/// The type of an IR value. Values are untyped bits: a float is the `I32` or `I64` that a float
/// operation reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ty {
    Bool,
    I32,
    I64,
}

impl Ty {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I32 => 32,
            Self::I64 => 64,
        }
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn signed(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }

    /// Returns the size in memory, where a `Bool` is a word of all ones or all zeros.
    pub const fn bytes(self) -> u8 {
        if self.bits() == 64 { 8 } else { 4 }
    }

    pub const fn holding(bytes: u8) -> Self {
        if bytes == 8 { Self::I64 } else { Self::I32 }
    }
}

/// Identifies one copy of a PTX instruction, as an index into a routine's table of inlined calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location(pub u32);

/// What is fixed about a load, a store or an atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// The state space. The address is an `I32` in a space that has a window, and otherwise an
    /// `I64`.
    pub space: Space,
    pub element_bytes: u8,
    /// The size and alignment of all elements together.
    pub bytes: u8,
    pub order: Order,
    /// The size that the space has in every launch. For a generic access, it is that of local
    /// memory.
    pub known_space_bytes: u32,
    pub location: Location,
}

impl Access {
    /// Whether one address can mean different bytes to different threads.
    pub fn may_be_local(self) -> bool {
        self.space == Space::Local || (self.space == Space::Generic && self.known_space_bytes > 0)
    }
}

/// A query or an action that only the host can carry out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostCall {
    Special(Special),
    Service(Service),
    /// Fails if the launch is overdue or has been interrupted.
    Alarm,
    Trap,
    BadBranchIndex,
    BadCallTarget,
}
