//! State spaces, and where each appears among generic addresses.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    Generic,
    /// Addresses are the host's own, so a generic address of global memory is the same number.
    Global,
    /// Addresses are offsets into the device's constant bank.
    Const,
    /// Addresses are offsets into the block's shared memory, or lie from [`CLUSTER_WINDOW`] on.
    Shared,
    /// Addresses are offsets into the thread's stack.
    Local,
    /// Addresses are offsets into the kernel's parameters.
    Param,
}

/// The size of each window. The windows lie above every address that a host process can have.
pub const WINDOW_BYTES: u64 = 1 << 32;

/// The shared address of the memory of a cluster's first block. The others follow, by rank.
pub const CLUSTER_WINDOW: u64 = 0x5000_0000;
pub const RANK_BYTES: u64 = 1 << 24;
/// The most blocks that a cluster can have.
pub const MAX_CLUSTER_BLOCKS: u32 = 16;

/// Where function addresses start. Nothing can be loaded from there.
pub const FUNCTION_WINDOW: u64 = 0x7f00_0005_0000_0000;

impl Space {
    /// The spaces that have a window.
    pub const WINDOWED: [Self; 4] = [Self::Const, Self::Shared, Self::Local, Self::Param];

    /// The generic address of this space's address 0.
    pub const fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Const => 0x7f00_0001_0000_0000,
            Self::Shared => 0x7f00_0002_0000_0000,
            Self::Local => 0x7f00_0003_0000_0000,
            Self::Param => 0x7f00_0004_0000_0000,
        }
    }

    /// The space that a generic address points into, and the address within it.
    pub fn resolve(generic: u64) -> (Self, u64) {
        Self::WINDOWED
            .into_iter()
            .map(|space| (space, generic.wrapping_sub(space.window())))
            .find(|&(_, offset)| offset < WINDOW_BYTES)
            .unwrap_or((Self::Global, generic))
    }
}
