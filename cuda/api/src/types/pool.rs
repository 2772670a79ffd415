//! The properties and attributes of memory pools.

use super::memory::Location;
use super::status::{Failure, Result};

pub const PINNED: u32 = 1; // cudaMemAllocationTypePinned CU_MEM_ALLOCATION_TYPE_PINNED
pub const MANAGED: u32 = 2; // cudaMemAllocationTypeManaged

/// The location of a pool whose device this process does not see.
pub const INVISIBLE: i32 = 5; // cudaMemLocationTypeInvisible

pub const FIRST_REUSE_POLICY: i32 = 1; // cudaMemPoolReuseFollowEventDependencies
pub const LAST_REUSE_POLICY: i32 = 3; // cudaMemPoolReuseAllowInternalDependencies
pub const RELEASE_THRESHOLD: i32 = 4; // cudaMemPoolAttrReleaseThreshold
pub const RESERVED_HIGH: i32 = 6; // cudaMemPoolAttrReservedMemHigh
pub const USED_HIGH: i32 = 8; // cudaMemPoolAttrUsedMemHigh

/// `cudaMemPoolProps` and `CUmemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PoolProperties {
    pub kind: u32,           // allocType
    pub handle_types: u32,   // handleTypes
    pub location: Location,  // location
    pub windows_only: usize, // win32SecurityAttributes
    pub max_bytes: u64,      // maxSize
    pub hints: [u64; 7],     // usage
}

impl PoolProperties {
    pub fn of_device(ordinal: i32) -> Self {
        Self { kind: PINNED, location: Location::of_ordinal(ordinal), ..Self::default() }
    }

    pub fn at(location: Option<&Location>, kind: u32) -> Result<Self> {
        Ok(Self { kind, location: *location.ok_or(Failure::INVALID_VALUE)?, ..Self::default() })
    }
}
