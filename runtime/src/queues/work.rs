//! What a queue can hold.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::Result;
use crate::stream::Mark;
use crate::tool::StreamClock;

/// Work that one or more threads do in turns.
pub(crate) trait Job: Send + Sync {
    /// How many more threads could take a turn now. The job is over when none could and none is.
    fn demand(&self) -> u64;

    /// Whether the job may wait for the host or for another job.
    fn can_wait(&self) -> bool;

    /// Comes before each turn, if the queues keep their promises.
    fn set_stream_clock(&self, _: &StreamClock) {}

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
