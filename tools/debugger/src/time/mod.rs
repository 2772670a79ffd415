//! Moves a launch forwards and backwards in time, by checkpoints and deterministic replay.
//!
//! Time is the number of decoded instructions that warps have run. The emulator's order depends on
//! nothing but the launch, so going back is restoring the last checkpoint before the target and
//! running forwards again.
//!
//! A checkpoint is a clone of the grid. Global memory is too large for that, so it is restored from
//! an undo log. Two things are not repeated by a replay alone: the user's edits, which are recorded
//! with their times, and writes from outside the launch, which `polls` detects.

mod history;
mod polls;
mod tracer;
mod trail;
mod undo_log;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ptxrun_emulator::{Grid, Reconvergence, Stop};
use ptxrun_machine::console::{Channel, Console};
use ptxrun_machine::engine::RunError;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::Register;
use ptxrun_machine::space::Space;
use ptxrun_runtime::tool::Yield;

use self::history::{History, Snapshot};
use self::tracer::Tracer;
pub use self::tracer::{Filter, Here, Mark};
pub use self::trail::{LoopNotes, Trail};
use crate::tool::Prepared;

/// The least time between checkpoints, and so about how much a step back runs again.
const INTERVAL: u64 = 1 << 16;
/// Checkpoints are spaced out so that they copy at most this much for each instruction run.
const BYTES_PER_INSTRUCTION: u64 = 16;

/// A console that is muted during a replay, so that a kernel does not print the same text twice.
pub struct Muffler {
    console: Arc<dyn Console>,
    is_on: AtomicBool,
}

impl Muffler {
    pub fn new(console: Arc<dyn Console>) -> Self {
        Self { console, is_on: AtomicBool::new(false) }
    }
}

impl Console for Muffler {
    fn write(&self, channel: Channel, text: &[u8]) {
        if !self.is_on.load(Relaxed) {
            self.console.write(channel, text);
        }
    }
}

/// Where a launch stands.
#[derive(Clone)]
pub enum Now {
    /// It is paused before this instruction.
    Before(Here),
    /// It has finished, or been abandoned.
    Finished,
    Failed(RunError),
}

/// A change that the user has made, which every replay makes again at the same time.
#[derive(Clone, Copy)]
pub struct Edit {
    pub block: Dim3,
    pub thread: u32,
    pub cell: Cell,
    pub value: u64,
}

/// The target of an edit.
#[derive(Clone, Copy)]
pub enum Cell {
    /// A register, with the number of its frame.
    Register(u32, Register),
    /// The byte at a generic address.
    Byte(u64),
}

/// A launch that can be moved to any time in its history.
pub struct Timeline<'a> {
    pub grid: Grid<'a>,
    pub now: Now,
    pub is_abandoned: bool,
    tracer: Tracer<'a>,
    launch: &'a Launch,
    history: History<'a>,
    /// The user's edits with their times, in order.
    edits: Vec<(u64, Edit)>,
    /// The latest time that has been reached. Running up to it is a replay.
    frontier: u64,
    /// The time at which the launch last stopped for the user, and what the polled words held then.
    rested: (u64, Vec<[u8; 4]>),
    muffler: &'a Muffler,
    yield_now: Yield<'a>,
}

impl<'a> Timeline<'a> {
    /// Starts a launch, and pauses before its first instruction.
    pub fn new(
        prepared: &'a Prepared,
        launch: &'a Launch,
        max_resident: u64,
        muffler: &'a Muffler,
        yield_now: Yield<'a>,
    ) -> Self {
        let mut timeline = Self {
            grid: Grid::new(&prepared.kernel, launch, max_resident, Reconvergence::PostDominator),
            now: Now::Finished,
            is_abandoned: false,
            tracer: Tracer::new(prepared, launch),
            launch,
            history: History::default(),
            edits: Vec::new(),
            frontier: 0,
            rested: (0, Vec::new()),
            muffler,
            yield_now,
        };
        timeline.run(0);
        timeline.take_checkpoint();
        timeline
    }

    /// Returns the number of instructions that have run.
    pub fn time(&self) -> u64 {
        self.tracer.time
    }

    /// Returns the instruction that runs next, unless the launch has ended.
    pub fn here(&self) -> Option<Here> {
        if let Now::Before(here) = self.now { Some(here) } else { None }
    }

    pub fn trail(&self, block: Dim3, warp: usize) -> Option<&Trail> {
        self.tracer.trails.get(block)?.get(warp)
    }

    /// Returns the earliest time that can be reached. It is 0, unless the launch has read what the
    /// host or another launch wrote while it ran.
    pub fn earliest(&self) -> u64 {
        self.history.earliest()
    }

    /// Returns the time of the last checkpoint before this time.
    pub fn checkpoint_before(&self, time: u64) -> Option<u64> {
        self.history.before(time)
    }

    /// Returns the number of checkpoints, and their size in bytes.
    pub fn footprint(&self) -> (usize, u64) {
        self.history.footprint(&self.tracer.undo_log)
    }

    /// Sets where [`Self::advance`] pauses, and returns the previous filter.
    pub fn set_filter(&mut self, filter: Filter) -> Filter {
        std::mem::replace(&mut self.tracer.filter, filter)
    }

    /// Runs forwards until `limit`, an instruction that the filter picks, or the end. It may stop
    /// sooner, such as to take a checkpoint.
    pub fn advance(&mut self, limit: u64) {
        let start = self.time();
        if self.here().is_none() || limit <= start {
            return;
        }
        let next_edit = self.edits.get(self.edits.partition_point(|&(time, _)| time <= start));
        let bounds = [
            next_edit.map(|&(time, _)| time),
            Some(self.frontier).filter(|&frontier| frontier > start),
        ];
        let instructions_until_pause_test =
            self.checkpoint_due().clamp(start + 1, start + INTERVAL);
        self.muffler.is_on.store(start < self.frontier, Relaxed);
        self.tracer.polls.set_replaying(start < self.frontier);
        self.run(
            bounds.into_iter().flatten().fold(limit.min(instructions_until_pause_test), u64::min),
        );
        self.frontier = self.frontier.max(self.time());
        if self.here().is_none() {
            return;
        }
        self.apply_edits();
        if self.tracer.polls.take_surprise() {
            self.restart_history();
        } else if self.time() >= self.checkpoint_due() {
            self.take_checkpoint();
        }
    }

    /// Moves to a time, whatever the filter says. The time must not be before [`Self::earliest`].
    pub fn seek(&mut self, time: u64) {
        if time < self.time() {
            let Snapshot { time, grid, trails, now, heap, .. } =
                self.history.rewind(time, &mut self.tracer.undo_log);
            self.tracer.time = *time;
            self.grid = grid.clone();
            self.tracer.trails = trails.clone();
            self.now = now.clone();
            if let Some(live) = &self.launch.heap {
                live.restore(heap).expect("the heap had these pieces");
            }
            self.apply_edits();
        }
        let filter = self.set_filter(Filter::default());
        while self.time() < time && self.here().is_some() {
            self.advance(time);
        }
        self.set_filter(filter);
    }

    /// Samples the polled words. This must come before anyone hears of a stop, since the host may
    /// write at once.
    pub fn rest(&mut self) {
        self.rested = (self.time(), self.tracer.polls.sample());
    }

    /// Runs `wait`, during which the host may write. If a polled word has been written from outside
    /// since [`Self::rest`], history starts anew, since going back would undo that write or let the
    /// launch see it too early.
    pub fn idle<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        if self.rested.0 != self.time() {
            self.rest();
        }
        let result = wait();
        let polls = &mut self.tracer.polls;
        if polls.sample() != self.rested.1 || self.tracer.time == self.frontier && polls.refresh() {
            self.edit(Vec::new());
            self.restart_history();
        }
        result
    }

    /// Applies edits now, and discards the old future with its edits. The caller has checked that
    /// each cell can be written.
    pub fn edit(&mut self, edits: Vec<Edit>) {
        let now = self.time();
        self.edits.retain(|&(time, _)| time <= now);
        self.edits.extend(edits.into_iter().map(|edit| (now, edit)));
        self.frontier = now;
        self.apply_edits();
        self.tracer.polls.refresh();
        self.rest();
    }

    /// Runs the grid until the tracer pauses it, or it ends. A replay never yields to the host.
    fn run(&mut self, limit: u64) {
        self.tracer.begin_run(limit);
        self.now = loop {
            match self.grid.run(&mut self.tracer) {
                Ok(Stop::Paused) => break self.tracer.paused.map_or(Now::Finished, Now::Before),
                Ok(Stop::Finished) => break Now::Finished,
                Err(error) => break Now::Failed(error),
                // The first time only starts the watch on polls, so that it knows their values.
                Ok(Stop::Yielded) if self.time() <= self.frontier || !self.tracer.polls.begin() => {
                }
                Ok(Stop::Yielded) => {
                    self.tracer.polls.settle();
                    if !(self.yield_now)() {
                        self.is_abandoned = true;
                        break Now::Finished;
                    }
                }
            }
        };
    }

    /// Applies the edits that were made at the present time.
    fn apply_edits(&mut self) {
        let now = self.time();
        let [first, end] =
            [now, now + 1].map(|limit| self.edits.partition_point(|&(time, _)| time < limit));
        for &(_, Edit { block, thread, cell, value }) in &self.edits[first..end] {
            self.grid.with_block(block, |block| match cell {
                Cell::Register(frame, register) => {
                    block.write_register(thread, frame, register, value)
                }
                Cell::Byte(address) => {
                    self.tracer.undo_log.save(address);
                    let _checked_when_made =
                        block.memory().store(thread, Space::Generic, address, 1, value);
                }
            });
        }
        // The guard of the next instruction may have changed.
        if first < end {
            self.run(now);
        }
    }

    fn restart_history(&mut self) {
        self.history = History::default();
        self.take_checkpoint();
    }

    /// Returns the time at which the next checkpoint should be taken.
    fn checkpoint_due(&self) -> u64 {
        let (time, bytes) = self.history.latest();
        time + INTERVAL.max((bytes + self.tracer.undo_log.repeated_bytes) / BYTES_PER_INSTRUCTION)
    }

    fn take_checkpoint(&mut self) {
        let heap = self.launch.heap.as_ref().map(|heap| heap.pieces()).unwrap_or_default();
        let snapshot = Snapshot {
            time: self.time(),
            bytes: (self.grid.bytes() + 64 * heap.len()) as u64,
            grid: self.grid.clone(),
            trails: self.tracer.trails.clone(),
            now: self.now.clone(),
            heap,
        };
        self.history.push(snapshot, &mut self.tracer.undo_log);
    }
}
