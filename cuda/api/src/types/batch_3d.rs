//! The structures of a batch of 3D copies, which both APIs share.

pub const POINTER: u32 = 1;

pub const ARRAY: u32 = 2;
/// The order in which the source must have been read by the time that the call returns.
pub const DURING_THE_CALL: u32 = 2;

/// `cudaMemcpy3DOperand`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operand {
    pub kind: u32,
    pub handle_or_address: u64,
    /// An array's corner; or the texels of a row, the rows of a slice and a hint.
    pub numbers: [u64; 3],
}

/// `cudaMemcpy3DBatchOp`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Item {
    pub from: Operand,
    pub to: Operand,
    pub extent: [u64; 3],
    pub order: u32,
    hints: u32,
}
