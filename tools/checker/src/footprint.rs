//! The bytes that the lanes of one instruction touch, split into lines of memory.

use ptxrun_machine::row::tabulate;
use ptxrun_machine::{WARP_SIZE, lanes_of};

/// The size of the aligned unit of memory that has one shadow. It holds a whole warp's coalesced
/// access to 4-byte elements.
pub const LINE_BYTES: u64 = 128;

/// A set of bytes of one line, with a bit for each.
pub type Bytes = u128;

/// Returns the mask of `length` bytes from `offset`, cut off at the end of the line.
#[inline(always)]
pub fn span(offset: u64, length: u64) -> Bytes {
    if length == 0 || offset >= LINE_BYTES {
        0
    } else {
        Bytes::MAX >> (LINE_BYTES - length.min(LINE_BYTES)) << offset
    }
}

/// Returns the bytes of the line at address `line` that lie in `start..end`.
#[inline(always)]
pub fn within(line: u64, start: u64, end: u64) -> Bytes {
    let first = start.max(line);
    span(first - line, end.saturating_sub(first))
}

/// Iterates over the lines that a range touches, each as its address and the range's bytes there.
pub fn lines_of(start: u64, bytes: u64) -> impl Iterator<Item = (u64, Bytes)> {
    let end = start.saturating_add(bytes);
    (start / LINE_BYTES * LINE_BYTES..end)
        .step_by(LINE_BYTES as usize)
        .map(move |line| (line, within(line, start, end)))
}

/// The part of a warp's access that falls in one line.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// The bytes that count. This starts as the union of the lanes' bytes, and shrinks as later
    /// accesses take some over.
    pub bytes: Bytes,
    pub lanes: u32,
    /// The size of each lane's access, in bytes.
    pub size: u8,
    /// Each lane's offset in the line, or 0 for a lane that takes no part.
    pub offsets: [u8; WARP_SIZE],
}

impl Footprint {
    /// Makes the footprint of a single lane. `bytes` must be contiguous.
    pub fn of_lane(lane: usize, bytes: Bytes) -> Self {
        let mut offsets = [0; WARP_SIZE];
        offsets[lane] = bytes.trailing_zeros() as u8;
        Self { bytes, lanes: 1 << lane, size: bytes.count_ones() as u8, offsets }
    }

    /// Makes the footprint of any bytes that one lane stands for.
    pub fn of_scattered(lane: usize, bytes: Bytes) -> Self {
        Self { bytes, lanes: 1 << lane, size: LINE_BYTES as u8, offsets: [0; WARP_SIZE] }
    }

    /// Returns the bytes that a lane touches, of those that still count.
    pub fn bytes_of(&self, lane: usize) -> Bytes {
        span(self.offsets[lane].into(), self.size.into()) & self.bytes
    }

    /// Returns the lanes that touch some of these bytes.
    pub fn lanes_in(&self, bytes: Bytes) -> u32 {
        lanes_of(self.lanes)
            .filter(|&lane| self.bytes_of(lane) & bytes != 0)
            .fold(0, |all, lane| all | 1 << lane)
    }

    /// Returns the lowest lane that touches some of these bytes. There must be one.
    pub fn first_in(&self, bytes: Bytes) -> usize {
        self.lanes_in(bytes).trailing_zeros() as usize % WARP_SIZE
    }

    /// Whether no two lanes share a byte.
    #[inline(always)]
    pub fn is_disjoint(&self) -> bool {
        self.lanes.is_power_of_two()
            || self.bytes.count_ones() == self.lanes.count_ones() * u32::from(self.size)
    }

    /// Restricts the footprint to these lanes.
    pub fn only(&self, lanes: u32) -> Self {
        let lanes = lanes & self.lanes;
        Self {
            lanes,
            bytes: lanes_of(lanes).fold(0, |bytes, lane| bytes | self.bytes_of(lane)),
            ..*self
        }
    }
}

/// The result of splitting one access into lines, relative to the first lane's line.
#[derive(Clone, Default)]
struct Pattern {
    /// The active lanes, the size of their accesses, and their distances from the first lane's
    /// line.
    key: (u32, u32, [u64; WARP_SIZE]),
    /// Each line's distance from the first lane's, with the footprint there.
    parts: Vec<(u64, Footprint)>,
}

/// A direct-mapped cache of split accesses. Most instructions repeat one of a few patterns at
/// another line, and comparing a pattern is cheaper than splitting again.
#[derive(Default)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    const BITS: u32 = 9;

    pub fn new() -> Self {
        Self(vec![Pattern::default(); 1 << Self::BITS])
    }

    /// Iterates over the lines that the lanes touch, each with their footprint there. No lane's
    /// access may cross lines, which its alignment ensures.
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

/// Replaces `parts` with the lines that these lanes touch, each with their footprint there. `lanes`
/// gives each lane with its address.
#[inline(never)]
pub fn split_into(
    parts: &mut Vec<(u64, Footprint)>,
    lanes: impl Iterator<Item = (usize, u64)>,
    size: u8,
) {
    // A Bloom filter of the lines so far, with one hash, spares most scattered lanes the search.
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
