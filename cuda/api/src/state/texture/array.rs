//! The arrays and mipmapped arrays behind handles.

use std::sync::Arc;

use ptxrun_runtime::Device;
use ptxrun_runtime::texture::Array;

use crate::state::handles::Handles;
use crate::types::Handle;
use crate::types::status::{Result, Status};

#[derive(Clone)]
pub struct Entry {
    pub array: Arc<Array>,
    /// The handles of a mipmapped array's levels.
    pub levels: Arc<[Handle]>,
    /// It is freed only with its mipmapped array.
    pub is_level: bool,
}

pub static ARRAYS: Handles<Entry> = Handles::new();

pub fn entry(handle: Handle, is_mipmapped: bool) -> Result<Entry> {
    let entry = ARRAYS.get(handle)?;
    if entry.array.image.is_mipmapped == is_mipmapped {
        Ok(entry)
    } else {
        Err(Status::INVALID_HANDLE)
    }
}

pub fn plain(handle: Handle) -> Result<Arc<Array>> {
    Ok(entry(handle, false)?.array)
}

pub fn mipmapped(handle: Handle) -> Result<Arc<Array>> {
    Ok(entry(handle, true)?.array)
}

pub fn forget_freed(device: &Device) {
    ARRAYS.retain(|entry| {
        let allocation = entry.array.allocation;
        device.memory().find(allocation.start).is_some_and(|found| found.id == allocation.id)
    });
}
