//! The memory that compiled code shares with its caller.

use std::mem::offset_of;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::Rows;
use ptxrun_machine::program::{Operation, Program};

/// The signature of a compiled segment.
pub type Entry = unsafe extern "sysv64" fn(context: *mut Context);

/// Serves the running segment's request with this index. `first_thread` is the thread in lane 0.
pub type Serve = unsafe extern "sysv64" fn(context: *mut Context, request: u32, first_thread: u32);

/// Enough for the terms of an address and the elements of a store, beside the answers.
pub const MAILBOX_ROWS: usize = 32;
pub const MAILBOX_ROW_BYTES: usize = 8 * WARP_SIZE;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Region {
    pub host: usize,
    pub size: usize,
}

/// Addresses are numbers here, because only generated code follows them.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Context {
    pub global: Region,
    /// The address that kernels know the start of global memory by.
    pub global_address: u64,
    pub constant: Region,
    pub shared: Region,
    pub local: Region,
    pub parameters: Region,
    pub block_index: [u32; 3],
    pub grid_size: [u32; 3],
    pub cluster_size: [u32; 3],
    pub block_slots: usize,
    pub records: usize,
    /// Of the warp in the general tier, or of a strip.
    pub first_thread: u32,
    /// This and the next serve a strip alone.
    pub end_thread: u32,
    /// Its `%tid.y` and `%tid.z`.
    pub row: [u32; 2],
    /// This and the next two serve the general tier alone.
    pub transfer: usize,
    pub frame_base: u32,
    pub live_lanes: u32,
    pub faulted: u32,
    pub mailbox: Mailbox,
    pub fragments: Fragments,
    /// The function through which compiled code calls the host. It is set before any code runs.
    pub serve: Option<Serve>,
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Mailbox(pub [[u64; WARP_SIZE]; MAILBOX_ROWS]);

/// Where generated code leaves the operands, and finds the results.
#[derive(Default)]
#[repr(C)]
pub struct Fragments {
    pub rows: Option<Box<Rows<{ Self::ROWS }>>>,
}

impl Fragments {
    pub const ROWS: usize = 512;
    /// Where the address of the rows is.
    pub const POINTER: usize = offset_of!(Self, rows);

    pub fn are_needed_by(program: &Program) -> bool {
        let mut instructions = program.functions.iter().flat_map(|function| &function.body);
        instructions.any(|instruction| matches!(instruction.operation, Operation::Matrix { .. }))
    }

    pub fn new(needed: bool) -> Self {
        Self { rows: needed.then(Box::default) }
    }
}
