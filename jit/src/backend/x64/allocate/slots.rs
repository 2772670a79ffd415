//! The slots of spilled values. A block's parameter shares one with its arguments where it can, so
//! a value that a loop carries in memory is not copied.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::lives::Lives;
use super::{Allocation, Place};
use crate::backend::x64::inst::{Class, Listing, Virtual};

/// No slot is shared among more stretches of time, which bounds the comparisons.
const MAX_SPANS: usize = 48;

/// The times at which a slot is in use, as pairs of half positions. An instruction reads at twice
/// its position, and writes after that.
type Spans = SmallVec<[[u32; 2]; 4]>;

pub struct Slots<'a> {
    lives: &'a Lives,
    /// For each value, another that shares its slot, or itself if it names the slot.
    links: Vec<u32>,
    /// The spans of the slots that parameters use. Any other is used while its value lives.
    spans: FxHashMap<u32, Spans>,
}

impl<'a> Slots<'a> {
    pub fn new(listing: &Listing, lives: &'a Lives) -> Self {
        let links = (0..listing.classes.len() as u32).collect();
        let mut slots = Self { lives, links, spans: FxHashMap::default() };
        let mut pairs = Vec::new();
        for (from, block) in listing.blocks.iter().enumerate() {
            let written = 2 * (lives.positions(from).end - 1) + 1;
            let parameters = block.successors.iter().flat_map(|&to| &listing.blocks[to].parameters);
            for (&parameter, &argument) in parameters.zip(&block.arguments) {
                let own = slots.spans_of(parameter.0);
                slots.spans.entry(parameter.0).or_insert(own).push([written; 2]);
                pairs.push((Reverse(block.weight()), parameter, argument));
            }
        }
        pairs.sort_by_key(|pair| pair.0);
        for (_, parameter, argument) in pairs {
            let [kept, merged] = [parameter, argument].map(|value| slots.of(value));
            let (mut all, others) = (slots.spans_of(kept), slots.spans_of(merged));
            let meets = |a: &[u32; 2]| others.iter().any(|b| a[0] <= b[1] && b[0] <= a[1]);
            if all.len() + others.len() <= MAX_SPANS && !all.iter().any(meets) {
                all.extend(others);
                slots.spans.insert(kept, all);
                slots.links[merged as usize] = kept;
            }
        }
        slots
    }

    fn spans_of(&self, slot: u32) -> Spans {
        self.spans.get(&slot).cloned().unwrap_or_else(|| {
            let start = 2 * self.lives.definitions[slot as usize] + 1;
            smallvec![[start, start.max(2 * self.lives.ends[slot as usize])]]
        })
    }

    pub fn of(&self, value: Virtual) -> u32 {
        let mut slot = value.0;
        while self.links[slot as usize] != slot {
            slot = self.links[slot as usize];
        }
        slot
    }

    /// Returns one of two slots that hold a value only during the moves of an edge.
    pub fn temporary(&self, index: u32) -> Place {
        Place::Slot(self.links.len() as u32 + index)
    }

    /// Replaces the number of each slot by an offset. Slots that are never in use together share one.
    pub fn lay_out(&self, listing: &Listing, allocation: &mut Allocation) {
        let piece_bytes = listing.isa.piece_bytes() as u32;
        let count = self.links.len();
        let mut offsets = vec![None; count];
        offsets.extend([Some(0), Some(piece_bytes)]);
        let Allocation { places, moves, slot_bytes, .. } = allocation;
        let places = moves.iter_mut().flat_map(|it| [&mut it.from, &mut it.to]).chain(places);
        let slots: Vec<_> = places
            .filter_map(|it| if let Place::Slot(slot) = it { Some(slot) } else { None })
            .collect();
        let mut used = Vec::new();
        for &&mut slot in &slots {
            if offsets[slot as usize].is_none() {
                offsets[slot as usize] = Some(0);
                let hull =
                    |[start, end]: [u32; 2], it: [u32; 2]| [start.min(it[0]), end.max(it[1])];
                used.push((
                    self.spans_of(slot).into_iter().fold([u32::MAX, 0], hull),
                    slot as usize,
                ));
            }
        }
        let is_vector = |slot: usize| listing.classes[slot] == Class::Vector;
        used.sort_unstable_by_key(|&([start, _], slot)| (!is_vector(slot), start));
        let mut size = 2 * piece_bytes;
        for kind in used.chunk_by(|a, b| is_vector(a.1) == is_vector(b.1)) {
            let mut taken = BinaryHeap::new();
            for &([start, end], slot) in kind {
                // The moves of an edge read and write at one position, so a gap must be longer.
                let offset = match taken.peek() {
                    Some(&Reverse((free, offset))) if free + 2 < start => {
                        taken.pop();
                        offset
                    }
                    _ => {
                        let bytes = if is_vector(slot) { piece_bytes } else { 8 };
                        size += bytes;
                        size - bytes
                    }
                };
                taken.push(Reverse((end, offset)));
                offsets[slot] = Some(offset);
            }
        }
        slots.into_iter().for_each(|slot| *slot = offsets[*slot as usize].unwrap_or_default());
        *slot_bytes = size as usize;
    }
}
