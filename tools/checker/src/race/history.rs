//! Shadow memory: the accesses to one 128-byte line that a later access may race with.
//!
//! A new access is compared with the records that it overlaps, and then becomes a record itself.
//! Masks of the bytes that were read and written spare most accesses the comparison.
//! [`super::compaction`] keeps the list short.

use ptxrun_machine::lanes_of;
use ptxrun_machine::row::lanes_where;
use ptxrun_runtime::tool::StreamClock;

use super::{Access, BlockClocks, Kind, Scope, Strength, ThreadBlockId};
use crate::code::Grain;
use crate::footprint::Bytes;

/// What a history needs to know about the running thread block and launch.
pub struct Present<'a> {
    /// The clocks of the block that makes the new access.
    pub order: &'a BlockClocks,
    pub grain: Grain,
    /// The stream order of all launches so far, by number.
    pub launches: &'a [(StreamClock, bool)],
    /// Returns the smallest scope that holds two different blocks.
    pub scope_between: &'a dyn Fn(ThreadBlockId, ThreadBlockId) -> Scope,
    /// Whether an access of this launch is [sealed](super).
    pub is_sealed: &'a dyn Fn(&Access) -> bool,
    /// Whether the new access fills a buffer anew, and so stands for the reads that happen before it.
    pub is_refill: bool,
}

impl Present<'_> {
    pub(super) fn stream_clock(&self) -> &StreamClock {
        &self.launches[self.order.block.launch as usize].0
    }

    /// Whether the access belongs to another launch, which streams, events or the host's waits
    /// order before this one.
    pub(super) fn follows_launch_of(&self, access: &Access) -> bool {
        access.block.launch != self.order.block.launch
            && self.stream_clock().follows(&self.launches[access.block.launch as usize].0)
    }
}

/// A lane of the new access, and a lane of an earlier one that conflicts with it and is not ordered
/// before it.
pub struct Conflict {
    pub lane: usize,
    pub earlier: Access,
    pub earlier_lane: usize,
    /// The bytes of the line that both lanes touch.
    pub bytes: Bytes,
}

/// The number of values of [`Kind::class`].
pub(super) const CLASSES: usize = 4;

impl Kind {
    /// Sorts kinds for a history's masks: 0 for reads and 1 for writes, but 2 and 3 if they are
    /// atomic at device scope, since those never conflict with each other.
    pub(super) fn class(self) -> usize {
        usize::from(self.writes)
            + if self.strength == Strength::Strong(Scope::Device) { 2 } else { 0 }
    }

    /// Whether this is the usual kind of its class. Only those use [`History::settled`], since a
    /// sealed access stands only for others of exactly its kind.
    pub fn is_typical(self) -> bool {
        matches!(self.strength, Strength::Weak | Strength::Strong(Scope::Device))
    }
}

/// The shadow of one line of memory.
#[derive(Clone, Default)]
pub struct History {
    pub(super) accesses: Vec<Access>,
    /// For each class, a superset of the bytes of the records that this launch may race with.
    /// Records of launches that are ordered before it are left out.
    pub(super) touched: [Bytes; CLASSES],
    /// For each class, the bytes of this launch's sealed records. Another access of the same kind
    /// to those bytes needs no record.
    pub(super) settled: [Bytes; CLASSES],
    /// The launch that `touched` and `sealed` were computed for.
    pub(super) launch: u32,
    /// The number of records that the last compaction left.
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

    /// Returns the records that touch some of these bytes.
    pub fn records_in(&self, bytes: Bytes) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(move |access| access.footprint.bytes & bytes != 0)
    }

    /// Records an access, and appends its conflicts with earlier ones to `found`.
    ///
    /// If it `supersedes`, it replaces the earlier atomic writes of its kind to its bytes. The
    /// history is not compacted until it has `slack` records.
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
            // The sealed records of these bytes have just been replaced.
            self.settled[new.kind.class()] &= !new.footprint.bytes;
        }
        if self.is_full(slack) && !self.is_settled(new) {
            self.compact(new, present);
        }
        if succeeds || !self.is_settled(new) {
            self.push(new);
        }
    }

    /// Does what [`Self::add`] would, if the masks alone show that there is no conflict and no
    /// compaction is due. Otherwise it returns false, and records nothing.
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

    /// Records an access that is known to race with none here, such as one from an access log.
    pub fn add_late(&mut self, access: &Access) {
        if self.accesses.is_empty() {
            self.clear();
        }
        self.push(access);
    }

    /// Like [`Self::add_late`], for an access of one lane. It replaces those of its kind that the same
    /// thread has made alone.
    pub fn add_in_program_order(&mut self, new: &Access) {
        let thread = |it: &Access| (it.block, it.warp, it.footprint.lanes, it.kind);
        self.accesses.retain_mut(|old| {
            if thread(old) == thread(new) {
                old.footprint.bytes &= !new.footprint.bytes;
            }
            old.footprint.bytes != 0
        });
        self.add_late(new);
    }

    /// Returns the bytes of an access that some record of a conflicting class may have touched.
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

    /// Whether sealed records stand for all of this access.
    #[inline(always)]
    fn is_settled(&self, new: &Access) -> bool {
        new.kind.is_typical() && new.footprint.bytes & !self.settled[new.kind.class()] == 0
    }

    /// Whether compaction is due. Waiting until the list has tripled amortises its cost where
    /// little can be dropped.
    fn is_full(&self, slack: usize) -> bool {
        self.accesses.len() >= slack.max(3 * self.compacted as usize)
    }

    #[inline(always)]
    fn push(&mut self, new: &Access) {
        // Most lines need one or two records, so the list grows more slowly than a `Vec` would.
        if self.accesses.len() == self.accesses.capacity() {
            self.accesses
                .reserve_exact(self.accesses.len().clamp(1, 8.max(self.accesses.len() / 2)));
        }
        self.accesses.push(*new);
        self.touched[new.kind.class()] |= new.footprint.bytes;
    }

    /// Finds the conflicts of `new`, and takes its bytes out of the records that it stands for.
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
                // With no conflict, `old` happens before `new` on each common byte, so transitivity
                // applies. FastTrack keeps only the last write for this reason.
                found.len() == before
                    && (old.kind == new.kind || present.is_refill && !old.kind.writes)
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

/// For each lane of `new`, finds the first lane of `old` that overlaps it and does not happen
/// before it.
fn find_conflicts(old: &Access, new: &Access, order: &BlockClocks, found: &mut Vec<Conflict>) {
    let warp = usize::from(new.warp);
    let theirs = &old.footprint;
    let ours = &new.footprint;
    let unknown = theirs.lanes & !order.known_to_warp(warp, old);
    // In `a[i] += 1`, each lane meets only its own earlier access, which program order covers.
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
