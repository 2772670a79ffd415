//! Decides when launches have run for long enough to be worth code of their own.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ptxrun_machine::engine::RunError;
use ptxrun_machine::launch::Launch;

use super::stopwatch::Stopwatch;
use super::{Contest, Known};
use crate::version::Version;

const MAX_VERSIONS: usize = 8;
const MAX_CANDIDATES: usize = 8;

/// Launches must first run for this many times what the general version took to compile. The factor doubles
/// with each version, so that parameters which keep changing come to be seen to.
const PATIENCE: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    WhenHot,
    Always,
    Never,
}

pub struct Specialiser {
    pub policy: Policy,
    versions: [OnceLock<Box<Contest>>; MAX_VERSIONS],
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// One for each launch shape, the latest last.
    candidates: Vec<Candidate>,
    stopwatch: Stopwatch,
    versions: usize,
    is_compiling: bool,
}

struct Candidate {
    known: Known,
    time: Duration,
}

impl History {
    fn threshold(&self, general: &Version) -> Duration {
        general.compile_time() * (PATIENCE << self.versions)
    }
}

impl Specialiser {
    pub fn new(policy: Policy) -> Self {
        Self { policy, versions: Default::default(), history: Mutex::default() }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find(&self, launch: &Launch) -> Option<&Contest> {
        let mut versions = self.versions.iter().map_while(|version| version.get().map(Box::as_ref));
        versions.find(|version| version.first.known.as_ref().is_some_and(|known| known.holds_for(launch)))
    }

    /// The general version has run this launch at these times.
    pub fn note(&self, general: &Version, launch: &Launch, time: Range<Instant>) {
        let mut history = self.history();
        let time = history.stopwatch.count(time);
        let (threshold, candidates) = (history.threshold(general), &mut history.candidates);
        let mut candidate = match candidates.iter().position(|it| it.known.has_shape_of(launch)) {
            Some(index) => candidates.remove(index),
            None => Candidate { known: Known::of(launch), time: Duration::ZERO },
        };
        if !candidate.known.holds_for(launch) {
            // The first launches may be a program's warm-up, and unlike the rest.
            let is_early = candidate.time < threshold / 2;
            candidate.known = if is_early { Known::of(launch) } else { candidate.known.and(launch) };
        }
        candidate.time += time;
        if candidates.len() == MAX_CANDIDATES {
            candidates.remove(0);
        }
        candidates.push(candidate);
    }

    /// A version for the launch, if there is one now. While a thread compiles it, the others do not wait.
    pub fn compile_if_due(&self, general: &Version, launch: &Launch) -> Result<Option<&Contest>, RunError> {
        let mut history = self.history();
        let found = self.find(launch);
        if found.is_some() || history.is_compiling || history.versions == MAX_VERSIONS {
            return Ok(found);
        }
        let threshold = history.threshold(general);
        let due =
            history.candidates.iter().position(|it| it.known.has_shape_of(launch) && it.time >= threshold);
        let known = match due {
            _ if self.policy == Policy::Always => Known::of(launch),
            Some(index) => history.candidates.remove(index).known.and(launch),
            None => return Ok(None),
        };
        let compile = || Version::new(general.recipe.clone(), Some(known), 0);
        let version = if self.policy == Policy::Always {
            compile()?
        } else {
            history.is_compiling = true;
            drop(history);
            let version = compile()?;
            history = self.history();
            history.is_compiling = false;
            version
        };
        history.versions += 1;
        Ok(Some(
            self.versions[history.versions - 1]
                .get_or_init(|| Box::new(Contest::new(version, self.policy == Policy::WhenHot))),
        ))
    }
}
