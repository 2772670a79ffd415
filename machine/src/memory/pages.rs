//! Pages that can be mapped at any number of reserved addresses, and pages of other processes.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::system::{READ_WRITE, close, duplicate, map, protect, replace};
use super::{DeviceMemory, MemoryError};

/// Physical memory that can be mapped. It counts against the device's capacity until it is dropped,
/// and its mappings keep their contents after that.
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
    /// Makes pages that are the start of `file` if there is one, and otherwise zeros.
    pub fn new(
        memory: &Arc<DeviceMemory>,
        bytes: u64,
        file: Option<File>,
    ) -> Result<Self, MemoryError> {
        if bytes > memory.available() {
            return Err(MemoryError::OutOfMemory(bytes));
        }
        let home = file
            .map_or_else(|| map_shared_zeros(bytes).map(Home::Mapping), |it| Ok(Home::File(it)))?;
        memory.set_aside(bytes as i64);
        Ok(Self { memory: Arc::clone(memory), home, bytes })
    }

    pub fn file(&self) -> Option<&File> {
        if let Home::File(file) = &self.home { Some(file) } else { None }
    }

    /// Maps the first `bytes` over reserved addresses.
    pub fn map(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        let storage = self.memory.storage_of(address, bytes)?;
        if bytes > self.bytes {
            return Err(MemoryError::BadRange { address, bytes });
        }
        match &self.home {
            Home::File(file) => self.memory.map_file(address, bytes, file, 0),
            Home::Mapping(home) => {
                // SAFETY: it replaces a part of the arena's storage, which so stays readable and
                // writable.
                unsafe { duplicate(*home, storage) }.map_err(|_| MemoryError::OutOfMemory(bytes))
            }
        }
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
    pub fn map_file(
        &self,
        address: u64,
        bytes: u64,
        file: &File,
        offset: u64,
    ) -> Result<(), MemoryError> {
        self.remap(address, bytes, Some((file, offset)))
    }

    /// Lets the host touch pages that are mapped over reserved addresses, or only read them.
    pub fn show_mapping(
        &self,
        address: u64,
        bytes: u64,
        writable: bool,
    ) -> Result<(), MemoryError> {
        let storage = self.storage_of(address, bytes)?;
        let pages = address..address + bytes;
        let protection = if writable { READ_WRITE } else { libc::PROT_READ };
        // SAFETY: the range is a part of the arena's addresses.
        unsafe { duplicate(storage.start, pages.clone()).and_then(|()| protect(pages, protection)) }
            .map_err(|_| MemoryError::OutOfMemory(bytes))
    }

    pub fn hide_mapping(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.storage_of(address, bytes)?;
        // SAFETY: the range is a part of the arena's addresses.
        unsafe { close(address..address + bytes) }.map_err(|_| MemoryError::OutOfMemory(bytes))
    }

    /// Puts private zeros back in place of mapped pages.
    pub fn unmap(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.hide_mapping(address, bytes)?;
        self.remap(address, bytes, None)
    }

    fn remap(
        &self,
        address: u64,
        bytes: u64,
        source: Option<(&File, u64)>,
    ) -> Result<(), MemoryError> {
        let storage = self.storage_of(address, bytes)?;
        // SAFETY: the range is a part of the arena's storage.
        unsafe { replace(storage, source) }.map_err(|_| MemoryError::OutOfMemory(bytes))
    }

    fn storage_of(&self, address: u64, bytes: u64) -> Result<Range<u64>, MemoryError> {
        let arena = self.accessible();
        if !arena.contains(&address) || bytes > arena.end - address {
            return Err(MemoryError::BadRange { address, bytes });
        }
        let start = self.global_storage() as u64 + (address - arena.start);
        Ok(start..start + bytes)
    }
}

fn map_shared_zeros(bytes: u64) -> Result<u64, MemoryError> {
    // SAFETY: the system picks an unused address.
    unsafe { map(0..bytes, READ_WRITE, libc::MAP_SHARED, None) }
        .map_err(|_| MemoryError::OutOfMemory(bytes))
}
