//! The reserved addresses, physical allocations and mappings of virtual memory management.

use std::ops::Range;
use std::sync::Arc;

use ptxrun_runtime::{Device, Physical};

use crate::state::PROCESS;
use crate::types::Handle;
use crate::types::mapping::Properties;
use crate::types::memory::Access;
use crate::types::status::{Failure, Result};

pub struct Description {
    pub handle: Handle,
    pub properties: Properties,
    pub device: &'static Device,
}

pub fn reservation(address: u64) -> Option<Range<u64>> {
    PROCESS.address_space.lock().reservation(address)
}

pub fn access(address: u64, ordinal: i32) -> Option<u32> {
    Some(
        PROCESS
            .address_space
            .lock()
            .mapping(address)?
            .access
            .get(&ordinal)
            .copied()
            .unwrap_or(Access::NONE),
    )
}

pub fn handle_types(address: u64) -> Option<u32> {
    Some(
        PROCESS.address_space.lock().mapping(address)?.physical.description.properties.handle_types,
    )
}

pub fn physical(handle: Handle) -> Result<Arc<Physical<Description>>> {
    Ok(PROCESS.physical_allocations.get(handle).map_err(|_| Failure::INVALID_VALUE)?.0)
}

/// Gives the program its first reference.
pub fn hand_out(physical: Arc<Physical<Description>>) -> Handle {
    let handle = physical.description.handle;
    PROCESS.physical_allocations.insert(handle, (physical, 1));
    handle
}
