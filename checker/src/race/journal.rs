//! Accesses that are only noted down: plain reads, or else atomic updates. They can race with nothing until
//! another kind of access comes.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, BlockId, Kind, Time};
use crate::footprint::split_into;
use crate::places::Place;

/// Each lane's distance from the start of some line.
pub type Offsets = [u32; WARP_SIZE];

#[derive(Clone, Copy)]
pub struct Entry {
    pub block: BlockId,
    pub warp: u8,
    pub size: u8,
    pub lanes: u32,
    pub time: Time,
    pub place: Place,
}

#[derive(Default)]
pub struct Journal {
    entries: Vec<Entry>,
    /// One for each lane of each entry.
    offsets: Vec<u32>,
}

impl Journal {
    /// Accesses that keep coming are cheaper in histories, where later ones replace them.
    pub const MAX_BYTES: usize = 4 << 20;

    #[inline]
    pub fn push(&mut self, entry: Entry, offsets: &Offsets) {
        match entry.lanes {
            u32::MAX => self.offsets.extend_from_slice(offsets),
            lanes => self.offsets.extend(lanes_of(lanes).map(|lane| offsets[lane])),
        }
        self.entries.push(entry);
    }

    /// Keeps only the lanes whose offset is wanted.
    #[inline]
    pub fn push_some(&mut self, entry: Entry, offsets: &[u32], mut is_wanted: impl FnMut(u32) -> bool) {
        let (mut lanes, mut count, mut wanted) = (0, 0, Offsets::default());
        for (lane, &offset) in lanes_of(entry.lanes).zip(offsets) {
            let is_wanted = is_wanted(offset);
            wanted[count % WARP_SIZE] = offset;
            (lanes, count) = (lanes | u32::from(is_wanted) << lane, count + usize::from(is_wanted));
        }
        if lanes != 0 {
            self.offsets.extend_from_slice(&wanted[..count]);
            self.entries.push(Entry { lanes, ..entry });
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.offsets.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + size_of_val(&self.offsets[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Entry, &[u32])> {
        self.entries.iter().scan(&self.offsets[..], |rest, &entry| {
            Some((entry, rest.split_off(..entry.lanes.count_ones() as usize)?))
        })
    }

    /// Gives each line's distance from the first, with an access's part there.
    pub fn replay(&self, kind: Kind, mut add: impl FnMut(u64, &Access)) {
        let mut parts = Vec::new();
        for (Entry { block, warp, size, lanes, time, place }, offsets) in self.iter() {
            split_into(&mut parts, lanes_of(lanes).zip(offsets.iter().map(|&offset| offset.into())), size);
            for &(line, footprint) in &parts {
                add(line, &Access { footprint, block, warp, time, kind, place });
            }
        }
    }
}
