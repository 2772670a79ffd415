//! What workers do between time slices: how they hear of work, go to sleep and are woken.
//!
//! An idle worker takes no lock. It watches the crews for a seat, and the *call* for a job that has
//! no crew. One worker answers the call, and makes it again if more could begin.
//!
//! No wake-up is lost, because all these atomics are sequentially consistent, and each side writes
//! before it reads. Whoever has work makes it known, and then counts free slots and idle workers.
//! Whoever frees a slot, or stops counting as idle, looks for work afterwards.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rayon::ThreadPool;

use super::slots::Slot;
use super::{SPIN, Scheduler, State};
use crate::{Result, threads};

/// New work is left to the host for this long, in case it waits for it.
const HOST_HEAD_START: Duration = Duration::from_micros(10);
/// One thread wakes at most this many, since each takes a system call. They wake the rest.
const WOKEN_AT_ONCE: usize = 4;
const NO_CALL: u64 = u64::MAX;

pub(super) struct Workers {
    pool: ThreadPool,
    /// The number of workers that have been woken and have nothing to do.
    idle: CachePadded<AtomicUsize>,
    /// When a worker should come to the queues, in nanoseconds from `epoch`.
    call: CachePadded<AtomicU64>,
    epoch: Instant,
}

impl Workers {
    pub fn new(count: usize) -> Result<Self> {
        Ok(Self {
            pool: threads::pool("work", count)?,
            idle: Default::default(),
            call: AtomicU64::new(NO_CALL).into(),
            epoch: Instant::now(),
        })
    }

    fn nanoseconds(&self, time: Instant) -> u64 {
        (time - self.epoch).as_nanos() as u64
    }

    /// Takes the call, if it is due.
    fn answer(&self, now: Instant) -> bool {
        let now = self.nanoseconds(now);
        self.call.try_update(SeqCst, SeqCst, |due| (due <= now).then_some(NO_CALL)).is_ok()
    }

    fn is_called(&self) -> bool {
        self.call.load(SeqCst) != NO_CALL
    }
}

impl Scheduler {
    /// Calls workers for what could begin now, but for `own` time slices that this thread will run.
    pub(super) fn call_workers(self: &Arc<Self>, state: &State, own: usize) {
        let demand = state.queues.demand_outside_crews(WOKEN_AT_ONCE + own).saturating_sub(own);
        let due = if demand > 0 { 0 } else { NO_CALL };
        // Every idle worker reads the call, so a needless store would cost each a cache miss.
        if self.workers.call.load(SeqCst) != due {
            self.workers.call.store(due, SeqCst);
        }
        self.wake_workers(demand);
    }

    /// Calls a worker for new work. A host that now waits takes the job itself, and ends the call.
    pub(super) fn call_worker_soon(self: &Arc<Self>, state: &State) {
        if !self.workers.is_called() && state.queues.demand_outside_crews(1) > 0 {
            let due = self.workers.nanoseconds(Instant::now() + HOST_HEAD_START);
            self.workers.call.store(due, SeqCst);
            self.wake_workers(1);
        }
    }

    /// Wakes workers for the free seats and for `demand` time slices, unless enough are idle.
    pub(super) fn wake_workers(self: &Arc<Self>, demand: usize) {
        let mut woken = 0;
        let _unless_enough_are_idle = self.workers.idle.try_update(SeqCst, SeqCst, |idle| {
            woken = self.openings(demand).saturating_sub(idle).min(WOKEN_AT_ONCE);
            (woken > 0).then_some(idle + woken)
        });
        for _ in 0..woken {
            let scheduler = Arc::clone(self);
            self.workers.pool.spawn(move || scheduler.work());
        }
    }

    /// Returns how many more threads could work, in crews or on `demand` time slices.
    fn openings(&self, demand: usize) -> usize {
        (demand + self.job_crews.seats() + self.loop_crews.seats()).min(self.slots.free())
    }

    fn has_opening(&self) -> bool {
        self.openings(self.workers.is_called().into()) > 0
    }

    /// Runs a worker, from when it is woken until it has been idle for a while.
    fn work(self: &Arc<Self>) {
        let idle = &self.workers.idle;
        let mut advances = self.advances.load(Relaxed);
        let mut spin_until = Instant::now() + SPIN;
        loop {
            let now = Instant::now();
            if self.find_work(now) {
                idle.fetch_add(1, SeqCst);
                spin_until = Instant::now() + SPIN;
                continue;
            }
            if now >= spin_until {
                let is_last = idle.fetch_sub(1, SeqCst) == 1;
                let earlier = std::mem::replace(&mut advances, self.advances.load(Relaxed));
                // One stays for as long as the host keeps submitting, which spares it the waking.
                if !(is_last && advances != earlier || self.has_opening()) {
                    return;
                }
                idle.fetch_add(1, SeqCst);
                spin_until = now + SPIN;
            }
            std::thread::yield_now();
        }
    }

    /// Does some work, if there is any, and returns whether it has stopped counting as idle for
    /// that. The call comes first, since its job may have a higher priority than a crew's.
    fn find_work(self: &Arc<Self>, now: Instant) -> bool {
        let stop_idling = || self.workers.idle.fetch_sub(1, SeqCst);
        if self.workers.is_called() && self.slots.free() > 0 && self.workers.answer(now) {
            stop_idling();
            self.serve_queues(&mut self.state.lock());
            return true;
        }
        let Some(slot) = self.slot_for_seat() else { return false };
        let recruit = || {
            stop_idling();
            self.wake_workers(self.workers.is_called().into());
        };
        if let Some(member) = self.job_crews.join() {
            recruit();
            if let Some(stream) = self.take_part_in_job(member, slot) {
                let mut state = self.state.lock();
                self.end_crew(&mut state, stream);
                self.serve_queues(&mut state);
            }
        } else if let Some(member) = self.loop_crews.join() {
            recruit();
            member.take_part(|action| action());
        } else {
            return false;
        }
        true
    }

    fn slot_for_seat(&self) -> Option<Slot<'_>> {
        (self.openings(0) > 0).then(|| self.slots.take())?
    }
}
