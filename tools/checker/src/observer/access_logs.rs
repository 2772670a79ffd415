//! The fast path of memory accesses, which appends to an access log and touches no history.
//!
//! It takes an access whose bytes are all in bounds and defined, if it is a plain read of memory
//! that is not being written, or an atomic update of shared memory that has seen only those since
//! the last barrier. Everything else takes the slow path, which also makes all reports.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::row::{lanes_where, tabulate};
use ptxrun_machine::space::Space;

use super::access::Touch;
use super::blocks::Block;
use super::{Actor, CheckingObserver};
use crate::footprint::LINE_BYTES;
use crate::race::{BlockClocks, Entry, Kind, Offsets, Strength};
use ptxrun_runtime::tool::Rights;

type Addresses = [u64; WARP_SIZE];

/// Returns each lane's offset from `start`, if every active lane's access lies within `bytes` of
/// it.
#[inline(always)]
fn offsets_within(entry: &Entry, addresses: &Addresses, start: u64, bytes: u64) -> Option<Offsets> {
    let last = u32::try_from(bytes.checked_sub(entry.size.into())?).ok()?;
    let offsets = tabulate(|lane| addresses[lane].wrapping_sub(start) as u32);
    let high = tabulate(|lane| (addresses[lane].wrapping_sub(start) >> 32) as u32);
    (entry.lanes & lanes_where(|lane| (offsets[lane] > last) | (high[lane] != 0)) == 0)
        .then_some(offsets)
}

impl CheckingObserver<'_, '_> {
    /// Tries the fast path, and returns `None` if the access must take the slow one. The addresses
    /// are generic and aligned.
    #[inline(always)]
    pub(super) fn note_access(
        &mut self,
        touch: &Touch,
        lanes: u32,
        addresses: &Addresses,
        size: u32,
    ) -> Option<()> {
        let is_update = touch.kind.writes && !touch.defines && !touch.succeeds;
        let is_update = is_update && matches!(touch.kind.strength, Strength::Strong(_));
        (is_update || touch.kind == Kind::PLAIN_READ).then_some(())?;
        let Actor { block, warp, place } = touch.actor;
        let time = self.block().order.time;
        let entry =
            Entry { block, warp: warp as u8, size: size as u8, lanes, stride: None, time, place };
        let first = addresses[lanes.trailing_zeros() as usize % WARP_SIZE];
        match Space::resolve(first) {
            _ if size > u64::BITS => None,
            // Without clusters, every scope holds all threads that can reach shared memory.
            (Space::Shared, _) if is_update => {
                self.note_shared(Kind::ATOMIC_WRITE, entry, addresses)?;
                self.block().warps[warp].note_write(lanes, place);
                self.note_progress();
                Some(())
            }
            _ if is_update => None,
            (Space::Shared, _) => self.note_shared(Kind::PLAIN_READ, entry, addresses),
            (Space::Global, _) => self.note_global_read(entry, addresses, first),
            (Space::Const, address) => {
                // No kernel writes constant memory, so a test of the bounds is enough.
                let address = self.run.launch.memory.constant_bank().start + address;
                let (region, _) = self.process.regions.holding(address)?;
                offsets_within(&entry, addresses, first - (address - region.start), region.bytes)
                    .map(drop)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn note_shared(&mut self, kind: Kind, entry: Entry, addresses: &Addresses) -> Option<()> {
        let has_clusters = self.run.has_clusters();
        let Block { shared, copies, order, .. } = self.run.blocks.current();
        // A block's barrier does not order the other blocks of its cluster, and the slow path must
        // look for accesses to the buffers of unfinished copies.
        if has_clusters || copies.are_in_flight() {
            return None;
        }
        let bytes = shared.lines.len() as u64 * LINE_BYTES;
        let log = shared.first_accesses.since(order.floor, kind)?;
        let offsets = offsets_within(&entry, addresses, Space::Shared.window(), bytes)?;
        // Only valid bytes are ever defined.
        shared.contents.are_defined(&entry, &offsets).then(|| log.push(entry, &offsets))
    }

    #[inline(always)]
    fn note_global_read(&mut self, entry: Entry, addresses: &Addresses, first: u64) -> Option<()> {
        let (region, used) = self.process.regions.holding(first)?;
        (region.rights(&self.process.grants, self.run.device) != Rights::None).then_some(())?;
        let (range, read_log, contents) =
            region.read_log(entry.block.launch, &self.process.stream_clocks, used)?;
        let offsets = offsets_within(&entry, addresses, range.start, range.end - range.start)?;
        contents.are_defined(&entry, &offsets).then_some(())?;
        if self.run.finds_races && read_log.add(entry.classified(&offsets), &offsets) {
            self.run.read_regions.push(range.start);
        }
        Some(())
    }

    /// Seals the logged reads of the thread block that has just ended.
    pub(super) fn seal_reads(&mut self) {
        let BlockClocks { block, released, .. } = &self.run.blocks.current().order;
        let regions = &mut self.process.regions;
        self.run.read_regions.retain(|&start| {
            regions
                .holding(start)
                .is_some_and(|(region, used)| region.end_block(*block, *released, used))
        });
    }
}
