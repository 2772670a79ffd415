//! The undo log of global memory: what each page held before its first write since the last
//! checkpoint. It is copy-on-write, done by the observer.

use std::collections::hash_map::Entry;
use std::ops::Range;

use ptxrun_machine::memory::{DeviceMemory, Overwritten};
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

pub const PAGE_BYTES: u64 = 4096;
/// The most buffers that are kept for reuse, since fresh memory costs more than the copy into it.
const MAX_SPARE_PAGES: usize = 1 << 14;

static ZEROS: [u8; PAGE_BYTES as usize] = [0; _];

/// The old contents of a page, as far as the device can address it. Zeros need only their length.
pub enum Page {
    Zeros(usize),
    Bytes(Vec<u8>),
}

/// Saved pages, by their first address.
pub type Pages = FxHashMap<u64, Page>;

/// The pages that have been saved in the present *epoch*, the time since the last checkpoint.
pub struct UndoLog<'a> {
    /// The size of the pages saved in this epoch that an earlier one had saved too. This is the
    /// cost that rarer checkpoints would have avoided.
    pub repeated_bytes: u64,
    memory: &'a DeviceMemory,
    pages: Pages,
    arena_start: u64,
    /// For each page of the arena, the last epoch that saved it, or 0.
    stamps: Vec<u32>,
    epoch: u32,
    spare: Vec<Vec<u8>>,
}

impl<'a> UndoLog<'a> {
    pub fn new(memory: &'a DeviceMemory) -> Self {
        let arena = memory.accessible();
        Self {
            repeated_bytes: 0,
            memory,
            pages: Pages::default(),
            arena_start: arena.start,
            stamps: vec![0; (arena.end - arena.start).div_ceil(PAGE_BYTES) as usize],
            epoch: 1,
            spare: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.pages.len() as u64 * PAGE_BYTES
    }

    /// Saves the page of a generic address. It must be called before the write.
    #[inline(always)]
    pub fn save(&mut self, address: u64) {
        match self.stamps.get_mut((address.wrapping_sub(self.arena_start) / PAGE_BYTES) as usize) {
            Some(stamp) if *stamp == self.epoch => {}
            Some(stamp) => {
                self.repeated_bytes +=
                    u64::from(std::mem::replace(stamp, self.epoch) != 0) * PAGE_BYTES;
                self.copy(address);
            }
            None if Space::resolve(address).0 != Space::Global => {}
            None => _ = self.copy(address),
        }
    }

    /// Saves the pages of writes that have already happened, by putting their old bytes back into
    /// the copies.
    pub fn save_afterwards(&mut self, writes: &[Overwritten]) {
        let mut fresh = Vec::new();
        for Overwritten { address, old } in writes {
            let later_pages = (address.next_multiple_of(PAGE_BYTES)..address + old.len() as u64)
                .step_by(PAGE_BYTES as usize);
            fresh.extend(
                [*address].into_iter().chain(later_pages).filter_map(|address| self.copy(address)),
            );
        }
        for page in fresh {
            let mut bytes = vec![0; (page.end - page.start) as usize];
            let _it_was_just_read = self.memory.read(page.start, &mut bytes);
            for Overwritten { address, old } in writes.iter().rev() {
                let both = page.start.max(*address)..page.end.min(address + old.len() as u64);
                both.for_each(|at| {
                    bytes[(at - page.start) as usize] = old[(at - address) as usize]
                });
            }
            self.pages.insert(page.start, Page::Bytes(bytes));
        }
    }

    /// Copies the page that holds an address, and returns its range, unless it was saved already.
    #[inline(never)]
    fn copy(&mut self, address: u64) -> Option<Range<u64>> {
        let arenas = [self.memory.accessible(), self.memory.constant_bank()];
        let home = arenas
            .into_iter()
            .find(|arena| arena.contains(&address))
            .or_else(|| self.memory.registration(address))?;
        let first = address / PAGE_BYTES * PAGE_BYTES;
        let page = first.max(home.start)..home.end.min(first + PAGE_BYTES);
        let Entry::Vacant(entry) = self.pages.entry(page.start) else { return None };
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.resize((page.end - page.start) as usize, 0);
        self.memory.read(page.start, &mut bytes).ok()?;
        if bytes == ZEROS[..bytes.len()] {
            entry.insert(Page::Zeros(bytes.len()));
            self.spare.push(bytes);
        } else {
            entry.insert(Page::Bytes(bytes));
        }
        Some(page)
    }

    /// Starts an epoch with these pages saved, and returns those of the epoch before.
    pub fn turn_over(&mut self, pages: Pages) -> Pages {
        self.epoch += 1;
        self.repeated_bytes = 0;
        std::mem::replace(&mut self.pages, pages)
    }

    /// Restores memory to the start of the epoch.
    pub fn undo(&self) {
        for (&address, page) in &self.pages {
            let bytes = match page {
                Page::Zeros(length) => &ZEROS[..*length],
                Page::Bytes(bytes) => bytes,
            };
            let _the_write_to_it_faulted_too = self.memory.write(address, bytes);
        }
    }

    /// Joins an epoch's pages to those of the one before it. The earlier contents win.
    pub fn merge(&mut self, earlier: &mut Pages, later: Pages) {
        for (address, page) in later {
            match (earlier.entry(address), page) {
                (Entry::Vacant(entry), page) => _ = entry.insert(page),
                (_, Page::Bytes(bytes)) if self.spare.len() < MAX_SPARE_PAGES => {
                    self.spare.push(bytes)
                }
                _ => {}
            }
        }
    }
}
