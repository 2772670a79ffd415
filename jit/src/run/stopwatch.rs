//! Measures a kernel's wall time, however many host threads run it. That is the right cost to weigh
//! against a compilation, which may hold all of them up.

use std::ops::Range;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Stopwatch {
    counted_until: Option<Instant>,
}

impl Stopwatch {
    /// Returns the part of this interval that has not been counted yet.
    pub fn count(&mut self, time: Range<Instant>) -> Duration {
        let start = self.counted_until.map_or(time.start, |counted| counted.max(time.start));
        self.counted_until = Some(start.max(time.end));
        time.end.saturating_duration_since(start)
    }
}
