//! Hands out ranges of offsets, best fit first, and merges neighbours as they come back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Every allocation starts at a multiple of this, and takes a multiple of it.
pub const GRANULE: u64 = 256;

#[derive(Debug, Default)]
pub struct Allocator {
    /// The address of offset 0. Alignment is that of addresses.
    origin: u64,
    /// The size that each allocation asked for, by its start.
    taken: BTreeMap<u64, u64>,
    gap_sizes: BTreeMap<u64, u64>,
    /// The same gaps, as size and start.
    gaps_by_size: BTreeSet<(u64, u64)>,
    available: u64,
}

fn footprint(bytes: u64) -> Option<u64> {
    bytes.max(1).checked_next_multiple_of(GRANULE)
}

impl Allocator {
    pub fn new(origin: u64, capacity: u64) -> Self {
        let mut allocator = Self { origin, ..Self::default() };
        allocator.add_gap(0..capacity);
        allocator
    }

    pub fn available(&self) -> u64 {
        self.available
    }

    /// Allocates, and returns the whole range that is set aside, which is `bytes` rounded up.
    pub fn allocate(&mut self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        self.allocate_from(0, bytes, alignment)
    }

    /// Allocates as [`Self::allocate`] does, but not below the offset `lowest`.
    pub fn allocate_from(&mut self, lowest: u64, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let size = footprint(bytes)?;
        let (gap, range) =
            self.gaps_by_size.range((size, 0)..).find_map(|&(gap_size, gap_start)| {
                let start = (self.origin + gap_start.max(lowest))
                    .checked_next_multiple_of(alignment.max(GRANULE))?
                    - self.origin;
                let end = start.checked_add(size)?;
                let gap_end = gap_start + gap_size;
                (end <= gap_end).then_some((gap_start..gap_end, start..end))
            })?;
        self.remove_gap(gap.start);
        self.add_gap(gap.start..range.start);
        self.add_gap(range.end..gap.end);
        self.taken.insert(range.start, bytes);
        Some(range)
    }

    /// Frees the allocation that starts here. Returns its range, and the gap that it is now a part
    /// of.
    pub fn free(&mut self, start: u64) -> Option<[Range<u64>; 2]> {
        let end = start + footprint(self.taken.remove(&start)?)?;
        let mut gap = start..end + self.remove_gap(end);
        if let Some((&before, &size)) = self.gap_sizes.range(..start).next_back()
            && before + size == start
        {
            gap.start -= self.remove_gap(before);
        }
        self.add_gap(gap.clone());
        Some([start..end, gap])
    }

    /// The bytes asked for by the allocation that holds this offset.
    pub fn containing(&self, offset: u64) -> Option<Range<u64>> {
        let (&start, &bytes) = self.taken.range(..=offset).next_back()?;
        (offset - start < bytes.max(1)).then_some(start..start + bytes)
    }

    pub fn last_start(&self) -> Option<u64> {
        self.taken.keys().next_back().copied()
    }

    fn add_gap(&mut self, gap: Range<u64>) {
        let size = gap.end - gap.start;
        if size > 0 {
            self.gap_sizes.insert(gap.start, size);
            self.gaps_by_size.insert((size, gap.start));
            self.available += size;
        }
    }

    /// Removes the gap that starts here, and returns its size, or 0 if there is none.
    fn remove_gap(&mut self, start: u64) -> u64 {
        let size = self.gap_sizes.remove(&start).unwrap_or(0);
        self.gaps_by_size.remove(&(size, start));
        self.available -= size;
        size
    }
}
