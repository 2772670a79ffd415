//! The jobs that may run now, in the order in which they get their time slices.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Job;
use crate::Stream;

/// The key by which a job is sorted in its line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadyKey {
    can_wait: bool,
    priority: i8,
    /// A sequence number. A job gets a new one when it joins a line, or goes to its back.
    arrival: u64,
}

pub(super) struct ReadyJob {
    pub stream: Stream,
    pub ticket: u64,
    pub job: Arc<dyn Job>,
    /// Whether threads can join the job without asking the queues.
    pub has_crew: bool,
}

/// Jobs that can wait have a line of their own, without priorities, so that none starves the job
/// that it waits for. The two lines are served in the order of arrival.
#[derive(Default)]
pub(super) struct ReadyJobs {
    /// The line of the jobs that cannot wait, and then that of the jobs that can.
    lines: [BTreeMap<ReadyKey, ReadyJob>; 2],
    arrivals: u64,
}

impl ReadyJobs {
    pub fn insert(&mut self, ready: ReadyJob) -> ReadyKey {
        let can_wait = ready.job.can_wait();
        let priority = if can_wait { 0 } else { ready.stream.priority };
        self.arrivals += 1;
        let key = ReadyKey { can_wait, priority, arrival: self.arrivals };
        self.lines[usize::from(can_wait)].insert(key, ready);
        key
    }

    pub fn remove(&mut self, key: ReadyKey) -> Option<ReadyJob> {
        self.lines[usize::from(key.can_wait)].remove(&key)
    }

    pub fn get(&self, key: ReadyKey) -> Option<&ReadyJob> {
        self.lines[usize::from(key.can_wait)].get(&key)
    }

    pub fn get_mut(&mut self, key: ReadyKey) -> Option<&mut ReadyJob> {
        self.lines[usize::from(key.can_wait)].get_mut(&key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ReadyJob> {
        self.lines.iter().flat_map(BTreeMap::values)
    }

    /// Returns the jobs that cannot wait, the next one first.
    pub fn that_cannot_wait(&self) -> impl Iterator<Item = &ReadyJob> {
        self.lines[0].values()
    }

    /// Returns the stream of the job that runs next. Only jobs that are running can lack demand, so
    /// few are skipped.
    pub fn next(&self) -> Option<Stream> {
        let firsts =
            self.lines.iter().filter_map(|line| line.iter().find(|(_, it)| it.job.demand() > 0));
        firsts.min_by_key(|(key, _)| key.arrival).map(|(_, ready)| ready.stream)
    }
}

/// Adds up the demand of the jobs, and looks at no more of them than it takes to reach `limit`.
pub(super) fn demand_of<'a>(mut jobs: impl Iterator<Item = &'a ReadyJob>, limit: usize) -> usize {
    let mut sum = 0_u64;
    while sum < limit as u64
        && let Some(ready) = jobs.next()
    {
        sum = sum.saturating_add(ready.job.demand());
    }
    sum.min(limit as u64) as usize
}
