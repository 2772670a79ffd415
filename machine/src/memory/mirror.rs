//! The pages of an arena that the host can touch: shared ones, mapped at its addresses and in its
//! storage.
//!
//! They lie in one file, at their offsets in the arena, so that neighbours make one mapping. Freed
//! pages are only made inaccessible at first, which makes their reuse cheap. No page here holds any
//! of the device's own memory.

use std::fs::File;
use std::io;
use std::ops::Range;

use libc::{MAP_FIXED, MAP_PRIVATE, MAP_SHARED};
use rangemap::{RangeMap, RangeSet};

use super::file;
use super::system::{READ_WRITE, advise, close, duplicate, map, protect, replace, shifted};

/// The most runs of accessible pages. Each takes two of the 65,530 mappings that Linux lets a
/// process have.
const MAX_RUNS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Home {
    File,
    /// The pages lie in no file, because `ulimit -f` does not let the file hold them.
    Anonymous,
}

/// The host's view of an arena. All ranges are whole pages, as offsets into the arena.
#[derive(Debug)]
pub(super) struct Mirror {
    addresses: u64,
    storage: u64,
    file: Option<File>,
    homes: RangeMap<u64, Home>,
    shown: RangeSet<u64>,
}

fn common(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Mirror {
    /// # Safety
    /// These are the starts of an arena that outlives the mirror, and only pages of that arena are
    /// ever passed.
    pub unsafe fn new(addresses: u64, storage: u64) -> Self {
        Self { addresses, storage, file: None, homes: RangeMap::new(), shown: RangeSet::new() }
    }

    /// Makes the pages of a new allocation accessible. Their contents are arbitrary.
    pub fn show(&mut self, pages: &Range<u64>) -> io::Result<()> {
        for gap in Vec::from_iter(self.homes.gaps(pages)) {
            self.share(gap)?;
        }
        // SAFETY: the promise of `new`.
        unsafe { protect(shifted(pages, self.addresses), READ_WRITE) }?;
        self.shown.insert(pages.clone());
        Ok(())
    }

    fn share(&mut self, pages: Range<u64>) -> io::Result<()> {
        self.file = self.file.take().or_else(|| file::create(0).ok());
        let source = self.file.as_ref().filter(|file| file::grow(file, pages.end).is_ok());
        let source = source.map(|file| (file, pages.start));
        let addresses = shifted(&pages, self.addresses);
        // SAFETY: the promise of `new`. The storage stays readable and writable.
        unsafe {
            let stored =
                map(shifted(&pages, self.storage), READ_WRITE, MAP_SHARED | MAP_FIXED, source)?;
            match source {
                Some(_) => {
                    map(addresses.clone(), READ_WRITE, MAP_SHARED | MAP_FIXED, source).map(drop)
                }
                None => duplicate(stored, addresses.clone()),
            }?;
            advise(addresses, libc::MADV_DONTFORK);
        }
        self.homes.insert(pages, if source.is_some() { Home::File } else { Home::Anonymous });
        Ok(())
    }

    /// Makes pages inaccessible, except where that would use up the process's mappings.
    pub fn hide(&mut self, pages: &Range<u64>) {
        for run in Vec::from_iter(self.shown.overlapping(pages).cloned()) {
            let part = common(&run, pages);
            let splits = run.start < part.start && part.end < run.end;
            // SAFETY: the promise of `new`.
            let conceal = || unsafe { protect(shifted(&part, self.addresses), libc::PROT_NONE) };
            if (!splits || self.shown.len() < MAX_RUNS) && conceal().is_ok() {
                self.shown.remove(part);
            }
        }
    }

    /// Makes unused pages private zeros again.
    pub fn release(&mut self, pages: &Range<u64>) -> io::Result<()> {
        for part in Vec::from_iter(self.homes.overlapping(pages).map(|(run, _)| common(run, pages)))
        {
            // SAFETY: the promise of `new`.
            unsafe {
                close(shifted(&part, self.addresses))?;
                self.shown.remove(part.clone());
                self.forget(&part);
                replace(shifted(&part, self.storage), None)?;
            }
        }
        Ok(())
    }

    /// Moves the host's view of pages, if it has one, after their storage has moved to another
    /// file.
    pub fn follow(&mut self, pages: &Range<u64>) -> io::Result<()> {
        if self.homes.overlaps(pages) {
            // SAFETY: the promise of `new`.
            unsafe { duplicate(self.storage + pages.start, shifted(pages, self.addresses)) }?;
            self.forget(pages);
        }
        Ok(())
    }

    fn forget(&mut self, pages: &Range<u64>) {
        self.homes.remove(pages.clone());
        let _they_merely_stay_resident = self.file.as_ref().map(|file| file::clear(file, pages));
    }

    /// Gives a child of `fork` the pages in a way that keeps its writes from its parent. It
    /// allocates nothing.
    pub fn enter_child(&mut self) {
        let Some(file) = self.file.take() else { return };
        for (run, _) in self.homes.iter().filter(|(_, home)| **home == Home::File) {
            for pages in self.shown.overlapping(run).map(|shown| common(shown, run)) {
                let source = Some((&file, pages.start));
                // SAFETY: the promise of `new`.
                let _the_child_faults_on_them = unsafe {
                    map(
                        shifted(&pages, self.addresses),
                        READ_WRITE,
                        MAP_PRIVATE | MAP_FIXED,
                        source,
                    )
                };
            }
        }
    }
}
