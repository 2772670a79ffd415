//! The barriers of a thread block and of a cluster: what they order, and whether all threads come
//! to the same one.

use ptxrun_emulator::Step;
use ptxrun_machine::program::BarrierOp;
use ptxrun_machine::{WARP_SIZE, lanes_of};
use smallvec::SmallVec;

use super::{Actor, CheckingObserver};
use crate::finding::{Check, Finding};
use crate::race::{Clock, Scope};

/// The number given here to the first warpgroup's barrier, after the 16 that PTX numbers.
const FIRST_WARPGROUP: u32 = 16;
/// The number of warps in a warpgroup.
pub const WARPGROUP: usize = 4;

/// The state of one thread block's barriers.
#[derive(Default)]
pub struct Barriers {
    /// The barriers at which some threads have arrived, and that are not complete.
    open: SmallVec<[Barrier; 1]>,
    /// Each warp that a partial barrier has released, with the clock that it acquires when it next
    /// runs.
    granted: Vec<(usize, Clock)>,
    /// For each warp, the lanes that have arrived at the cluster's barrier an odd number of times.
    odd_rounds: [u32; WARP_SIZE],
    /// The mask of the warps in which lanes have exited since the last barrier of the whole block.
    thinned: u32,
}

#[derive(Default)]
struct Barrier {
    id: u32,
    /// For each warp, the lanes that have arrived.
    arrived: [u32; WARP_SIZE],
    /// The mask of the warps whose live lanes have all arrived.
    complete: u32,
    /// The mask of the warps that wait here, and have not just passed with `bar.arrive`.
    sleepers: u32,
    /// What the warps that did not wait have released.
    clock: Clock,
    /// The latest arrival with one of its lanes, if its instruction is `.aligned`.
    aligned: Option<(Actor, usize)>,
    /// Whether the barrier is for the whole block, since it names no count of threads.
    is_for_all: bool,
}

impl CheckingObserver<'_, '_> {
    /// Notes an arrival, and reports it if the one before was at another aligned instruction.
    pub(super) fn arrive_at_barrier(
        &mut self,
        step: &Step,
        lanes: u32,
        op: BarrierOp,
        id: u32,
        threads: Option<u32>,
    ) {
        let warp = step.warp;
        let warps = self.block().warps.len();
        let (id, quorum) = match op {
            BarrierOp::ClusterArrive => {
                return self.arrive_in_cluster(warp, lanes, self.run.code.fact(step.site).releases);
            }
            BarrierOp::ClusterWait => return,
            BarrierOp::Warpgroup => (
                FIRST_WARPGROUP + (warp / WARPGROUP) as u32,
                WARPGROUP.min(warps - warp / WARPGROUP * WARPGROUP),
            ),
            _ => (id, threads.filter(|&it| it > 0).map_or(warps, |it| it as usize / WARP_SIZE)),
        };
        let arrival = self
            .run
            .code
            .fact(step.site)
            .is_aligned
            .then(|| (self.actor(step), lanes.trailing_zeros() as usize));
        let block = self.run.blocks.current();
        let open = &mut block.barriers.open;
        let index = open.iter().position(|it| it.id == id).unwrap_or_else(|| {
            open.push(Barrier {
                id,
                is_for_all: threads.is_none() && op != BarrierOp::Warpgroup,
                ..Barrier::default()
            });
            open.len() - 1
        });
        let barrier = &mut open[index];
        let earlier = std::mem::replace(&mut barrier.aligned, arrival);
        barrier.arrived[warp] |= lanes;
        barrier.complete |= u32::from(block.warps[warp].live & !barrier.arrived[warp] == 0) << warp;
        match op {
            BarrierOp::Arrive => {
                barrier.clock.learn(&block.order.release(warp, lanes, Scope::Block))
            }
            _ => barrier.sleepers |= 1 << warp,
        }
        let is_for_all = barrier.is_for_all;
        let is_complete = barrier.complete.count_ones() as usize >= quorum;
        if let Some((ours, theirs)) = arrival.zip(earlier)
            && ours.0.place != theirs.0.place
            && (is_for_all || theirs.0.warp == warp)
        {
            self.report_barrier(
                "threads meet at different barriers",
                [theirs, ours],
                "arrives here instead",
            );
        }
        if is_complete {
            self.complete_barrier(index);
        }
    }

    /// Lets lanes that go on from a barrier acquire what was released to it.
    pub(super) fn leave_barrier(&mut self, warp: usize, lanes: u32, op: BarrierOp) {
        self.note_progress();
        if op == BarrierOp::ClusterWait {
            let cluster =
                self.run.in_cluster(self.run.blocks.all[self.run.blocks.current].index, 0);
            let rounds = self.run.blocks.cluster_rounds.get(&cluster).cloned();
            let block = self.block();
            let odd = block.barriers.odd_rounds[warp];
            for (clock, lanes) in rounds.iter().flatten().zip([lanes & !odd, lanes & odd]) {
                block.order.acquire(warp, lanes, clock);
            }
            block.order.acquire(warp, lanes, &block.copies.initialised);
            return;
        }
        // Threads that have ended may have completed it.
        if let Some(index) =
            self.block().barriers.open.iter().position(|it| it.sleepers >> warp & 1 != 0)
        {
            self.complete_barrier(index);
        }
        let block = self.block();
        for (_, clock) in block.barriers.granted.extract_if(.., |it| it.0 == warp) {
            block.order.acquire(warp, u32::MAX, &clock);
        }
    }

    /// Notes that lanes exit, which counts as their arrival at the cluster's barrier.
    pub(super) fn exit_before_barriers(&mut self, step: &Step) {
        self.block().barriers.thinned |= 1 << step.warp;
        if self.run.has_clusters() {
            self.arrive_in_cluster(step.warp, step.executing, true);
        }
    }

    /// Orders the threads of a complete barrier. If all warps wait there, it takes only an epoch,
    /// and otherwise a vector clock. At a barrier for all threads, one that has exited counts as
    /// arrived.
    fn complete_barrier(&mut self, index: usize) {
        let block = self.block();
        let Barrier { sleepers, mut clock, aligned, is_for_all, .. } =
            block.barriers.open.remove(index);
        let has_ended = |warp: usize| is_for_all && clock.is_empty() && block.warps[warp].live == 0;
        if !(0..block.warps.len()).all(|warp| sleepers >> warp & 1 != 0 || has_ended(warp)) {
            for warp in lanes_of(sleepers) {
                block.order.meet_as_warp(warp);
                clock.learn(&block.order.release(warp, 0, Scope::Block));
            }
            return block
                .barriers
                .granted
                .extend(lanes_of(sleepers).map(|warp| (warp, clock.clone())));
        }
        block.order.meet_as_block();
        let thinned = std::mem::take(&mut block.barriers.thinned);
        if let Some(arrival) = aligned.filter(|_| is_for_all)
            && let Some(bypasser) =
                lanes_of(thinned).find_map(|warp| self.bypasser(warp, u32::MAX, arrival.0.place))
        {
            self.report_bypass(arrival, bypasser);
        }
    }

    /// Releases the lanes' clocks to the cluster's barrier. A relaxed arrival carries only what
    /// their fences have saved.
    fn arrive_in_cluster(&mut self, warp: usize, lanes: u32, releases: bool) {
        let cluster = self.run.in_cluster(self.run.blocks.all[self.run.blocks.current].index, 0);
        let blocks = &mut self.run.blocks;
        let rounds = blocks.cluster_rounds.entry(cluster).or_default();
        let block = &mut blocks.all[blocks.current];
        block.barriers.odd_rounds[warp] ^= lanes;
        let odd = block.barriers.odd_rounds[warp];
        for (clock, lanes) in
            rounds.iter_mut().zip([lanes & !odd, lanes & odd]).filter(|it| it.1 != 0)
        {
            if releases {
                clock.learn(&block.order.release(warp, lanes, Scope::Cluster));
            } else {
                lanes_of(lanes)
                    .filter_map(|lane| block.order.fenced(warp, lane, Scope::Cluster))
                    .for_each(|it| clock.learn(&it));
            }
        }
    }

    pub(super) fn report_bypass(&mut self, arrival: (Actor, usize), bypasser: (Actor, usize)) {
        self.report_barrier(
            "only some live threads reach a barrier",
            [arrival, bypasser],
            "goes past it, and writes here",
        );
    }

    fn report_barrier(&mut self, message: &str, [waiting, other]: [(Actor, usize); 2], what: &str) {
        let places = (waiting.0.place.min(other.0.place), Some(waiting.0.place.max(other.0.place)));
        self.report(Check::Barrier, places, |process, _| {
            let events = vec![
                waiting.0.event(process, "waits here", waiting.1),
                other.0.event(process, what, other.1),
            ];
            Finding::new(Check::Barrier, message.into(), events)
        });
    }
}
