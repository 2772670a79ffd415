//! The work that streams hold, and which of it may run now. No thread is started or stopped here.
//!
//! Each operation takes a *ticket* from one ascending counter. A queue holds work from before a
//! point in time exactly if its first ticket is lower, so a wait compares only the queues' heads.
//!
//! The cost of an operation must not grow with the number of streams, so nothing here visits all
//! queues. A queue whose first operation must wait is noted in one queue that holds it up, and is
//! examined again when that one has got far enough.

mod ready;
mod work;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use self::ready::{ReadyJob, ReadyJobs, ReadyKey, demand_of};
pub(crate) use self::work::{Callback, Job, TimeSlice, Work};
use crate::stream::{Mark, Scope, Stream};
use crate::tool::GraphNode;
use crate::tool::{HappensBefore, StreamClock};
use crate::{Error, MAX_DEVICES, Result};

/// A waiting host thread looks at this many ready jobs to find one that it needs. Workers take the
/// rest.
const HOST_LOOK_AHEAD: usize = 32;

/// The key of a stream, as [`Stream::number`] returns it.
type StreamNumber = u64;

/// One operation in a queue.
struct Entry {
    ticket: u64,
    work: Work,
    /// The priority that its stream had when it was queued.
    priority: i8,
    is_abandoned: bool,
    stream_clock: Option<Arc<StreamClock>>,
}

/// The unfinished operations of one stream.
struct Queue {
    stream: Stream,
    /// The operations, oldest first. A queue is removed when it becomes empty.
    operations: VecDeque<Entry>,
    /// The key of the first operation among the ready jobs, if it is one of them.
    ready_key: Option<ReadyKey>,
    /// The queues that this one holds up, each until the operations below a ticket are over.
    waiters: BinaryHeap<Reverse<(u64, StreamNumber)>>,
}

impl Queue {
    /// Puts work right behind the first operation. The work gets the same ticket, so whoever waits
    /// for that operation waits for its successors too.
    fn continue_with(&mut self, successors: Vec<Work>) {
        let Entry { ticket, priority, is_abandoned, .. } = self.operations[0];
        for work in successors.into_iter().rev().filter(|_| !is_abandoned) {
            let stream_clock = self.operations[0].stream_clock.clone();
            self.operations.insert(1, Entry { ticket, work, priority, is_abandoned, stream_clock });
        }
    }
}

/// The queues of all the streams of a family of devices.
#[derive(Default)]
pub(crate) struct Queues {
    queues: FxHashMap<StreamNumber, Queue>,
    /// The ticket of each queue's first operation, by device, and by whether the stream is
    /// blocking.
    heads: [[BTreeMap<u64, StreamNumber>; 2]; MAX_DEVICES],
    ready: ReadyJobs,
    /// The queues whose first operation may have become ready, or may be over.
    unexamined: VecDeque<StreamNumber>,
    /// For each device, the mark that all new work on it waits for.
    gates: [Option<Mark>; MAX_DEVICES],
    next_ticket: u64,
    /// The sticky error, which is the first failure since the last reset.
    error: Option<Error>,
    /// The happens-before relation, which is tracked only for a tool that watches the host.
    happens_before: Option<HappensBefore>,
}

impl Queues {
    pub fn new(tracks_happens_before: bool) -> Self {
        Self {
            happens_before: tracks_happens_before.then(HappensBefore::default),
            ..Self::default()
        }
    }

    /// Records, if the mark is reached, that the host knows so. The work before the mark then
    /// happens before all that the host queues later.
    pub fn note_host_saw(&mut self, mark: Mark) {
        if self.happens_before.is_some() && self.reached(mark) {
            self.happens_before.iter_mut().for_each(|happens_before| happens_before.host_saw(mark));
        }
    }

    /// Marks the work that is queued in the stream from now on as that of a graph's node, or of none.
    pub fn enter_node(&mut self, stream: Stream, node: Option<Arc<GraphNode>>) {
        if let Some(HappensBefore { nodes, .. }) = &mut self.happens_before {
            nodes.remove(&stream.number());
            nodes.extend(node.map(|node| (stream.number(), node)));
        }
    }

    /// Returns the place in the happens-before order of the stream's first operation.
    pub fn stream_clock(&self, stream: Stream) -> Option<Arc<StreamClock>> {
        self.queues.get(&stream.number())?.operations[0].stream_clock.clone()
    }

    /// Makes all later work on the stream's device wait for the work that the stream holds now.
    pub fn gate_device(&mut self, stream: Stream) {
        self.gates[stream.device()] = Some(self.now(Scope::Stream(stream)));
    }

    /// Returns the mark that new work on the stream's device must wait for. A gate that is reached
    /// holds nothing up, but a tool must still learn of the order that it gives.
    fn gate(&self, stream: Stream) -> Option<Mark> {
        self.gates[stream.device()]
            .filter(|&gate| self.happens_before.is_some() || !self.reached(gate))
    }

    /// Whether new work in the stream would have nothing to wait for.
    pub fn could_start(&self, stream: Stream) -> bool {
        self.gate(stream).is_none() && self.reached(self.now(Scope::Stream(stream)))
    }

    /// Queues the work, and returns the mark that is reached when it may start.
    pub fn push(&mut self, stream: Stream, work: Work) -> Mark {
        if let Some(gate) = self.gate(stream) {
            self.append(stream, Work::Wait(gate));
        }
        self.append(stream, work)
    }

    fn append(&mut self, stream: Stream, work: Work) -> Mark {
        let mark = self.now(Scope::Stream(stream));
        self.next_ticket += 1;
        let stream_clock = self.happens_before.as_mut().map(|happens_before| {
            let awaited = match &work {
                Work::Wait(mark) => Some(*mark),
                Work::Job { job, .. } if job.awaits_memory() => {
                    Some(Mark { scope: Scope::Process, ..mark })
                }
                _ => None,
            };
            Arc::new(happens_before.queue(stream, mark.ticket, awaited))
        });
        let operation = Entry {
            ticket: mark.ticket,
            work,
            priority: stream.priority,
            is_abandoned: false,
            stream_clock,
        };
        let number = stream.number();
        if let Some(queue) = self.queues.get_mut(&number) {
            queue.operations.push_back(operation);
        } else {
            let operations = [operation].into();
            self.queues.insert(
                number,
                Queue { stream, operations, ready_key: None, waiters: BinaryHeap::new() },
            );
            self.heads[stream.device()][usize::from(stream.blocking)].insert(mark.ticket, number);
            self.unexamined.push_back(number);
        }
        mark
    }

    /// Returns the mark of all the work that is queued in the scope so far.
    pub fn now(&self, scope: Scope) -> Mark {
        Mark { scope, ticket: self.next_ticket }
    }

    /// Returns the mark of the stream's work, without its last `except` operations.
    pub fn tail(&self, stream: Stream, except: usize) -> Mark {
        let last = self
            .queues
            .get(&stream.number())
            .and_then(|queue| queue.operations.iter().nth_back(except));
        // Work that is over needs no waiting for, but the host has yet to learn of it.
        let over = || self.happens_before.as_ref().filter(|_| except == 0)?.last_ticket(stream);
        let ticket =
            last.map(|operation| operation.ticket).or_else(over).map_or(0, |ticket| ticket + 1);
        Mark { scope: Scope::Stream(stream), ticket }
    }

    /// Whether all the work that the mark covers has finished.
    pub fn reached(&self, mark: Mark) -> bool {
        self.blocker(mark).is_none()
    }

    /// Returns a queue that holds work which the mark covers. Of many, it takes a late one, which
    /// tends to end last.
    fn blocker(&self, mark: Mark) -> Option<StreamNumber> {
        let among =
            |heads: &BTreeMap<u64, StreamNumber>| Some(*heads.range(..mark.ticket).next_back()?.1);
        let is_covered = |stream: &Stream| {
            self.queues
                .get(&stream.number())
                .is_some_and(|queue| queue.operations[0].ticket < mark.ticket)
        };
        match mark.scope {
            Scope::Stream(stream) if stream.is_legacy() => among(&self.heads[stream.device()][1]),
            Scope::Stream(stream) => {
                let legacy =
                    stream.blocking.then_some(Stream { device: stream.device, ..Stream::LEGACY });
                [stream].into_iter().chain(legacy).find(is_covered).map(Stream::number)
            }
            Scope::Device(device) => self.heads[usize::from(device)].iter().find_map(among),
            Scope::Process => self.heads.iter().flatten().find_map(among),
        }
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
        for (&number, queue) in
            self.queues.iter_mut().filter(|(_, queue)| scope.includes(queue.stream))
        {
            self.unexamined.extend(queue.ready_key.map(|_| number));
            for operation in &mut queue.operations {
                operation.is_abandoned = true;
                if let Work::Job { job, .. } = &operation.work {
                    job.stop();
                }
            }
        }
    }

    pub fn clear_error(&mut self) {
        self.error = None;
    }

    /// Returns how many threads could begin a time slice now, up to `limit`.
    pub fn demand(&self, limit: usize) -> usize {
        demand_of(self.ready.iter(), limit)
    }

    /// Like [`Self::demand`], without the jobs that threads can join through a crew.
    pub fn demand_outside_crews(&self, limit: usize) -> usize {
        demand_of(self.ready.iter().filter(|ready| !ready.has_crew), limit)
    }

    /// Whether the job of another stream than this one wants a thread.
    pub fn has_demand_besides(&self, stream: Stream) -> bool {
        demand_of(self.ready.iter().filter(|ready| ready.stream.number() != stream.number()), 1) > 0
    }

    pub fn has_crew(&self, stream: Stream) -> bool {
        self.ready_key(stream).and_then(|key| self.ready.get(key)).is_some_and(|it| it.has_crew)
    }

    pub fn set_has_crew(&mut self, stream: Stream, has_crew: bool) {
        if let Some(ready) = self.ready_key(stream).and_then(|key| self.ready.get_mut(key)) {
            ready.has_crew = has_crew;
        }
    }

    fn ready_key(&self, stream: Stream) -> Option<ReadyKey> {
        self.queues.get(&stream.number())?.ready_key
    }

    pub fn progress(&self) -> Option<[u64; 2]> {
        self.ready.iter().find_map(|ready| ready.job.progress())
    }

    /// Returns a value that changes as the work goes on, or `None` if none of it can wait for the
    /// host.
    pub fn state_if_waiting(&self) -> Option<(u64, Option<[u64; 2]>)> {
        let can_wait = |entry: &Entry| match &entry.work {
            Work::Job { job, .. } => job.can_wait(),
            Work::Callback(_) | Work::External => true,
            Work::Record(_) | Work::Wait(_) => false,
        };
        let queues = || self.queues.values().map(|queue| &queue.operations);
        let heads = queues().map(|operations| operations[0].ticket);
        queues().flatten().any(can_wait).then(|| (heads.sum(), self.progress()))
    }

    /// Picks a job for a time slice. A host thread that waits for `goal` gets only jobs that it
    /// needs and that cannot wait, since another job might be waiting for that very thread.
    pub fn begin_time_slice(&mut self, goal: Option<Mark>) -> Option<(Stream, Arc<dyn Job>)> {
        let stream = goal.map_or_else(|| self.ready.next(), |goal| self.needed_for(goal))?;
        let queue = self.queues.get_mut(&stream.number())?;
        let Entry { work: Work::Job { job, running }, stream_clock, .. } = &mut queue.operations[0]
        else {
            return None;
        };
        // The job goes to the back of its line, so that streams are served round-robin.
        queue.ready_key = self.ready.remove(queue.ready_key?).map(|ready| self.ready.insert(ready));
        stream_clock.iter().for_each(|stream_clock| job.set_stream_clock(stream_clock));
        *running += 1;
        Some((stream, Arc::clone(job)))
    }

    /// Finds a stream whose ready job the goal covers, and cannot wait.
    fn needed_for(&self, goal: Mark) -> Option<Stream> {
        let mut first = self.ready.that_cannot_wait().take(HOST_LOOK_AHEAD);
        let found = first.find(|it| goal.covers(it.stream, it.ticket) && it.job.demand() > 0);
        found.map(|ready| ready.stream).or_else(|| {
            let queue =
                self.queues.get(&self.blocker(goal)?).filter(|queue| queue.ready_key.is_some())?;
            let Work::Job { job, .. } = &queue.operations[0].work else { return None };
            (!job.can_wait() && job.demand() > 0).then_some(queue.stream)
        })
    }

    pub fn end_time_slice(&mut self, stream: Stream) {
        if let Some(queue) = self.queues.get_mut(&stream.number())
            && let Work::Job { running, .. } = &mut queue.operations[0].work
        {
            *running -= 1;
            self.unexamined.push_back(stream.number());
        }
    }

    /// Removes the stream's first operation.
    pub fn retire(&mut self, stream: Stream) {
        let number = stream.number();
        let Some(queue) = self.queues.get_mut(&number) else { return };
        let heads = &mut self.heads[stream.device()][usize::from(stream.blocking)];
        if let Some(ready_key) = queue.ready_key.take() {
            self.ready.remove(ready_key);
        }
        if let Some(over) = queue.operations.pop_front() {
            heads.remove(&over.ticket);
        }
        let next = queue.operations.front().map(|operation| operation.ticket);
        while let Some(&Reverse((ticket, waiter))) = queue.waiters.peek()
            && next.is_none_or(|next| ticket <= next)
        {
            queue.waiters.pop();
            self.unexamined.push_back(waiter);
        }
        if let Some(next) = next {
            heads.insert(next, number);
            self.unexamined.push_back(number);
        } else {
            self.queues.remove(&number);
        }
    }

    /// Retires all that is over, and hands out the callbacks that are due.
    pub fn advance(&mut self, mut dispatch: impl FnMut(Stream, Callback, Result<()>)) {
        while let Some(number) = self.unexamined.pop_front() {
            if !self.must_wait(number)
                && let Some(stream) = self.start_or_finish(number, &mut dispatch)
            {
                self.retire(stream);
            }
        }
    }

    /// Whether other work holds the queue's first operation up. If so, the queue is noted to be
    /// examined again after that work.
    fn must_wait(&mut self, number: StreamNumber) -> bool {
        let Some(queue) = self.queues.get(&number).filter(|queue| queue.ready_key.is_none()) else {
            return false;
        };
        let first = &queue.operations[0];
        let start = Mark { scope: Scope::Stream(queue.stream), ticket: first.ticket };
        let awaited = if let Work::Wait(mark) = first.work { Some(mark) } else { None };
        let unreached =
            [start].into_iter().chain(awaited).find_map(|it| Some((self.blocker(it)?, it.ticket)));
        let Some((blocker, ticket)) = unreached else { return false };
        self.queues
            .entry(blocker)
            .and_modify(|blocker| blocker.waiters.push(Reverse((ticket, number))));
        true
    }

    /// Starts the queue's first operation, which nothing holds up. Returns the stream if the
    /// operation is over.
    fn start_or_finish(
        &mut self,
        number: StreamNumber,
        dispatch: &mut impl FnMut(Stream, Callback, Result<()>),
    ) -> Option<Stream> {
        let queue = self.queues.get_mut(&number)?;
        let stream = queue.stream;
        let first = &mut queue.operations[0];
        match &first.work {
            Work::Job { job, running: 0 } if job.demand() == 0 => {
                match job.outcome().map(|()| job.successors()) {
                    Ok(successors) => queue.continue_with(successors),
                    Err(error) => self.fail(error),
                }
                Some(stream)
            }
            Work::Job { job, .. } => {
                queue.ready_key.get_or_insert_with(|| {
                    let stream = Stream { priority: first.priority, ..stream };
                    self.ready.insert(ReadyJob {
                        stream,
                        ticket: first.ticket,
                        job: Arc::clone(job),
                        has_crew: false,
                    })
                });
                None
            }
            Work::External => None,
            Work::Record(time) => {
                time.get_or_init(Instant::now);
                Some(stream)
            }
            Work::Wait(_) => Some(stream),
            Work::Callback(_) => {
                if let Work::Callback(callback) = std::mem::replace(&mut first.work, Work::External)
                {
                    // A callback may tell the program that the work before it is done.
                    let before = Mark { scope: Scope::Stream(stream), ticket: first.ticket };
                    self.note_host_saw(before);
                    dispatch(stream, callback, self.status());
                }
                None
            }
        }
    }
}
