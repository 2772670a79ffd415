//! Accesses that are only noted down: plain reads, or else atomic updates. They can race with nothing until
//! another kind of access comes.

use ptxrun_machine::row::lanes_where;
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
    /// For a row: all lanes take part, each at the same place as the one before or right after it.
    pub stride: Option<u8>,
    pub time: Time,
    pub place: Place,
}

impl Entry {
    /// With the stride, if the access is a row.
    #[inline(always)]
    pub fn classified(self, offsets: &Offsets) -> Self {
        let stride = if offsets[0] == offsets[1] { 0 } else { self.size };
        let expected = |lane: usize| offsets[0].wrapping_add(lane as u32 * u32::from(stride));
        let is_row = self.lanes & lanes_where(|lane| offsets[lane] == expected(lane)) == u32::MAX;
        Self { stride: is_row.then_some(stride), ..self }
    }

    #[inline(always)]
    pub fn row_bytes(&self) -> Option<u32> {
        Some((WARP_SIZE as u32 - 1) * u32::from(self.stride?) + u32::from(self.size))
    }

    /// Each lane with its offset, from those that a journal keeps.
    pub fn spread(self, kept: &[u32]) -> impl Iterator<Item = (usize, u32)> {
        lanes_of(self.lanes).enumerate().map(move |(index, lane)| match self.stride {
            Some(stride) => (lane, kept[0] + lane as u32 * u32::from(stride)),
            None => (lane, kept[index]),
        })
    }
}

#[derive(Default)]
pub struct Journal {
    entries: Vec<Entry>,
    /// One for each row, and one for each lane of the other entries.
    offsets: Vec<u32>,
}

impl Journal {
    /// Accesses that keep coming are cheaper in histories, where later ones replace them.
    pub const MAX_BYTES: usize = 4 << 20;

    #[inline]
    pub fn push(&mut self, entry: Entry, offsets: &Offsets) {
        match entry.lanes {
            _ if entry.stride.is_some() => self.offsets.push(offsets[0]),
            u32::MAX => self.offsets.extend_from_slice(offsets),
            lanes => self.offsets.extend(lanes_of(lanes).map(|lane| offsets[lane])),
        }
        self.entries.push(entry);
    }

    /// Takes what [`Self::iter`] gives.
    #[inline]
    pub fn push_whole(&mut self, entry: Entry, kept: &[u32]) {
        self.offsets.extend_from_slice(kept);
        self.entries.push(entry);
    }

    /// Likewise, but keeps only the lanes whose offset is wanted. The entry is no row.
    #[inline]
    pub fn push_some(
        &mut self,
        entry: Entry,
        offsets: &[u32],
        mut is_wanted: impl FnMut(u32) -> bool,
    ) {
        let mut lanes = 0;
        let mut count = 0;
        let mut wanted = Offsets::default();
        for (lane, &offset) in lanes_of(entry.lanes).zip(offsets) {
            let is_wanted = is_wanted(offset);
            wanted[count % WARP_SIZE] = offset;
            lanes |= u32::from(is_wanted) << lane;
            count += usize::from(is_wanted);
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
            let count = if entry.stride.is_some() { 1 } else { entry.lanes.count_ones() as usize };
            Some((entry, rest.split_off(..count)?))
        })
    }

    /// Gives each line's distance from the first, with an access's part there.
    pub fn replay(&self, kind: Kind, mut add: impl FnMut(u64, &Access)) {
        let mut parts = Vec::new();
        for (entry @ Entry { block, warp, size, time, place, .. }, kept) in self.iter() {
            split_into(
                &mut parts,
                entry.spread(kept).map(|(lane, offset)| (lane, offset.into())),
                size,
            );
            for &(line, footprint) in &parts {
                add(line, &Access { footprint, block, warp, time, kind, place });
            }
        }
    }
}
