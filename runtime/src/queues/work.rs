//! The kinds of work that a queue can hold.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::Result;
use crate::stream::Mark;
use crate::tool::StreamClock;

/// Work that one or more threads do in time slices. Nothing preempts a slice: the job ends it.
pub(crate) trait Job: Send + Sync {
    /// Returns how many more threads could begin a time slice now. The job is over when none could
    /// and none is in one.
    fn demand(&self) -> u64;

    /// Whether the job may wait for the host or for another job.
    fn can_wait(&self) -> bool;

    /// Tells the job its place in the happens-before order. It is called before each time slice, if
    /// the queues track that order.
    fn set_stream_clock(&self, _: &StreamClock) {}

    /// Whether the job waits for a value in memory, which any work may have written.
    fn awaits_memory(&self) -> bool {
        false
    }

    /// Returns how many of the job's thread blocks have begun, and how many it has.
    fn progress(&self) -> Option<[u64; 2]> {
        None
    }

    /// Works until nothing is left to take, or until something has to wait.
    fn run_time_slice(&self) -> TimeSlice;

    /// Ends the job as soon as it can be done.
    fn stop(&self);

    /// Returns how the job has ended. It is called when the job is over.
    fn outcome(&self) -> Result<()>;

    /// Returns the work that takes the job's place in its stream, once it has succeeded.
    fn successors(&self) -> Vec<Work> {
        Vec::new()
    }
}

/// How a time slice has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeSlice {
    Worked,
    /// All that the job could run has been tried, and all of it waits.
    Stalled,
}

/// A host function in a stream. It receives the device's sticky error, if there is one.
pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

pub(crate) enum Work {
    Job {
        job: Arc<dyn Job>,
        /// The number of threads that are in a time slice of the job.
        running: usize,
    },
    Callback(Callback),
    /// Work that runs outside the workers, and is retired by the thread that runs it.
    External,
    /// The record of an event, which notes the time at which the stream reaches it.
    Record(Arc<OnceLock<Instant>>),
    /// Holds the stream until the mark is reached.
    Wait(Mark),
}
