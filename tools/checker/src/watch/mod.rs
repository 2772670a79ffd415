//! The observer that checks one launch. Each kind of event has its file.

mod access;
mod atomics;
mod barriers;
mod blocks;
mod collectives;
mod copies;
mod journals;
mod progress;
mod races;
mod services;
mod stored;
mod values;
mod writes;

use std::sync::Arc;

use ptxrun_emulator::{AccessKind, MemoryAccess, Observer, ServiceCall, Step, Stretch};
use ptxrun_machine::WARP_SIZE;

use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::BlockMemory;
use ptxrun_machine::program::{BarrierOp, Collective, FunctionId, Operation, Order, Site};
use ptxrun_machine::space::Space;
use rustc_hash::FxHashMap;

use self::blocks::{Block, Blocks};
use self::progress::Progress;
use self::races::Races;
pub use self::writes::Writes;
use crate::code::{Code, Role};
use crate::finding::{Check, Event, Finding, Moment};
use crate::places::Place;
use crate::process::{Key, Process};
use crate::race::BlockId;
use crate::tool::Settings;

pub enum Halt {
    Livelock,
    Unchecked(String),
}

/// The state of a launch, which lasts while it gives way to the host.
pub struct Run<'a> {
    code: &'a Code,
    launch: &'a Launch,
    pub number: u32,
    /// How many instructions have begun.
    time: u64,
    blocks: Blocks,
    /// This and the next two are those of the lanes that run.
    depth: usize,
    caller: Option<Place>,
    frame_end: u64,
    /// By instruction, its latest caller and what place that makes.
    last_places: Vec<Option<(Option<Place>, Place)>>,
    finds_races: bool,
    follows_values: bool,
    races: Races,
    /// The starts of those that have reads of resident blocks in a journal.
    read_regions: Vec<u64>,
    /// The most that the process has had.
    pub shadow_bytes: usize,
    /// What [`Code::is_past`] has said.
    passings: FxHashMap<(Place, Place), bool>,
    progress: Progress,
    /// When a finding last foretold a fault.
    faulting_time: u64,
    pub halt: Option<Halt>,
}

impl<'a> Run<'a> {
    pub fn new(code: &'a Arc<Code>, launch: &'a Launch, number: u32, settings: &Settings) -> Self {
        Self {
            code,
            launch,
            number,
            time: 0,
            blocks: Blocks::default(),
            depth: 0,
            caller: None,
            frame_end: 0,
            last_places: vec![None; code.listing.length],
            finds_races: settings.checks.contains(&Check::Race),
            follows_values: [Check::Uninitialised, Check::Shuffle]
                .iter()
                .any(|it| settings.checks.contains(it)),
            races: Races::default(),
            read_regions: Vec::new(),
            shadow_bytes: 0,
            passings: FxHashMap::default(),
            progress: Progress::new(),
            faulting_time: 0,
            halt: None,
        }
    }

    fn moment(&self) -> Option<Moment> {
        Some(Moment {
            launch: self.number,
            time: self.time.saturating_sub(1),
            seed: self.launch.seed,
        })
    }
}

pub struct Watcher<'a, 'run> {
    pub run: &'a mut Run<'run>,
    pub process: &'a mut Process,
}

/// Who does something, and where.
#[derive(Clone, Copy)]
struct Actor {
    block: BlockId,
    warp: usize,
    place: Place,
}

impl Actor {
    fn event(self, process: &Process, what: impl Into<String>, lane: usize) -> Event {
        process.event(what, self.place, self.block, self.warp * WARP_SIZE + lane)
    }
}

impl Watcher<'_, '_> {
    #[inline]
    fn block(&mut self) -> &mut Block {
        self.run.blocks.current()
    }

    #[inline(always)]
    fn actor(&mut self, step: &Step) -> Actor {
        let listing = &self.run.code.listing;
        let caller = self.run.caller;
        let place = match &mut self.run.last_places[listing.index(step.site)] {
            &mut Some((known, place)) if known == caller => place,
            last => last.insert((caller, self.process.places.of(listing, step.site, caller))).1,
        };
        Actor { block: self.block().order.block, warp: step.warp, place }
    }

    /// Findings of one check at the same places count as one.
    fn report(
        &mut self,
        check: Check,
        places: (Place, Option<Place>),
        describe: impl FnOnce(&Process, &Run) -> Finding,
    ) {
        let run = &*self.run;
        let describe =
            |process: &Process| Finding { moment: run.moment(), ..describe(process, run) };
        self.process.report(Key::Kernel(check, places.0, places.1), describe);
    }
}

impl Observer for Watcher<'_, '_> {
    const MEMORY: bool = true;

    fn block_started(&mut self, block: Dim3) {
        self.start_block(block);
    }

    fn block_resumed(&mut self, block: Dim3) {
        self.run.blocks.resume(self.run.launch.grid.linear(block) as u32);
    }

    fn block_finished(&mut self, _: Dim3) {
        self.seal_reads();
        self.close_channels();
        self.weigh_shadow();
        self.run.blocks.finish();
    }

    #[inline]
    fn strand_resumed(&mut self, stretch: Stretch) {
        self.enter_strand(stretch);
    }

    #[inline]
    fn should_pause(&mut self, _: &Step) -> bool {
        self.run.halt.is_some()
    }

    #[inline(always)]
    fn instruction(&mut self, step: &Step) {
        self.run.time += 1;
        if !self.block().warps[step.warp].registers.are_clean() {
            self.follow_values(step);
        }
        if let Operation::Fence { .. } | Operation::Mark(_) = step.instruction.operation
            && step.executing != 0
        {
            match self.run.code.fact(step.site).role {
                Role::Fence => self.fence(step),
                Role::Commit { is_bulk } => self.commit_copies(step, is_bulk),
                Role::Wait { is_bulk, groups } => self.wait_for_copies(step, is_bulk, groups),
                Role::PhaseTest => self.test_phase(step),
                // These belong to other operations, which have events of their own.
                Role::Plain
                | Role::Barrier { .. }
                | Role::Gathering
                | Role::Copy
                | Role::RemoteStore
                | Role::CopyArrives
                | Role::WarpCopy
                | Role::PhaseLoad => {}
            }
        }
    }

    fn wants_access(&self, _: AccessKind, space: Space, _: Order) -> bool {
        space != Space::Param
    }

    #[inline(always)]
    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        self.access(step, access);
    }

    #[inline]
    fn before_store(&mut self, step: &Step, memory: &BlockMemory) {
        self.compare_stored_values(step, memory);
    }

    fn service_called(&mut self, step: &Step, call: &ServiceCall) {
        self.check_service(step, call);
    }

    fn yielded(&mut self, _: &Step, in_vain: bool) {
        self.note_lap(in_vain);
    }

    fn barrier(&mut self, step: &Step, lanes: u32, op: BarrierOp, id: u32, threads: Option<u32>) {
        self.arrive_at_barrier(step, lanes, op, id, threads);
    }

    fn collective(&mut self, step: &Step, op: Collective, members: &[u32; WARP_SIZE]) {
        self.arrive_at_collective(step, op, members);
    }

    fn released(&mut self, warp: usize, lanes: u32, site: Site) {
        if let Operation::Barrier { op, .. } = self.run.code.listing.instruction(site).operation {
            self.leave_barrier(warp, lanes, op);
        }
    }

    fn call(&mut self, step: &Step, lanes: u32, callee: FunctionId) {
        self.enter_call(step, lanes, callee);
    }

    fn returned(&mut self, step: &Step) {
        self.pass_results(step);
    }

    fn exited(&mut self, step: &Step) {
        self.exit(step);
    }
}
