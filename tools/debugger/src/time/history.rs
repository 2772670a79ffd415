//! Keeps a bounded number of checkpoints, dense near the present and ever sparser before it. So a
//! step back costs about in proportion to how far it goes.

use std::collections::BTreeMap;

use ptxrun_emulator::Grid;
use ptxrun_observe::PerBlock;

use super::undo_log::{PAGE_BYTES, Pages, UndoLog};
use super::{Now, Trail};

const MAX_CHECKPOINTS: usize = 32;
/// The limit on all checkpoints but the first, which has at most one copy of what the launch
/// writes.
const MAX_BYTES: u64 = 512 << 20;

/// All of a launch's state except global memory.
pub struct Snapshot<'a> {
    pub time: u64,
    /// An estimate of the snapshot's size.
    pub bytes: u64,
    pub grid: Grid<'a>,
    pub trails: PerBlock<Vec<Trail>>,
    pub now: Now,
    /// The pieces of the device's heap that were allocated.
    pub heap: BTreeMap<u64, u64>,
}

struct Checkpoint<'a> {
    snapshot: Snapshot<'a>,
    /// The contents at that time of the pages that were written before the next checkpoint. Those
    /// of the last checkpoint are in the undo log.
    pages: Pages,
}

impl Checkpoint<'_> {
    fn bytes(&self) -> u64 {
        self.snapshot.bytes + self.pages.len() as u64 * PAGE_BYTES
    }
}

/// The checkpoints of a launch, oldest first.
#[derive(Default)]
pub struct History<'a>(Vec<Checkpoint<'a>>);

impl<'a> History<'a> {
    pub fn earliest(&self) -> u64 {
        self.0.first().map_or(0, |first| first.snapshot.time)
    }

    /// Returns the time and the size of the last snapshot.
    pub fn latest(&self) -> (u64, u64) {
        self.0.last().map_or((0, 0), |last| (last.snapshot.time, last.snapshot.bytes))
    }

    /// Returns the time of the last checkpoint before this time.
    pub fn before(&self, time: u64) -> Option<u64> {
        self.0.iter().map(|checkpoint| checkpoint.snapshot.time).rfind(|&own| own < time)
    }

    pub fn footprint(&self, undo_log: &UndoLog) -> (usize, u64) {
        (self.0.len(), self.0.iter().map(Checkpoint::bytes).sum::<u64>() + undo_log.bytes())
    }

    /// Adds a checkpoint, and drops older ones as the limits demand, but never the first.
    pub fn push(&mut self, snapshot: Snapshot<'a>, undo_log: &mut UndoLog) {
        let now = snapshot.time;
        let pages = undo_log.turn_over(Pages::default());
        if let Some(last) = self.0.last_mut() {
            last.pages = pages;
        }
        self.0.push(Checkpoint { snapshot, pages: Pages::default() });
        while self.0.len() > MAX_CHECKPOINTS
            || self.0[1..].iter().map(Checkpoint::bytes).sum::<u64>() > MAX_BYTES
        {
            // Drop the one whose loss leaves the smallest gap for its age.
            let time = |index: usize| self.0[index].snapshot.time as f64;
            let gap = |&index: &usize| {
                (time(index + 1) - time(index - 1)) / (now as f64 - time(index - 1))
            };
            let Some(index) = (1..self.0.len() - 1).min_by(|a, b| gap(a).total_cmp(&gap(b))) else {
                break;
            };
            let dropped = self.0.remove(index);
            undo_log.merge(&mut self.0[index - 1].pages, dropped.pages);
        }
    }

    /// Restores global memory to the last checkpoint at or before `time`, and forgets later ones.
    /// The caller restores the rest from the snapshot.
    pub fn rewind(&mut self, time: u64, undo_log: &mut UndoLog) -> &Snapshot<'a> {
        undo_log.undo();
        while self.0.len() > 1 && self.latest().0 > time {
            self.0.pop();
            let last = self.0.len() - 1;
            undo_log.turn_over(std::mem::take(&mut self.0[last].pages));
            undo_log.undo();
        }
        &self.0[self.0.len() - 1].snapshot
    }
}
