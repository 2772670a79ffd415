//! The bytes that the lanes of one instruction touch, a line of memory at a time.

use ptxrun_machine::row::tabulate;
use ptxrun_machine::{WARP_SIZE, lanes_of};

pub const LINE_BYTES: u64 = 128;

/// A bit for each byte of a line.
pub type Bytes = u128;

#[inline(always)]
pub fn span(offset: u64, length: u64) -> Bytes {
    if length == 0 || offset >= LINE_BYTES {
        0
    } else {
        Bytes::MAX >> (LINE_BYTES - length.min(LINE_BYTES)) << offset
    }
}

/// The bytes of the line at `line` that lie in this range.
#[inline(always)]
pub fn within(line: u64, start: u64, end: u64) -> Bytes {
    let first = start.max(line);
    span(first - line, end.saturating_sub(first))
}

/// The start of each line that a range touches, with its bytes there.
pub fn lines_of(start: u64, bytes: u64) -> impl Iterator<Item = (u64, Bytes)> {
    let end = start.saturating_add(bytes);
    (start / LINE_BYTES * LINE_BYTES..end)
        .step_by(LINE_BYTES as usize)
        .map(move |line| (line, within(line, start, end)))
}

#[derive(Clone, Copy)]
pub struct Footprint {
    /// Those of the lanes' bytes that count.
    pub bytes: Bytes,
    pub lanes: u32,
    /// Of each lane's access.
    pub size: u8,
    /// 0 for a lane that takes no part.
    pub offsets: [u8; WARP_SIZE],
}

impl Footprint {
    /// `bytes` has no gap.
    pub fn of_lane(lane: usize, bytes: Bytes) -> Self {
        let mut offsets = [0; WARP_SIZE];
        offsets[lane] = bytes.trailing_zeros() as u8;
        Self { bytes, lanes: 1 << lane, size: bytes.count_ones() as u8, offsets }
    }

    pub fn bytes_of(&self, lane: usize) -> Bytes {
        span(self.offsets[lane].into(), self.size.into()) & self.bytes
    }

    pub fn lanes_in(&self, bytes: Bytes) -> u32 {
        lanes_of(self.lanes)
            .filter(|&lane| self.bytes_of(lane) & bytes != 0)
            .fold(0, |all, lane| all | 1 << lane)
    }

    /// The lowest lane that touches some of these bytes. There must be one.
    pub fn first_in(&self, bytes: Bytes) -> usize {
        self.lanes_in(bytes).trailing_zeros() as usize % WARP_SIZE
    }

    /// Whether no two lanes share a byte.
    #[inline(always)]
    pub fn is_disjoint(&self) -> bool {
        self.lanes.is_power_of_two()
            || self.bytes.count_ones() == self.lanes.count_ones() * u32::from(self.size)
    }

    pub fn only(&self, lanes: u32) -> Self {
        let lanes = lanes & self.lanes;
        Self {
            lanes,
            bytes: lanes_of(lanes).fold(0, |bytes, lane| bytes | self.bytes_of(lane)),
            ..*self
        }
    }
}

/// The footprints of one instruction, each with its line's distance from that of the first lane.
#[derive(Clone, Default)]
struct Pattern {
    /// The lanes, their size, and their distances from the first one's line.
    key: (u32, u32, [u64; WARP_SIZE]),
    parts: Vec<(u64, Footprint)>,
}

/// Most instructions repeat one of a few patterns, at another line.
#[derive(Default)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    const BITS: u32 = 9;

    pub fn new() -> Self {
        Self(vec![Pattern::default(); 1 << Self::BITS])
    }

    /// Each line that the lanes touch, with their footprint there. No access may cross lines.
    #[inline(always)]
    pub fn split(
        &mut self,
        lanes: u32,
        addresses: &[u64; WARP_SIZE],
        size: u32,
    ) -> impl Iterator<Item = (u64, &Footprint)> {
        let origin =
            addresses[lanes.trailing_zeros() as usize % WARP_SIZE] / LINE_BYTES * LINE_BYTES;
        let distances = tabulate(|lane| {
            addresses[lane].wrapping_sub(origin) & (u64::from(lanes) >> lane & 1).wrapping_neg()
        });
        let digest = distances.iter().fold(u64::from(lanes), |sum, &it| sum.wrapping_add(it))
            ^ distances[0] << 32;
        let pattern =
            &mut self.0[(digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)) as usize];
        let difference =
            (0..WARP_SIZE).fold(0, |all, lane| all | pattern.key.2[lane] ^ distances[lane]);
        if difference != 0 || (pattern.key.0, pattern.key.1) != (lanes, size) {
            pattern.key = (lanes, size, distances);
            split_into(
                &mut pattern.parts,
                lanes_of(lanes).map(|lane| (lane, distances[lane])),
                size as u8,
            );
        }
        pattern
            .parts
            .iter()
            .map(move |(distance, footprint)| (origin.wrapping_add(*distance), footprint))
    }
}

/// Makes `parts` the lines that these lanes touch, each with their footprint there.
#[inline(never)]
pub fn split_into(
    parts: &mut Vec<(u64, Footprint)>,
    lanes: impl Iterator<Item = (usize, u64)>,
    size: u8,
) {
    // A bit for each line so far, modulo 64, spares most lanes the search.
    let mut seen = 0u64;
    parts.clear();
    for (lane, address) in lanes {
        let line = address / LINE_BYTES * LINE_BYTES;
        let offset = address % LINE_BYTES;
        let bit = 1 << (line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
        let known =
            (seen & bit != 0).then(|| parts.iter().rposition(|part| part.0 == line)).flatten();
        let index = known.unwrap_or_else(|| {
            parts.push((line, Footprint { bytes: 0, lanes: 0, size, offsets: [0; WARP_SIZE] }));
            parts.len() - 1
        });
        let footprint = &mut parts[index].1;
        footprint.bytes |= span(offset, size.into());
        footprint.lanes |= 1 << lane;
        footprint.offsets[lane] = offset as u8;
        seen |= bit;
    }
}
