//! Decides when launches have run for long enough to be worth specialised code.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ptxrun_machine::launch::Launch;

use super::autotuner::Autotuner;
use super::stopwatch::Stopwatch;
use crate::cache::Entry;
use crate::specialise::Known;
use crate::version::Version;

const MAX_VERSIONS: usize = 8;
const MAX_CANDIDATES: usize = 8;

/// Launches must first run for this many times what the general version took to compile. The factor
/// doubles with each version, which leaves time to see which parameters keep changing.
const HOTNESS_FACTOR: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    WhenHot,
    Always,
    Never,
}

pub struct Specialiser {
    pub policy: Policy,
    versions: [OnceLock<Box<Autotuner>>; MAX_VERSIONS],
    history: Mutex<History>,
    /// The cache's list of what was known of hot launches, with the latest first.
    hot: Entry,
}

#[derive(Default)]
struct History {
    /// A candidate for each launch shape, with the latest last.
    candidates: Vec<Candidate>,
    /// What was hot in earlier runs, once that has been looked up.
    remembered: Option<Vec<Known>>,
    stopwatch: Stopwatch,
    versions: usize,
    is_compiling: bool,
    /// Whether a version has failed to compile. No other is tried then.
    has_failed: bool,
}

struct Candidate {
    known: Known,
    time: Duration,
}

impl History {
    fn threshold(&self, compile_time: Duration) -> Duration {
        compile_time * (HOTNESS_FACTOR << self.versions)
    }

    fn note(&mut self, compile_time: Duration, launch: &Launch, time: Range<Instant>) {
        let time = self.stopwatch.count(time);
        let threshold = self.threshold(compile_time);
        let candidates = &mut self.candidates;
        let mut candidate = match candidates.iter().position(|it| it.known.has_shape_of(launch)) {
            Some(index) => candidates.remove(index),
            None => Candidate { known: Known::of(launch), time: Duration::ZERO },
        };
        if !candidate.known.holds_for(launch) {
            // The first launches may be a program's warm-up, and unlike the rest.
            let is_early = candidate.time < threshold / 2;
            candidate.known =
                if is_early { Known::of(launch) } else { candidate.known.and(launch) };
        }
        candidate.time += time;
        if candidates.len() == MAX_CANDIDATES {
            candidates.remove(0);
        }
        candidates.push(candidate);
    }

    /// What launches of this shape have had in common, once they have run for long enough.
    fn take_due(&mut self, compile_time: Duration, launch: &Launch) -> Option<Known> {
        let threshold = self.threshold(compile_time);
        let due = self
            .candidates
            .iter()
            .position(|it| it.known.has_shape_of(launch) && it.time >= threshold)?;
        Some(self.candidates.remove(due).known.and(launch))
    }
}

impl Specialiser {
    pub fn new(policy: Policy, general: &Version) -> Self {
        let hot = general.recipe.entry.and("hot");
        Self { policy, versions: Default::default(), history: Mutex::default(), hot }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find(&self, launch: &Launch) -> Option<&Autotuner> {
        let mut versions = self.versions.iter().map_while(|version| version.get().map(Box::as_ref));
        versions.find(|version| {
            version.first.known.as_ref().is_some_and(|known| known.holds_for(launch))
        })
    }

    /// Records that the general version has run this launch during this time.
    pub fn note(&self, general: &Version, launch: &Launch, time: Range<Instant>) {
        self.history().note(general.cost(), launch, time);
    }

    /// Lets later runs take the version for such launches from the cache at once.
    fn remember(&self, known: Known) -> Known {
        let earlier = self.hot.get::<Vec<Known>>().unwrap_or_default();
        let others = earlier.iter().filter(|&other| *other != known).take(MAX_VERSIONS - 1);
        self.hot.put(&Vec::from_iter([&known].into_iter().chain(others)));
        known
    }

    /// Compiles a version for the launch if it is due. Other threads do not wait for that.
    pub fn compile_if_due(&self, general: &Version, launch: &Launch) -> Option<&Autotuner> {
        let mut history = self.history();
        let found = self.find(launch);
        if found.is_some()
            || history.is_compiling
            || history.has_failed
            || history.versions == MAX_VERSIONS
        {
            return found;
        }
        let version_for = |known| Version::new(general.recipe.clone(), Some(known), 0);
        let version = if self.policy == Policy::Always {
            version_for(Known::of(launch))
        } else {
            let remembered =
                history.remembered.get_or_insert_with(|| self.hot.get().unwrap_or_default());
            let fitting = remembered.extract_if(.., |known| known.holds_for(launch));
            let cached = fitting.map(version_for).find(|version| version.is_planned());
            match cached {
                Some(version) => version,
                None => version_for(self.remember(history.take_due(general.cost(), launch)?)),
            }
        };
        let compile = || version.optional();
        let version = if self.policy == Policy::Always {
            compile()
        } else {
            history.is_compiling = true;
            drop(history);
            let version = compile();
            history = self.history();
            history.is_compiling = false;
            version
        };
        history.has_failed = version.is_none();
        let version = version?;
        history.versions += 1;
        Some(
            self.versions[history.versions - 1]
                .get_or_init(|| Box::new(Autotuner::new(version, self.policy == Policy::WhenHot))),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ptxrun_machine::console::BufferedConsole;
    use ptxrun_machine::launch::Dim3;
    use ptxrun_machine::memory::DeviceMemory;

    use super::*;

    #[test]
    fn only_what_stays_the_same_for_long_enough_becomes_constant() {
        let memory = Arc::new(DeviceMemory::new().unwrap());
        let console = Arc::new(BufferedConsole::default());
        let base = Launch::new(Dim3::new(10, 1, 1), Dim3::ONE, memory, console);
        let launch = |n: u32| Launch { parameters: n.to_le_bytes().into(), ..base.clone() };
        let mut history = History::default();
        let mut now = Instant::now();
        let time = Duration::from_millis(1);
        // Each launch takes as long as the kernel took to compile.
        let mut known_after = |n: u32| {
            now += time;
            history.note(time, &launch(n), now - time..now);
            history.take_due(time, &launch(n)).inspect(|_| history.versions += 1)
        };
        let [None, Some(first)] = [7, 7].map(&mut known_after) else {
            panic!("the second launch is due")
        };
        assert!(first.holds_for(&launch(7)) && !first.holds_for(&launch(8)));
        let [None, None, None, Some(second)] = [8, 9, 10, 11].map(&mut known_after) else {
            panic!("the fourth is due")
        };
        assert!(
            second.holds_for(&launch(1000))
                && !second.holds_for(&Launch { grid: Dim3::ONE, ..launch(7) })
        );
    }
}
