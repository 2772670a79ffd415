//! Skips a plain access that its warp has just made, as threads do that walk their own rows.
//!
//! If nobody has synchronised since, the first access's records stand for the second's. Whatever the
//! second could race with has raced with the first.

use std::hash::BuildHasher;

use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use rustc_hash::FxBuildHasher;

use super::CheckingObserver;
use super::access::Touch;
use crate::code::Role;
use crate::places::Place;
use crate::race::{Epoch, Strength, ThreadBlockId};

const SLOTS: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Occasion {
    generation: u64,
    block: ThreadBlockId,
    warp: usize,
    place: Place,
    time: Epoch,
    lanes: u32,
}

#[derive(Default)]
struct Slot {
    /// The hash of the latest access. Most never come again, so only the second is stored whole.
    hash: u64,
    access: Option<Box<(Occasion, [u64; WARP_SIZE])>>,
}

/// A direct-mapped cache of accesses that have found nothing.
#[derive(Default)]
pub struct Repeats {
    generation: u64,
    slots: Vec<Slot>,
}

impl Repeats {
    /// Empties the cache. It must be called whenever an access may have come to find something.
    #[inline]
    pub fn forget(&mut self) {
        self.generation += 1;
    }
}

impl CheckingObserver<'_, '_> {
    /// Does what [`Self::touch_lines`] does.
    #[inline(always)]
    pub(super) fn touch_unless_repeated(
        &mut self,
        touch: &Touch,
        role: Role,
        lanes: u32,
        addresses: &[u64; WARP_SIZE],
        size: u32,
    ) -> u32 {
        let is_local = |lane: usize| Space::resolve(addresses[lane]).0 == Space::Local;
        let first = lanes.trailing_zeros() as usize % WARP_SIZE;
        if role != Role::Plain || touch.kind.strength != Strength::Weak || is_local(first) {
            return self.touch_lines(touch, role, lanes, addresses, size);
        }
        let super::Actor { block, warp, place } = touch.actor;
        let time = self.block().order.time;
        let Repeats { generation, slots } = &mut self.run.repeats;
        let occasion = Occasion { generation: *generation, block, warp, place, time, lanes };
        let hash = FxBuildHasher.hash_one((occasion, addresses[first]));
        slots.resize_with(SLOTS, Slot::default);
        let slot = &mut slots[hash as usize % SLOTS];
        let is_second = std::mem::replace(&mut slot.hash, hash) == hash;
        if is_second
            && slot.access.as_ref().is_some_and(|it| it.0 == occasion && it.1 == *addresses)
        {
            if touch.kind.writes {
                self.block().warps[warp].note_write(lanes, place);
                self.note_progress();
            }
            return 0;
        }
        let undefined = self.touch_lines(touch, role, lanes, addresses, size);
        if is_second && undefined == 0 && !lanes_of(lanes).any(is_local) {
            let known = &mut self.run.repeats.slots[hash as usize % SLOTS].access;
            **known.get_or_insert_with(|| Box::new((occasion, *addresses))) =
                (occasion, *addresses);
        }
        undefined
    }
}
