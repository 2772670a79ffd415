//! Pages that can be mapped at any number of reserved addresses.

use std::ffi::c_void;
use std::sync::Arc;

use super::arena::advise;
use super::{DeviceMemory, MemoryError};

/// Counts against the device's capacity until it is dropped. Its mappings keep their contents after that.
#[derive(Debug)]
pub struct Pages {
    memory: Arc<DeviceMemory>,
    /// A shared mapping of them all, which others are duplicates of.
    home: usize,
    bytes: u64,
}

impl Pages {
    pub fn new(memory: &Arc<DeviceMemory>, bytes: u64) -> Result<Self, MemoryError> {
        if bytes > memory.available() {
            return Err(MemoryError::OutOfMemory(bytes));
        }
        // SAFETY: the system picks an unused address.
        let home = unsafe { map_zeros(0, bytes, libc::MAP_SHARED) }?;
        memory.set_aside(bytes as i64);
        Ok(Self { memory: Arc::clone(memory), home, bytes })
    }

    /// Maps the first `bytes` over reserved addresses.
    pub fn map(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.memory.require_global(address, bytes)?;
        if bytes > self.bytes {
            return Err(MemoryError::BadRange { address, bytes });
        }
        let (home, flags) = (self.home as *mut c_void, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: an old size of 0 duplicates the mapping. It replaces a part of the arena, which so stays
        // readable and writable.
        let mapped = unsafe { libc::mremap(home, 0, bytes as usize, flags, address as *mut c_void) };
        if mapped == libc::MAP_FAILED { Err(MemoryError::OutOfMemory(bytes)) } else { Ok(()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: nothing but `map` uses this mapping.
        unsafe { libc::munmap(self.home as *mut c_void, self.bytes as usize) };
        self.memory.set_aside(-(self.bytes as i64));
    }
}

impl DeviceMemory {
    /// Puts private zeros back in place of mapped pages.
    pub fn unmap(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.require_global(address, bytes)?;
        // SAFETY: this replaces a part of the arena, which so stays readable and writable.
        unsafe { map_zeros(address, bytes, libc::MAP_PRIVATE | libc::MAP_FIXED) }.map(drop)
    }

    fn require_global(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        let arena = self.accessible();
        let is_inside = arena.contains(&address) && bytes <= arena.end - address;
        if is_inside { Ok(()) } else { Err(MemoryError::BadRange { address, bytes }) }
    }
}

/// # Safety
/// With `MAP_FIXED`, what the range held may be discarded.
unsafe fn map_zeros(address: u64, bytes: u64, flags: i32) -> Result<usize, MemoryError> {
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, flags | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
    // SAFETY: the caller's promise.
    let mapped = unsafe { libc::mmap(address as *mut c_void, bytes as usize, protection, flags, -1, 0) };
    if mapped == libc::MAP_FAILED {
        return Err(MemoryError::OutOfMemory(bytes));
    }
    // SAFETY: this changes no byte.
    unsafe { advise(mapped as u64..mapped as u64 + bytes, libc::MADV_DONTDUMP) };
    Ok(mapped as usize)
}
