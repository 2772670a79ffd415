//! Keeps many small allocations that the host can touch side by side. Each one among the device's
//! own would take four of the mappings that a process may have.

use std::collections::BTreeMap;
use std::ops::Range;

use super::allocator::Allocator;

/// Up to this many slabs hold one allocation each, so that a small program wastes nothing.
const FEW: usize = 256;
const SLAB_BYTES: u64 = 4 << 20;

/// The slabs by their offset in the arena, each with its size.
#[derive(Debug, Default)]
pub(super) struct Slabs(BTreeMap<u64, (u64, Allocator)>);

impl Slabs {
    pub fn allocate(&mut self, bytes: u64, alignment: u64) -> Option<Range<u64>> {
        let mut roomy = self.0.iter_mut().filter(|(_, (_, pieces))| pieces.available() >= bytes);
        roomy.find_map(|(start, (_, pieces))| {
            pieces.allocate(bytes, alignment).map(|piece| start + piece.start..start + piece.end)
        })
    }

    /// The size for a new slab that is to hold so many bytes.
    pub fn next_size(&self, bytes: u64) -> u64 {
        if self.0.len() < FEW { bytes } else { bytes.max(SLAB_BYTES) }
    }

    /// Adds a slab. `origin` is the address of the arena's offset 0.
    pub fn add(&mut self, origin: u64, slab: Range<u64>) {
        let bytes = slab.end - slab.start;
        self.0.insert(slab.start, (bytes, Allocator::new(origin + slab.start, bytes)));
    }

    /// The start of the slab that holds this offset.
    pub fn holding(&self, offset: u64) -> Option<u64> {
        let (&start, (bytes, _)) = self.0.range(..=offset).next_back()?;
        (offset - start < *bytes).then_some(start)
    }

    /// Frees a piece. Returns its range, and whether its slab has become empty and is gone.
    pub fn free(&mut self, slab: u64, offset: u64) -> Option<(Range<u64>, bool)> {
        let (bytes, pieces) = self.0.get_mut(&slab)?;
        let [piece, _] = pieces.free(offset - slab)?;
        let is_empty = pieces.available() == *bytes;
        if is_empty {
            self.0.remove(&slab);
        }
        Some((slab + piece.start..slab + piece.end, is_empty))
    }
}
