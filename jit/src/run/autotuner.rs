//! Autotunes the vector width, since the fastest depends on the processor and on the data.
//!
//! A kernel that stays hot is compiled for other widths too. Each such *challenger* is timed
//! against the best version so far, on alternate runs of blocks. All widths give the same results.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::stopwatch::Stopwatch;
use crate::version::Version;

/// Before each challenger is compiled, the kernel must run for this many times what its first
/// version took to compile.
const HOTNESS_FACTOR: u32 = 2;

/// A challenger must win `WINS` trials before it has lost `LOSSES`.
const WINS: u32 = 16;
const LOSSES: u32 = 9;

/// The versions for one kind of launch.
pub struct Autotuner {
    pub first: Arc<Version>,
    challengers: Box<[OnceLock<Arc<Version>>]>,
    state: Mutex<State>,
}

struct State {
    /// The index of the best challenger, or `None` while the first version is the best.
    best: Option<usize>,
    next: usize,
    stage: Stage,
    stopwatch: Stopwatch,
}

impl State {
    fn call_next(&mut self) {
        self.next += 1;
        self.stage = Stage::Called;
    }
}

enum Stage {
    Called,
    Waiting(Duration),
    Compiling,
    Trial { wins: u32, losses: u32 },
}

#[derive(Clone, Copy)]
pub enum Advice<'a> {
    ForNow(&'a Version),
    ForGood(&'a Version),
    /// The caller should time the best version so far against its challenger.
    Compare([&'a Version; 2]),
}

impl Autotuner {
    pub fn new(first: Arc<Version>, has_challengers: bool) -> Self {
        let widths = if has_challengers { first.manifest().widths } else { 1 };
        let state =
            State { best: None, next: 0, stage: Stage::Called, stopwatch: Stopwatch::default() };
        Self {
            first,
            challengers: (1..widths).map(|_| OnceLock::new()).collect(),
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records that the kernel has run during this time.
    pub fn note(&self, time: Range<Instant>) {
        let State { stage, stopwatch, .. } = &mut *self.state();
        if let Stage::Waiting(waited) = stage {
            *waited += stopwatch.count(time);
        }
    }

    /// Compiles the next challenger if its time has come. The other threads do not wait for that.
    pub fn advise(&self) -> Advice<'_> {
        let mut state = self.state();
        let best =
            state.best.and_then(|index| self.challengers[index].get()).unwrap_or(&self.first);
        let Some(challenger) = self.challengers.get(state.next) else {
            return Advice::ForGood(best);
        };
        let width = state.next + 1;
        let version = || Version::new(self.first.recipe.clone(), self.first.known.clone(), width);
        let due = match state.stage {
            // A challenger from the cache costs nothing, so it need not wait.
            Stage::Called => {
                state.stage = Stage::Waiting(Duration::ZERO);
                Some(version()).filter(|version| version.is_planned())
            }
            Stage::Waiting(waited) if waited >= HOTNESS_FACTOR * self.first.cost() => {
                Some(version())
            }
            _ => None,
        };
        if let Some(version) = due {
            state.stage = Stage::Compiling;
            drop(state);
            let version = version.optional();
            state = self.state();
            let Some(version) = version else {
                state.call_next();
                return Advice::ForNow(best);
            };
            challenger.get_or_init(|| version);
            state.stage = Stage::Trial { wins: 0, losses: 0 };
        }
        challenger
            .get()
            .map_or(Advice::ForNow(best), |challenger| Advice::Compare([best, challenger]))
    }

    pub fn record_trial(&self, challenger: &Version, has_won: bool) {
        let state = &mut *self.state();
        let current = self.challengers.get(state.next).and_then(OnceLock::get);
        let (Stage::Trial { wins, losses }, true) =
            (&mut state.stage, current.is_some_and(|it| std::ptr::eq(&**it, challenger)))
        else {
            return;
        };
        *if has_won { &mut *wins } else { &mut *losses } += 1;
        if *wins == WINS {
            state.best = Some(state.next);
        }
        if *wins == WINS || *losses == LOSSES {
            state.call_next();
        }
    }
}
