//! Checks a programmatic dependent launch, which a GPU may start before the launch before it has
//! ended.
//!
//! That launch is its *prerequisite*. An access is *early* unless a `griddepcontrol.wait` happens
//! before it, and then races with the prerequisite's.

use ptxrun_emulator::Step;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use ptxrun_runtime::tool::Launched;

use super::access::{Touch, describe_memory};
use super::{Actor, CheckingObserver};
use crate::finding::{Check, Finding};
use crate::footprint::Footprint;
use crate::process::Process;
use crate::race::{Access, Strength};

/// The prerequisite is looked for among this many launches, since other streams' may lie between.
const LOOK_BACK: usize = 256;
/// The most launches that are taken to overlap.
const MAX_CHAIN: usize = 4;

/// The launches that may not have ended when this one starts.
pub struct Prerequisites {
    launches: Vec<u32>,
    /// Whether every block so far has let the next launch start without waiting for those.
    are_passed_on: bool,
}

/// What a block's threads know of the prerequisites.
#[derive(Default)]
pub struct Waits {
    /// For each warp, the lanes that are known to come after a wait.
    late: [u32; WARP_SIZE],
    /// The first wait of each lane, as a record that clocks can be asked about.
    records: Vec<Access>,
    has_launched_early: bool,
}

impl Prerequisites {
    pub fn of(launched: &Launched, process: &Process) -> Self {
        let recent = process.stream_clocks.iter().enumerate().rev().take(LOOK_BACK);
        let previous = recent
            .filter(|_| launched.configuration.is_dependent)
            .find(|(_, (it, _))| launched.stream_clock.is_next_after(it));
        let launches = previous.into_iter().flat_map(|(number, _)| {
            [number as u32].into_iter().chain(process.shapes[number].unfinished.iter().copied())
        });
        Self { launches: launches.take(MAX_CHAIN).collect(), are_passed_on: true }
    }
}

impl CheckingObserver<'_, '_> {
    /// Returns those of these lanes that no wait happens before.
    #[inline(always)]
    pub(super) fn early_lanes(&mut self, warp: usize, lanes: u32) -> u32 {
        if self.run.prerequisites.launches.is_empty() || lanes & !self.block().waits.late[warp] == 0
        {
            return 0;
        }
        self.learn_of_waits(warp, lanes);
        lanes & !self.block().waits.late[warp]
    }

    #[inline(never)]
    fn learn_of_waits(&mut self, warp: usize, lanes: u32) {
        let blocks = &self.run.blocks;
        let order = &blocks.all[blocks.current].order;
        let mut late = 0;
        for wait in blocks.resident().flat_map(|block| &block.waits.records) {
            let common = order.known_to_warp(warp, wait);
            let knows = |&lane: &usize| {
                (common | order.known_to_lane(warp, lane, wait)) & wait.footprint.lanes != 0
            };
            late = lanes_of(lanes & !late).filter(knows).fold(late, |late, lane| late | 1 << lane);
        }
        self.block().waits.late[warp] |= late;
    }

    pub(super) fn wait_for_prerequisites(&mut self, step: &Step) {
        let lanes = self.early_lanes(step.warp, step.executing);
        let touch = Touch::new(self.actor(step), false, Strength::Weak);
        let block = self.block();
        let footprint = Footprint { lanes, ..Footprint::of_scattered(0, 0) };
        block.waits.records.extend((lanes != 0).then(|| touch.access(footprint, block.order.time)));
        block.waits.late[step.warp] |= lanes;
    }

    pub(super) fn launch_dependents(&mut self, step: &Step) {
        self.block().waits.has_launched_early |= self.early_lanes(step.warp, step.executing) != 0;
    }

    /// Notes, as a block ends, whether it has held the next launch back.
    pub(super) fn note_dependents(&mut self) {
        self.run.prerequisites.are_passed_on &= self.block().waits.has_launched_early;
    }

    /// Records, as the launch ends, which launches the next one may overlap with besides this.
    pub fn pass_on_prerequisites(&mut self) {
        let Prerequisites { launches, are_passed_on: true } = &self.run.prerequisites else {
            return;
        };
        self.process.shapes[self.run.number as usize].unfinished.clone_from(launches);
    }

    /// Reports an early access to a line of global memory that conflicts with a prerequisite's.
    #[cold]
    pub(super) fn check_early_access(&mut self, touch: &Touch, line: u64, footprint: &Footprint) {
        let footprint = footprint.only(self.early_lanes(touch.actor.warp, footprint.lanes));
        let Process { regions, shapes, .. } = &mut *self.process;
        let first = line + u64::from(footprint.bytes.trailing_zeros());
        let Some((region, used)) = regions.holding(first) else { return };
        // Without a trigger, all blocks have ended, though their writes may not be visible yet.
        let conflicts = |it: &Access| {
            (it.kind.writes || shapes[it.block.launch as usize].code.launches_dependents)
                && touch.kind.conflicts_with(it.kind, crate::race::Scope::Device)
        };
        let launches = &self.run.prerequisites.launches;
        let lines = [(line, footprint.bytes)];
        let found = region.find_access(
            lines,
            touch.kind.writes,
            |it| launches.contains(&it),
            conflicts,
            used,
        );
        let Some((earlier, bytes, _)) = found else { return };
        self.report(Check::Race, (touch.actor.place, Some(earlier.place)), |process, run| {
            let [ours, theirs] = [touch.kind, earlier.kind].map(|kind| kind.name());
            let message = format!("{ours} races with the prerequisite launch's {theirs}, since no griddepcontrol.wait (cudaGridDependencySynchronize) comes before it");
            let events = vec![
                touch.actor.event(process, ours, footprint.first_in(bytes)),
                Actor::of(&earlier).event(process, theirs, earlier.footprint.first_in(bytes)),
            ];
            let memory = describe_memory(process, run, line + u64::from(bytes.trailing_zeros()));
            Finding { memory, ..Finding::new(Check::Race, message, events) }
        });
    }
}
