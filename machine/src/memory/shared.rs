//! A block's shared memory, and its way to that of the other blocks of its cluster.

use super::buffer::Buffer;
use crate::asynchronous::hang::Mbarriers;
use crate::asynchronous::mbarrier::State;
use crate::space::{CLUSTER_WINDOW, RANK_BYTES};

/// The shared memory of a cluster's blocks, by rank. The block that runs has them all.
#[derive(Clone, Debug, Default)]
pub struct ClusterMemory(Vec<Buffer>);

#[derive(Clone, Debug)]
pub struct SharedMemory {
    pub(super) own: Buffer,
    rank: usize,
    /// The shared memory of the other blocks. It has nothing at `rank`, and is empty outside a
    /// cluster.
    others: ClusterMemory,
    pub(crate) mbarriers: Mbarriers,
}

impl ClusterMemory {
    /// Takes the memory of the block with the next rank, which has none from now on except while it
    /// is lent.
    pub fn adopt(&mut self, block: &mut SharedMemory) {
        block.rank = self.0.len();
        self.0.push(std::mem::take(&mut block.own));
    }

    pub fn lend(&mut self, block: &mut SharedMemory) {
        std::mem::swap(&mut self.0[block.rank], &mut block.own);
        std::mem::swap(self, &mut block.others);
    }

    pub fn take_back(&mut self, block: &mut SharedMemory) {
        std::mem::swap(self, &mut block.others);
        std::mem::swap(&mut self.0[block.rank], &mut block.own);
    }
}

/// The rank that an address names, unless it is a plain one of the block's own, and the offset
/// there.
#[inline]
fn split(address: u64) -> (Option<usize>, usize) {
    match address.checked_sub(CLUSTER_WINDOW) {
        Some(distance) => {
            (Some((distance / RANK_BYTES) as usize), (distance % RANK_BYTES) as usize)
        }
        None => (None, address as usize),
    }
}

impl SharedMemory {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            own: Buffer::new(bytes),
            rank: 0,
            others: ClusterMemory::default(),
            mbarriers: Mbarriers::default(),
        }
    }

    /// Iterates over the block's initialised `mbarrier`s, each with its address.
    pub fn mbarriers(&self) -> impl Iterator<Item = (u32, State)> {
        self.mbarriers.addresses.iter().filter_map(|&address| {
            let word = self.at(address.into()).first_chunk()?;
            Some((address, State::unpack(u64::from_le_bytes(*word))?))
        })
    }

    /// The address at which the memory that this address points into ends.
    #[inline]
    pub(super) fn end(&self, address: u64) -> u64 {
        match split(address) {
            (Some(rank), _) if rank >= self.others.0.len().max(1) => 0,
            (_, offset) => address - offset as u64 + self.own.length as u64,
        }
    }

    /// The bytes from an address that is not beyond [`Self::end`].
    #[inline]
    pub(super) fn at(&self, address: u64) -> &[u8] {
        match split(address) {
            (Some(rank), offset) if rank != self.rank => &self.others.0[rank].bytes()[offset..],
            (_, offset) => &self.own.bytes()[offset..],
        }
    }

    #[inline]
    pub(super) fn at_mut(&mut self, address: u64) -> &mut [u8] {
        match split(address) {
            (Some(rank), offset) if rank != self.rank => {
                &mut self.others.0[rank].bytes_mut()[offset..]
            }
            (_, offset) => &mut self.own.bytes_mut()[offset..],
        }
    }
}
