//! Gives the work in the queues to threads, and lets the host wait for it.
//!
//! There are as many seats as the device has threads, and a turn at a job takes one. Workers fill
//! them, and so does a host thread that waits for a job: a short kernel then needs no hand-over.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rayon::ThreadPool;

use crate::queues::{Job, Queues, Turn, Work};
use crate::stream::{Mark, Scope, Stream};
use crate::{Error, Result, host, threads};

/// How long a thread with nothing to do looks for news before it sleeps. Waking costs about as much.
const SPIN: Duration = Duration::from_micros(50);
/// How often an idle worker looks for jobs that nobody has told it of.
const LOOK_INTERVAL: Duration = Duration::from_micros(20);
/// A stream that holds this many operations makes the host wait, which bounds their memory.
const MAX_QUEUED: usize = 8192;

pub(crate) struct Scheduler {
    state: Mutex<State>,
    seats: usize,
    workers: ThreadPool,
    /// A callback may block, so it must not hold a seat.
    callbacks: ThreadPool,
    /// Changes when idle workers should look at the queues.
    offers: AtomicU64,
    /// Changes when the queues may have advanced.
    advances: AtomicU64,
    wake_sleepers: Condvar,
    seats_emptied: Condvar,
}

#[derive(Default)]
struct State {
    queues: Queues,
    seats_taken: usize,
    /// While there are any, nobody takes a seat.
    pauses: usize,
    /// Workers that have been woken and are not in a turn.
    idle_workers: usize,
    /// What each sleeping host thread waits for.
    sleepers: Vec<Mark>,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Scheduler {
    pub fn new(seats: usize, queues: Queues) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            state: Mutex::new(State { queues, ..State::default() }),
            seats,
            workers: threads::pool("work", seats)?,
            callbacks: threads::pool("call", 1)?,
            offers: AtomicU64::new(0),
            advances: AtomicU64::new(0),
            wake_sleepers: Condvar::new(),
            seats_emptied: Condvar::new(),
        }))
    }

    /// Returns the mark that is reached when the work is done.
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
        // A host that now waits will take the job itself. If not, a worker finds it, and recruits the rest.
        if state.idle_workers == 0 {
            self.recruit(&mut state, 1);
        }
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
        self.state.lock().queues.show_host(Mark { ticket: start.ticket + 1, ..start });
        result
    }

    /// Runs `action` between the turns of all jobs. A kernel that waits for the host does not hold it up.
    pub fn while_paused<T>(self: &Arc<Self>, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        state.pauses += 1;
        self.seats_emptied.wait_while(&mut state, |state| state.seats_taken > 0);
        let result = MutexGuard::unlocked(&mut state, || guarded(action));
        state.pauses -= 1;
        self.recruit(&mut state, usize::MAX);
        result?
    }

    /// Returns how many threads may run the device's work at once.
    pub fn thread_count(&self) -> usize {
        self.seats
    }

    /// Asks a worker to run `action`, which must not panic. The worker drops it instead if, by the
    /// time that it comes, the device is paused or has no thread to spare.
    pub fn run_if_idle(self: &Arc<Self>, action: impl FnOnce() + Send + 'static) {
        let scheduler = Arc::clone(self);
        self.workers.spawn(move || {
            let mut state = scheduler.state.lock();
            if scheduler.has_free_seat(&state) {
                state.seats_taken += 1;
                MutexGuard::unlocked(&mut state, action);
                scheduler.leave_seat(&mut state);
                scheduler.recruit(&mut state, 1);
            }
        });
    }

    /// Makes all later work on the stream's device wait for the work that the stream holds now.
    pub fn gate_device(&self, stream: Stream) {
        self.state.lock().queues.gate_device(stream);
    }

    /// Reads the queues.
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

    /// Lets the program know how the wait for this mark has ended.
    pub fn acknowledge(&self, mark: Mark) -> Result<()> {
        let queues = &mut self.state.lock().queues;
        queues.show_host(mark);
        queues.status()
    }

    /// Lets the program know whether the mark is reached.
    pub fn ask(&self, mark: impl FnOnce(&Queues) -> Mark) -> bool {
        let queues = &mut self.state.lock().queues;
        let mark = mark(queues);
        queues.show_host(mark);
        queues.reached(mark)
    }

    /// Abandons the jobs that are queued or running. Returns the mark of their end.
    pub fn abandon(self: &Arc<Self>, scope: Scope) -> Mark {
        let mut state = self.state.lock();
        state.queues.stop_jobs(scope);
        self.advance(&mut state);
        state.queues.now(scope)
    }

    /// Abandons work, waits for it to end, and forgets the sticky error.
    pub fn reset(self: &Arc<Self>, scope: Scope) {
        let end = self.abandon(scope);
        let mut state = self.state.lock();
        self.wait_locked(&mut state, end, None);
        state.queues.clear_error();
    }

    fn wait_locked(self: &Arc<Self>, state: &mut Locked, mark: Mark, deadline: Option<Instant>) {
        let mut spin_until = None;
        while !state.queues.reached(mark) {
            if deadline.is_none()
                && host::has_stack_for_kernels()
                && let Some((stream, job)) = self.take_seat(state, Some(mark))
            {
                self.take_turn(state, stream, job);
                spin_until = None;
                continue;
            }
            self.recruit(state, usize::MAX);
            let until = *spin_until.get_or_insert_with(|| Instant::now() + SPIN);
            if spin(state, &self.advances, until) || state.queues.reached(mark) {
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
        self.recruit(state, 1);
    }

    /// A worker's life from being woken until it has been idle for a while.
    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let mut spin_until = None;
        loop {
            if let Some((stream, job)) = self.take_seat(&mut state, None) {
                state.idle_workers -= 1;
                self.take_turn(&mut state, stream, job);
                state.idle_workers += 1;
                spin_until = None;
                continue;
            }
            let now = Instant::now();
            let advances = self.advances.load(Relaxed);
            if now >= *spin_until.get_or_insert(now + SPIN) {
                state.idle_workers -= 1;
                return;
            }
            spin(&mut state, &self.offers, now + LOOK_INTERVAL);
            // One worker stays for as long as the host keeps submitting, which spares it the waking.
            if state.idle_workers == 1 && self.advances.load(Relaxed) != advances {
                spin_until = None;
            }
        }
    }

    fn has_free_seat(&self, state: &State) -> bool {
        state.seats_taken < self.seats && state.pauses == 0
    }

    fn leave_seat(&self, state: &mut State) {
        state.seats_taken -= 1;
        if state.pauses > 0 && state.seats_taken == 0 {
            self.seats_emptied.notify_all();
        }
    }

    fn take_seat(&self, state: &mut State, goal: Option<Mark>) -> Option<(Stream, Arc<dyn Job>)> {
        let turn = self.has_free_seat(state).then(|| state.queues.begin_turn(goal))??;
        state.seats_taken += 1;
        Some(turn)
    }

    /// Takes the turn for which this thread has a seat, and gives the seat up.
    fn take_turn(self: &Arc<Self>, state: &mut Locked, stream: Stream, job: Arc<dyn Job>) {
        // The demand still counts the turn that this thread is about to take.
        let others = state.queues.demand(self.seats - state.seats_taken + 1).saturating_sub(1);
        self.recruit(state, others);
        let turn = MutexGuard::unlocked(state, move || {
            let turn = guarded(|| job.take_turn());
            if matches!(turn, Ok(Turn::Stalled)) {
                // What the job waits for may be a host thread that needs this core.
                std::thread::yield_now();
            }
            turn
        });
        if let Err(error) = turn {
            state.queues.fail(error);
        }
        self.leave_seat(state);
        state.queues.end_turn(stream);
        self.advance(state);
    }

    /// Sees to it that a worker comes for each turn that could be taken, up to `limit`.
    fn recruit(self: &Arc<Self>, state: &mut State, limit: usize) {
        let wanted = state.queues.demand(limit.min(self.seats - state.seats_taken));
        if wanted > 0 {
            self.offers.fetch_add(1, Relaxed);
        }
        while state.idle_workers < wanted {
            state.idle_workers += 1;
            let scheduler = Arc::clone(self);
            self.workers.spawn(move || scheduler.work());
        }
    }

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
        self.recruit(&mut state, 1);
    }
}

/// Lets go of the lock until the counter, which changes only under it, has changed. False if time ran out.
fn spin(state: &mut Locked, counter: &AtomicU64, until: Instant) -> bool {
    if Instant::now() >= until {
        return false;
    }
    let seen = counter.load(Relaxed);
    MutexGuard::unlocked(state, || {
        while counter.load(Relaxed) == seen && Instant::now() < until {
            std::thread::yield_now();
        }
    });
    counter.load(Relaxed) != seen
}

/// A panic would leave the queues waiting for ever, so it becomes an error.
pub(crate) fn guarded<T>(action: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action)).map_err(|payload| Error::from_panic(&*payload))
}
