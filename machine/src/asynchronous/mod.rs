//! Asynchronous copies and the barriers that track them.
//!
//! Each copy completes as it is issued, which is one of the timings that PTX allows.

mod bad_map;
mod bulk;
mod cancel;
pub mod hang;
pub mod mbarrier;
mod packed_map;
mod tensor;
pub mod tensor_map;

use serde::{Deserialize, Serialize};

use crate::WARP_SIZE;
use crate::compute::Type;
use crate::fault::FaultKind;
use crate::launch::{Dim3, Launch};
use crate::memory::BlockMemory;
use crate::program::{AtomicOp, ServiceResults};
use crate::space::Space;

/// An asynchronous operation that runs as a service. Addresses among its arguments are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AsyncOp {
    /// Takes the barrier and a count, and gives the barrier's earlier state.
    Barrier(mbarrier::Update),
    /// `cp.async.mbarrier.arrive`: like `Barrier`, but the barrier then tracks the thread's copies.
    ArriveAfterCopies(mbarrier::Update),
    /// The source of a `cp.async` of this many bytes. Takes its address and a smaller size, and
    /// gives two 64-bit words, zero beyond that size.
    ReadPart(u8),
    /// Takes the target, the source and the size, then the direction's arguments, then the part's.
    Bulk(Bulk),
    /// `st.bulk`. Takes the address and the size.
    Zero,
    /// `clusterlaunchcontrol.try_cancel`. Takes the address of the response, and the barrier.
    Cancel,
    /// Takes the shared address, the tensor map and, after the direction's own arguments, the
    /// coordinates and any im2col offsets.
    Tensor { reduce: Option<AtomicOp>, direction: Direction, rank: u8, mode: TensorMode },
    /// Takes the tensor map and the new value.
    Replace(tensor_map::Field),
    /// `tensormap.cp_fenceproxy`, which is one copy for the whole warp and is complete at once.
    /// Takes the target, the source and the size.
    CopyTensorMap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bulk {
    pub reduce: Option<(AtomicOp, Type)>,
    pub direction: Direction,
    pub part: Part,
    /// Whether each 16 bytes of global memory are moved as one relaxed access.
    pub is_relaxed: bool,
}

/// Which of its bytes a bulk copy moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Part {
    Whole,
    /// `.ignore_oob`, which adds how many bytes at each end are not read. They arrive as zeros.
    Inner,
    /// `.cp_mask`, which adds a bit for each byte of every 16 that is written.
    Masked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TensorMode {
    Tiled,
    /// The coordinates are a column and four rows.
    Gather,
    Im2col,
}

/// Where a bulk copy goes. Its number is that of the arguments that it adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    ToGlobal = 0,
    /// The copy goes to shared memory, and takes the barrier as a further argument.
    ToShared = 1,
    /// The copy goes to several blocks, and takes the barrier and the mask of their ranks.
    Multicast = 2,
}

impl AsyncOp {
    /// Whether [`Self::run_together`] takes the operation.
    pub fn has_warp_form(self) -> bool {
        matches!(self, Self::Barrier(update) | Self::ArriveAfterCopies(update) if update.adds_up())
    }

    /// Runs the operation for some lanes that have the same arguments, and gives each lane's result.
    /// Returns false, having changed nothing, if each lane must make its own call.
    pub fn run_together(
        self,
        arguments: [u64; 2],
        lanes: u32,
        memory: &mut BlockMemory,
        results: &mut [u64; WARP_SIZE],
    ) -> bool {
        let (Self::Barrier(update) | Self::ArriveAfterCopies(update)) = self else { return false };
        update.apply_together(memory, arguments[0], arguments[1] as u32, lanes, results).is_some()
    }

    pub(crate) fn run(
        self,
        arguments: &[u64],
        memory: &mut BlockMemory,
        launch: &Launch,
        block: Dim3,
    ) -> Result<ServiceResults, FaultKind> {
        let mut results = ServiceResults::default();
        match self {
            Self::Barrier(update) | Self::ArriveAfterCopies(update) => {
                results[0] = update.apply(memory, arguments[0], arguments[1] as u32)?
            }
            Self::ReadPart(whole) => {
                let address = arguments[0];
                let mut bytes = [0; 16];
                memory.read_global(
                    address,
                    whole.into(),
                    &mut bytes[..arguments[1].min(16) as usize],
                )?;
                results[..2].copy_from_slice(&bytemuck::cast::<_, [u64; 2]>(bytes));
            }
            Self::Bulk(copy) => bulk::copy(memory, copy, arguments)?,
            Self::CopyTensorMap => {
                let copy = Bulk {
                    reduce: None,
                    direction: Direction::ToGlobal,
                    part: Part::Whole,
                    is_relaxed: false,
                };
                bulk::copy(memory, copy, arguments)?
            }
            Self::Zero => bulk::zero(memory, arguments[0], arguments[1])?,
            Self::Cancel => cancel::request(memory, launch, block, arguments)?,
            Self::Tensor { reduce, direction, rank, mode } => {
                tensor::copy(memory, reduce, direction, (rank.into(), mode), arguments)?
            }
            Self::Replace(field) => {
                let mut map = tensor_map::TensorMap::read(memory, arguments[0])?;
                map.replace(field, arguments[1]);
                map.write(memory, arguments[0])?;
            }
        }
        Ok(results)
    }
}

/// The address within shared memory of a generic one that `what` must have there.
fn in_shared(what: &str, generic: u64) -> Result<u64, FaultKind> {
    match Space::resolve(generic) {
        (Space::Shared, address) => Ok(address),
        _ => Err(FaultKind::BadOperand(format!("{what} at {generic:#x} is not in shared memory"))),
    }
}
