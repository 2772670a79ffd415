//! Checks the services, which the device performs for one thread at a time: its heap, 128-bit
//! atomics, bulk copies, and updates of `mbarrier`s.

use ptxrun_emulator::{ServiceCall, Step};
use ptxrun_machine::asynchronous::mbarrier::Update;
use ptxrun_machine::asynchronous::{AsyncOp, Direction};
use ptxrun_machine::fault::BadAccess;
use ptxrun_machine::program::{Operation, Service};
use ptxrun_machine::space::Space;

use super::CheckingObserver;
use super::access::Touch;
use super::copies::{Awaited, Group, Mbarrier};
use crate::code::Role;
use crate::finding::Check;
use crate::footprint::{Footprint, lines_of};
use crate::race::{Scope, Strength};
use crate::shadow::{Maker, Region};
use ptxrun_machine::asynchronous::tensor_map;

const ATOMIC: Strength = Strength::Strong(Scope::Device);

impl CheckingObserver<'_, '_> {
    pub(super) fn check_service(&mut self, step: &Step, call: &ServiceCall) {
        let Operation::Service { service, arguments, .. } = &step.instruction.operation else {
            return;
        };
        let actor = self.actor(step);
        let lane = call.lane;
        let fact = self.run.code.fact(step.site);
        let first = arguments.first().map_or(0, |&argument| step.value(argument, lane));
        match (service, call.results) {
            _ if fact.role == Role::WarpCopy
                && lane != step.executing.trailing_zeros() as usize => {}
            (Service::Malloc, Some([start, ..])) if start != 0 => self
                .process
                .regions
                .add(Region::new(start, first, None, Maker::Kernel(actor.place))),
            (Service::Free, Some(_)) => {
                self.run.repeats.forget();
                self.process.regions.free(first, Maker::Kernel(actor.place))
            }
            (Service::Free, None) => {
                self.run.faulting_time = self.run.time;
                self.report(Check::BadFree, (actor.place, None), |process, _| {
                    process.bad_free(first, actor.event(process, "frees it", lane))
                });
            }
            (Service::WideAtomic(_), _) => {
                self.read_sequence(step.warp, lane, fact, first);
                self.touch_range(&Touch::new(actor, true, fact.strength), lane, first, 16, None);
                self.update_sequence(step.warp, lane, fact, first);
            }
            (
                &Service::Async(AsyncOp::Barrier(update) | AsyncOp::ArriveAfterCopies(update)),
                Some(_),
            ) => self.update_barrier(step, call, update, first),
            (&Service::Async(AsyncOp::Bulk(copy)), _) => {
                self.copy_in_bulk(step, call, copy.direction, fact.strength, copy.is_relaxed, None)
            }
            (&Service::Async(AsyncOp::Tensor { direction, .. }), _) => {
                let map = step.value(arguments[1], lane);
                self.copy_in_bulk(step, call, direction, fact.strength, false, Some(map))
            }
            (Service::Async(AsyncOp::Cancel), _) => {
                self.copy_in_bulk(step, call, Direction::ToShared, Strength::Weak, false, None)
            }
            (
                Service::Async(
                    AsyncOp::Barrier(_)
                    | AsyncOp::ArriveAfterCopies(_)
                    | AsyncOp::ReadPart(_)
                    | AsyncOp::Zero
                    | AsyncOp::Replace(_)
                    | AsyncOp::CopyTensorMap,
                ),
                _,
            ) => {
                for &BadAccess { space, address, bytes, writes } in call.accesses {
                    self.touch_range(
                        &Touch::new(actor, writes, Strength::Weak),
                        lane,
                        space.window() + address,
                        bytes,
                        None,
                    );
                }
            }
            (
                Service::Malloc
                | Service::Printf
                | Service::AssertFail
                | Service::Overflow
                | Service::Texture(_),
                _,
            ) => {}
        }
        self.settle_races();
    }

    /// Checks one lane's access to a range of any length. With a `group`, it is a copy that stays
    /// in flight.
    fn touch_range(
        &mut self,
        touch: &Touch,
        lane: usize,
        generic: u64,
        bytes: u32,
        group: Option<Group>,
    ) {
        for (line, bytes) in lines_of(generic, bytes.into()).filter(|it| it.1 != 0) {
            let footprint = Footprint::of_lane(lane, bytes);
            self.touch(touch, line, &footprint);
            group.into_iter().for_each(|group| self.begin_copy(touch, line, &footprint, group));
        }
    }

    /// Applies an operation on the `mbarrier` at a generic address, and releases to its phase.
    fn update_barrier(&mut self, step: &Step, call: &ServiceCall, update: Update, generic: u64) {
        let actor = self.actor(step);
        let lane = call.lane;
        let fact = self.run.code.fact(step.site);
        let address = Space::resolve(generic).1;
        let scope = if self.run.has_clusters() { Scope::Cluster } else { Scope::Block };
        // The destructor of `cuda::barrier` runs in every thread.
        if update == Update::Invalidate {
            return;
        }
        let is_init = matches!(update, Update::Init(_));
        let strength = if is_init { Strength::Weak } else { ATOMIC };
        self.touch_range(&Touch::of_async(actor, true, strength), lane, generic, 8, None);
        let block = self.block();
        if is_init {
            block.copies.initialised.learn(&block.order.stamp(step.warp, 1 << lane));
        }
        let numbers = 0..block.copies.count;
        let clock = match update {
            Update::CompleteBytes => Some(block.order.stamp(step.warp, 1 << lane)),
            _ if fact.releases => Some(block.order.release(step.warp, 1 << lane, scope)),
            Update::Arrive { .. } => block.order.fenced(step.warp, lane, scope),
            _ => None,
        };
        let Some((owner, offset)) = self.run.owner_of(address) else { return };
        let barrier = self.run.blocks.all[owner].copies.barriers.entry(offset).or_default();
        if is_init {
            *barrier = Mbarrier::default();
        }
        clock.iter().for_each(|clock| barrier.clock.learn(clock));
        barrier.last_update = Some((actor, lane));
        if fact.role == Role::CopyArrives {
            barrier.copies.push(Awaited { actor, lanes: 1 << lane, group: Group::Plain, numbers });
        }
        barrier.update(call.memory.load(0, Space::Shared, address, 8).unwrap_or(0));
    }

    /// Checks a bulk or tensor copy, whose accesses include the update of its `mbarrier`.
    ///
    /// `strength` is that of a reduction's writes, or of all that a relaxed copy does to global
    /// memory. `map` is the generic address of a tensor copy's map.
    fn copy_in_bulk(
        &mut self,
        step: &Step,
        call: &ServiceCall,
        direction: Direction,
        strength: Strength,
        is_relaxed: bool,
        map: Option<u64>,
    ) {
        let actor = self.actor(step);
        let map = map.filter(|&map| Space::resolve(map).0 == Space::Global);
        map.into_iter().for_each(|map| self.use_tensor_map(actor, call.lane, map));

        // For each block, the number that this copy's first part gets in its memory.
        let mut counts = rustc_hash::FxHashMap::default();
        for &BadAccess { space, address, bytes, writes } in call.accesses {
            let owner = (space == Space::Shared).then(|| self.run.owner_of(address)).flatten();
            let Some((owner, offset)) = owner else {
                let touch = Touch::new(
                    actor,
                    writes,
                    if writes || is_relaxed { strength } else { Strength::Weak },
                );
                // A map has fences of its own.
                let is_of_map =
                    map.is_some_and(|map| address.wrapping_sub(map) < tensor_map::BYTES as u64);
                let touch = Touch { is_async: !is_of_map, ..touch };
                self.touch_range(&touch, call.lane, space.window() + address, bytes, None);
                continue;
            };
            let copies = &self.run.blocks.all[owner].copies;
            let numbers = *counts.entry(owner).or_insert(copies.count)..copies.count;
            if bytes != 8 || !copies.barriers.contains_key(&offset) {
                let strength = if writes && !is_relaxed { strength } else { Strength::Weak };
                let touch = Touch::of_async(actor, writes, strength);
                let group = match direction {
                    Direction::ToGlobal => Some(Group::Bulk),
                    _ => (writes && strength == Strength::Weak).then_some(Group::Barrier),
                };
                self.touch_range(&touch, call.lane, space.window() + address, bytes, group);
                map.into_iter()
                    .filter(|_| group.is_some())
                    .for_each(|map| self.run.blocks.all[owner].copies.note_map(map));
                if direction == Direction::ToGlobal {
                    self.check_bulk_result(step, call.lane, space.window() + address, bytes);
                }
            } else if writes {
                let stamp = self.block().order.stamp(actor.warp, 1 << call.lane);
                let barrier = self.run.blocks.all[owner].copies.barriers.entry(offset).or_default();
                barrier.clock.learn(&stamp);
                barrier.copies.push(Awaited {
                    actor,
                    lanes: 1 << call.lane,
                    group: Group::Barrier,
                    numbers,
                });
                barrier.update(call.memory.load(0, Space::Shared, address, 8).unwrap_or(0));
            }
        }
    }
}
