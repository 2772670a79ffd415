//! Logs of accesses that cannot race with each other: either plain reads, or atomic updates.
//!
//! While memory sees only one such kind, there is nothing to compare, and appending to a log is
//! much cheaper than updating a history for each line. When another kind comes, the log is replayed
//! into the histories first, so no race is lost.

use ptxrun_machine::row::lanes_where;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, Epoch, Kind, ThreadBlockId};
use crate::footprint::split_into;
use crate::places::Place;

/// Each lane's offset from the start of the logged memory, which is aligned to a line.
pub type Offsets = [u32; WARP_SIZE];

/// One instruction of a warp in a log. Its offsets are stored apart.
#[derive(Clone, Copy)]
pub struct Entry {
    pub block: ThreadBlockId,
    pub warp: u8,
    /// The size of each lane's access, in bytes.
    pub size: u8,
    pub lanes: u32,
    /// The distance between neighbouring lanes, if the access is *coalesced*: all 32 lanes take
    /// part, and access one element (0) or consecutive ones (`size`).
    pub stride: Option<u8>,
    pub time: Epoch,
    pub place: Place,
}

impl Entry {
    /// Sets the stride, if the access is coalesced.
    #[inline(always)]
    pub fn classified(self, offsets: &Offsets) -> Self {
        let stride = if offsets[0] == offsets[1] { 0 } else { self.size };
        let expected = |lane: usize| offsets[0].wrapping_add(lane as u32 * u32::from(stride));
        let is_row = self.lanes & lanes_where(|lane| offsets[lane] == expected(lane)) == u32::MAX;
        Self { stride: is_row.then_some(stride), ..self }
    }

    /// Returns the length of the range that a coalesced access covers.
    #[inline(always)]
    pub fn row_bytes(&self) -> Option<u32> {
        Some((WARP_SIZE as u32 - 1) * u32::from(self.stride?) + u32::from(self.size))
    }

    /// Pairs each lane with its offset, given the offsets that [`AccessLog::iter`] returns.
    pub fn spread(self, kept: &[u32]) -> impl Iterator<Item = (usize, u32)> {
        lanes_of(self.lanes).enumerate().map(move |(index, lane)| match self.stride {
            Some(stride) => (lane, kept[0] + lane as u32 * u32::from(stride)),
            None => (lane, kept[index]),
        })
    }
}

/// Accesses of one kind, in the order in which they were appended.
#[derive(Default)]
pub struct AccessLog {
    entries: Vec<Entry>,
    /// One offset for each coalesced entry, and one for each active lane of the others.
    offsets: Vec<u32>,
}

impl AccessLog {
    /// The size at which a log stops growing. Accesses that keep coming are cheaper in histories,
    /// where later ones replace them.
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

    /// Appends an entry with its offsets in the form that [`Self::iter`] returns.
    #[inline]
    pub fn push_whole(&mut self, entry: Entry, kept: &[u32]) {
        self.offsets.extend_from_slice(kept);
        self.entries.push(entry);
    }

    /// Like [`Self::push_whole`], but keeps only the lanes whose offset is wanted. The entry must
    /// not be coalesced.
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

    /// Iterates over the entries, each with its stored offsets.
    pub fn iter(&self) -> impl Iterator<Item = (Entry, &[u32])> {
        self.entries.iter().scan(&self.offsets[..], |rest, &entry| {
            let count = if entry.stride.is_some() { 1 } else { entry.lanes.count_ones() as usize };
            Some((entry, rest.split_off(..count)?))
        })
    }

    /// Splits each entry into lines, and calls `add` with each line's offset and its record.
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
