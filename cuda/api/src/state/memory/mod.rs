//! What the process keeps about memory, beyond the device's own list of allocations.

pub mod ipc;
pub mod location;
pub mod managed;
pub mod mapping;
pub mod pool;

use ptxrun_runtime::{Allocation, Device};

use super::context;
use crate::types::status::{Failure, Result};

pub fn after_reset(device: &Device) {
    pool::after_reset(device);
    managed::forget_freed(device);
}

/// Makes an allocation the current context's, which frees it when it is destroyed.
pub fn adopt(device: &Device, start: u64, flags: u32) -> u64 {
    device
        .memory()
        .relabel(start, |label| (label.context, label.flags) = (context::current(), flags));
    start
}

pub fn starting_at(device: &Device, address: u64) -> Result<Allocation> {
    device
        .memory()
        .find(address)
        .filter(|found| found.start == address)
        .ok_or(Failure::INVALID_VALUE)
}
