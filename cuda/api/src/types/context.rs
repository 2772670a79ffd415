//! The flags and parameters with which a context is created.

use std::ffi::c_void;

use super::status::{Result, require};

/// Every context implements the interface that CUDA 3.2 introduced.
pub const API_VERSION: u32 = 3020;

/// Checks a context's flags. At most one way of waiting may be chosen.
pub fn check_flags(flags: u32) -> Result {
    const ALL: u32 = 0xff; // CU_CTX_FLAGS_MASK cudaDeviceMask
    const WAITING: u32 = 7; // CU_CTX_SCHED_MASK cudaDeviceScheduleMask
    require(flags <= ALL && (flags & WAITING).count_ones() <= 1)
}

/// `CUctxCreateParams`.
#[repr(C)]
pub struct CreateParameters {
    affinities: *const c_void,   // execAffinityParams
    pub affinity_count: i32,     // numExecAffinityParams
    pub graphics: *const c_void, // cigParams
}
