//! The system calls that change what lies at a range of addresses.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::arena::{HUGE_PAGE_BYTES, PAGE_BYTES};

pub(super) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Addresses that are unmapped when this is dropped.
#[derive(Debug)]
pub(super) struct Reservation {
    pub whole: Range<u64>,
    /// The first usable address. It is on a huge page, and there is at least a spare page on each
    /// side of the size that was asked for.
    pub start: u64,
}

impl Reservation {
    /// Reserves addresses. They start at `wish` if that is not 0 and they are free.
    pub fn new(bytes: u64, protection: i32, wish: u64) -> io::Result<Self> {
        let length = bytes + HUGE_PAGE_BYTES + 2 * PAGE_BYTES;
        let hint = wish.saturating_sub(HUGE_PAGE_BYTES);
        // SAFETY: without `MAP_FIXED`, the system takes only unused addresses.
        let first = unsafe { map(hint..hint + length, protection, libc::MAP_PRIVATE, None) }?;
        Ok(Self {
            whole: first..first + length,
            start: (first + PAGE_BYTES).next_multiple_of(HUGE_PAGE_BYTES),
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the mapping is this reservation's own, and every access to it borrows its owner.
        unsafe { libc::munmap(self.whole.start as *mut c_void, length(&self.whole)) };
    }
}

fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

fn address_or_error(mapped: *mut c_void) -> io::Result<u64> {
    if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(mapped as u64) }
}

/// Maps a file from an offset on, or else zeros, and leaves them out of core dumps.
///
/// # Safety
/// With `MAP_FIXED`, the pages are the caller's to replace.
pub(super) unsafe fn map(
    pages: Range<u64>,
    protection: i32,
    flags: i32,
    source: Option<(&File, u64)>,
) -> io::Result<u64> {
    let (flags, descriptor, offset) = match source {
        Some((file, offset)) => (flags | libc::MAP_NORESERVE, file.as_raw_fd(), offset as i64),
        None => (flags | libc::MAP_NORESERVE | libc::MAP_ANONYMOUS, -1, 0),
    };
    let wish = pages.start as *mut c_void;
    // SAFETY: the caller's promise.
    let first = address_or_error(unsafe {
        libc::mmap(wish, length(&pages), protection, flags, descriptor, offset)
    })?;
    // SAFETY: this changes no byte. A core dump would otherwise walk every page of an arena.
    unsafe { advise(first..first + length(&pages) as u64, libc::MADV_DONTDUMP) };
    Ok(first)
}

/// Maps a file from an offset on, or else private zeros, in place of some pages.
///
/// # Safety
/// The pages are a part of an arena's storage, which so stays readable and writable.
pub(super) unsafe fn replace(pages: Range<u64>, source: Option<(&File, u64)>) -> io::Result<()> {
    let sharing = if source.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
    // SAFETY: the caller's promise. The advice changes no byte, and lets private pages merge with
    // those around.
    unsafe {
        map(pages.clone(), READ_WRITE, sharing | libc::MAP_FIXED, source)?;
        advise(pages, libc::MADV_HUGEPAGE);
    }
    Ok(())
}

/// Makes the pages inaccessible, and lets go of what was mapped there.
///
/// # Safety
/// The pages are a part of an arena's addresses.
pub(super) unsafe fn close(pages: Range<u64>) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { map(pages, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_FIXED, None) }.map(drop)
}

/// Maps the shared pages from `source` on once more, in place of others.
///
/// # Safety
/// Those others are the caller's to replace.
pub(super) unsafe fn duplicate(source: u64, pages: Range<u64>) -> io::Result<()> {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    let target = pages.start as *mut c_void;
    // SAFETY: the caller's promise. An old size of 0 leaves the source as it is.
    address_or_error(unsafe {
        libc::mremap(source as *mut c_void, 0, length(&pages), flags, target)
    })
    .map(drop)
}

/// # Safety
/// The pages are a part of an arena's addresses, through which the library itself reaches nothing.
pub(super) unsafe fn protect(pages: Range<u64>, protection: i32) -> io::Result<()> {
    // SAFETY: the caller's promise.
    let status = unsafe { libc::mprotect(pages.start as *mut c_void, length(&pages), protection) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// # Safety
/// Nobody needs what the advice does away with.
pub(super) unsafe fn advise(range: Range<u64>, advice: i32) {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(range.start as *mut c_void, length(&range), advice) };
}

pub(super) fn shifted(offsets: &Range<u64>, origin: u64) -> Range<u64> {
    origin + offsets.start..origin + offsets.end
}
