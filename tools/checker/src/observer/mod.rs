//! The observer that checks one launch.
//!
//! This file holds the launch's state and dispatches the emulator's events. Each family of events
//! is handled in a file of its own, as more methods of [`CheckingObserver`].

mod access;
mod access_logs;
mod atomics;
mod barriers;
mod blocks;
mod collectives;
mod copies;
mod hangs;
mod nans;
mod prerequisites;
mod products;
mod progress;
mod proxies;
mod races;
mod repeats;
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
use self::nans::Nans;
use self::prerequisites::Prerequisites;
use self::products::Factors;
use self::progress::Progress;
use self::proxies::Proxies;
use self::races::Races;
use self::repeats::Repeats;
pub use self::writes::Writes;
use crate::code::{Code, Role};
use crate::finding::{Check, Event, Finding, Moment};
use crate::places::Place;
use crate::process::{Key, Process};
use crate::race::Access;
use crate::race::ThreadBlockId;

use ptxrun_runtime::tool::Launched;

/// The reason for which the checker stops a launch.
pub enum Halt {
    Livelock,
    /// The launch cannot be checked further, for the reason given.
    Unchecked(String),
}

/// The checker's state for one launch. It lasts while the launch yields to the host.
pub struct Run<'a> {
    code: &'a Code,
    launch: &'a Launch,
    /// The ordinal of the device that it runs on.
    device: usize,
    /// The launch's number in its process.
    pub number: u32,
    /// The number of warp instructions that have begun.
    time: u64,
    blocks: Blocks,
    /// The number of calls that the running lanes are in.
    depth: usize,
    /// The innermost call that the running lanes are in.
    caller: Option<Place>,
    /// The end of the running lanes' stack frame. Local addresses from here on are out of bounds.
    frame_end: u64,
    /// For each instruction, its latest caller and the stack that they make, to spare a look-up.
    last_places: Vec<Option<(Option<Place>, Place)>>,
    finds_races: bool,
    /// Whether undefined values are tracked.
    follows_values: bool,
    races: Races,
    pub repeats: Repeats,
    proxies: Proxies,
    prerequisites: Prerequisites,
    /// The NaNs that have been made, if they are looked for.
    nans: Option<Nans>,
    factors: Factors,
    /// The number of tiles that the running matrix instruction has loaded or stored.
    tiles: usize,
    /// The starts of the allocations whose read logs hold reads of resident blocks.
    read_regions: Vec<u64>,
    /// The most shadow memory that the process has had during the launch.
    pub shadow_bytes: usize,
    /// The cached results of [`Code::is_past`].
    passings: FxHashMap<(Place, Place), bool>,
    progress: Progress,
    /// The time of the last instruction with a finding that may also make it fault. Such a fault is
    /// not reported a second time.
    faulting_time: u64,
    pub halt: Option<Halt>,
}

impl<'a> Run<'a> {
    pub fn new(
        code: &'a Arc<Code>,
        launched: &'a Launched,
        number: u32,
        process: &Process,
    ) -> Self {
        let settings = &process.settings;
        Self {
            code,
            launch: &launched.launch,
            device: launched.kernel.device(),
            repeats: Repeats::default(),
            proxies: Proxies::default(),
            prerequisites: Prerequisites::of(launched, process),
            nans: settings.checks.contains(&Check::Nan).then(Nans::default),
            factors: Factors::default(),
            tiles: 0,
            number,
            time: 0,
            blocks: Blocks::default(),
            depth: 0,
            caller: None,
            frame_end: 0,
            last_places: vec![None; code.listing.length],
            finds_races: settings.checks.contains(&Check::Race),
            follows_values: [Check::Uninitialised, Check::Shuffle, Check::Nan]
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

/// The observer. It borrows the process only until the launch yields.
pub struct CheckingObserver<'a, 'run> {
    pub run: &'a mut Run<'run>,
    pub process: &'a mut Process,
}

/// A warp at an instruction.
#[derive(Clone, Copy)]
struct Actor {
    block: ThreadBlockId,
    warp: usize,
    place: Place,
}

impl Actor {
    /// Returns the warp and instruction that have made a record.
    fn of(access: &Access) -> Self {
        Self { block: access.block, warp: access.warp.into(), place: access.place }
    }

    /// Describes what one of its lanes does, for a finding.
    fn event(self, process: &Process, what: impl Into<String>, lane: usize) -> Event {
        process.event(what, self.place, self.block, self.warp * WARP_SIZE + lane)
    }
}

impl CheckingObserver<'_, '_> {
    /// Returns the state of the thread block that is running.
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

    /// Applies a fence, or an instruction that only the checker has a use for.
    #[inline(never)]
    fn synchronise(&mut self, step: &Step) {
        let fact = self.run.code.fact(step.site);
        match fact.role {
            Role::Fence => self.fence(step),
            Role::Commit { is_bulk } => self.commit_copies(step, is_bulk),
            Role::Wait { is_bulk, groups } => self.wait_for_copies(step, is_bulk, groups),
            Role::PhaseTest => self.test_phase(step),
            Role::AcquireMap => self.acquire_map(step),
            Role::ProductFence => self.block().warps[step.warp].products.fence(),
            Role::CommitProducts => self.block().warps[step.warp].products.commit(),
            Role::WaitForProducts { groups } => self.wait_for_products(step.warp, groups),
            Role::LaunchDependents => self.launch_dependents(step),
            Role::WaitForPrerequisites => self.wait_for_prerequisites(step),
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
        if fact.fences.contains(&true) {
            self.fence_proxies(step, fact.fences);
        }
    }

    /// Reports a finding at the present moment. Those of one check with the same stacks count as
    /// one.
    fn report(
        &mut self,
        check: Check,
        places: (Place, Option<Place>),
        describe: impl FnOnce(&Process, &Run) -> Finding,
    ) {
        self.run.repeats.forget();
        let run = &*self.run;
        let describe =
            |process: &Process| Finding { moment: run.moment(), ..describe(process, run) };
        self.process.report(Key::Kernel(check, places.0, places.1), describe);
    }
}

impl Observer for CheckingObserver<'_, '_> {
    const MEMORY: bool = true;
    const PRODUCT_TILES: bool = false;

    fn block_started(&mut self, block: Dim3) {
        self.start_block(block);
    }

    fn block_resumed(&mut self, block: Dim3) {
        self.run.blocks.resume(self.run.launch.grid.linear(block) as u32);
    }

    fn block_finished(&mut self, _: Dim3) {
        self.require_drained();
        self.seal_reads();
        self.note_dependents();
        self.drop_private_sequences();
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
        if self.run.nans.is_some() {
            self.follow_values_and_nans(step);
        } else if !self.block().warps[step.warp].registers.are_clean() {
            self.follow_values(step);
        }
        if step.executing == 0 {
            return;
        }
        let code = self.run.code;
        if code.fragments.count != 0
            && let Some(touched) = code.fragments.touched(code.listing.index(step.site))
        {
            self.follow_fragments(step, touched);
        }
        if let Operation::Fence { .. } | Operation::Mark(_) = step.instruction.operation {
            self.synchronise(step);
        }
    }

    fn matrix_ran(&mut self, step: &Step) {
        self.run.tiles = 0;
        if self.run.nans.is_some() {
            self.taint_nans_of_product(step);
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
