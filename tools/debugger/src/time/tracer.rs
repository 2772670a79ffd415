//! The debugger's observer.
//!
//! It keeps the time, the undo log and each warp's trail, and pauses wherever a stop is possible.
//! Whether to stop is decided outside, where all state can be read. Between such places it is told
//! only of whole stretches of instructions, which keeps it fast.

use std::ops::Range;

use ptxrun_emulator::{AccessKind, MemoryAccess, Observer, Step, Stretch};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::Overwritten;
use ptxrun_machine::program::{
    BarrierOp, Callee, Collective, FunctionId, Operand, Operation, Order, Site,
};
use ptxrun_machine::space::{CLUSTER_WINDOW, RANK_BYTES, Space, WINDOW_BYTES};
use ptxrun_machine::{WARP_SIZE, lanes_of};
use ptxrun_observe::{Listing, PerBlock};

use super::polls::Polls;
use super::trail::{LoopNotes, Trail};
use super::undo_log::{PAGE_BYTES, UndoLog};
use crate::tool::Prepared;
use ptxrun_observe::{Birth, births_of_nans};

/// The instruction that runs next, and the lanes that are at it.
#[derive(Clone, Copy, Debug)]
pub struct Here {
    pub block: Dim3,
    pub warp: usize,
    pub site: Site,
    /// The number of calls that the lanes are in.
    pub depth: usize,
    pub active: u32,
    /// The active lanes whose guard holds.
    pub executing: u32,
    /// Whether the instruction will send the active lanes different ways.
    pub diverges: bool,
    /// The lanes that may write watched memory.
    pub writers: u32,
    /// The lanes that will make a NaN, and the operands of the first, if that is asked for.
    pub nans: Option<(u32, Birth)>,
}

/// The flags that say when to pause at an instruction.
pub struct Mark;

impl Mark {
    pub const ALWAYS: u8 = 1;
    pub const IF_DIVERGENT: u8 = 2;
    pub const IF_WATCHED: u8 = 4;
    pub const IF_NAN: u8 = 8;
}

/// Selects the instructions at which a run pauses.
#[derive(Clone, Default)]
pub struct Filter {
    /// Each instruction's [`Mark`] flags, by [`Listing::index`]. It is empty if none has any.
    marks: Vec<u8>,
    /// For each instruction, the distance to the next marked one.
    distances: Vec<u32>,
    /// The warps that pause at each PTX instruction.
    pub followed: Vec<(Dim3, usize)>,
    /// The ranges of generic addresses for [`Mark::IF_WATCHED`].
    pub watched: Vec<Range<u64>>,
}

impl Filter {
    pub fn set_marks(&mut self, marks: Vec<u8>) {
        self.distances = vec![u32::MAX; marks.len() + 1];
        for (index, &mark) in marks.iter().enumerate().rev() {
            self.distances[index] =
                if mark == 0 { self.distances[index + 1].saturating_add(1) } else { 0 };
        }
        self.marks = marks;
    }
}

pub struct Tracer<'a> {
    /// The present time. During a run it is that of the stretch's first instruction.
    pub time: u64,
    pub filter: Filter,
    /// The instruction at which the last run paused.
    pub paused: Option<Here>,
    pub trails: PerBlock<Vec<Trail>>,
    pub undo_log: UndoLog<'a>,
    pub polls: Polls<'a>,
    /// The time at which the run began. The filter does not pause at that instruction again.
    start: u64,
    /// The time at which the run pauses at the latest.
    limit: u64,
    /// Whether each instruction of the running warp is considered, and not only the marked ones.
    is_single_stepping: bool,
    /// The program counter at which the present stretch began.
    first_pc: u32,
    block: Dim3,
    warps: usize,
    /// The [`Listing::index`] of the running function's first instruction.
    first: usize,
    depth: usize,
    listing: &'a Listing,
    loop_notes: &'a LoopNotes,
}

/// Whether the executing lanes differ in an operand, after mapping it to a target.
fn varies(step: &Step, operand: Operand, target_of: impl Fn(u64) -> u64) -> bool {
    let mut values = lanes_of(step.executing).map(|lane| target_of(step.value(operand, lane)));
    values.next().is_some_and(|first| values.any(|value| value != first))
}

fn diverges(step: &Step) -> bool {
    let is_partial = ![0, step.active].contains(&step.executing);
    match &step.instruction.operation {
        Operation::BranchTable { index, targets } => {
            is_partial
                || varies(step, *index, |index| {
                    targets.get(index as usize).map_or(u64::MAX, |&to| to.into())
                })
        }
        Operation::Call { callee: Callee::Indirect { pointer, .. }, .. } => {
            is_partial || varies(step, *pointer, |it| it)
        }
        Operation::Branch { .. } | Operation::Call { .. } | Operation::Return | Operation::Exit => {
            is_partial
        }
        _ => false,
    }
}

impl<'a> Tracer<'a> {
    pub fn new(prepared: &'a Prepared, launch: &'a Launch) -> Self {
        Self {
            time: 0,
            filter: Filter::default(),
            paused: None,
            trails: PerBlock::default(),
            undo_log: UndoLog::new(&launch.memory),
            polls: Polls::new(&launch.memory),
            start: 0,
            limit: 0,
            is_single_stepping: false,
            first_pc: 0,
            block: Dim3::ONE,
            warps: launch.block.volume().div_ceil(WARP_SIZE as u64) as usize,
            first: 0,
            depth: 0,
            listing: &prepared.listing,
            loop_notes: &prepared.loop_notes,
        }
    }

    /// Prepares a run that pauses at time `limit` at the latest.
    pub fn begin_run(&mut self, limit: u64) {
        self.start = self.time;
        self.limit = limit;
    }

    #[inline(always)]
    fn time_of(&self, step: &Step) -> u64 {
        self.time + u64::from(step.site.pc - self.first_pc)
    }

    /// Decides whether to pause before an instruction, and if so records it in `paused`.
    #[cold]
    #[inline(never)]
    fn consider(&mut self, step: Step) -> bool {
        let mark = self.filter.marks.get(self.first + step.site.pc as usize).copied().unwrap_or(0);
        let writers = if mark & Mark::IF_WATCHED != 0 { self.writers(&step) } else { 0 };
        let births =
            (mark & Mark::IF_NAN != 0).then(|| births_of_nans(&step)).into_iter().flatten();
        let nans = births.map(|(lane, birth)| (1 << lane, birth)).reduce(|a, b| (a.0 | b.0, a.1));
        let is_picked = || {
            mark & Mark::ALWAYS != 0
                || nans.is_some()
                || writers != 0
                || mark & Mark::IF_DIVERGENT != 0 && diverges(&step)
                || self.filter.followed.contains(&(self.block, step.warp))
                    && self.listing.is_start(step.site)
        };
        let time = self.time_of(&step);
        if time < self.limit && (time == self.start || !is_picked()) {
            return false;
        }
        let Step { warp, site, active, executing, .. } = step;
        let block = self.block;
        let depth = self.depth;
        let diverges = diverges(&step);
        self.paused =
            Some(Here { block, warp, site, depth, active, executing, diverges, writers, nans });
        true
    }

    /// Returns the lanes whose store overlaps a watched range. For other instructions, whose
    /// addresses are not known here, that is all executing lanes.
    fn writers(&self, step: &Step) -> u32 {
        let (access, elements) = match &step.instruction.operation {
            Operation::Store { access, values } => (access, values.len() as u32),
            Operation::Atomic { access, .. } => (access, 1),
            _ => return step.executing,
        };
        let overlaps = |&lane: &usize| {
            let address = step.value(access.base, lane).wrapping_add_signed(access.offset);
            let first = match if access.space == Space::Generic {
                Space::resolve(address)
            } else {
                (access.space, address)
            } {
                (Space::Global, address) => address,
                (Space::Shared, address) if address % WINDOW_BYTES >= CLUSTER_WINDOW => {
                    Space::Shared.window() + address % RANK_BYTES
                }
                (space, address) => space.window() + address % WINDOW_BYTES,
            };
            let end = first.saturating_add((access.ty.width().bytes() * elements).into());
            self.filter.watched.iter().any(|watched| first < watched.end && watched.start < end)
        };
        lanes_of(step.executing).filter(overlaps).fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// Records that `lanes` split from the other active lanes, if they do.
    #[inline(always)]
    fn note_split(&mut self, step: &Step, lanes: u32) {
        if lanes != step.active {
            let time = self.time_of(step);
            self.trails.current[step.warp].partings.note(step.site, time, step.active, lanes);
        }
    }
}

impl Observer for Tracer<'_> {
    const EACH_INSTRUCTION: bool = false;
    const PAUSES: bool = true;
    const SYNCHRONISATION: bool = false;

    fn block_started(&mut self, block: Dim3) {
        self.trails.resume(block);
        self.trails.current.resize_with(self.warps, Trail::default);
        for trail in &mut self.trails.current {
            trail.partings.clear();
            trail.enter(self.loop_notes, FunctionId(0), 0, u32::MAX);
        }
    }

    fn block_resumed(&mut self, block: Dim3) {
        self.trails.resume(block);
        self.block = block;
    }

    fn block_finished(&mut self, _: Dim3) {
        self.trails.finish();
    }

    #[inline(always)]
    fn strand_resumed(&mut self, Stretch { warp, first, depth, .. }: Stretch) {
        self.first = self.listing.function(first).first;
        self.depth = depth;
        self.is_single_stepping =
            self.polls.is_on() || self.filter.followed.contains(&(self.block, warp));
    }

    #[inline(always)]
    fn instructions_until_pause_test(&mut self, Stretch { first, length, .. }: Stretch) -> u32 {
        self.first_pc = first.pc;
        let to_mark = self.filter.distances.get(self.first + (first.pc + length) as usize);
        let to_limit = self.limit.saturating_sub(self.time + u64::from(length));
        if self.is_single_stepping {
            0
        } else {
            to_limit.min(to_mark.copied().unwrap_or(u32::MAX).into()) as u32
        }
    }

    #[inline(always)]
    fn should_pause(&mut self, step: &Step) -> bool {
        self.consider(*step)
    }

    #[inline(always)]
    fn stretch_executed(&mut self, stretch: Stretch) {
        self.time += u64::from(stretch.length);
        self.trails.current[stretch.warp].stretch_executed(
            self.loop_notes,
            self.first + stretch.first.pc as usize,
            stretch,
        );
    }

    #[inline(always)]
    fn wants_access(&self, kind: AccessKind, space: Space, order: Order) -> bool {
        matches!(space, Space::Global | Space::Generic)
            && (kind != AccessKind::Load || order != Order::Weak && self.polls.is_on())
    }

    #[inline(always)]
    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        if self.polls.is_on() && self.polls.see(access, step.executing) {
            self.limit = self.time_of(step) + 1;
        }
        if access.kind == AccessKind::Load
            || !matches!(access.space, Space::Global | Space::Generic)
        {
            return;
        }
        let first = access.addresses[step.executing.trailing_zeros() as usize % WARP_SIZE];
        self.undo_log.save(first);
        if access.addresses.iter().fold(0, |bits, address| bits | address ^ first) >= PAGE_BYTES {
            lanes_of(step.executing).for_each(|lane| self.undo_log.save(access.addresses[lane]));
        }
    }

    fn service_wrote(&mut self, _: &Step, writes: &[Overwritten]) {
        self.undo_log.save_afterwards(writes);
    }

    #[inline(always)]
    fn branch(&mut self, step: &Step, lanes: u32, _: u32) {
        self.note_split(step, lanes);
    }

    fn call(&mut self, step: &Step, lanes: u32, callee: FunctionId) {
        self.note_split(step, lanes);
        self.trails.current[step.warp].enter(self.loop_notes, callee, self.depth + 1, lanes);
    }

    fn barrier(&mut self, step: &Step, _: u32, _: BarrierOp, _: u32, _: Option<u32>) {
        self.note_split(step, step.executing);
    }

    fn collective(&mut self, step: &Step, _: Collective, _: &[u32; WARP_SIZE]) {
        self.note_split(step, step.executing);
    }

    fn returned(&mut self, step: &Step) {
        self.note_split(step, step.executing);
    }

    #[inline(always)]
    fn exited(&mut self, step: &Step) {
        self.note_split(step, step.executing);
    }
}
