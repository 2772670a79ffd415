//! Decides which unused huge pages go back to the host.
//!
//! Fresh pages must be zeroed, which would make a loop that allocates and frees a buffer slow. So a
//! few are kept, and more once a program has come back for what was given away.

use std::ops::Range;

use rangemap::RangeSet;

use super::arena::HUGE_PAGE_BYTES;

const FIRST_ALLOWANCE: u64 = 16 << 20;
const MAX_ALLOWANCE: u64 = 512 << 20;

#[derive(Debug, Default)]
pub(super) struct IdlePages {
    kept: RangeSet<u64>,
    kept_bytes: u64,
    released: RangeSet<u64>,
    /// How much of what was released has been allocated again.
    missed_bytes: u64,
}

fn huge_pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES..bytes.end.next_multiple_of(HUGE_PAGE_BYTES)
}

/// Returns how many bytes of the range the set had.
fn remove(set: &mut RangeSet<u64>, range: Range<u64>) -> u64 {
    let bytes =
        set.overlapping(&range).map(|it| it.end.min(range.end) - it.start.max(range.start)).sum();
    set.remove(range);
    bytes
}

impl IdlePages {
    pub fn allocated(&mut self, block: &Range<u64>) {
        self.kept_bytes -= remove(&mut self.kept, huge_pages_of(block));
        self.missed_bytes += remove(&mut self.released, huge_pages_of(block));
    }

    /// Returns the pages to release. `gap` is the unused range that the block is now a part of.
    pub fn freed(&mut self, block: &Range<u64>, gap: &Range<u64>) -> Vec<Range<u64>> {
        let touched = huge_pages_of(block);
        let start = touched.start.max(gap.start.next_multiple_of(HUGE_PAGE_BYTES));
        let end = touched.end.min(gap.end / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
        if start >= end {
            return Vec::new();
        }
        if end - start > MAX_ALLOWANCE {
            return Vec::from_iter(std::iter::once(start..end));
        }
        self.kept.insert(start..end);
        self.kept_bytes += end - start;
        self.shrink_to(MAX_ALLOWANCE.min(FIRST_ALLOWANCE + self.missed_bytes))
    }

    /// Returns all that is kept, and forgets what the program has needed.
    pub fn trim(&mut self) -> Vec<Range<u64>> {
        std::mem::take(self).kept.into_iter().collect()
    }

    /// Returns pages to release until no more than `allowance` is kept. The highest go first, since
    /// allocations take the front of a gap.
    fn shrink_to(&mut self, allowance: u64) -> Vec<Range<u64>> {
        let mut leaving = Vec::new();
        while let Some(last) = self.kept.last().filter(|_| self.kept_bytes > allowance) {
            let pages =
                last.start.max(last.end.saturating_sub(self.kept_bytes - allowance))..last.end;
            self.kept_bytes -= remove(&mut self.kept, pages.clone());
            self.released.insert(pages.clone());
            leaving.push(pages);
        }
        leaving
    }
}
