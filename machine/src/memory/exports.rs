//! The pages of an arena that other processes can map.
//!
//! They lie in one file, at their offsets in the arena. So any number of exports take one
//! descriptor, and small allocations can share a page. A page is private again once no allocation
//! touches it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rangemap::RangeSet;

use super::arena::{HUGE_PAGE_BYTES, PAGE_BYTES};
use super::file;
use super::system::replace;

#[derive(Debug, Default)]
pub(super) struct Exports {
    file: Option<Arc<File>>,
    pages: RangeSet<u64>,
}

impl Exports {
    pub fn holds(&self, pages: &Range<u64>) -> bool {
        self.pages.gaps(pages).next().is_none()
    }

    /// Moves pages into the file, with their contents. A write to them meanwhile may be lost.
    ///
    /// # Safety
    /// The pages are offsets into an arena whose storage starts at `origin`.
    pub unsafe fn add(&mut self, origin: u64, pages: &Range<u64>) -> io::Result<Arc<File>> {
        let file = self.file.clone().map_or_else(|| file::create(0).map(Arc::new), Ok)?;
        self.file = Some(Arc::clone(&file));
        file::grow(&file, pages.end)?;
        for gap in Vec::from_iter(self.pages.gaps(pages)) {
            // An importer that has outstayed a freed allocation may have written here.
            file::clear(&file, &gap)?;
            // The pages move piece by piece, so that a large allocation is never held twice.
            for start in gap.clone().step_by(HUGE_PAGE_BYTES as usize) {
                let piece = start..gap.end.min(start + HUGE_PAGE_BYTES);
                let length = (piece.end - start) as usize;
                // SAFETY: the caller's promise, and the storage is readable throughout.
                let bytes =
                    unsafe { std::slice::from_raw_parts((origin + start) as *const u8, length) };
                // Memory that was never touched stays so.
                if bytes.chunks(PAGE_BYTES as usize).any(|page| page != [0; PAGE_BYTES as usize]) {
                    file.write_all_at(bytes, start)?;
                }
                // SAFETY: the file now holds the same bytes.
                unsafe { replace(origin + start..origin + piece.end, Some((&file, start))) }?;
                self.pages.insert(piece);
            }
        }
        Ok(file)
    }

    /// Gives the exported pages in this range back to the host.
    ///
    /// # Safety
    /// As for [`Self::add`], and nothing is allocated in the range.
    pub unsafe fn release(&mut self, origin: u64, unused: Range<u64>) {
        let whole = unused.start.next_multiple_of(PAGE_BYTES)..unused.end / PAGE_BYTES * PAGE_BYTES;
        let Some(file) = self.file.as_ref().filter(|_| !whole.is_empty()) else { return };
        for pages in Vec::from_iter(self.pages.overlapping(&whole).cloned()) {
            let pages = pages.start.max(whole.start)..pages.end.min(whole.end);
            // SAFETY: the caller's promise. Pages that the host will not replace serve as well as
            // they are.
            if unsafe { replace(origin + pages.start..origin + pages.end, None) }.is_ok() {
                let _they_merely_stay_resident = file::clear(file, &pages);
                self.pages.remove(pages);
            }
        }
    }
}
