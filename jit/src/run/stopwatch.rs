//! Counts a kernel's time once, however many host threads run it: a compilation may hold all of them up.

use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Stopwatch {
    counted_until: Option<Instant>,
}

impl Stopwatch {
    /// How much of this time is new.
    pub fn count(&mut self, time: Range<Instant>) -> Duration {
        let start = self.counted_until.map_or(time.start, |counted| counted.max(time.start));
        self.counted_until = Some(start.max(time.end));
        time.end.saturating_duration_since(start)
    }
}
