//! The work that streams hold, and which of it may run now. No thread is started or stopped here.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::stream::{Mark, Scope, Stream};
use crate::tool::{Promises, Standing};
use crate::{Error, Result};

/// Work that one or more threads do in turns.
pub(crate) trait Job: Send + Sync {
    /// How many more threads could take a turn now. The job is over when none could and none is.
    fn demand(&self) -> u64;

    /// Whether the job may wait for the host or for another job.
    fn can_wait(&self) -> bool;

    /// Comes before each turn, if the queues keep their promises.
    fn stand(&self, _: &Standing) {}

    /// Whether the job waits for a value in memory, which any work may have written.
    fn awaits_memory(&self) -> bool {
        false
    }

    /// How many of its blocks have begun, and how many it has.
    fn progress(&self) -> Option<[u64; 2]> {
        None
    }

    /// Works until nothing is left to take, or until something has to wait.
    fn take_turn(&self) -> Turn;

    /// Ends the job as soon as it can be done.
    fn stop(&self);

    fn outcome(&self) -> Result<()>;

    /// What takes the job's place in its stream once it has ended well.
    fn successors(&self) -> Vec<Work> {
        Vec::new()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Worked,
    /// All that the job could run has been tried, and all of it waits.
    Stalled,
}

/// Receives the device's sticky error, if it has one.
pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

pub(crate) enum Work {
    Job {
        job: Arc<dyn Job>,
        running: usize,
    },
    Callback(Callback),
    /// Runs outside the workers, and is retired by the thread that runs it.
    External,
    Record(Arc<OnceLock<Instant>>),
    Wait(Mark),
}

struct Operation {
    ticket: u64,
    work: Work,
    is_abandoned: bool,
    standing: Option<Arc<Standing>>,
}

struct Queue {
    stream: Stream,
    /// Never empty.
    operations: VecDeque<Operation>,
}

impl Queue {
    /// Puts work behind the first operation. It has the same ticket, so whoever waits for that waits for it.
    fn continue_with(&mut self, successors: Vec<Work>) {
        let Operation { ticket, is_abandoned, .. } = self.operations[0];
        for work in successors.into_iter().rev().filter(|_| !is_abandoned) {
            let standing = self.operations[0].standing.clone();
            self.operations.insert(1, Operation { ticket, work, is_abandoned, standing });
        }
    }
}

#[derive(Default)]
pub(crate) struct Queues {
    queues: Vec<Queue>,
    next_ticket: u64,
    /// Where the search for a job starts, so that streams take turns.
    cursor: usize,
    /// The sticky error.
    error: Option<Error>,
    promises: Option<Promises>,
}

impl Queues {
    pub fn new(keeps_promises: bool) -> Self {
        Self { promises: keeps_promises.then(Promises::default), ..Self::default() }
    }

    /// The program may count on this mark from now on, if it is reached.
    pub fn show_host(&mut self, mark: Mark) {
        if self.promises.is_some() && self.reached(mark) {
            self.promises.iter_mut().for_each(|promises| promises.host_saw(mark));
        }
    }

    /// Returns the mark that is reached when the work may start.
    pub fn push(&mut self, stream: Stream, work: Work) -> Mark {
        let mark = self.now(Scope::Stream(stream));
        self.next_ticket += 1;
        let standing = self.promises.as_mut().map(|promises| {
            let awaited = match &work {
                Work::Wait(mark) => Some(*mark),
                Work::Job { job, .. } if job.awaits_memory() => Some(Mark { scope: Scope::Process, ..mark }),
                _ => None,
            };
            Arc::new(promises.queue(stream, mark.ticket, awaited))
        });
        let operation = Operation { ticket: mark.ticket, work, is_abandoned: false, standing };
        match self.position(stream) {
            Some(index) => {
                self.queues[index].stream.priority = stream.priority;
                self.queues[index].operations.push_back(operation);
            }
            None => self.queues.push(Queue { stream, operations: [operation].into() }),
        }
        mark
    }

    /// The mark of all that new work in these streams would wait for.
    pub fn now(&self, scope: Scope) -> Mark {
        Mark { scope, ticket: self.next_ticket }
    }

    /// The mark of the stream's work, but for its last `except` operations.
    pub fn tail(&self, stream: Stream, except: usize) -> Mark {
        let last =
            self.position(stream).and_then(|index| self.queues[index].operations.iter().nth_back(except));
        // Work that is over needs no waiting for, but the host has yet to learn of it.
        let over = || self.promises.as_ref().filter(|_| except == 0)?.last_ticket(stream);
        let ticket = last.map(|operation| operation.ticket).or_else(over).map_or(0, |ticket| ticket + 1);
        Mark { scope: Scope::Stream(stream), ticket }
    }

    pub fn reached(&self, mark: Mark) -> bool {
        !self.queues.iter().any(|queue| mark.covers(queue.stream, queue.operations[0].ticket))
    }

    pub fn status(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// Makes the error sticky unless another is, and stops every job.
    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
        self.stop_jobs(Scope::Process);
    }

    pub fn stop_jobs(&mut self, scope: Scope) {
        let queues = self.queues.iter_mut().filter(|queue| scope.includes(queue.stream));
        for operation in queues.flat_map(|queue| &mut queue.operations) {
            operation.is_abandoned = true;
            if let Work::Job { job, .. } = &operation.work {
                job.stop();
            }
        }
    }

    pub fn clear_error(&mut self) {
        self.error = None;
    }

    /// How many threads could take a turn now.
    pub fn demand(&self) -> u64 {
        let jobs = (0..self.queues.len()).filter_map(|index| self.ready_job(index));
        jobs.fold(0, |sum, job| sum.saturating_add(job.demand()))
    }

    pub fn progress(&self) -> Option<[u64; 2]> {
        (0..self.queues.len()).find_map(|index| self.ready_job(index)?.progress())
    }

    /// Takes a turn at a job. A thread that waits for `goal` takes only jobs that it needs and that cannot wait.
    pub fn begin_turn(&mut self, goal: Option<Mark>) -> Option<(Stream, Arc<dyn Job>)> {
        let count = self.queues.len();
        let mut offers = (0..count).map(|step| (self.cursor + step) % count).filter_map(|index| {
            let (queue, job) = (&self.queues[index], self.ready_job(index)?);
            let is_wanted = goal
                .is_none_or(|goal| !job.can_wait() && goal.covers(queue.stream, queue.operations[0].ticket));
            (is_wanted && job.demand() > 0).then(|| (index, queue.stream.priority, job.can_wait()))
        });
        let (next, priority, can_wait) = offers.next()?;
        // Priorities rank only jobs that cannot wait, so that none starves the job that it waits for.
        let urgent = offers.filter(|offer| !can_wait && !offer.2 && offer.1 < priority);
        let index = urgent.min_by_key(|offer| offer.1).map_or(next, |offer| offer.0);
        self.cursor = next + 1;
        let queue = &mut self.queues[index];
        let Operation { work: Work::Job { job, running }, standing, .. } = &mut queue.operations[0] else {
            return None;
        };
        standing.iter().for_each(|standing| job.stand(standing));
        *running += 1;
        Some((queue.stream, Arc::clone(job)))
    }

    pub fn end_turn(&mut self, stream: Stream) {
        if let Some(index) = self.position(stream)
            && let Work::Job { running, .. } = &mut self.queues[index].operations[0].work
        {
            *running -= 1;
        }
    }

    /// Removes the stream's first operation.
    pub fn retire(&mut self, stream: Stream) {
        if let Some(index) = self.position(stream) {
            self.queues[index].operations.pop_front();
            if self.queues[index].operations.is_empty() {
                self.queues.remove(index);
            }
        }
    }

    /// Retires all that is over, and hands out the callbacks that are due.
    pub fn advance(&mut self, mut dispatch: impl FnMut(Stream, Callback, Result<()>)) {
        let mut index = 0;
        while index < self.queues.len() {
            if self.is_ready(index) && self.settle(index, &mut dispatch) {
                self.retire(self.queues[index].stream);
                index = 0;
            } else {
                index += 1;
            }
        }
    }

    /// Whether the queue's first operation is over.
    fn settle(&mut self, index: usize, dispatch: &mut impl FnMut(Stream, Callback, Result<()>)) -> bool {
        match &self.queues[index].operations[0].work {
            Work::Job { job, running: 0 } if job.demand() == 0 => {
                match job.outcome().map(|()| job.successors()) {
                    Ok(successors) => self.queues[index].continue_with(successors),
                    Err(error) => self.fail(error),
                }
                true
            }
            Work::Job { .. } | Work::External => false,
            Work::Record(time) => {
                time.get_or_init(Instant::now);
                true
            }
            Work::Wait(mark) => self.reached(*mark),
            Work::Callback(_) => {
                let work = std::mem::replace(&mut self.queues[index].operations[0].work, Work::External);
                if let Work::Callback(callback) = work {
                    dispatch(self.queues[index].stream, callback, self.status());
                }
                false
            }
        }
    }

    fn ready_job(&self, index: usize) -> Option<&Arc<dyn Job>> {
        match &self.queues[index].operations[0].work {
            Work::Job { job, .. } if self.is_ready(index) => Some(job),
            _ => None,
        }
    }

    fn is_ready(&self, index: usize) -> bool {
        let queue = &self.queues[index];
        self.reached(Mark { scope: Scope::Stream(queue.stream), ticket: queue.operations[0].ticket })
    }

    fn position(&self, stream: Stream) -> Option<usize> {
        self.queues.iter().position(|queue| queue.stream == stream)
    }
}
