//! Checks asynchronous copies, and the `mbarrier`s that they and threads arrive at.
//!
//! The emulator copies at once, which would hide a missing wait. So the checker keeps the bytes *in
//! flight* until a thread has waited for them, and reports an access to them before that.

use std::ops::Range;

use ptxrun_emulator::Step;
use ptxrun_machine::asynchronous::mbarrier::PHASE_BIT;
use ptxrun_machine::program::{Marker, Operation};
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use rustc_hash::FxHashMap;

use super::access::{Touch, describe_memory};
use super::{Actor, CheckingObserver};
use crate::finding::{Check, Finding};
use crate::footprint::{Bytes, Footprint, LINE_BYTES};
use crate::race::{Clock, Scope};
use ptxrun_machine::row::lanes_where;
use ptxrun_machine::space::RANK_BYTES;

/// The mechanism by which a copy is awaited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// A `cp.async` group.
    Plain,
    /// A `cp.async.bulk` group.
    Bulk,
    /// The transaction count of an `mbarrier`.
    Barrier,
}

/// The part of a copy in flight that lies in one line of the block's shared memory.
struct Copy {
    /// Its position among all such parts in this block's memory, in the order in which they began.
    number: u64,
    touch: Touch,
    line: u64,
    footprint: Footprint,
    group: Group,
    /// For each lane, the number of groups that it has committed since the copy began.
    commits: [u8; WARP_SIZE],
    /// The global address of the tensor map that the copy may still read.
    map: Option<u64>,
}

/// Selects the copies that a wait completes: those of some lanes, in a range of numbers.
#[derive(Clone)]
pub struct Awaited {
    pub actor: Actor,
    pub lanes: u32,
    pub group: Group,
    pub numbers: Range<u64>,
}

/// The checker's state for one `mbarrier`.
#[derive(Default)]
pub struct Mbarrier {
    /// The number of the current phase, counted from 0.
    pub phase: u64,
    /// The barrier's contents in memory.
    pub word: u64,
    /// The thread that has last arrived, or has initialised it.
    pub last_update: Option<(Actor, usize)>,
    /// What has been released to the current phase.
    pub clock: Clock,
    /// The copies that complete with the current phase.
    pub copies: Vec<Awaited>,
    /// What was released to the phases that are complete.
    completed_clock: Clock,
    /// The copies of those phases. They stay in flight until the first thread sees a phase
    /// complete.
    completed_copies: Vec<Awaited>,
}

impl Mbarrier {
    /// Completes the current phase if `word`, the barrier's contents in memory, shows another.
    pub fn update(&mut self, word: u64) {
        self.word = word;
        if word >> PHASE_BIT != self.phase % 2 {
            self.phase += 1;
            self.completed_clock.learn(&std::mem::take(&mut self.clock));
            self.completed_copies.append(&mut self.copies);
        }
    }
}

/// The copies in flight in one thread block's shared memory, and its `mbarrier`s.
#[derive(Default)]
pub struct Copies {
    in_flight: Vec<Copy>,
    /// The number that the next copy gets.
    pub count: u64,
    /// The `mbarrier`s, by address.
    pub barriers: FxHashMap<u64, Mbarrier>,
    /// The clock of the block's own `mbarrier.init`s. Even a relaxed barrier of the cluster orders
    /// them before the block's threads.
    pub initialised: Clock,
    /// The generic address of the `mbarrier` that each lane is testing, by warp and lane.
    tested: FxHashMap<usize, [u64; WARP_SIZE]>,
    /// For each warp, the lanes whose last test has failed.
    waiting: [u32; WARP_SIZE],
}

impl Copies {
    pub fn are_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Notes that the latest copy reads the tensor map at this global address.
    pub fn note_map(&mut self, map: u64) {
        self.in_flight.last_mut().into_iter().for_each(|copy| copy.map = Some(map));
    }

    /// Iterates over the tensor maps that are in use, each with the warp and lane that use it.
    pub(super) fn users_of_maps(&self) -> impl Iterator<Item = (u64, Actor, usize)> {
        self.in_flight.iter().filter_map(|it| {
            Some((it.map?, it.touch.actor, it.footprint.lanes.trailing_zeros() as usize))
        })
    }

    /// Returns the shared address of the `mbarrier` that a lane waits for, if it does.
    pub fn awaited(&self, warp: usize, lane: usize) -> Option<u64> {
        let generic = self.tested.get(&warp).filter(|_| self.waiting[warp] >> lane & 1 != 0)?[lane];
        Some(Space::resolve(generic).1 % RANK_BYTES)
    }

    /// Remembers which `mbarrier` each lane has loaded, for the test that follows.
    pub fn note_awaited(&mut self, step: &Step, addresses: &[u64; WARP_SIZE]) {
        let tested = self.tested.entry(step.warp).or_default();
        lanes_of(step.executing).for_each(|lane| tested[lane] = addresses[lane]);
    }
}

impl CheckingObserver<'_, '_> {
    /// Puts a line's part of a copy in flight, if it lies in shared memory.
    pub(super) fn begin_copy(
        &mut self,
        touch: &Touch,
        generic: u64,
        footprint: &Footprint,
        group: Group,
    ) {
        let (Space::Shared, address) = Space::resolve(generic) else { return };
        let Some((owner, line)) = self.run.owner_of(address) else { return };
        let block = &mut self.run.blocks.all[owner];
        let Some(shadow) = block.shared.lines.get_mut((line / LINE_BYTES) as usize) else { return };
        *if touch.kind.writes { &mut shadow.filling } else { &mut shadow.draining } |=
            footprint.bytes;
        let number = block.copies.count;
        let footprint = *footprint;
        block.copies.in_flight.push(Copy {
            number,
            touch: *touch,
            line,
            footprint,
            group,
            commits: [0; WARP_SIZE],
            map: None,
        });
        self.run.repeats.forget();
        block.copies.count += 1;
    }

    /// Applies a `commit_group`, which ages the lanes' copies by one group.
    pub(super) fn commit_copies(&mut self, step: &Step, is_bulk: bool) {
        let group = if is_bulk { Group::Bulk } else { Group::Plain };
        let own = self
            .block()
            .copies
            .in_flight
            .iter_mut()
            .filter(|it| it.group == group && it.touch.actor.warp == step.warp);
        for Copy { commits, .. } in own {
            *commits = std::array::from_fn(|lane| {
                commits[lane].saturating_add((step.executing >> lane & 1) as u8)
            });
        }
    }

    /// Applies a `wait_group`, which leaves the latest `groups` in flight, or else a `wait_all`.
    pub(super) fn wait_for_copies(&mut self, step: &Step, is_bulk: bool, groups: Option<u8>) {
        let group = if is_bulk { Group::Bulk } else { Group::Plain };
        let awaited =
            Awaited { actor: self.actor(step), lanes: step.executing, group, numbers: 0..u64::MAX };
        self.land(&awaited, groups);
        // CUTLASS waits in this way before it rewrites a map that its loads have used.
        if is_bulk && groups == Some(0) {
            let copies =
                self.run.blocks.all.iter_mut().flat_map(|block| &mut block.copies.in_flight);
            let is_own = |it: &&mut Copy| {
                (it.touch.actor.block, it.touch.actor.warp) == (awaited.actor.block, step.warp)
                    && it.footprint.lanes & step.executing != 0
            };
            copies.filter(is_own).for_each(|copy| copy.map = None);
        }
    }

    /// Applies the test of an `mbarrier`. Each lane that finds its phase complete completes the
    /// phase's copies, and observes its clock.
    pub(super) fn test_phase(&mut self, step: &Step) {
        let Operation::Mark(Marker::PhaseTest { difference, .. }) = step.instruction.operation
        else {
            return;
        };
        let differences = step.values(difference);
        let mut passed = step.executing & lanes_where(|lane| differences[lane] >> PHASE_BIT != 0);
        let acquires = self.run.code.fact(step.site).acquires;
        let copies = &mut self.block().copies;
        copies.waiting[step.warp] = (copies.waiting[step.warp] | step.executing) & !passed;
        let Some(&tested) = copies.tested.get(&step.warp) else { return };
        while let Some(first) = lanes_of(passed).next() {
            let lanes = passed & lanes_where(|lane| tested[lane] == tested[first]);
            passed &= !lanes;
            let Some((_, address)) = self.run.owner_of(Space::resolve(tested[first]).1) else {
                continue;
            };
            let Some(barrier) = self.block().copies.barriers.get_mut(&address) else { continue };
            let mut clock = barrier.completed_clock.clone();
            let landed = std::mem::take(&mut barrier.completed_copies);
            for awaited in landed {
                self.land(&awaited, None);
                let order = &mut self.block().order;
                if awaited.actor.block == order.block {
                    clock.learn(&order.stamp(awaited.actor.warp, awaited.lanes));
                }
            }
            let block = self.block();
            match acquires {
                true => block.order.acquire(step.warp, lanes, &clock),
                false => lanes_of(lanes).for_each(|lane| {
                    block.order.observe(step.warp, lane, Scope::Block, false, &clock)
                }),
            }
            block.copies.barriers.entry(address).or_default().completed_clock = clock;
        }
    }

    /// Completes the awaited copies in this block's memory, except those of the latest `groups`.
    ///
    /// Each is recorded as an access that its thread makes now. So another thread that uses the
    /// data needs synchronisation after the wait, and not just after the copy began.
    fn land(&mut self, awaited: &Awaited, groups: Option<u8>) {
        let mut in_flight = std::mem::take(&mut self.block().copies.in_flight);
        let own = self.block().order.block;
        in_flight.retain_mut(|Copy { number, touch, line, footprint, group, commits, .. }| {
            let is_named = (touch.actor.block, touch.actor.warp, *group)
                == (awaited.actor.block, awaited.actor.warp, awaited.group);
            if !is_named
                || !awaited.numbers.contains(number)
                || footprint.lanes & awaited.lanes == 0
            {
                return true;
            }
            let is_due = |lane: usize| groups.is_none_or(|groups| commits[lane] > groups);
            let landed = footprint.only(awaited.lanes & lanes_where(is_due));
            if landed.lanes == 0 {
                return true;
            }
            let shadow = &mut self.block().shared.lines[(*line / LINE_BYTES) as usize];
            *if touch.kind.writes { &mut shadow.filling } else { &mut shadow.draining } &=
                !landed.bytes;
            if touch.actor.block == own && self.run.finds_races {
                self.run.add_to_history(
                    None,
                    &self.process.stream_clocks,
                    touch,
                    Space::Shared.window() + *line,
                    landed,
                );
                self.forget_fresh_races();
            }
            *footprint = footprint.only(!landed.lanes);
            footprint.lanes != 0
        });
        self.block().copies.in_flight = in_flight;
    }

    /// Reports a block that ends while a bulk copy may read its shared memory, which the next block gets.
    pub(super) fn require_drained(&mut self) {
        let in_flight = &self.block().copies.in_flight;
        let Some(copy) = in_flight.iter().find(|it| it.group == Group::Bulk) else { return };
        let (actor, lane) = (copy.touch.actor, copy.footprint.lanes.trailing_zeros() as usize);
        self.report(Check::AsyncCopy, (actor.place, None), |process, _| {
            let message = "the block ends before a copy from its shared memory is awaited".into();
            Finding::new(Check::AsyncCopy, message, vec![actor.event(process, "copy", lane)])
        });
    }

    /// Reports an access to bytes that are in flight.
    #[cold]
    pub(super) fn report_unawaited(
        &mut self,
        touch: &Touch,
        generic: u64,
        (owner, line): (usize, u64),
        footprint: &Footprint,
        in_flight: Bytes,
    ) {
        let bytes = footprint.bytes & in_flight;
        let is_hit = |copy: &&Copy| copy.line == line && copy.footprint.bytes & bytes != 0;
        let Some(copy) = self.run.blocks.all[owner].copies.in_flight.iter().find(is_hit) else {
            return;
        };
        let copier = copy.touch.actor;
        let bytes = bytes & copy.footprint.bytes;
        let lane = footprint.first_in(bytes);
        let copying_lane = copy.footprint.first_in(bytes);
        self.report(Check::AsyncCopy, (touch.actor.place, Some(copier.place)), |process, run| {
            let message = format!(
                "{} of a buffer before its asynchronous copy is awaited",
                touch.kind.name()
            );
            let events = vec![
                touch.actor.event(process, touch.kind.name(), lane),
                copier.event(process, "copy", copying_lane),
            ];
            let memory = describe_memory(process, run, generic + u64::from(bytes.trailing_zeros()));
            Finding { memory, ..Finding::new(Check::AsyncCopy, message, events) }
        });
    }
}
