//! Keeps histories short, by dropping the records that others stand for.
//!
//! The [parent module](super) gives the three arguments: transitivity, two witnesses, and sealing.
//! Records are dropped a byte at a time, by clearing bits of their footprints, and go once no byte
//! is left.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, History, Kind, Present};
use crate::code::Grain;
use crate::footprint::Bytes;
use crate::table::Table;

/// Looking at single lanes pays only in a history with more records than this.
const SHORT_HISTORY: usize = 6;

/// Leaves a record only the bytes that are not yet covered, and then covers those.
fn cover(access: &mut Access, covered: &mut Bytes) {
    access.footprint.bytes &= !*covered;
    *covered |= access.footprint.bytes;
}

/// The bytes that at least one party has touched, and those that two have. A party is a thread or a
/// warp.
#[derive(Default)]
struct Witnesses {
    once: Bytes,
    twice: Bytes,
}

impl Witnesses {
    fn add(&mut self, bytes: Bytes) {
        self.twice |= self.once & bytes;
        self.once |= bytes;
    }
}

impl History {
    /// Prepares the history for accesses of another launch than the last.
    ///
    /// Records of a retired launch go, since all future work is ordered after it. Among the
    /// finished launches of one stream, a later one's record stands for an earlier one's, by
    /// transitivity.
    pub(super) fn begin_launch(&mut self, present: &Present) {
        let mut covered = Table::default();
        self.launch = present.order.block.launch;
        self.accesses.sort_by_key(|access| access.block.launch);
        for access in self.accesses.iter_mut().rev() {
            match &present.launches[access.block.launch as usize] {
                (stream_clock, _) if present.stream_clock().has_retired(stream_clock) => {
                    access.footprint.bytes = 0
                }
                (stream_clock, true) => {
                    cover(access, covered.at((stream_clock.chain(), access.kind)))
                }
                _ => {}
            }
        }
        self.settled = Default::default();
        self.sweep(present);
    }

    /// Drops the records of this launch that others stand for. `new` is about to be added, and
    /// counts as one of those others.
    #[inline(never)]
    pub(super) fn compact(&mut self, new: &Access, present: &Present) {
        let order = present.order;
        let launch = self.launch;
        let mut sealed = Table::default();
        let mut recent = Table::<Kind, Bytes>::default();
        for access in self
            .accesses
            .iter()
            .chain([new])
            .filter(|it| it.block == order.block && it.time >= order.floor)
        {
            *recent.at(access.kind) |= access.footprint.bytes;
        }
        let warp = usize::from(new.warp);
        let lane = new.footprint.lanes.trailing_zeros() as usize % WARP_SIZE;
        for access in self.accesses.iter_mut().filter(|access| access.block.launch == launch) {
            let lanes = access.footprint.lanes;
            if access.block != order.block && (present.is_sealed)(access) {
                // One sealed record for each kind and byte is enough.
                cover(access, sealed.at(access.kind));
            } else if lanes & !order.known_to_block(access) == 0 {
                // It happens before every access that this block has made since its barrier.
                access.footprint.bytes &= !*recent.at(access.kind);
            } else if access.kind == new.kind
                && lanes
                    & !order.known_to_warp(warp, access)
                    & !order.known_to_lane(warp, lane, access)
                    == 0
            {
                // It happens before the first lane of `new`. Trying each lane would cost more.
                access.footprint.bytes &= !new.footprint.bytes_of(lane);
            }
        }
        for (kind, bytes) in sealed.into_entries().filter(|(kind, _)| kind.is_typical()) {
            self.settled[kind.class()] |= bytes;
        }
        self.accesses.retain(|access| access.footprint.bytes != 0);
        if self.accesses.len() > SHORT_HISTORY {
            self.thin_out(present);
        }
        self.sweep(present);
    }

    /// Keeps only each thread's latest access of a kind to a byte, by program order. Of the
    /// accesses since the running block's last barrier, it keeps only two witnesses.
    ///
    /// That holds only if nothing can order the witnesses before a third party and leave a dropped
    /// access unordered. So witnesses are threads in a kernel with only block barriers, and warps
    /// in one that also has `__syncwarp()`. With finer synchronisation every thread keeps its
    /// record.
    fn thin_out(&mut self, present: &Present) {
        let order = present.order;
        self.accesses.sort_by_key(|access| (access.block, access.warp));
        let mut threads = Table::<_, Witnesses>::default();
        let mut warps = Table::<_, Witnesses>::default();
        for of_warp in self.accesses.chunk_by_mut(|a, b| (a.block, a.warp) == (b.block, b.warp)) {
            let mut seen = Table::<_, [Bytes; WARP_SIZE]>::default();
            let mut recent = Table::<_, Bytes>::default();
            for access in of_warp.iter_mut().rev() {
                let footprint = &mut access.footprint;
                let kind = access.kind;
                let is_recent = access.block == order.block && access.time >= order.floor;
                let seen = seen.at(kind);
                let threads = threads.at(kind);
                let mut needed = 0;
                footprint.bytes &= match present.grain {
                    Grain::Block if is_recent => !threads.twice,
                    Grain::Warp if is_recent => !warps.at(kind).twice,
                    _ => Bytes::MAX,
                };
                for lane in lanes_of(if footprint.bytes == 0 { 0 } else { footprint.lanes }) {
                    let fresh = footprint.bytes_of(lane) & !seen[lane];
                    seen[lane] |= fresh;
                    needed |= fresh;
                    threads.add(if is_recent { fresh } else { 0 });
                }
                footprint.bytes = needed;
                *recent.at(kind) |= if is_recent { needed } else { 0 };
            }
            recent.into_entries().for_each(|(kind, bytes)| warps.at(kind).add(bytes));
        }
    }

    /// Removes the records with no bytes left, and recomputes `touched`.
    fn sweep(&mut self, present: &Present) {
        self.accesses.retain(|access| access.footprint.bytes != 0);
        self.touched = Default::default();
        self.compacted = self.accesses.len() as u32;
        for access in self.accesses.iter().filter(|access| !present.follows_launch_of(access)) {
            self.touched[access.kind.class()] |= access.footprint.bytes;
        }
    }
}
