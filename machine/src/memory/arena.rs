//! A range of addresses, the allocations in it, and the storage of their bytes.
//!
//! Programs see the addresses, which the host cannot touch unless an allocation is meant for it.
//! The bytes lie at the same offsets in a second range, which stays readable and writable for as
//! long as the arena lives.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use super::MemoryError;
use super::allocator::Allocator;
use super::exports::Exports;
use super::holes::{Holes, LARGE_BYTES};
use super::idle::IdlePages;
use super::mirror::Mirror;
use super::slabs::Slabs;
use super::system::{READ_WRITE, Reservation, advise, shifted};

pub const PAGE_BYTES: u64 = 4 << 10;
pub(super) const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// Large blocks lie above this, so that a small allocation does not bring the start of a freed one
/// back.
const ROOM_FOR_SMALL_BLOCKS: u64 = 4 << 20;

#[derive(Debug)]
pub(super) struct Arena {
    addresses: Reservation,
    storage: Reservation,
    pub start: u64,
    high_water: AtomicU64,
    books: Mutex<Books>,
    /// The large freed blocks. They have a lock of their own, so that no kernel waits while pages
    /// move.
    holes: RwLock<Holes>,
    /// The offset of the last allocation.
    last: AtomicU64,
}

#[derive(Debug)]
pub(super) struct Books {
    pub allocator: Allocator,
    pub mirror: Mirror,
    slabs: Slabs,
    exports: Exports,
    idle: IdlePages,
}

impl Arena {
    /// Reserves an arena. It starts at `wish` if that is not 0 and the addresses are free.
    pub fn new(capacity: u64, wish: u64) -> Result<Self, MemoryError> {
        let reserve = |protection, wish| {
            Reservation::new(capacity, protection, wish)
                .map_err(|error| MemoryError::Reserve(error.kind()))
        };
        let addresses = reserve(libc::PROT_NONE, wish)?;
        let storage = reserve(READ_WRITE, 0)?;
        let start = addresses.start;
        let books = Mutex::new(Books {
            allocator: Allocator::new(start, capacity),
            // SAFETY: the arena owns both ranges, and passes only what its allocator hands out.
            mirror: unsafe { Mirror::new(start, storage.start) },
            slabs: Slabs::default(),
            exports: Exports::default(),
            idle: IdlePages::default(),
        });
        // The used range is never empty, so that a bounds test may subtract the size of an access
        // from its length.
        let high_water = AtomicU64::new(start + PAGE_BYTES);
        Ok(Self {
            addresses,
            storage,
            start,
            high_water,
            books,
            holes: RwLock::default(),
            last: AtomicU64::new(0),
        })
    }

    pub fn prefer_huge_pages(&self) {
        // SAFETY: this changes no byte. A system without huge pages declines it.
        unsafe { advise(self.storage.whole.clone(), libc::MADV_HUGEPAGE) };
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

    /// Where the byte with this address is kept.
    #[inline]
    pub fn stored(&self, address: u64) -> u64 {
        self.storage.start + (address - self.start)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        [&self.addresses.whole, &self.storage.whole]
            .iter()
            .any(|own| range.start < own.end && own.start < range.end)
    }

    /// Allocates memory that the host cannot touch.
    pub fn allocate(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        let books = &mut *self.books();
        let block = self.take(books, bytes, alignment).ok_or(MemoryError::OutOfMemory(bytes))?;
        if books.mirror.release(&pages_of(block.clone())).is_err() {
            self.put_back(books, block.start);
            return Err(MemoryError::OutOfMemory(bytes));
        }
        Ok(block.start)
    }

    /// Allocates whole pages that the host can touch too.
    pub fn allocate_for_host(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        let size = bytes.max(1).next_multiple_of(PAGE_BYTES);
        let alignment = alignment.max(PAGE_BYTES);
        let mut books = self.books();
        let pages = match size {
            LARGE_BYTES.. => self.take(&mut books, size, alignment),
            _ => self.take_piece(&mut books, size, alignment),
        };
        let pages = pages.ok_or(MemoryError::OutOfMemory(bytes))?;
        if books.mirror.show(&pages).is_err() {
            drop(books);
            self.free(pages.start);
            return Err(MemoryError::OutOfMemory(bytes));
        }
        Ok(pages.start)
    }

    fn take_piece(&self, books: &mut Books, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        books.slabs.allocate(bytes, alignment).or_else(|| {
            let sizes = [books.slabs.next_size(bytes), bytes];
            let slab = sizes.into_iter().find_map(|size| self.take(books, size, alignment))?;
            books.slabs.add(self.start, slab);
            books.slabs.allocate(bytes, alignment)
        })
    }

    fn take(&self, books: &mut Books, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let lowest = if bytes >= LARGE_BYTES { ROOM_FOR_SMALL_BLOCKS } else { 0 };
        let block = books.allocator.allocate_from(lowest, bytes, alignment);
        let block = block.or_else(|| books.allocator.allocate(bytes, alignment))?;
        books.idle.allocated(&block);
        self.holes.write().unwrap_or_else(PoisonError::into_inner).allocated(&block);
        self.last.fetch_max(block.start, Ordering::Relaxed);
        self.high_water.fetch_max(self.start + block.end, Ordering::AcqRel);
        Some(block)
    }

    pub fn free(&self, offset: u64) -> Option<()> {
        let books = &mut *self.books();
        let Some(slab) = books.slabs.holding(offset) else { return self.put_back(books, offset) };
        let (piece, is_last) = books.slabs.free(slab, offset)?;
        if is_last {
            return self.put_back(books, slab);
        }
        books.mirror.hide(&piece);
        // SAFETY: the piece is an unused part of this arena, and the lock keeps it from being
        // reused.
        unsafe { books.exports.release(self.storage.start, piece) };
        Some(())
    }

    fn put_back(&self, books: &mut Books, offset: u64) -> Option<()> {
        let [block, gap] = books.allocator.free(offset)?;
        books.mirror.hide(&block);
        self.holes.write().unwrap_or_else(PoisonError::into_inner).freed(block.clone());
        self.last.store(books.allocator.last_start().unwrap_or(0), Ordering::Relaxed);
        let leaving = books.idle.freed(&block, &gap);
        // SAFETY: these ranges are unused parts of this arena, and the lock keeps them from being
        // reused.
        unsafe {
            books.exports.release(self.storage.start, gap);
            self.give_back(books, leaving);
        }
        Some(())
    }

    /// Gives the host all the pages that were kept for reuse.
    pub fn trim(&self) {
        let books = &mut *self.books();
        let leaving = books.idle.trim();
        // SAFETY: idle pages are unused, and the lock keeps them so.
        unsafe { self.give_back(books, leaving) };
    }

    /// # Safety
    /// Nothing is allocated in these pages.
    unsafe fn give_back(&self, books: &mut Books, leaving: Vec<Range<u64>>) {
        for pages in leaving {
            let _they_merely_stay_resident = books.mirror.release(&pages);
            // SAFETY: the caller's promise, and the pages stay mapped.
            unsafe { advise(shifted(&pages, self.storage.start), libc::MADV_DONTNEED) };
        }
    }

    pub fn is_exported(&self, offsets: Range<u64>) -> bool {
        self.books().exports.holds(&pages_of(offsets))
    }

    /// Returns the file that holds these bytes from now on, at the same offsets.
    pub fn export(&self, offsets: Range<u64>) -> io::Result<Arc<File>> {
        assert!(offsets.end <= self.used().end - self.start, "only allocations are exported");
        let books = &mut *self.books();
        let pages = pages_of(offsets);
        // SAFETY: the pages lie in this arena.
        let file = unsafe { books.exports.add(self.storage.start, &pages) }?;
        books.mirror.follow(&pages).map(|()| file)
    }
}

pub(super) fn pages_of(bytes: Range<u64>) -> Range<u64> {
    bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES)
}
