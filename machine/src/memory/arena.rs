//! One mapping that stays readable and writable for as long as it lives, and the allocations in it.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::MemoryError;
use super::allocator::Allocator;
use super::exports::Exports;

pub const PAGE_BYTES: u64 = 4 << 10;
pub(super) const HUGE_PAGE_BYTES: u64 = 2 << 20;

/// A freed allocation this large goes back to the system. Smaller ones are cheaper to keep for reuse.
const RELEASE_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub(super) struct Arena {
    mapping: Range<u64>,
    pub start: u64,
    high_water: AtomicU64,
    allocator: Mutex<Allocator>,
    exports: Mutex<Exports>,
}

impl Arena {
    /// It starts at `wish` if that is not 0 and the addresses are free.
    pub fn new(capacity: u64, wish: u64) -> Result<Self, MemoryError> {
        let length = capacity + HUGE_PAGE_BYTES + 2 * PAGE_BYTES;
        let hint = wish.saturating_sub(HUGE_PAGE_BYTES) as *mut c_void;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED`, the system takes only unused addresses.
        let mapped = unsafe { libc::mmap(hint, length as usize, protection, flags, -1, 0) };
        if mapped == libc::MAP_FAILED {
            return Err(MemoryError::Reserve(io::Error::last_os_error().kind()));
        }
        let mapping = mapped as u64..mapped as u64 + length;
        // SAFETY: this changes no byte. A core dump would otherwise walk every page of the arena.
        unsafe { advise(mapping.clone(), libc::MADV_DONTDUMP) };
        let start = (mapping.start + PAGE_BYTES).next_multiple_of(HUGE_PAGE_BYTES);
        // Never empty, so that a bounds test may subtract the size of an access from its length.
        let high_water = AtomicU64::new(start + PAGE_BYTES);
        let allocator = Mutex::new(Allocator::new(start, capacity));
        Ok(Self { mapping, start, high_water, allocator, exports: Mutex::default() })
    }

    pub fn prefer_huge_pages(&self) {
        // SAFETY: this changes no byte. A system without huge pages declines it.
        unsafe { advise(self.mapping.clone(), libc::MADV_HUGEPAGE) };
    }

    pub fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn used(&self) -> Range<u64> {
        self.start..self.high_water.load(Ordering::Acquire)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.mapping.end && self.mapping.start < range.end
    }

    pub fn allocate(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        let range = self.allocator().allocate(bytes, alignment).ok_or(MemoryError::OutOfMemory(bytes))?;
        self.high_water.fetch_max(self.start + range.end, Ordering::AcqRel);
        Ok(range.start)
    }

    pub fn free(&self, offset: u64) -> Option<()> {
        let mut allocator = self.allocator();
        let [range, gap] = allocator.free(offset)?;
        // SAFETY: the gap lies in this arena, and the lock keeps it from being reused.
        unsafe { self.exports().release(self.start, gap) };
        if range.end - range.start >= RELEASE_BYTES {
            let start = self.start + range.start.next_multiple_of(HUGE_PAGE_BYTES);
            let end = self.start + range.end / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
            // SAFETY: the pages lie inside the freed range, which the lock keeps from being reused, and
            // they stay mapped. If the system declines the advice, they merely stay resident.
            unsafe { advise(start..end, libc::MADV_DONTNEED) };
        }
        Some(())
    }

    pub fn is_exported(&self, offsets: Range<u64>) -> bool {
        self.exports().holds(&pages_of(offsets))
    }

    /// Returns the file that holds these bytes from now on, at the same offsets.
    pub fn export(&self, offsets: Range<u64>) -> io::Result<Arc<File>> {
        assert!(offsets.end <= self.used().end - self.start, "only allocations are exported");
        // SAFETY: the pages lie in this arena.
        unsafe { self.exports().add(self.start, &pages_of(offsets)) }
    }

    fn exports(&self) -> MutexGuard<'_, Exports> {
        self.exports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let Range { start, end } = self.mapping;
        // SAFETY: the mapping is this arena's own, and every access to it borrows the arena.
        unsafe { libc::munmap(start as *mut c_void, (end - start) as usize) };
    }
}

fn pages_of(bytes: Range<u64>) -> Range<u64> {
    bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES)
}

/// Maps a file from an offset on, or else private zeros, in place of some pages.
///
/// # Safety
/// The pages are a part of an arena, which so stays readable and writable.
pub(super) unsafe fn replace(pages: Range<u64>, source: Option<(&File, u64)>) -> io::Result<()> {
    let (flags, descriptor, offset) = match source {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset as i64),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
    };
    let flags = flags | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let length = (pages.end - pages.start) as usize;
    // SAFETY: the caller's promise.
    let mapped =
        unsafe { libc::mmap(pages.start as *mut c_void, length, protection, flags, descriptor, offset) };
    if mapped == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    for advice in [libc::MADV_DONTDUMP, libc::MADV_HUGEPAGE] {
        // SAFETY: this changes no byte. The pages around have the same advice, so private ones merge with them.
        unsafe { advise(pages.clone(), advice) };
    }
    Ok(())
}

/// # Safety
/// Nobody needs what the advice does away with.
pub(super) unsafe fn advise(range: Range<u64>, advice: i32) {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(range.start as *mut c_void, (range.end - range.start) as usize, advice) };
}
