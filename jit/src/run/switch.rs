//! Runs each block with the best version of its kernel, and reports the times to the specialiser
//! and the autotuner.

use std::time::{Duration, Instant};

use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::rendezvous::Rendezvous;
use smallvec::SmallVec;

use super::autotuner::{Advice, Autotuner};
use super::policy::Specialiser;
use crate::version::Version;

/// The most blocks between two readings of the clock. The gap grows to this, since a reading costs
/// as much as a short block.
const MAX_UNTIMED_BLOCKS: u32 = 512;

/// The most blocks that a version leaves to the general code at once.
const MAX_LEFT_BLOCKS: u32 = 64;

/// In a trial of the autotuner, each version runs for `TRIAL_TIME`, and a challenger must be faster
/// by `MARGIN`.
const TRIAL_TIME: Duration = Duration::from_micros(30);
const MARGIN: f64 = 1.03;

pub struct Switch<'a> {
    launch: &'a Launch,
    specialiser: &'a Specialiser,
    general: &'a Version,
    autotuner: Option<&'a Autotuner>,
    advice: Advice<'a>,
    /// The runner of each version, which is made when that version first has a block to run.
    runners: SmallVec<[(&'a Version, Box<dyn BlockRunner + 'a>); 2]>,
    /// When the time that is not yet reported began, and how long threads had waited for the
    /// general version by then.
    since: (Instant, Duration),
    blocks_since: u32,
    calls: u32,
    /// While the challenger is timed, the seconds that the best version took for a block.
    pace_to_beat: Option<f64>,
}

impl<'a> Switch<'a> {
    pub fn new(general: &'a Version, specialiser: &'a Specialiser, launch: &'a Launch) -> Self {
        Self {
            launch,
            specialiser,
            general,
            autotuner: specialiser.find(launch),
            advice: Advice::ForNow(general),
            runners: SmallVec::new(),
            since: (Instant::now(), general.stall_time()),
            blocks_since: 0,
            calls: 0,
            pace_to_beat: None,
        }
    }

    fn runner(&mut self, version: &'a Version) -> &mut dyn BlockRunner {
        let known = self.runners.iter().position(|it| std::ptr::eq(it.0, version));
        let index = known.unwrap_or_else(|| {
            self.runners.push((version, version.runner(self.launch)));
            self.runners.len() - 1
        });
        &mut *self.runners[index].1
    }

    fn is_time_to_report(&self) -> bool {
        match self.advice {
            Advice::ForNow(_) => {
                self.calls.count_ones() <= 1 || self.calls.is_multiple_of(MAX_UNTIMED_BLOCKS)
            }
            Advice::ForGood(_) => false,
            Advice::Compare(_) => self.since.0.elapsed() >= TRIAL_TIME,
        }
    }

    fn report(&mut self) {
        let (start, stalled) = self.since;
        let blocks = std::mem::take(&mut self.blocks_since);
        if blocks == 0 {
            return;
        }
        let now = Instant::now();
        let time = now.min(start + (self.general.stall_time() - stalled))..now;
        let pace = time.end.saturating_duration_since(time.start).as_secs_f64() / f64::from(blocks);
        match (self.autotuner, self.advice, self.pace_to_beat.take()) {
            (None, ..) => self.specialiser.note(self.general, self.launch, time),
            (Some(autotuner), Advice::Compare([_, challenger]), Some(to_beat)) => {
                autotuner.record_trial(challenger, pace * MARGIN < to_beat)
            }
            (_, Advice::Compare(_), None) => self.pace_to_beat = Some(pace),
            (Some(autotuner), ..) => autotuner.note(time),
        }
    }

    fn take_advice(&mut self) {
        if self.autotuner.is_none() {
            self.autotuner = self.specialiser.compile_if_due(self.general, self.launch);
        }
        if let (Some(autotuner), None) = (self.autotuner, self.pace_to_beat) {
            self.advice = autotuner.advise();
        }
        self.since = (Instant::now(), self.general.stall_time());
    }
}

impl BlockRunner for Switch<'_> {
    fn run_some(&mut self, first: Dim3, available: u32) -> Result<u32, RunError> {
        if self.is_time_to_report() {
            self.report();
            self.take_advice();
        }
        let advised = match self.advice {
            Advice::ForNow(version) | Advice::ForGood(version) => version,
            Advice::Compare(versions) => versions[usize::from(self.pace_to_beat.is_some())],
        };
        let (version, count) = match advised.manifest().blocks_at_once(first, available) {
            0 if self.general.manifest().strips().is_none() => (self.general, 1),
            0 => {
                let resumes = |&count: &u32| {
                    advised
                        .manifest()
                        .blocks_at_once(Dim3 { x: first.x + count, ..first }, available - count)
                        > 0
                };
                (
                    self.general,
                    (1..available.min(MAX_LEFT_BLOCKS))
                        .find(resumes)
                        .unwrap_or(available.min(MAX_LEFT_BLOCKS)),
                )
            }
            count => (advised, count),
        };
        self.calls = self.calls.wrapping_add(1);
        let count = self.runner(version).run_some(first, count)?;
        self.blocks_since = self.blocks_since.saturating_add(count);
        Ok(count)
    }

    fn start(&mut self, block: Dim3) {
        self.runner(self.general).start(block);
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        self.runner(self.general).resume()
    }

    fn positions(&self) -> Vec<Position> {
        self.runners.iter().flat_map(|(_, runner)| runner.positions()).collect()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        self.runner(self.general).shared()
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        self.runner(self.general).rendezvous()
    }
}

impl Drop for Switch<'_> {
    fn drop(&mut self) {
        if !matches!(self.advice, Advice::ForGood(_)) {
            self.report();
        }
    }
}
