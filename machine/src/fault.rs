//! The ways in which a kernel can fail.

use crate::launch::Dim3;
use crate::program::Site;
use crate::space::Space;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub block: Dim3,
    pub thread: Dim3,
    /// The faulting instruction, then each call that led to it, ending in the kernel.
    pub stack: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("illegal address: {0}")]
    IllegalAddress(BadAccess),
    #[error("misaligned address: {0}")]
    MisalignedAddress(BadAccess),
    #[error("invalid address space: atomic {0}")]
    InvalidAddressSpace(BadAccess),
    #[error("trap")]
    Trap,
    #[error("assertion failed")]
    Assertion,
    #[error("stack overflow")]
    StackOverflow,
    #[error("call through {0:#x}, which is not the address of a function with this signature")]
    BadCallTarget(u64),
    #[error("branch index {0} is beyond the table")]
    BadBranchIndex(u32),
    #[error("invalid barrier: {0}")]
    BadBarrier(String),
    /// A descriptor, handle or size that the instruction cannot use. The text names it.
    #[error("{0}")]
    BadOperand(String),
    #[error("deadlock: {0}")]
    Deadlock(String),
    /// It has the state of each `mbarrier` of the block, by its shared address.
    #[error("deadlock: threads wait on an mbarrier that no thread is left to complete")]
    Hang(Vec<(u32, crate::asynchronous::mbarrier::State)>),
    #[error("timeout: the launch has run for longer than its limit")]
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAccess {
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub writes: bool,
}

impl std::fmt::Display for BadAccess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.writes { "write" } else { "read" };
        let space = format!("{:?}", self.space).to_lowercase();
        write!(f, "{verb} of {} bytes at {space} address {:#x}", self.bytes, self.address)
    }
}
