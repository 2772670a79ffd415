//! The memory that compiled code shares with its caller.

use std::mem::offset_of;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::matrix::Rows;
use ptxrun_machine::program::{Operation, Program};

/// The signature of a compiled segment.
pub type Entry = unsafe extern "sysv64" fn(context: *mut Context);

/// Serves the running segment's request with this index. `first_thread` is the thread in lane 0.
pub type Serve = unsafe extern "sysv64" fn(context: *mut Context, request: u32, first_thread: u32);

/// The mailbox has rows for the terms of an address and the elements of a store, beside the
/// answers.
pub const MAILBOX_ROWS: usize = 32;
pub const MAILBOX_ROW_BYTES: usize = 8 * WARP_SIZE;

/// Where a state space lies in host memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Region {
    pub host: usize,
    pub size: usize,
}

/// What is yet to be added to one place in global memory. The low bits of the place choose its entry.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DeferredSum {
    /// The place's host address, less that of the table. So an entry of zeros is harmless to add.
    pub place: usize,
    pub sum: u64,
}

impl DeferredSum {
    /// The pause starts here and falls no lower. The misses that fill a table then cause none.
    pub const LEAST_PAUSE: i32 = -8192;
}

/// The one argument of compiled code. Addresses are plain numbers here, because only generated code
/// follows them.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Context {
    pub global: Region,
    /// The device address of the start of the `global` region.
    pub global_address: u64,
    pub constant: Region,
    pub shared: Region,
    pub local: Region,
    pub parameters: Region,
    /// The address of the bases of the [`Variables`](super::Variables).
    pub variables: usize,
    pub block_index: [u32; 3],
    pub grid_size: [u32; 3],
    pub cluster_size: [u32; 3],
    pub block_slots: usize,
    pub records: usize,
    /// The address of the table of [`DeferredSum`]s, and the mask of an index into it.
    pub sums: usize,
    pub sum_mask: usize,
    /// While this is positive, so many vectors make their additions at once.
    pub sums_pause: i32,
    /// The first thread to run, in the general tier or in a strip.
    pub first_thread: u32,
    /// The thread at which a strip ends.
    pub end_thread: u32,
    /// The `%tid.y` and `%tid.z` of a strip.
    pub row: [u32; 2],
    /// The address of the words that a warp exchanges with its scheduler. This field and the next
    /// two serve only the general tier.
    pub transfer: usize,
    pub frame_base: u32,
    pub live_lanes: u32,
    pub faulted: u32,
    pub mailbox: Mailbox,
    pub fragments: Fragments,
    /// The function through which compiled code calls the host. It is set before any code runs.
    pub serve: Option<Serve>,
}

/// The rows in which compiled code passes operands to the host, and finds the answers.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Mailbox(pub [[u64; WARP_SIZE]; MAILBOX_ROWS]);

/// The rows that hold the operands and results of matrix instructions.
#[derive(Default)]
#[repr(C)]
pub struct Fragments {
    pub rows: Option<Box<Rows<{ Self::ROWS }>>>,
}

impl Fragments {
    pub const ROWS: usize = 512;
    /// The offset of the pointer to the rows.
    pub const POINTER: usize = offset_of!(Self, rows);

    pub fn are_needed_by(program: &Program) -> bool {
        let mut instructions = program.functions.iter().flat_map(|function| &function.body);
        instructions.any(|instruction| matches!(instruction.operation, Operation::Matrix { .. }))
    }

    pub fn new(needed: bool) -> Self {
        Self { rows: needed.then(Box::default) }
    }
}
