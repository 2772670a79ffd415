//! Opaque handles. They are numbers and never reused, so a stale or invented one is an error.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::PROCESS;
use crate::types::Handle;
use crate::types::status::{Failure, Result};

/// The first handle lies above the numbers with a fixed meaning, such as the default streams.
pub const FIRST: Handle = 0x100;

/// Handles are aligned like the pointers that CUDA gives. PyTorch tells its own streams from others
/// by the lowest bit.
const SPACING: Handle = 16;

pub fn fresh() -> Handle {
    PROCESS.next_handle.fetch_add(SPACING, Relaxed)
}

pub struct Handles<T>(RwLock<FxHashMap<Handle, T>>);

impl<T: Clone> Handles<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn add(&self, value: T) -> Handle {
        let handle = fresh();
        self.insert(handle, value);
        handle
    }

    /// Adds a value under a handle that was made beforehand, or that is an address.
    pub fn insert(&self, handle: Handle, value: T) {
        self.0.write().insert(handle, value);
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        self.0.read().get(&handle).cloned().ok_or(Failure::INVALID_HANDLE)
    }

    pub fn update(&self, handle: Handle, change: impl FnOnce(&mut T)) -> Result {
        self.0.write().get_mut(&handle).map(change).ok_or(Failure::INVALID_HANDLE)
    }

    /// Returns the values in the order of their handles.
    pub fn values(&self) -> Vec<T> {
        let table = self.0.read();
        let mut handles: Vec<Handle> = table.keys().copied().collect();
        handles.sort_unstable();
        handles.iter().map(|handle| table[handle].clone()).collect()
    }

    pub fn remove(&self, handle: Handle) -> Result<T> {
        self.0.write().remove(&handle).ok_or(Failure::INVALID_HANDLE)
    }

    pub fn retain(&self, keep: impl Fn(&T) -> bool) {
        self.0.write().retain(|_, value| keep(value));
    }
}
