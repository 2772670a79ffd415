//! The reasons for which a tensor map is refused.

use super::bulk::CHUNK;
use super::tensor_map::MAX_RANK;
use crate::compute::Type;
use crate::fault::FaultKind;
use crate::program::AtomicOp;

/// What is wrong with a tensor map, or with one copy's use of it. "It" in a message is the map.
#[derive(Debug, thiserror::Error)]
pub enum BadMap {
    // The map is wrong in itself.
    #[error(
        "it has the GPU's layout and a mode that is not implemented. Encode it with the driver's \
         calls"
    )]
    UnknownPackedMode,
    #[error("its rank is {rank}, not {least} to {MAX_RANK}")]
    RankOutOfRange { rank: usize, least: usize },
    #[error("its element type is not one that sm_90 has")]
    UnknownElement,
    #[error("its swizzle is not one that sm_90 has")]
    UnknownSwizzle,
    #[error("it has an unknown mode")]
    UnknownMode,
    #[error("it fills integers with NaN")]
    NanFillOfIntegers,
    #[error("its address is not a multiple of {alignment}")]
    MisalignedAddress { alignment: u64 },
    #[error("a stride is not a multiple of {alignment} below 2^40")]
    BadStride { alignment: u64 },
    #[error("a size of its box is not 1 to 256")]
    BoxSizeOutOfRange,
    #[error("a column is not 1 to 1024 pixels of 1 to 256 channels")]
    ColumnOutOfRange,
    #[error("a corner is out of range")]
    CornerOutOfRange,
    #[error("its box is empty")]
    EmptyBox,
    #[error("an element stride is not 1 to 8")]
    ElementStrideOutOfRange,
    #[error("a row of its box is not a multiple of 16 bytes")]
    MisalignedRow,
    #[error("32-byte interleaving needs the 32-byte swizzle")]
    WrongSwizzleForInterleaving,
    #[error("a row of its box is wider than its swizzle: {row} bytes, against {swizzle}")]
    RowWiderThanSwizzle { row: u64, swizzle: u64 },

    // The map does not suit the copy.
    #[error("its rank is {map}, and the instruction's {instruction}")]
    RankMismatch { map: usize, instruction: usize },
    #[error("only one of it and the instruction is for im2col")]
    Im2colMismatch,
    #[error("im2col with interleaving is not implemented")]
    InterleavedIm2col,
    #[error("its box must be one row to gather rows")]
    GatherOfTallBox,
    #[error("its {} elements have no reduction {}", lower_case(.ty), lower_case(.op))]
    NoSuchReduction { ty: Type, op: AtomicOp },
    #[error("the box starts at element {element}, which is not aligned to {CHUNK} bytes")]
    MisalignedStart { element: i32 },
    #[error("the box of a store starts before the tensor, or its corners lie outside")]
    StoreOutsideTensor,
    #[error("its box of {bytes} bytes does not fit in shared memory")]
    BoxTooLarge { bytes: u64 },
    #[error("the first pixel is outside its bounding box")]
    PixelOutsideBox,
    #[error("an im2col offset has more than {bits} bits")]
    OffsetTooLarge { bits: u32 },
}

impl BadMap {
    /// The fault of a kernel that uses the map at this generic address.
    pub(super) fn at(self, generic: u64) -> FaultKind {
        FaultKind::BadOperand(format!("bad tensor map at {generic:#x}: {self}"))
    }
}

fn lower_case(name: &dyn std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}
