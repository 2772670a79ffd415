//! The large blocks that have been freed, which kernels must not touch.
//!
//! An engine's fast path tests an access against one range. So that range ends at the first hole
//! above all that the launch may rightly use, and the slow path looks here for the rest.

use std::ops::Range;

use rangemap::RangeMap;

use super::arena::HUGE_PAGE_BYTES;

/// A GPU maps memory in units of this size, so a smaller block that is freed stays mapped there
/// too.
pub(super) const LARGE_BYTES: u64 = HUGE_PAGE_BYTES;

/// The freed ranges by offset, each with the start of the block that it was a part of.
#[derive(Debug, Default)]
pub(super) struct Holes(RangeMap<u64, u64>);

impl Holes {
    pub fn freed(&mut self, block: Range<u64>) {
        if block.end - block.start >= LARGE_BYTES {
            self.0.insert(block.clone(), block.start);
        }
    }

    /// Notes an allocation. As on a GPU, the rest of its last unit becomes valid too.
    pub fn allocated(&mut self, block: &Range<u64>) {
        self.0.remove(block.start..block.end.next_multiple_of(LARGE_BYTES));
    }

    pub fn touch(&self, offsets: &Range<u64>) -> bool {
        self.0.overlaps(offsets)
    }

    /// The start of the first hole that a pointer dangles into, or that lies above them all and
    /// above `floor`.
    pub fn limit(&self, pointers: impl Iterator<Item = u64>, mut floor: u64) -> u64 {
        let mut limit = u64::MAX;
        for pointer in pointers {
            floor = floor.max(pointer);
            // A pointer to what is left of a hole may just be the end of the allocation before it.
            if let Some((hole, &block)) = self.0.get_key_value(&pointer)
                && (pointer > hole.start || pointer == block)
            {
                limit = limit.min(hole.start);
            }
        }
        self.0.overlapping(floor..u64::MAX).next().map_or(limit, |(hole, _)| limit.min(hole.start))
    }
}
