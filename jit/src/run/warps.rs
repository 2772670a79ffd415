//! The general tier's driver. Each lane has its own resume point, and the lanes of a warp that
//! share one run together.

use std::cmp::Reverse;

use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::program::{BarrierOp, FunctionId, Site};
use ptxrun_machine::rendezvous::Rendezvous;
use ptxrun_machine::{WARP_SIZE, lanes_of, row};

use super::host::{Host, Line, expose, first_lane};
use crate::abi::KERNEL;
use crate::ir::{Location, Slot, Wait};
use crate::plan::{Outcome, Start};
use crate::version::Version;
use ptxrun_machine::asynchronous::hang::{self, HangWatch};

/// Lanes stop waiting to reconverge with others that have polled in vain for this many rounds.
const MAX_STUCK_ROUNDS: u32 = 4;
/// A block yields after this many rounds, in each of which every warp ran until it polled or
/// waited.
const ROUNDS_BEFORE_YIELD: u32 = 64;

type Words = [u32; WARP_SIZE];

/// Where lanes are suspended. Lanes with equal places have their records at the same offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// This field sorts first, so that lanes inside a call run before those that wait after it.
    depth: Reverse<usize>,
    function: FunctionId,
    point: usize,
    frame_base: u32,
    record: usize,
}

#[derive(Clone, Copy)]
struct Group {
    place: Place,
    lanes: u32,
}

#[derive(Default)]
struct Warp {
    groups: Vec<Group>,
    /// The calls that have not returned: for each depth, the places that they return to.
    calls: Vec<Vec<Group>>,
    records: Vec<Line>,
    transfer: Vec<Words>,
    /// The lanes that have polled in vain in this round.
    resting: u32,
    /// The number of consecutive rounds in which some lanes have polled in vain.
    stuck_rounds: u32,
}

pub struct WarpScheduler<'a> {
    host: Box<Host<'a>>,
    kernel: &'a Version,
    rendezvous: Rendezvous,
    warps: Vec<Warp>,
    hang_watch: HangWatch,
}

/// Keeps groups sorted by place, and each place once.
fn add(groups: &mut Vec<Group>, place: Place, lanes: u32) {
    match groups.binary_search_by_key(&place, |group| group.place) {
        Ok(index) => groups[index].lanes |= lanes,
        Err(index) => groups.insert(index, Group { place, lanes }),
    }
}

impl Warp {
    fn leave_call(&mut self, depth: usize, lanes: u32) {
        self.calls[depth - 1].retain_mut(|call| {
            if call.lanes & lanes != 0 {
                add(&mut self.groups, call.place, call.lanes & lanes);
            }
            call.lanes &= !lanes;
            call.lanes != 0
        });
    }

    /// Where a lane's calls return to, outermost first.
    fn callers(&self, lane: usize) -> Vec<Place> {
        self.calls
            .iter()
            .flatten()
            .filter(|call| call.lanes & 1 << lane != 0)
            .map(|call| call.place)
            .collect()
    }

    fn row(&mut self, slot: Slot) -> &mut Words {
        &mut self.transfer[(slot.offset / Slot::ROW_BYTES) as usize]
    }
}

/// Returns the mask of the lanes whose word equals `wanted`.
fn matching(words: &Words, wanted: u32) -> u32 {
    row::lanes_where(|lane| words[lane] == wanted)
}

/// Splits lanes into those that have the same word.
fn partition(mut lanes: u32, words: &Words) -> impl Iterator<Item = (u32, u32)> {
    std::iter::from_fn(move || {
        let first = words[lanes_of(lanes).next()?];
        let same = matching(words, first) & lanes;
        lanes &= !same;
        Some((first, same))
    })
}

impl<'a> WarpScheduler<'a> {
    pub fn new(kernel: &'a Version, launch: &'a Launch) -> Self {
        let threads = launch.block.volume() as usize;
        Self {
            host: Host::new(kernel, launch, kernel.manifest().block_bytes),
            kernel,
            rendezvous: Rendezvous::new(threads as u32),
            hang_watch: HangWatch::default(),
            warps: std::iter::repeat_with(Warp::default)
                .take(threads.div_ceil(WARP_SIZE))
                .collect(),
        }
    }

    fn wait_at(&self, place: Place) -> Option<Wait> {
        self.kernel.compiled(place.function).manifest.points[place.point].wait
    }

    /// Takes the earliest lanes that can run out of their group.
    fn next_group(&mut self, index: usize) -> Option<Group> {
        let warp = &self.warps[index];
        let ready = self.rendezvous.runnable(index);
        let expects_more = warp.resting != 0 && warp.stuck_rounds < MAX_STUCK_ROUNDS;
        let can_run = |group: &Group| {
            group.lanes & ready != 0
                && group.lanes & warp.resting == 0
                && !(expects_more && self.wait_at(group.place) == Some(Wait::Join))
        };
        let at = warp.groups.iter().position(can_run)?;
        let groups = &mut self.warps[index].groups;
        let taken = Group { lanes: groups[at].lanes & ready, ..groups[at] };
        groups[at].lanes &= !ready;
        if groups[at].lanes == 0 {
            groups.remove(at);
        }
        Some(taken)
    }

    fn run(&mut self, index: usize, Group { place, lanes }: Group) -> Result<(), RunError> {
        let kernel = self.kernel;
        let wait = self.wait_at(place);
        let compiled = kernel.compiled(place.function);
        let warp = &mut self.warps[index];
        let live = self.rendezvous.live(index);
        let manifest = &compiled.manifest;
        let rows = (manifest.transfer_bytes / Slot::ROW_BYTES) as usize;
        let lines = Line::count(manifest.record_bytes);
        warp.transfer.resize(warp.transfer.len().max(rows), [0; WARP_SIZE]);
        warp.records.resize(warp.records.len().max(place.record + lines), Line::default());
        let record = Line::words(&warp.records[place.record..]);
        let is_in_step =
            || manifest.points[place.point].affine_rows.iter().all(|row| row.holds(record));
        let start = Start { point: place.point, whole_warp: lanes == u32::MAX && is_in_step() };
        if !start.whole_warp {
            warp.row(Slot::ACTIVE).fill(0);
            row::merge(warp.row(Slot::ACTIVE), &[u32::MAX; WARP_SIZE], lanes);
        }
        warp.row(Slot::OUTCOME).fill(Outcome::Exited.code());
        if matches!(wait, Some(Wait::Barrier { .. } | Wait::Collective(..))) {
            let answers = self.rendezvous.outcomes(index).0.map(|answer| answer as u32);
            row::merge(warp.row(Slot::message(0)), &answers, lanes);
        }

        let context = &mut self.host.context;
        context.records = expose(&mut warp.records[place.record..]);
        context.transfer = expose(&mut warp.transfer);
        context.first_thread = (index * WARP_SIZE) as u32;
        context.frame_base = place.frame_base;
        context.live_lanes = live;
        *self.host.status() = (lanes == live).into();
        let callers = |thread: u32| calls(kernel, &warp.callers(thread as usize % WARP_SIZE));
        // SAFETY: both buffers have just been made large enough for this routine, and the warp
        // exists.
        unsafe { self.host.run(compiled, start, callers)? };

        let outcomes = *warp.row(Slot::OUTCOME);
        for (code, parted) in partition(lanes, &outcomes) {
            match Outcome::from_code(code) {
                Outcome::Exited => self.rendezvous.exit(index, parted),
                Outcome::Returned => self.warps[index].leave_call(place.depth.0, parted),
                Outcome::Suspended(point) => {
                    self.suspend(index, Place { point, ..place }, parted, parted == lanes)?
                }
            }
        }
        Ok(())
    }

    /// Suspends a group of lanes. `all` says whether every lane that ran has come here.
    fn suspend(
        &mut self,
        index: usize,
        place: Place,
        lanes: u32,
        all: bool,
    ) -> Result<(), RunError> {
        let wait = self.wait_at(place);
        let warp = &mut self.warps[index];
        let message = |word: usize| *warp.row(Slot::message(word));
        let mut next = place;
        let arrived = match wait {
            Some(Wait::Block(id, _)) => {
                self.rendezvous.arrive_at_barrier(index, lanes, BarrierOp::Sync, id, None, 0)
            }
            Some(Wait::Warpgroup(_)) => {
                self.rendezvous.arrive_at_barrier(index, lanes, BarrierOp::Warpgroup, 0, None, 0)
            }
            Some(Wait::Barrier { op, counted, .. }) => {
                let [ids, counts, votes] = [0, 1, 2].map(message);
                let votes = matching(&votes, 1);
                partition(lanes, &ids).try_for_each(|(id, lanes)| {
                    partition(lanes, &counts).try_for_each(|(count, lanes)| {
                        self.rendezvous.arrive_at_barrier(
                            index,
                            lanes,
                            op,
                            id,
                            counted.then_some(count),
                            votes,
                        )
                    })
                })
            }
            Some(Wait::Collective(op, _)) => {
                let [members, low, high, second] = [0, 1, 2, 3].map(message);
                let first =
                    std::array::from_fn(|lane| u64::from(low[lane]) | u64::from(high[lane]) << 32);
                // The front end has turned every shuffle into one by index, over the whole warp.
                self.rendezvous.arrive_at_collective(
                    index,
                    lanes,
                    op,
                    &members,
                    [&first, &second.map(u64::from), &[31; WARP_SIZE]],
                );
                Ok(())
            }
            // Recursion can go on for ever without a loop, so the alarm is tested at calls too.
            Some(Wait::Call { .. }) if self.host.launch.is_overdue() => Err(FaultKind::Timeout),
            Some(Wait::Call { callee, frame_offset, .. }) => {
                let [own, called] = [place.function, callee]
                    .map(|function| &self.kernel.compiled(function).manifest);
                next = Place {
                    depth: Reverse(place.depth.0 + 1),
                    function: callee,
                    point: 0,
                    frame_base: place.frame_base.saturating_add(frame_offset),
                    record: place.record + Line::count(own.record_bytes),
                };
                let fits = next.frame_base.saturating_add(called.frame_bytes)
                    <= self.kernel.recipe.program.stack_bytes;
                (fits && next.depth.0 <= self.kernel.recipe.program.max_call_depth())
                    .then_some(())
                    .ok_or(FaultKind::StackOverflow)
            }
            Some(Wait::Poll) if all => {
                warp.resting |= lanes;
                Ok(())
            }
            Some(Wait::Poll | Wait::Join) | None => Ok(()),
        };
        arrived.map_err(|kind| self.fault_at(kind, index, first_lane(lanes), place))?;
        let warp = &mut self.warps[index];
        if next != place {
            warp.calls.resize(warp.calls.len().max(next.depth.0), Vec::new());
            add(&mut warp.calls[place.depth.0], place, lanes);
        }
        add(&mut warp.groups, next, lanes);
        Ok(())
    }

    /// A fault of the instruction at which a lane is suspended.
    fn fault_at(&mut self, kind: FaultKind, index: usize, lane: usize, place: Place) -> RunError {
        let stack = calls(self.kernel, &[self.warps[index].callers(lane), vec![place]].concat());
        self.host.fault(kind, (index * WARP_SIZE + lane) as u32, stack)
    }

    /// Fails if a block that is in no cluster hangs on an `mbarrier`.
    fn fail_if_hung(&mut self) -> Result<(), RunError> {
        let launch = self.host.launch;
        let shared = [&mut self.host.memory.shared].into_iter();
        if launch.cluster_shape() != Dim3::ONE || !self.hang_watch.is_due(shared) {
            return Ok(());
        }
        let positions = self.positions();
        let waiter = self.hang_watch.look(&self.kernel.recipe.program, positions);
        waiter.map_or(Ok(()), |waiter| Err(RunError::Fault(hang::fault(launch, self, waiter))))
    }

    fn deadlock(&mut self) -> RunError {
        let (thread, kind) = self.rendezvous.deadlock();
        let index = thread as usize / WARP_SIZE;
        let lane = thread as usize % WARP_SIZE;
        match self.warps[index].groups.iter().find(|group| group.lanes & 1 << lane != 0) {
            Some(&Group { place, .. }) => self.fault_at(kind, index, lane, place),
            None => RunError::Internal(format!("a waiting thread has no place: {kind}")),
        }
    }
}

/// The instructions that suspended a thread at these places, from the last to the first.
fn calls(kernel: &Version, places: &[Place]) -> Vec<Site> {
    let sites = |place: &Place| {
        let manifest = &kernel.compiled(place.function).manifest;
        let location: Option<Location> = manifest.points[place.point].wait.and_then(Wait::location);
        location.into_iter().flat_map(|location| manifest.locations.chain(location))
    };
    places.iter().rev().flat_map(sites).collect()
}

impl BlockRunner for WarpScheduler<'_> {
    fn start(&mut self, block: Dim3) {
        self.host.start(block);
        self.rendezvous.reset();
        let place =
            Place { depth: Reverse(0), function: KERNEL, point: 0, frame_base: 0, record: 0 };
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.groups.clear();
            warp.groups.push(Group { place, lanes: self.rendezvous.live(index) });
            warp.calls.iter_mut().for_each(Vec::clear);
            warp.resting = 0;
            warp.stuck_rounds = 0;
        }
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        let mut polling_rounds = 0;
        while self.rendezvous.live_warps() != 0 {
            let mut ran = false;
            let mut polled = false;
            for index in lanes_of(self.rendezvous.live_warps()) {
                while let Some(group) = self.next_group(index) {
                    self.run(index, group)?;
                    ran = true;
                }
                let warp = &mut self.warps[index];
                let rested = std::mem::take(&mut warp.resting) != 0;
                warp.stuck_rounds = if rested { warp.stuck_rounds.saturating_add(1) } else { 0 };
                polled |= rested;
            }
            if !ran {
                let others_may_help = self.rendezvous.waits_for_cluster();
                return if others_may_help { Ok(Progress::Yielded) } else { Err(self.deadlock()) };
            }
            if polled {
                self.fail_if_hung()?;
            }
            polling_rounds += u32::from(polled);
            if polling_rounds == ROUNDS_BEFORE_YIELD {
                return Ok(Progress::Yielded);
            }
        }
        Ok(Progress::Finished)
    }

    fn positions(&self) -> Vec<Position> {
        let position = |warp, lanes: u32, site, state| Position {
            is_asleep: lanes & self.rendezvous.runnable(warp) == 0,
            block: self.host.block,
            warp,
            lanes,
            site,
            state,
        };
        let mut positions = Vec::new();
        for (index, warp) in self.warps.iter().enumerate() {
            let mut running = self.rendezvous.live(index);
            for &Group { place, lanes } in &warp.groups {
                let manifest = &self.kernel.compiled(place.function).manifest;
                let site = manifest.points[place.point]
                    .location
                    .and_then(|it| manifest.locations.chain(it).next());
                let state = match lanes & !self.rendezvous.runnable(index) {
                    0 if self.wait_at(place) == Some(Wait::Join) => {
                        "waiting for the other lanes".into()
                    }
                    0 => "running".into(),
                    asleep => self.rendezvous.awaited(index, first_lane(asleep)),
                };
                positions.push(position(index, lanes, site, state));
                running &= !lanes;
            }
            let site = self.host.culprit.map(|(_, site)| site);
            positions
                .extend((running != 0).then(|| position(index, running, site, "running".into())));
        }
        positions
    }

    fn shared(&mut self) -> &mut SharedMemory {
        &mut self.host.memory.shared
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        Some(&mut self.rendezvous)
    }
}
