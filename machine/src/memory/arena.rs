//! One mapping that stays readable and writable for as long as it lives, and the allocations in it.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use super::MemoryError;
use super::allocator::Allocator;
use super::exports::Exports;
use super::holes::Holes;
use super::idle::IdlePages;

pub const PAGE_BYTES: u64 = 4 << 10;
pub(super) const HUGE_PAGE_BYTES: u64 = 2 << 20;

#[derive(Debug)]
pub(super) struct Arena {
    mapping: Range<u64>,
    pub start: u64,
    high_water: AtomicU64,
    books: Mutex<Books>,
    /// It has a lock of its own, so that no kernel waits while pages move.
    holes: RwLock<Holes>,
    /// The offset of the last allocation.
    last: AtomicU64,
}

#[derive(Debug)]
pub(super) struct Books {
    pub allocator: Allocator,
    exports: Exports,
    idle: IdlePages,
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
        let allocator = Allocator::new(start, capacity);
        let books = Mutex::new(Books { allocator, exports: Exports::default(), idle: IdlePages::default() });
        Ok(Self { mapping, start, high_water, books, holes: RwLock::default(), last: AtomicU64::new(0) })
    }

    pub fn prefer_huge_pages(&self) {
        // SAFETY: this changes no byte. A system without huge pages declines it.
        unsafe { advise(self.mapping.clone(), libc::MADV_HUGEPAGE) };
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn holes(&self) -> RwLockReadGuard<'_, Holes> {
        self.holes.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn last_offset(&self) -> u64 {
        self.last.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn used(&self) -> Range<u64> {
        self.start..self.high_water.load(Ordering::Acquire)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.mapping.end && self.mapping.start < range.end
    }

    pub fn allocate(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        let books = &mut *self.books();
        let block = books.allocator.allocate(bytes, alignment).ok_or(MemoryError::OutOfMemory(bytes))?;
        books.idle.allocated(&block);
        self.holes.write().unwrap_or_else(PoisonError::into_inner).allocated(&block);
        self.last.fetch_max(block.start, Ordering::Relaxed);
        self.high_water.fetch_max(self.start + block.end, Ordering::AcqRel);
        Ok(block.start)
    }

    pub fn free(&self, offset: u64) -> Option<()> {
        let books = &mut *self.books();
        let [block, gap] = books.allocator.free(offset)?;
        self.holes.write().unwrap_or_else(PoisonError::into_inner).freed(block.clone());
        self.last.store(books.allocator.last_start().unwrap_or(0), Ordering::Relaxed);
        let leaving = books.idle.freed(&block, &gap);
        // SAFETY: these ranges are unused parts of this arena, and the lock keeps them from being reused.
        unsafe {
            books.exports.release(self.start, gap);
            self.give_back(leaving);
        }
        Some(())
    }

    /// Gives the host all the pages that were kept for reuse.
    pub fn trim(&self) {
        let books = &mut *self.books();
        // SAFETY: idle pages are unused, and the lock keeps them so.
        unsafe { self.give_back(books.idle.trim()) };
    }

    /// # Safety
    /// Nothing is allocated in these pages.
    unsafe fn give_back(&self, leaving: Vec<Range<u64>>) {
        for pages in leaving {
            // SAFETY: the caller's promise, and the pages stay mapped. If the system declines the advice, they
            // merely stay resident.
            unsafe { advise(self.start + pages.start..self.start + pages.end, libc::MADV_DONTNEED) };
        }
    }

    pub fn is_exported(&self, offsets: Range<u64>) -> bool {
        self.books().exports.holds(&pages_of(offsets))
    }

    /// Returns the file that holds these bytes from now on, at the same offsets.
    pub fn export(&self, offsets: Range<u64>) -> io::Result<Arc<File>> {
        assert!(offsets.end <= self.used().end - self.start, "only allocations are exported");
        // SAFETY: the pages lie in this arena.
        unsafe { self.books().exports.add(self.start, &pages_of(offsets)) }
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
