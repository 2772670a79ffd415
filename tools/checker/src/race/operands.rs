//! What the routines of libraries such as cuBLAS have accessed in one allocation.
//!
//! A routine has no threads to tell apart, and its operands are boxes of bytes. So each is kept as
//! one record, however large it is, and only the order of streams decides whether it races.

use std::sync::Arc;

use ptxrun_runtime::StridedRange;
use ptxrun_runtime::tool::StreamClock;
use rustc_hash::FxHashMap;

use crate::footprint::{Bytes, LINE_BYTES};
use crate::host::HostStack;

/// One access of a routine.
pub struct Operand {
    pub routine: &'static str,
    pub argument: &'static str,
    pub range: StridedRange,
    pub writes: bool,
    pub stream_clock: StreamClock,
    /// Where the program has called the routine.
    pub stack: HostStack,
}

/// The records of one stream. A later one of the same range and kind stands for an earlier one.
struct OfStream {
    latest: StreamClock,
    records: FxHashMap<(StridedRange, bool), Arc<Operand>>,
}

#[derive(Default)]
pub struct Operands {
    streams: Vec<OfStream>,
    /// A launch that is known to follow all the records.
    follower: Option<u32>,
}

impl Operands {
    pub fn add(&mut self, operand: Operand) {
        let clock = operand.stream_clock.clone();
        self.follower = None;
        self.streams.retain(|stream| !clock.has_retired(&stream.latest));
        let place = self.streams.iter().position(|it| it.latest.chain() == clock.chain());
        let mut records = place.map(|at| self.streams.swap_remove(at).records).unwrap_or_default();
        records.insert((operand.range, operand.writes), Arc::new(operand));
        self.streams.push(OfStream { latest: clock, records });
    }

    /// Whether some record is not ordered before the launch.
    #[inline(always)]
    pub fn may_race_with(&mut self, launch: u32, launches: &[(StreamClock, bool)]) -> bool {
        !self.streams.is_empty() && self.follower != Some(launch) && self.compare(launch, launches)
    }

    #[cold]
    fn compare(&mut self, launch: u32, launches: &[(StreamClock, bool)]) -> bool {
        let follows = self.streams.iter().all(|it| launches[launch as usize].0.follows(&it.latest));
        self.follower = follows.then_some(launch);
        !follows
    }

    /// Finds the record that races with an access at the lowest address, and returns both. `common`
    /// gives the first address that the access shares with a range.
    pub fn racing(
        &self,
        clock: &StreamClock,
        writes: bool,
        common: impl Fn(StridedRange) -> Option<u64>,
    ) -> Option<(Arc<Operand>, u64)> {
        let unordered = self.streams.iter().filter(|stream| !clock.follows(&stream.latest));
        unordered
            .flat_map(|stream| stream.records.values())
            .filter(|record| (writes || record.writes) && !clock.follows(&record.stream_clock))
            .filter_map(|record| Some((Arc::clone(record), common(record.range)?)))
            .min_by_key(|(record, address)| (*address, !record.writes))
    }

    /// Like [`Self::racing`], for some bytes of the line at this address.
    #[cold]
    pub fn racing_in_line(
        &self,
        clock: &StreamClock,
        writes: bool,
        line: u64,
        bytes: Bytes,
    ) -> Option<(Arc<Operand>, u64)> {
        self.racing(clock, writes, |range| {
            let first = range.first_in(&(line..line + LINE_BYTES))?;
            (first..line + LINE_BYTES).find(|&at| {
                bytes >> (at - line) & 1 != 0 && range.first_in(&(at..at + 1)).is_some()
            })
        })
    }
}
