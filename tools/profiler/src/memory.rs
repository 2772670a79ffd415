//! Computes what one warp's access would cost on a GPU: sectors of global memory, and bank
//! conflicts in shared memory.
//!
//! This runs for every access, so it works on whole rows of 32 lanes, in a form that the compiler
//! vectorises.

use ptxrun_emulator::MemoryAccess;
use ptxrun_machine::row::{self, tabulate};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

pub const SECTOR_BYTES: u64 = 32;
const BANK_BYTES: u32 = 4;
const BANKS: u32 = 32;

/// The cost of one access. Each option is `None` if no lane accesses that state space.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub sectors: Option<u8>,
    pub bank_conflicts: Option<u8>,
    /// The sectors beyond the fewest that would hold the different bytes.
    pub excess_sectors: u8,
    /// The different bytes of shared memory.
    pub shared_bytes: u16,
}

/// An instruction's last access pattern, with its costs. Most accesses repeat the pattern at
/// another address, where the cost depends only on the first lane's offset in its sector.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Memo {
    /// Each lane's distance from the first lane's address.
    distances: [u64; WARP_SIZE],
    /// All ones for each of `lanes`, and zero for the others.
    masks: [u64; WARP_SIZE],
    lanes: u32,
    /// The state space that the first lane accesses.
    space: Space,
    /// The cost for each offset of the first lane in its sector.
    costs: [Cost; SECTOR_BYTES as usize],
    /// The mask of the entries of `costs` that have been computed.
    known: u32,
}

impl Memo {
    pub const EMPTY: Self = Self {
        distances: [0; _],
        masks: [0; _],
        lanes: 0,
        space: Space::Generic,
        costs: [Cost { sectors: None, bank_conflicts: None, excess_sectors: 0, shared_bytes: 0 };
            _],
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
        let offset = (first % SECTOR_BYTES) as usize;
        if self.known >> offset & 1 == 0 {
            self.costs[offset] = measure(std::hint::black_box(access), lanes);
            self.known |= 1 << offset;
        }
        self.costs[offset]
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

/// Returns the lanes whose address lies in this state space.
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
        let bits = if let Some(bits) = nearby_values(sectors, global) {
            bits
        } else {
            distinct_lanes(sectors, global)
        };
        cost.sectors = Some(bits.count_ones() as u8);
        let fewest = distinct_bytes(access, global).div_ceil(SECTOR_BYTES as u32);
        cost.excess_sectors = bits.count_ones().saturating_sub(fewest) as u8;
    }
    if shared != 0 {
        cost.bank_conflicts = Some(bank_conflicts(access, shared));
        cost.shared_bytes = distinct_bytes(access, shared) as u16;
    }
    cost
}

#[inline(always)]
fn distinct_bytes(access: &MemoryAccess, lanes: u32) -> u32 {
    let units = tabulate(|lane| (access.addresses[lane] >> access.bytes.ilog2()) as u32);
    let bits = if let Some(bits) = nearby_values(units, lanes) {
        bits
    } else {
        distinct_lanes(units, lanes)
    };
    bits.count_ones() * access.bytes
}

/// Counts the extra passes of an access to shared memory.
///
/// The access is served in groups of lanes that ask for 128 bytes in all. A group takes as many
/// passes as it has different words in one bank. So `tile[2 * lane]`, of floats, takes one extra
/// pass, and `tile[0]` none.
#[inline(always)]
fn bank_conflicts(access: &MemoryAccess, lanes: u32) -> u8 {
    let shift = access.bytes.clamp(BANK_BYTES, BANKS * BANK_BYTES).ilog2();
    let units = tabulate(|lane| access.addresses[lane] as u32 >> shift);
    let group = (BANKS * BANK_BYTES) >> shift;
    let banks_in_use = value_set(tabulate(|lane| units[lane] % BANKS), lanes).count_ones();
    if group == BANKS
        && (banks_in_use == lanes.count_ones() || nearby_values(units, lanes).is_some())
    {
        return 0;
    }
    let mut conflicts = 0;
    for first in (0..WARP_SIZE).step_by(group as usize) {
        let members = lanes & u32::MAX >> (WARP_SIZE as u32 - group) << first;
        let mut loads = [0_u8; BANKS as usize];
        if members != 0 {
            lanes_of(distinct_lanes(units, members))
                .for_each(|lane| loads[(units[lane] & (group - 1)) as usize % BANKS as usize] += 1);
        }
        conflicts += loads.into_iter().fold(1, u8::max) - 1;
    }
    conflicts
}

/// Returns the set of the values that `lanes` have, with a bit for each. All must be below 32.
#[inline(always)]
fn value_set(values: [u32; WARP_SIZE], lanes: u32) -> u32 {
    tabulate(|lane| u32::from(row::has_lane(lanes, lane)).wrapping_shl(values[lane]))
        .iter()
        .fold(0, |all, bit| all | bit)
}

/// Returns the set of the lanes' distances from the first lane's value, if all are in `0..32`.
#[inline(always)]
fn nearby_values(values: [u32; WARP_SIZE], lanes: u32) -> Option<u32> {
    let first = values[lanes.trailing_zeros() as usize % WARP_SIZE];
    let mut distances = tabulate(|lane| values[lane].wrapping_sub(first));
    row::merge(&mut distances, &[0; WARP_SIZE], !lanes);
    let is_near = distances.iter().fold(0, |bits, distance| bits | distance) < u32::BITS;
    if is_near { Some(value_set(distances, u32::MAX)) } else { None }
}

/// Returns the mask of the first of `lanes` with each value.
#[inline(always)]
fn distinct_lanes(mut values: [u32; WARP_SIZE], lanes: u32) -> u32 {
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
