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
#[repr(align(32))]
pub struct Memo {
    /// From the first lane's address.
    distances: [u64; WARP_SIZE],
    /// All ones for each of `lanes`.
    masks: [u64; WARP_SIZE],
    lanes: u32,
    /// The first lane's.
    space: Space,
    /// By the first lane's place in its sector, with a bit for each that is known.
    costs: [Cost; SECTOR_BYTES as usize],
    known: u32,
}

impl Memo {
    pub const EMPTY: Self = Self {
        distances: [0; _],
        masks: [0; _],
        lanes: 0,
        space: Space::Generic,
        costs: [Cost { sectors: None, bank_conflicts: None }; _],
        known: 0,
    };

    #[inline(always)]
    pub fn cost(&mut self, access: &MemoryAccess, lanes: u32) -> Cost {
        // Kept in memory, where the compiler treats a row as vectors and not as 32 variables.
        let access = std::hint::black_box(access);
        let lane = lanes.trailing_zeros() as usize % WARP_SIZE;
        let first = access.addresses[lane];
        let (space, _) = access.target(lane);
        if (lanes, space) != (self.lanes, self.space) || !self.has_pattern(&access.addresses, first)
        {
            let addresses = &std::hint::black_box(access).addresses;
            let masks = &mut self.masks;
            self.distances = tabulate(|lane| addresses[lane].wrapping_sub(first));
            if lanes != self.lanes {
                masks.fill(0);
                row::merge(masks, &[u64::MAX; WARP_SIZE], lanes);
            }
            self.lanes = lanes;
            self.space = space;
            self.known = 0;
        }
        let place = (first % SECTOR_BYTES) as usize;
        if self.known >> place & 1 == 0 {
            self.costs[place] = measure(std::hint::black_box(access), lanes);
            self.known |= 1 << place;
        }
        self.costs[place]
    }

    #[inline(always)]
    fn has_pattern(&self, addresses: &[u64; WARP_SIZE], first: u64) -> bool {
        let difference = |lane: usize| addresses[lane].wrapping_sub(first) ^ self.distances[lane];
        if self.lanes == u32::MAX {
            (0..WARP_SIZE).fold(0, |bits, lane| bits | difference(lane)) == 0
        } else {
            (0..WARP_SIZE).fold(0, |bits, lane| bits | difference(lane) & self.masks[lane]) == 0
        }
    }
}

#[inline(always)]
fn in_space(access: &MemoryAccess, lanes: u32, wanted: Space) -> u32 {
    match access.space {
        Space::Generic => lanes_of(lanes)
            .filter(|&lane| access.target(lane).0 == wanted)
            .fold(0, |all, lane| all | 1 << lane),
        space => lanes * u32::from(space == wanted),
    }
}

#[inline(always)]
fn measure(access: &MemoryAccess, lanes: u32) -> Cost {
    let global = in_space(access, lanes, Space::Global);
    let shared = in_space(access, lanes, Space::Shared);
    let mut cost = Cost::default();
    if global != 0 {
        let sectors = tabulate(|lane| (access.addresses[lane] / SECTOR_BYTES) as u32);
        // A closure would not be compiled for the vector unit.
        let bits =
            if let Some(bits) = nearby(sectors, global) { bits } else { distinct(sectors, global) };
        cost.sectors = Some(bits.count_ones() as u8);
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
    let units = tabulate(|lane| access.addresses[lane] as u32 >> shift);
    let group = (BANKS * BANK_BYTES) >> shift;
    let banks_in_use = bits_of(tabulate(|lane| units[lane] % BANKS), lanes).count_ones();
    if group == BANKS && (banks_in_use == lanes.count_ones() || nearby(units, lanes).is_some()) {
        return 0;
    }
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

/// A bit for each value that `lanes` have. All of them are below 32.
#[inline(always)]
fn bits_of(values: [u32; WARP_SIZE], lanes: u32) -> u32 {
    tabulate(|lane| u32::from(row::has_lane(lanes, lane)).wrapping_shl(values[lane]))
        .iter()
        .fold(0, |all, bit| all | bit)
}

/// A bit for each value that `lanes` have, if none is below the first lane's or 32 above it.
#[inline(always)]
fn nearby(values: [u32; WARP_SIZE], lanes: u32) -> Option<u32> {
    let first = values[lanes.trailing_zeros() as usize % WARP_SIZE];
    let mut distances = tabulate(|lane| values[lane].wrapping_sub(first));
    row::merge(&mut distances, &[0; WARP_SIZE], !lanes);
    let is_near = distances.iter().fold(0, |bits, distance| bits | distance) < u32::BITS;
    if is_near { Some(bits_of(distances, u32::MAX)) } else { None }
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
