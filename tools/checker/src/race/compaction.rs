//! Drops from a history the accesses for which others can stand: whatever races with one that goes, races with one
//! of the same kind that stays.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, History, Kind, Present};
use crate::code::Grain;
use crate::footprint::Bytes;
use crate::table::Table;

/// Looking at single lanes pays only in a history longer than this.
const SHORT_HISTORY: usize = 6;

/// Leaves to an access only the bytes that are not yet covered, and covers them.
fn cover(access: &mut Access, covered: &mut Bytes) {
    access.footprint.bytes &= !*covered;
    *covered |= access.footprint.bytes;
}

/// The bytes that one party has touched, and those that two have. A later access is of at most one of the two.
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
    /// Of launches that are over, each stream keeps its latest access to a byte.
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
                    cover(access, covered.at((stream_clock.stream, access.kind)))
                }
                _ => {}
            }
        }
        self.settled = Default::default();
        self.sweep(present);
    }

    /// `new` is about to be added.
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
                cover(access, sealed.at(access.kind));
            } else if lanes & !order.known_to_block(access) == 0 {
                access.footprint.bytes &= !*recent.at(access.kind);
            } else if access.kind == new.kind
                && lanes
                    & !order.known_to_warp(warp, access)
                    & !order.known_to_lane(warp, lane, access)
                    == 0
            {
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

    /// Keeps each thread's latest access to a byte. Of those since the block's last barrier, it keeps two threads'
    /// or two warps', if nothing finer can order them.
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

    fn sweep(&mut self, present: &Present) {
        self.accesses.retain(|access| access.footprint.bytes != 0);
        self.touched = Default::default();
        self.compacted = self.accesses.len() as u32;
        for access in self.accesses.iter().filter(|access| !present.follows_launch_of(access)) {
            self.touched[access.kind.class()] |= access.footprint.bytes;
        }
    }
}
