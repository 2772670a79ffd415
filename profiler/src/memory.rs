//! What one warp's access would cost on a GPU.

use ptxrun_emulator::MemoryAccess;
use ptxrun_machine::row::{self, tabulate};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

const SECTOR_BYTES: u64 = 32;
const BANK_BYTES: u32 = 4;
const BANKS: u32 = 32;

/// Each is nothing if no lane is in that space.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub sectors: Option<u8>,
    pub bank_conflicts: Option<u8>,
}

/// An instruction's last access. Most repeat its pattern at another address, and so cost the same.
#[derive(Clone, Copy)]
pub struct Memo {
    /// From the first lane's address.
    distances: [u64; WARP_SIZE],
    /// The lanes, the size, and the first lane's space and place in its sector.
    key: (u32, u32, Space, u8),
    cost: Cost,
}

impl Memo {
    pub const EMPTY: Self = Self {
        distances: [0; _],
        key: (0, 0, Space::Generic, 0),
        cost: Cost { sectors: None, bank_conflicts: None },
    };

    #[inline(always)]
    pub fn cost(&mut self, access: &MemoryAccess, lanes: u32) -> Cost {
        let lane = lanes.trailing_zeros() as usize % WARP_SIZE;
        let (first, (space, _)) = (access.addresses[lane], access.target(lane));
        let mut distances = tabulate(|lane| access.addresses[lane].wrapping_sub(first));
        if lanes != u32::MAX {
            row::merge(&mut distances, &[0; WARP_SIZE], !lanes);
        }
        let key = (lanes, access.bytes, space, (first % SECTOR_BYTES) as u8);
        if key != self.key || distances.iter().zip(&self.distances).fold(0, |bits, (a, b)| bits | a ^ b) != 0
        {
            *self = Self { distances, key, cost: measure(access, lanes) };
        }
        self.cost
    }
}

#[inline(always)]
fn measure(access: &MemoryAccess, lanes: u32) -> Cost {
    let in_space = |wanted| match access.space {
        Space::Generic => lanes_of(lanes)
            .filter(|&lane| access.target(lane).0 == wanted)
            .fold(0, |all, lane| all | 1 << lane),
        space => lanes * u32::from(space == wanted),
    };
    let (global, shared) = (in_space(Space::Global), in_space(Space::Shared));
    let mut cost = Cost::default();
    if global != 0 {
        let sectors = tabulate(|lane| (access.addresses[lane] / SECTOR_BYTES) as u32);
        cost.sectors = Some(distinct(sectors, global).count_ones() as u8);
    }
    if shared != 0 {
        cost.bank_conflicts = Some(bank_conflicts(access, shared));
    }
    cost
}

/// A warp's access is served in groups of lanes that ask for 128 bytes in all. A group takes as many passes as
/// it has different words in one bank.
#[inline(always)]
fn bank_conflicts(access: &MemoryAccess, lanes: u32) -> u8 {
    let shift = access.bytes.clamp(BANK_BYTES, BANKS * BANK_BYTES).ilog2();
    let (units, group) =
        (tabulate(|lane| access.addresses[lane] as u32 >> shift), (BANKS * BANK_BYTES) >> shift);
    let mut conflicts = 0;
    for first in (0..WARP_SIZE).step_by(group as usize) {
        let members = lanes & u32::MAX >> (WARP_SIZE as u32 - group) << first;
        let mut loads = [0_u8; BANKS as usize];
        if members != 0 {
            lanes_of(distinct(units, members))
                .for_each(|lane| loads[(units[lane] & (group - 1)) as usize % BANKS as usize] += 1);
        }
        conflicts += loads.into_iter().fold(1, u8::max) - 1;
    }
    conflicts
}

/// Of `lanes`, one for each value.
#[inline(always)]
fn distinct(mut values: [u32; WARP_SIZE], lanes: u32) -> u32 {
    const WIDTH: usize = 8;
    let first = values[lanes.trailing_zeros() as usize % WARP_SIZE];
    row::merge(&mut values, &[first; WARP_SIZE], !lanes);
    let mut padded = [first; 2 * WARP_SIZE];
    padded[WARP_SIZE..].copy_from_slice(&values);
    // Each lane against every lower one, a vector at a time.
    let mut repeats = [0; WARP_SIZE];
    for (start, repeats) in (0..).step_by(WIDTH).zip(repeats.as_chunks_mut::<WIDTH>().0) {
        for distance in 1..start + WIDTH {
            let lower = &padded[WARP_SIZE + start - distance..][..WIDTH];
            for lane in 0..WIDTH {
                repeats[lane] |= u32::from(values[start + lane] == lower[lane]).wrapping_neg();
            }
        }
    }
    // The padding made the first lane a repeat of itself.
    lanes & !row::to_mask(&repeats) | lanes & lanes.wrapping_neg()
}
