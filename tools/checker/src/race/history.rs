//! The accesses to one line of memory that a later one may race with.

use ptxrun_machine::lanes_of;
use ptxrun_machine::row::lanes_where;
use ptxrun_runtime::tool::StreamClock;

use super::{Access, BlockId, Kind, Order, Scope, Strength};
use crate::code::Grain;
use crate::footprint::Bytes;

/// What a history needs to know of the run.
pub struct Present<'a> {
    pub order: &'a Order,
    pub grain: Grain,
    /// Of all launches so far, with whether each is over.
    pub launches: &'a [(StreamClock, bool)],
    pub scope_between: &'a dyn Fn(BlockId, BlockId) -> Scope,
    /// Whether its block has ended, and no other of this launch can come after it.
    pub is_sealed: &'a dyn Fn(&Access) -> bool,
}

impl Present<'_> {
    pub(super) fn stream_clock(&self) -> &StreamClock {
        &self.launches[self.order.block.launch as usize].0
    }

    pub(super) fn follows_launch_of(&self, access: &Access) -> bool {
        access.block.launch != self.order.block.launch
            && self.stream_clock().follows(&self.launches[access.block.launch as usize].0)
    }
}

/// A lane of the new access, and one of an earlier access that it races with.
pub struct Conflict {
    pub lane: usize,
    pub earlier: Access,
    pub earlier_lane: usize,
    pub bytes: Bytes,
}

/// Reads and writes, of all other kinds and then of those that are atomic for the whole device.
pub(super) const CLASSES: usize = 4;

impl Kind {
    pub(super) fn class(self) -> usize {
        usize::from(self.writes)
            + if self.strength == Strength::Strong(Scope::Device) { 2 } else { 0 }
    }

    /// Whether it stands for its class in [`History::settled`].
    pub fn is_typical(self) -> bool {
        matches!(self.strength, Strength::Weak | Strength::Strong(Scope::Device))
    }
}

#[derive(Clone, Default)]
pub struct History {
    pub(super) accesses: Vec<Access>,
    /// By class, the bytes of those that the launch may not come after.
    pub(super) touched: [Bytes; CLASSES],
    /// By class, the bytes of sealed ones. Whatever races with one more of their kind races with them.
    pub(super) settled: [Bytes; CLASSES],
    /// That which the two are for.
    pub(super) launch: u32,
    /// How many accesses the last compaction left.
    pub(super) compacted: u32,
}

impl History {
    pub fn clear(&mut self) {
        self.accesses.clear();
        (self.touched, self.settled, self.compacted) = Default::default();
    }

    pub fn heap_bytes(&self) -> usize {
        self.accesses.capacity() * size_of::<Access>()
    }

    /// Adds an access, and lists for each earlier one the lanes that race with it. If it `succeeds` the atomic
    /// writes before it, it takes their place. Up to `slack` accesses pile up before any is dropped.
    #[inline]
    pub fn add(
        &mut self,
        new: &Access,
        present: &Present,
        succeeds: bool,
        slack: usize,
        found: &mut Vec<Conflict>,
    ) {
        if self.launch != new.block.launch {
            self.begin_launch(present);
        }
        if self.hazards(new) != 0 || succeeds {
            self.compare(new, present, succeeds, found);
        }
        if succeeds {
            self.settled[new.kind.class()] &= !new.footprint.bytes;
        }
        if self.is_full(slack) && !self.is_settled(new) {
            self.compact(new, present);
        }
        if succeeds || !self.is_settled(new) {
            self.push(new);
        }
    }

    /// Does what [`Self::add`] would, if that needs no look at earlier accesses.
    #[inline(always)]
    pub fn add_if_alone(&mut self, new: &Access, slack: usize) -> bool {
        if self.accesses.is_empty() {
            self.clear();
            self.launch = new.block.launch;
        } else if self.launch != new.block.launch || self.hazards(new) != 0 {
            return false;
        } else if self.is_settled(new) {
            return true;
        } else if self.is_full(slack) {
            return false;
        }
        self.push(new);
        true
    }

    /// Adds an access that races with nothing here.
    pub fn add_late(&mut self, access: &Access) {
        if self.accesses.is_empty() {
            self.clear();
        }
        self.push(access);
    }

    #[inline(always)]
    fn hazards(&self, new: &Access) -> Bytes {
        let [reads, writes, atomic_reads, atomic_writes] = &self.touched;
        let hazards = match new.kind.class() {
            0 => writes | atomic_writes,
            1 => reads | writes | atomic_reads | atomic_writes,
            2 => *writes,
            _ => reads | writes,
        };
        hazards & new.footprint.bytes
    }

    #[inline(always)]
    fn is_settled(&self, new: &Access) -> bool {
        new.kind.is_typical() && new.footprint.bytes & !self.settled[new.kind.class()] == 0
    }

    fn is_full(&self, slack: usize) -> bool {
        self.accesses.len() >= slack.max(3 * self.compacted as usize)
    }

    #[inline(always)]
    fn push(&mut self, new: &Access) {
        if self.accesses.len() == self.accesses.capacity() {
            self.accesses
                .reserve_exact(self.accesses.len().clamp(1, 8.max(self.accesses.len() / 2)));
        }
        self.accesses.push(*new);
        self.touched[new.kind.class()] |= new.footprint.bytes;
    }

    fn compare(
        &mut self,
        new: &Access,
        present: &Present,
        succeeds: bool,
        found: &mut Vec<Conflict>,
    ) {
        self.accesses.retain_mut(|old| {
            if old.footprint.bytes & new.footprint.bytes == 0 {
                return true;
            }
            let scope = if old.block == new.block {
                Scope::Block
            } else {
                (present.scope_between)(old.block, new.block)
            };
            let is_replaced = if new.kind.conflicts_with(old.kind, scope) {
                let before = found.len();
                if !present.follows_launch_of(old) {
                    find_conflicts(old, new, present.order, found);
                }
                found.len() == before && old.kind == new.kind
            } else {
                succeeds && old.kind == new.kind
            };
            if is_replaced {
                old.footprint.bytes &= !new.footprint.bytes;
            }
            old.footprint.bytes != 0
        });
    }
}

fn find_conflicts(old: &Access, new: &Access, order: &Order, found: &mut Vec<Conflict>) {
    let warp = usize::from(new.warp);
    let theirs = &old.footprint;
    let ours = &new.footprint;
    let unknown = theirs.lanes & !order.known_to_warp(warp, old);
    let is_own = || {
        let is_alike =
            (theirs.lanes, theirs.size, theirs.offsets) == (ours.lanes, ours.size, ours.offsets);
        order.is_of_warp(warp, old) && is_alike && ours.is_disjoint()
    };
    if unknown == 0 || is_own() {
        return;
    }
    for lane in lanes_of(ours.lanes) {
        let bytes = ours.bytes_of(lane) & theirs.bytes;
        let start = u16::from(ours.offsets[lane]);
        if bytes == 0 {
            continue;
        }
        let overlaps = |other: usize| {
            let other = u16::from(theirs.offsets[other]);
            other < start + u16::from(ours.size) && start < other + u16::from(theirs.size)
        };
        let rivals = unknown & lanes_where(overlaps) & !order.known_to_lane(warp, lane, old);
        let shared = |earlier_lane| Conflict {
            lane,
            earlier: *old,
            earlier_lane,
            bytes: bytes & theirs.bytes_of(earlier_lane),
        };
        found.extend(lanes_of(rivals).map(shared).find(|conflict| conflict.bytes != 0));
    }
}
