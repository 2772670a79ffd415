//! The structures and constants of virtual memory management.

use super::memory::Location;

/// Sizes and addresses of mappings are multiples of this, as on a GPU.
pub const GRANULARITY: u64 = 2 << 20;

pub const PAGE_BYTES: u64 = 4096;
pub const RECOMMENDED: u32 = 1; // CU_MEM_ALLOC_GRANULARITY_RECOMMENDED

/// `CUmemAllocationProp`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Properties {
    pub kind: u32,           // type
    pub handle_types: u32,   // requestedHandleTypes
    pub location: Location,  // location
    pub windows_only: usize, // win32HandleMetaData
    pub hints: [u8; 8],      // allocFlags
}
