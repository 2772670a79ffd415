//! Pages that can be mapped at any number of reserved addresses, and pages of other processes.

use std::ffi::c_void;
use std::fs::File;
use std::sync::Arc;

use super::arena::{advise, replace};
use super::{DeviceMemory, MemoryError};

/// Counts against the device's capacity until it is dropped. Its mappings keep their contents after that.
#[derive(Debug)]
pub struct Pages {
    memory: Arc<DeviceMemory>,
    home: Home,
    bytes: u64,
}

#[derive(Debug)]
enum Home {
    /// A shared mapping of them all, which others are duplicates of. It takes no descriptor.
    Mapping(u64),
    /// The start of a file.
    File(File),
}

impl Pages {
    /// They are the start of `file` if there is one, and otherwise zeros.
    pub fn new(memory: &Arc<DeviceMemory>, bytes: u64, file: Option<File>) -> Result<Self, MemoryError> {
        if bytes > memory.available() {
            return Err(MemoryError::OutOfMemory(bytes));
        }
        let home =
            file.map_or_else(|| map_shared_zeros(bytes).map(Home::Mapping), |it| Ok(Home::File(it)))?;
        memory.set_aside(bytes as i64);
        Ok(Self { memory: Arc::clone(memory), home, bytes })
    }

    pub fn file(&self) -> Option<&File> {
        if let Home::File(file) = &self.home { Some(file) } else { None }
    }

    /// Maps the first `bytes` over reserved addresses.
    pub fn map(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.memory.require_global(address, bytes)?;
        if bytes > self.bytes {
            return Err(MemoryError::BadRange { address, bytes });
        }
        let home = match &self.home {
            Home::File(file) => return self.memory.map_file(address, bytes, file, 0),
            Home::Mapping(home) => *home as *mut c_void,
        };
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: an old size of 0 duplicates the mapping. It replaces a part of the arena, which so stays
        // readable and writable.
        let mapped = unsafe { libc::mremap(home, 0, bytes as usize, flags, address as *mut c_void) };
        if mapped == libc::MAP_FAILED { Err(MemoryError::OutOfMemory(bytes)) } else { Ok(()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Home::Mapping(home) = self.home {
            // SAFETY: nothing but `map` uses this mapping.
            unsafe { libc::munmap(home as *mut c_void, self.bytes as usize) };
        }
        self.memory.set_aside(-(self.bytes as i64));
    }
}

impl DeviceMemory {
    /// Maps whole pages of a file over reserved addresses.
    pub fn map_file(&self, address: u64, bytes: u64, file: &File, offset: u64) -> Result<(), MemoryError> {
        self.remap(address, bytes, Some((file, offset)))
    }

    /// Puts private zeros back in place of mapped pages.
    pub fn unmap(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.remap(address, bytes, None)
    }

    fn remap(&self, address: u64, bytes: u64, source: Option<(&File, u64)>) -> Result<(), MemoryError> {
        self.require_global(address, bytes)?;
        // SAFETY: the range is a part of the arena.
        unsafe { replace(address..address + bytes, source) }.map_err(|_| MemoryError::OutOfMemory(bytes))
    }

    fn require_global(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        let arena = self.accessible();
        let is_inside = arena.contains(&address) && bytes <= arena.end - address;
        if is_inside { Ok(()) } else { Err(MemoryError::BadRange { address, bytes }) }
    }
}

fn map_shared_zeros(bytes: u64) -> Result<u64, MemoryError> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the system picks an unused address.
    let mapped = unsafe { libc::mmap(std::ptr::null_mut(), bytes as usize, protection, flags, -1, 0) };
    if mapped == libc::MAP_FAILED {
        return Err(MemoryError::OutOfMemory(bytes));
    }
    // SAFETY: this changes no byte.
    unsafe { advise(mapped as u64..mapped as u64 + bytes, libc::MADV_DONTDUMP) };
    Ok(mapped as u64)
}
