//! The reserved addresses, physical allocations and mappings of virtual memory management.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{AddressSpace, Device, Physical};

use crate::state::handles::Handles;
use crate::types::Handle;
use crate::types::mapping::Properties;
use crate::types::memory::Access;
use crate::types::status::{Result, Status};

pub struct Description {
    pub handle: Handle,
    pub properties: Properties,
    pub device: &'static Device,
}

pub static SPACE: Mutex<AddressSpace<Description>> = Mutex::new(AddressSpace::EMPTY);

/// Each with the number of references that the program holds. A mapping keeps the memory too.
pub static PHYSICAL: Handles<(Arc<Physical<Description>>, u32)> = Handles::new();

pub fn reservation(address: u64) -> Option<Range<u64>> {
    SPACE.lock().reservation(address)
}

pub fn access(address: u64, ordinal: i32) -> Option<u32> {
    Some(SPACE.lock().mapping(address)?.access.get(&ordinal).copied().unwrap_or(Access::NONE))
}

pub fn handle_types(address: u64) -> Option<u32> {
    Some(SPACE.lock().mapping(address)?.physical.description.properties.handle_types)
}

pub fn physical(handle: Handle) -> Result<Arc<Physical<Description>>> {
    Ok(PHYSICAL.get(handle).map_err(|_| Status::INVALID_VALUE)?.0)
}

/// Gives the program its first reference.
pub fn hand_out(physical: Arc<Physical<Description>>) -> Handle {
    let handle = physical.description.handle;
    PHYSICAL.insert(handle, (physical, 1));
    handle
}
