//! Plain reads that are only noted down. They can race with nothing until their memory is written.

use ptxrun_machine::{WARP_SIZE, lanes_of};

use super::{Access, BlockId, Kind, Strength, Time};
use crate::footprint::split_into;
use crate::places::Place;

/// Each lane's distance from the start of some line.
pub type Offsets = [u32; WARP_SIZE];

#[derive(Clone, Copy)]
pub struct Read {
    pub block: BlockId,
    pub warp: u8,
    pub size: u8,
    pub lanes: u32,
    pub time: Time,
    pub place: Place,
}

#[derive(Default)]
pub struct Journal {
    reads: Vec<Read>,
    /// One for each lane of each read.
    offsets: Vec<u32>,
}

impl Journal {
    /// Reads that keep coming are cheaper in histories, where later ones replace them.
    pub const MAX_BYTES: usize = 4 << 20;

    #[inline]
    pub fn push(&mut self, read: Read, offsets: &Offsets) {
        match read.lanes {
            u32::MAX => self.offsets.extend_from_slice(offsets),
            lanes => self.offsets.extend(lanes_of(lanes).map(|lane| offsets[lane])),
        }
        self.reads.push(read);
    }

    /// Keeps only the lanes whose offset is wanted.
    #[inline]
    pub fn push_some(&mut self, read: Read, offsets: &[u32], mut is_wanted: impl FnMut(u32) -> bool) {
        let (mut lanes, mut count, mut wanted) = (0, 0, Offsets::default());
        for (lane, &offset) in lanes_of(read.lanes).zip(offsets) {
            let is_wanted = is_wanted(offset);
            wanted[count % WARP_SIZE] = offset;
            (lanes, count) = (lanes | u32::from(is_wanted) << lane, count + usize::from(is_wanted));
        }
        if lanes != 0 {
            self.offsets.extend_from_slice(&wanted[..count]);
            self.reads.push(Read { lanes, ..read });
        }
    }

    pub fn clear(&mut self) {
        self.reads.clear();
        self.offsets.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.reads[..]) + size_of_val(&self.offsets[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Read, &[u32])> {
        self.reads.iter().scan(&self.offsets[..], |rest, &read| {
            Some((read, rest.split_off(..read.lanes.count_ones() as usize)?))
        })
    }

    /// Gives each line's distance from the first, with a read's part there.
    pub fn replay(&self, mut add: impl FnMut(u64, &Access)) {
        let (kind, mut parts) = (Kind { writes: false, strength: Strength::Weak }, Vec::new());
        for (Read { block, warp, size, lanes, time, place }, offsets) in self.iter() {
            split_into(&mut parts, lanes_of(lanes).zip(offsets.iter().map(|&offset| offset.into())), size);
            for &(line, footprint) in &parts {
                add(line, &Access { footprint, block, warp, time, kind, place });
            }
        }
    }
}
