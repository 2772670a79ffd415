//! What the runtime asks of an engine.

use crate::fault::Fault;
use crate::launch::Dim3;
use crate::memory::SharedMemory;
use crate::program::Site;
use crate::rendezvous::Rendezvous;

/// Why a block stopped without finishing or yielding.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RunError {
    #[error("{}", .0.kind)]
    Fault(Box<Fault>),
    /// A defect of ptxrun, not of the kernel.
    #[error("internal error: {0}")]
    Internal(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Finished,
    /// The block seems to wait for another block or for the host. Resume it after others have run.
    Yielded,
}

impl Progress {
    /// Requires that a block has finished, as one whose kernel cannot wait must have.
    pub fn finished(self) -> Result<(), RunError> {
        match self {
            Self::Finished => Ok(()),
            Self::Yielded => {
                Err(RunError::Internal("a kernel that cannot wait has yielded".into()))
            }
        }
    }
}

/// Where some lanes of a warp stand.
#[derive(Clone, Debug)]
pub struct Position {
    pub block: Dim3,
    pub warp: usize,
    pub lanes: u32,
    pub site: Option<Site>,
    /// What the lanes are doing, such as "running".
    pub state: String,
    /// Whether the lanes wait at a barrier or a collective.
    pub is_asleep: bool,
}

/// The storage and state of one resident block, reused for one block after another.
pub trait BlockRunner: Send {
    /// Prepares to run the block at this index from its start.
    fn start(&mut self, block: Dim3);

    fn resume(&mut self) -> Result<Progress, RunError>;

    /// For a kernel that cannot wait: runs some of the blocks that follow one another along `x`,
    /// and tells how many. The first is always among them. Their effects on global memory are complete
    /// once the runner is dropped.
    fn run_some(&mut self, first: Dim3, _available: u32) -> Result<u32, RunError> {
        self.start(first);
        self.resume()?.finished().map(|()| 1)
    }

    /// Where the live lanes are, after the block has yielded or timed out.
    fn positions(&self) -> Vec<Position>;

    fn shared(&mut self) -> &mut SharedMemory;

    /// Returns the block's rendezvous. A block whose threads never wait at a cluster's barrier need
    /// not have one.
    fn rendezvous(&mut self) -> Option<&mut Rendezvous>;
}
