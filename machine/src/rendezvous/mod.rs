//! Which threads of a block live, and what they wait for.
//!
//! Threads arrive one group of lanes at a time, from any instruction. Those that have exited no
//! longer count.

mod cluster;
mod collective;

use cluster::{Attendance, Company};
use collective::Row;

use crate::fault::FaultKind;
use crate::program::{BarrierOp, Collective};
use crate::row::lanes_where;
use crate::{WARP_SIZE, lanes_of};

const BARRIERS: usize = 16;

/// The most threads that a block can have.
pub const MAX_THREADS: u32 = 1024;

#[derive(Clone, Debug, Default)]
struct Warp {
    live: u32,
    waiting: u32,
    /// Lanes at a barrier, until the rest of their warp is there too.
    gathering: Vec<Arrival>,
    /// Lanes at a collective, until its other members are there too.
    meetings: Vec<Meeting>,
    /// The result that the warp wants from the barrier at which it waits.
    reduction: Option<BarrierOp>,
    flags: u32,
    cluster: Attendance,
}

#[derive(Clone, Copy, Debug)]
struct Arrival {
    id: usize,
    op: BarrierOp,
    /// How many warps the barrier waits for.
    quorum: u32,
    lanes: u32,
    votes: u32,
}

#[derive(Clone, Copy, Debug)]
struct Meeting {
    op: Collective,
    members: u32,
    arrived: u32,
}

#[derive(Clone, Debug, Default)]
struct Values {
    results: Row,
    /// The operands of the lanes that wait at a collective.
    operands: [Row; 3],
}

/// The state of one named barrier. Its masks have a bit for each warp.
#[derive(Clone, Copy, Debug, Default)]
struct Barrier {
    quorum: u32,
    arrivals: u32,
    arrived: u32,
    sleepers: u32,
    true_votes: u32,
    any_false_vote: bool,
}

#[derive(Clone, Debug)]
pub struct Rendezvous {
    threads: u32,
    warps: Vec<Warp>,
    values: Vec<Values>,
    /// A bit for each warp that has a live thread.
    live_warps: u32,
    barriers: [Barrier; BARRIERS + 8],
    /// A bit for each barrier at which some warp has arrived.
    open_barriers: u32,
    cluster_barrier_is_open: bool,
    company: Company,
}

fn low_bits(count: u32) -> u32 {
    ((1u64 << count.min(32)) - 1) as u32
}

impl Rendezvous {
    /// Makes the state of a block of at most [`MAX_THREADS`], all of them runnable.
    pub fn new(threads: u32) -> Self {
        let warps = (threads as usize).div_ceil(WARP_SIZE);
        let mut rendezvous = Self {
            threads,
            warps: vec![Warp::default(); warps],
            values: vec![Values::default(); warps],
            live_warps: 0,
            barriers: Default::default(),
            open_barriers: 0,
            cluster_barrier_is_open: false,
            company: Company::Alone,
        };
        rendezvous.reset();
        rendezvous
    }

    pub fn reset(&mut self) {
        for (first, warp) in (0..).step_by(WARP_SIZE).zip(&mut self.warps) {
            warp.live = low_bits(self.threads - first);
            warp.waiting = 0;
            warp.gathering.clear();
            warp.meetings.clear();
            warp.cluster = Attendance::default();
        }
        self.cluster_barrier_is_open = false;
        self.company = Company::Alone;
        self.live_warps = low_bits(self.warps.len() as u32);
        for id in lanes_of(std::mem::take(&mut self.open_barriers)) {
            self.barriers[id] = Barrier::default();
        }
    }

    /// A bit for each warp that has a live thread.
    #[inline]
    pub fn live_warps(&self) -> u32 {
        self.live_warps
    }

    #[inline]
    pub fn live(&self, warp: usize) -> u32 {
        self.warps[warp].live
    }

    #[inline]
    pub fn runnable(&self, warp: usize) -> u32 {
        let warp = &self.warps[warp];
        warp.live & !warp.waiting
    }

    /// The result and flag of the lane's last barrier or collective, once it is runnable again. For
    /// `bar.red` both hold the result.
    #[inline]
    pub fn outcome(&self, warp: usize, lane: usize) -> (u64, bool) {
        let (results, flags) = self.outcomes(warp);
        (results[lane], flags >> lane & 1 != 0)
    }

    /// [`Self::outcome`] for all lanes, with the flags as a mask.
    #[inline]
    pub fn outcomes(&self, warp: usize) -> (&[u64; WARP_SIZE], u32) {
        (&self.values[warp].results, self.warps[warp].flags)
    }

    /// Ends runnable lanes, which may release any thread of the block.
    #[inline]
    pub fn exit(&mut self, warp: usize, lanes: u32) {
        let state = &mut self.warps[warp];
        state.live &= !lanes;
        if state.live == 0 {
            self.live_warps &= !(1 << warp);
            lanes_of(self.open_barriers).for_each(|id| self.release_if_complete(id));
        } else if state.waiting != 0 {
            self.finish_meetings(warp);
            let state = &mut self.warps[warp];
            if let [arrival] = state.gathering[..]
                && arrival.lanes == state.live
            {
                state.gathering.clear();
                self.warp_arrives(warp, arrival);
            }
        }
        if self.cluster_barrier_is_open {
            self.complete_if_alone();
        }
    }

    /// Brings lanes to a barrier. `votes` is the mask of those whose `bar.red` predicate holds. A
    /// warp counts as 32 threads once all its live lanes have arrived; until then they wait, even
    /// at `bar.arrive`.
    #[inline]
    pub fn arrive_at_barrier(
        &mut self,
        warp: usize,
        lanes: u32,
        op: BarrierOp,
        id: u32,
        threads: Option<u32>,
        votes: u32,
    ) -> Result<(), FaultKind> {
        let (id, quorum) = match op {
            BarrierOp::ClusterArrive => return self.arrive_in_cluster(warp, lanes),
            BarrierOp::ClusterWait => {
                self.wait_in_cluster(warp, lanes);
                return Ok(());
            }
            BarrierOp::Warpgroup => {
                (BARRIERS + warp / 4, (self.warps.len() - warp / 4 * 4).min(4) as u32)
            }
            _ => (id as usize, self.quorum(op, id as usize, threads)?),
        };
        let mut arrival = Arrival { id, op, quorum, lanes, votes: votes & lanes };
        let state = &mut self.warps[warp];
        state.waiting |= lanes;
        if let Some(index) = state.gathering.iter().position(|earlier| earlier.id == id) {
            let earlier = state.gathering.remove(index);
            arrival.lanes |= earlier.lanes;
            arrival.votes |= earlier.votes;
            if op == BarrierOp::Arrive {
                arrival.op = earlier.op;
            }
        }
        if arrival.lanes == state.live {
            self.warp_arrives(warp, arrival);
        } else {
            state.gathering.push(arrival);
        }
        Ok(())
    }

    /// Brings lanes to a collective. They meet those that arrive with the same operation and the
    /// same `members`.
    pub fn arrive_at_collective(
        &mut self,
        warp: usize,
        lanes: u32,
        op: Collective,
        members: &[u32; WARP_SIZE],
        operands: [&[u64; WARP_SIZE]; 3],
    ) {
        let mut rest = lanes;
        while let Some(first) = lanes_of(rest).next() {
            let mask = members[first];
            let uniform =
                members.iter().fold(0, |difference, other| difference | other ^ mask) == 0;
            let arrived =
                if uniform { rest } else { rest & lanes_where(|lane| members[lane] == mask) };
            rest &= !arrived;

            let state = &mut self.warps[warp];
            let values = &mut self.values[warp];
            // Lanes that leave themselves out of their mask would never be waited for, so they do
            // not wait.
            if mask & state.live & !arrived == 0 || mask & arrived == 0 {
                state.deliver(&mut values.results, arrived, &op.evaluate(mask & arrived, operands));
                continue;
            }
            for (kept, given) in values.operands.iter_mut().zip(operands) {
                lanes_of(arrived).for_each(|lane| kept[lane] = given[lane]);
            }
            state.waiting |= arrived;
            match state
                .meetings
                .iter_mut()
                .find(|meeting| meeting.op == op && meeting.members == mask)
            {
                Some(meeting) => meeting.arrived |= arrived,
                None => state.meetings.push(Meeting { op, members: mask, arrived }),
            }
            self.finish_meetings(warp);
        }
    }

    /// The lowest waiting thread and what it waits for, when threads live and none is runnable.
    pub fn deadlock(&self) -> (u32, FaultKind) {
        let warp = lanes_of(self.live_warps).next().unwrap_or(0);
        let lane = lanes_of(self.live(warp)).next().unwrap_or(0);
        ((warp * WARP_SIZE + lane) as u32, FaultKind::Deadlock(self.awaited(warp, lane)))
    }

    /// What a waiting lane waits for.
    pub fn awaited(&self, warp: usize, lane: usize) -> String {
        let state = &self.warps[warp];
        let is_stuck = !self.any_runnable() && !self.waits_for_cluster();
        if let Some(meeting) = state.meetings.iter().find(|m| m.arrived >> lane & 1 != 0) {
            let members = meeting.members;
            let missing = meeting.members & state.live & !meeting.arrived;
            format!("a warp collective with mask {members:#010x} waits for lanes {missing:#010x}")
        } else if let Some(arrival) = state.gathering.iter().find(|a| a.lanes >> lane & 1 != 0) {
            format!(
                "barrier {} waits for lanes {:#010x} of this warp",
                arrival.id,
                state.live & !arrival.lanes
            )
        } else if state.cluster.sleeping >> lane & 1 != 0 {
            let absent = if is_stuck { "threads that cannot reach it" } else { "more threads" };
            format!("the cluster's barrier waits for {absent}")
        } else {
            let id = self
                .barriers
                .iter()
                .position(|barrier| barrier.sleepers >> warp & 1 != 0)
                .unwrap_or(0);
            let Barrier { quorum, arrivals, .. } = self.barriers[id];
            if is_stuck {
                format!("barrier {id} waits for {quorum} warps, and only {arrivals} can reach it")
            } else {
                format!("barrier {id} waits for {quorum} warps, and has {arrivals}")
            }
        }
    }

    #[inline]
    fn quorum(&self, op: BarrierOp, id: usize, threads: Option<u32>) -> Result<u32, FaultKind> {
        let bad = |reason| Err(FaultKind::BadBarrier(reason));
        let Some(barrier) = self.barriers[..BARRIERS].get(id) else {
            return bad(format!(
                "there is no barrier {id}: they are numbered 0 to {}",
                BARRIERS - 1
            ));
        };
        let quorum = match threads {
            Some(0) if op == BarrierOp::Arrive => {
                return bad("bar.arrive needs a thread count above 0".into());
            }
            None | Some(0) => self.warps.len() as u32,
            Some(threads) if threads.is_multiple_of(WARP_SIZE as u32) => threads / WARP_SIZE as u32,
            Some(threads) => {
                return bad(format!("the thread count {threads} is not a multiple of 32"));
            }
        };
        if barrier.arrivals != 0 && barrier.quorum != quorum {
            return bad(format!(
                "barrier {id} is waiting for {} warps, not {quorum}",
                barrier.quorum
            ));
        }
        Ok(quorum)
    }

    #[inline]
    fn warp_arrives(&mut self, warp: usize, arrival: Arrival) {
        let state = &mut self.warps[warp];
        let barrier = &mut self.barriers[arrival.id];
        self.open_barriers |= 1 << arrival.id;
        barrier.quorum = arrival.quorum;
        barrier.arrivals += 1;
        barrier.arrived |= 1 << warp;
        state.reduction = None;
        match arrival.op {
            BarrierOp::Arrive | BarrierOp::ClusterArrive | BarrierOp::ClusterWait => {
                state.waiting = 0
            }
            BarrierOp::Sync | BarrierOp::Warpgroup => barrier.sleepers |= 1 << warp,
            BarrierOp::Count | BarrierOp::All | BarrierOp::Any => {
                barrier.sleepers |= 1 << warp;
                barrier.true_votes += arrival.votes.count_ones();
                barrier.any_false_vote |= arrival.votes != arrival.lanes;
                state.reduction = Some(arrival.op);
            }
        }
        self.release_if_complete(arrival.id);
    }

    #[inline]
    fn release_if_complete(&mut self, id: usize) {
        let barrier = self.barriers[id];
        let rest_have_exited =
            self.live_warps & !barrier.arrived == 0 && barrier.quorum as usize <= self.warps.len();
        if barrier.arrivals < barrier.quorum && !rest_have_exited {
            return;
        }
        self.barriers[id] = Barrier::default();
        self.open_barriers &= !(1 << id);
        for warp in lanes_of(barrier.sleepers) {
            let state = &mut self.warps[warp];
            state.waiting = 0;
            let result = match state.reduction {
                None => continue,
                Some(BarrierOp::All) => (!barrier.any_false_vote).into(),
                Some(BarrierOp::Any) => (barrier.true_votes != 0).into(),
                Some(_) => barrier.true_votes.into(),
            };
            self.values[warp].results = [result; WARP_SIZE];
            state.flags = if result == 0 { 0 } else { u32::MAX };
        }
    }

    fn finish_meetings(&mut self, warp: usize) {
        let state = &mut self.warps[warp];
        let Values { results, operands } = &mut self.values[warp];
        while let Some(index) =
            state.meetings.iter().position(|m| m.members & state.live & !m.arrived == 0)
        {
            let Meeting { op, members, arrived } = state.meetings.remove(index);
            state.deliver(results, arrived, &op.evaluate(members & arrived, operands.each_ref()));
        }
    }
}

impl Warp {
    /// Gives lanes their outcome, and lets them run.
    fn deliver(&mut self, results: &mut Row, lanes: u32, (values, flags): &(Row, u32)) {
        if lanes == self.live {
            *results = *values;
        } else {
            lanes_of(lanes).for_each(|lane| results[lane] = values[lane]);
        }
        self.flags = self.flags & !lanes | flags & lanes;
        self.waiting &= !lanes;
    }
}
