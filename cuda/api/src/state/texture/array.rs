//! The arrays and mipmapped arrays behind handles.

use std::sync::Arc;

use ptxrun_runtime::texture::Array;

use crate::state::owned;
use crate::types::Handle;
use crate::types::status::{Failure, Result};

#[derive(Clone)]
pub struct ArrayEntry {
    pub array: Arc<Array>,
    /// The handles of a mipmapped array's levels.
    pub levels: Arc<[Handle]>,
    /// Whether this is a level of a mipmapped array, and so is freed only with that.
    pub is_level: bool,
}

pub fn entry(handle: Handle, is_mipmapped: bool) -> Result<ArrayEntry> {
    let entry = owned::read(handle, |entry: &ArrayEntry, _| entry.clone())?;
    if entry.array.image.is_mipmapped == is_mipmapped {
        Ok(entry)
    } else {
        Err(Failure::INVALID_HANDLE)
    }
}

pub fn plain(handle: Handle) -> Result<Arc<Array>> {
    Ok(entry(handle, false)?.array)
}

pub fn mipmapped(handle: Handle) -> Result<Arc<Array>> {
    Ok(entry(handle, true)?.array)
}
