//! Gives the work in the queues to threads, and lets the host wait for it.
//!
//! There are as many *slots* as the device has threads, and a thread holds one while it runs a time
//! slice of a job. Workers take slots, and so does a host thread that waits for a job: a short
//! kernel then needs no hand-over between threads.
//!
//! One lock guards the queues. Of the threads that share a launch, only the first takes it to begin
//! and the last to end. The others come and go as members of a *crew*.

mod crew;
mod slots;
mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rayon::ThreadPool;

use self::crew::{Crews, Member};
use self::slots::{Slot, Slots};
use self::workers::Workers;
use crate::queues::{Job, Queues, TimeSlice, Work};
use crate::stream::{Mark, Scope, Stream};
use crate::tool::GraphNode;
use crate::{Error, Result, host, threads};

/// A thread with nothing to do spins for this long before it sleeps. Waking costs about as much.
pub(crate) const SPIN: Duration = Duration::from_micros(50);
/// A stream that holds this many operations makes the host wait, which bounds their memory.
const MAX_QUEUED: usize = 8192;

/// The queues and the threads that serve them. The devices of a family share one scheduler.
pub(crate) struct Scheduler {
    state: Mutex<State>,
    slots: Slots,
    workers: Workers,
    job_crews: Crews<StreamJob>,
    /// The crews of the parallel loops in host kernels.
    loop_crews: Crews<Assistance>,
    /// Callbacks have a thread of their own. One may block, so it must not hold a slot.
    callbacks: ThreadPool,
    /// This counter changes when the queues may have advanced, or a loop wants help.
    advances: CachePadded<AtomicU64>,
    wake_sleepers: Condvar,
}

struct State {
    queues: Queues,
    /// The mark that each sleeping host thread waits for.
    sleepers: Vec<Mark>,
}

pub(crate) type Assistance = Arc<dyn Fn() + Send + Sync>;

type StreamJob = (Stream, Arc<dyn Job>);
type Locked<'a> = MutexGuard<'a, State>;

impl Scheduler {
    pub fn new(slots: usize, queues: Queues) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            state: Mutex::new(State { queues, sleepers: Vec::new() }),
            slots: Slots::new(slots),
            workers: Workers::new(slots)?,
            job_crews: Crews::new(),
            loop_crews: Crews::new(),
            callbacks: threads::pool("call", 1)?,
            advances: Default::default(),
            wake_sleepers: Condvar::new(),
        }))
    }

    /// Queues the work, and returns the mark that is reached when it is done.
    pub fn submit(self: &Arc<Self>, stream: Stream, work: Work) -> Result<Mark> {
        let mut state = self.state.lock();
        if !state.queues.reached(state.queues.tail(stream, MAX_QUEUED)) {
            let half = state.queues.tail(stream, MAX_QUEUED / 2);
            self.wait_locked(&mut state, half, None);
        }
        state.queues.status()?;
        state.queues.push(stream, work);
        let done = state.queues.now(Scope::Stream(stream));
        self.advance(&mut state);
        self.call_worker_soon(&state);
        Ok(done)
    }

    /// Runs `action` on this thread, as the stream's next operation.
    pub fn in_order<T>(
        self: &Arc<Self>,
        stream: Stream,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut state = self.state.lock();
        let start = state.queues.push(stream, Work::External);
        self.advance(&mut state);
        self.wait_locked(&mut state, start, None);
        let status = state.queues.status();
        drop(state);
        let result = status.and_then(|()| guarded(action)?);
        self.retire(stream);
        self.state.lock().queues.note_host_saw(Mark { ticket: start.ticket + 1, ..start });
        result
    }

    /// Runs `action` while no job is in a time slice. A kernel that waits for the host ends its
    /// slice, so it does not hold this up.
    pub fn while_paused<T>(self: &Arc<Self>, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.slots.while_empty(|| guarded(action));
        self.call_workers(&self.state.lock(), 0);
        result?
    }

    /// Returns how many threads may run the device's work at once.
    pub fn thread_count(&self) -> usize {
        self.slots.count
    }

    /// Runs `action` on this thread, and meanwhile on up to `helpers` others that have nothing to
    /// do. It must not panic. Returns when this thread's call does.
    pub fn run_with_help(self: &Arc<Self>, helpers: usize, action: Assistance) {
        let Some(member) = self.loop_crews.open(helpers, || Arc::clone(&action)) else {
            return action();
        };
        // A host thread that waits can help too, and it watches this counter.
        self.advances.fetch_add(1, SeqCst);
        self.wake_workers(0);
        member.take_part(|action| action());
    }

    /// Has a waiting host thread help a host kernel, if one wants help and a slot is free.
    fn help(self: &Arc<Self>, state: &mut Locked) -> bool {
        let slot = (self.loop_crews.seats() > 0).then(|| self.slots.take()).flatten();
        let Some(member) = slot.as_ref().and_then(|_| self.loop_crews.join()) else { return false };
        self.call_workers(state, 0);
        MutexGuard::unlocked(state, move || {
            member.take_part(|action| action());
            drop(slot);
        });
        true
    }

    /// Makes all later work on the stream's device wait for the work that the stream holds now.
    pub fn gate_device(&self, stream: Stream) {
        self.state.lock().queues.gate_device(stream);
    }

    /// See [`Queues::enter_node`].
    pub fn enter_node(&self, stream: Stream, node: Option<Arc<GraphNode>>) {
        self.state.lock().queues.enter_node(stream, node);
    }

    /// Reads the queues under the lock.
    pub fn inspect<T>(&self, read: impl FnOnce(&Queues) -> T) -> T {
        read(&self.state.lock().queues)
    }

    /// Waits until the mark is reached or the deadline has passed.
    pub fn wait(
        self: &Arc<Self>,
        mark: impl FnOnce(&Queues) -> Mark,
        deadline: Option<Instant>,
    ) -> Mark {
        let mut state = self.state.lock();
        let mark = mark(&state.queues);
        self.wait_locked(&mut state, mark, deadline);
        mark
    }

    /// Records that the program has waited for the mark, and returns the sticky error.
    pub fn acknowledge(&self, mark: Mark) -> Result<()> {
        let queues = &mut self.state.lock().queues;
        queues.note_host_saw(mark);
        queues.status()
    }

    /// Returns whether the mark is reached, and records that the program knows so.
    pub fn query(&self, mark: impl FnOnce(&Queues) -> Mark) -> bool {
        let queues = &mut self.state.lock().queues;
        let mark = mark(queues);
        queues.note_host_saw(mark);
        queues.reached(mark)
    }

    /// Abandons the jobs that are queued or running. Returns the mark of their end.
    pub fn abandon(self: &Arc<Self>, scope: Scope) -> Mark {
        let mut state = self.state.lock();
        state.queues.stop_jobs(scope);
        self.advance(&mut state);
        self.call_workers(&state, 0);
        state.queues.now(scope)
    }

    /// Abandons work, waits for it to end, and forgets the sticky error.
    pub fn reset(self: &Arc<Self>, scope: Scope) {
        let end = self.abandon(scope);
        let mut state = self.state.lock();
        self.wait_locked(&mut state, end, None);
        state.queues.clear_error();
    }

    /// Waits for the mark, by running the jobs before it if it can, then by spinning, then by
    /// sleeping.
    fn wait_locked(self: &Arc<Self>, state: &mut Locked, mark: Mark, deadline: Option<Instant>) {
        let mut spin_until = None;
        while !state.queues.reached(mark) {
            let advances = self.advances.load(SeqCst);
            if deadline.is_none()
                && host::has_stack_for_kernels()
                && (self.run_time_slice(state, Some(mark)) || self.help(state))
            {
                spin_until = None;
                continue;
            }
            self.call_workers(state, 0);
            let until = *spin_until.get_or_insert_with(|| Instant::now() + SPIN);
            if self.spin(state, advances, until) || state.queues.reached(mark) {
                continue;
            }
            state.sleepers.push(mark);
            let timed_out = match deadline {
                Some(deadline) => self.wake_sleepers.wait_until(state, deadline).timed_out(),
                None => {
                    self.wake_sleepers.wait(state);
                    false
                }
            };
            if let Some(index) = state.sleepers.iter().position(|&sleeper| sleeper == mark) {
                state.sleepers.swap_remove(index);
            }
            if timed_out {
                break;
            }
        }
        self.call_workers(state, 0);
    }

    /// Releases the lock until `advances` is no longer what was seen. Returns false if the time ran
    /// out first.
    fn spin(&self, state: &mut Locked, seen: u64, until: Instant) -> bool {
        if Instant::now() >= until {
            return false;
        }
        MutexGuard::unlocked(state, || {
            while self.advances.load(Relaxed) == seen && Instant::now() < until {
                std::thread::yield_now();
            }
        });
        self.advances.load(Relaxed) != seen
    }

    /// Has a worker run time slices, for as long as it can begin one.
    fn serve_queues(self: &Arc<Self>, state: &mut Locked) {
        while self.run_time_slice(state, None) {}
        self.call_workers(state, 0);
    }

    /// Runs a time slice, if there is a slot and a job for one. See [`Queues::begin_time_slice`] for
    /// `goal`. Afterwards the caller must try again, or call workers.
    fn run_time_slice(self: &Arc<Self>, state: &mut Locked, goal: Option<Mark>) -> bool {
        let slot = (state.queues.demand(1) > 0).then(|| self.slots.take()).flatten();
        let Some(slot) = slot else { return false };
        let Some((stream, job)) = state.queues.begin_time_slice(goal) else { return false };
        if let Some(member) = self.open_crew(&mut state.queues, stream, &job) {
            drop(job);
            self.call_workers(state, 0);
            if MutexGuard::unlocked(state, || self.take_part_in_job(member, slot)).is_some() {
                self.end_crew(state, stream);
            }
            return true;
        }
        // Outside a crew, the demand still counts the time slice that this thread is about to run.
        self.call_workers(state, usize::from(!state.queues.has_crew(stream)));
        MutexGuard::unlocked(state, move || self.run_job(&*job));
        drop(slot);
        state.queues.end_time_slice(stream);
        self.advance(state);
        true
    }

    /// Opens a crew for a job that several threads could run to its end. If other jobs want threads
    /// too, the queues must share those out, by priority and in turn.
    fn open_crew(
        &self,
        queues: &mut Queues,
        stream: Stream,
        job: &Arc<dyn Job>,
    ) -> Option<Member<'_, StreamJob>> {
        let threads = if job.can_wait() { 1 } else { job.demand().min(self.slots.count as u64) };
        if threads < 2 || queues.has_crew(stream) || queues.has_demand_besides(stream) {
            return None;
        }
        let member = self.job_crews.open(threads as usize - 1, || (stream, Arc::clone(job)))?;
        queues.set_has_crew(stream, true);
        Some(member)
    }

    /// Returns the job's stream if this thread is the last of the crew, and so must end it.
    fn take_part_in_job(&self, member: Member<StreamJob>, _slot: Slot) -> Option<Stream> {
        member.take_part(|(_, job)| self.run_job(&**job)).map(|(stream, _)| stream)
    }

    /// To the queues, all that a crew has done is one time slice.
    fn end_crew(self: &Arc<Self>, state: &mut State, stream: Stream) {
        state.queues.set_has_crew(stream, false);
        state.queues.end_time_slice(stream);
        self.advance(state);
    }

    fn run_job(&self, job: &dyn Job) {
        match guarded(|| job.run_time_slice()) {
            Ok(TimeSlice::Worked) => {}
            // What the job waits for may be a host thread that needs this core.
            Ok(TimeSlice::Stalled) => std::thread::yield_now(),
            Err(error) => self.state.lock().queues.fail(error),
        }
    }

    /// Retires finished operations, starts due callbacks, and wakes the host threads whose wait is
    /// over.
    fn advance(self: &Arc<Self>, state: &mut State) {
        state.queues.advance(|stream, callback, status| {
            let scheduler = Arc::clone(self);
            self.callbacks.spawn(move || {
                if let Err(error) = guarded(|| callback(status)) {
                    scheduler.state.lock().queues.fail(error);
                }
                scheduler.retire(stream);
            });
        });
        self.advances.fetch_add(1, Relaxed);
        if state.sleepers.iter().any(|&mark| state.queues.reached(mark)) {
            self.wake_sleepers.notify_all();
        }
    }

    fn retire(self: &Arc<Self>, stream: Stream) {
        let mut state = self.state.lock();
        state.queues.retire(stream);
        self.advance(&mut state);
        self.call_workers(&state, 0);
    }
}

/// Turns a panic into an error, since it would otherwise leave the queues waiting for ever.
pub(crate) fn guarded<T>(action: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action)).map_err(|payload| Error::from_panic(&*payload))
}
