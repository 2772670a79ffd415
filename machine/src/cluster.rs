//! Runs the blocks of a cluster round robin on one host thread, so that they share memory without
//! host atomics.

use crate::asynchronous::hang::{self, HangWatch};
use crate::engine::{BlockRunner, Position, Progress, RunError};
use crate::launch::{Dim3, Launch};
use crate::memory::ClusterMemory;
use crate::program::Program;
use crate::rendezvous::Rendezvous;

/// A cluster yields after this many rounds in a row in which some block polled in vain.
const ROUNDS_BEFORE_YIELD: u32 = 2;

/// The storage and state of one resident cluster, reused for one cluster after another.
pub struct ClusterRunner<'a> {
    shape: Dim3,
    /// The cluster's blocks, by rank.
    members: Vec<Member<'a>>,
    memory: ClusterMemory,
    can_wait: bool,
    program: &'a Program,
    launch: &'a Launch,
    hang_watch: HangWatch,
}

struct Member<'a> {
    runner: Box<dyn BlockRunner + 'a>,
    finished: bool,
}

impl Member<'_> {
    fn can_run(&mut self) -> bool {
        !self.finished && self.runner.rendezvous().is_none_or(|threads| threads.any_runnable())
    }

    fn has_arrived(&mut self) -> bool {
        self.finished
            || self.runner.rendezvous().is_some_and(|threads| threads.all_at_cluster_barrier())
    }
}

impl<'a> ClusterRunner<'a> {
    /// Makes a runner for the launch's clusters. Unless the kernel `can_wait`, the cluster never
    /// yields.
    pub fn new(
        program: &'a Program,
        launch: &'a Launch,
        can_wait: bool,
        new_runner: impl Fn() -> Box<dyn BlockRunner + 'a>,
    ) -> Self {
        let mut memory = ClusterMemory::default();
        let member = |_| {
            let mut runner = new_runner();
            memory.adopt(runner.shared());
            Member { runner, finished: true }
        };
        let shape = launch.cluster_shape();
        let members = (0..shape.volume()).map(member).collect();
        Self { shape, members, memory, can_wait, program, launch, hang_watch: HangWatch::default() }
    }

    fn with_memory<T>(&mut self, rank: usize, action: impl FnOnce(&mut dyn BlockRunner) -> T) -> T {
        let runner = &mut *self.members[rank].runner;
        self.memory.lend(runner.shared());
        let result = action(runner);
        self.memory.take_back(runner.shared());
        result
    }

    fn each_rendezvous(&mut self, action: impl FnMut(&mut Rendezvous)) {
        self.members.iter_mut().filter_map(|member| member.runner.rendezvous()).for_each(action);
    }

    /// When blocks live and none can run, lets the first say what it waits for.
    fn deadlock(&mut self, rank: usize) -> RunError {
        self.each_rendezvous(Rendezvous::give_up_on_cluster);
        let outcome = self.with_memory(rank, |runner| runner.resume());
        outcome.err().unwrap_or_else(|| RunError::Internal("a deadlocked block went on".into()))
    }

    fn fail_if_hung(&mut self) -> Result<(), RunError> {
        if !self.hang_watch.is_due(self.members.iter_mut().map(|it| it.runner.shared())) {
            return Ok(());
        }
        let positions = self.positions();
        let Some(waiter) = self.hang_watch.look(self.program, positions) else { return Ok(()) };
        let (launch, shape) = (self.launch, self.shape);
        let rank = shape.linear(Dim3::from_fn(|axis| waiter.block.axis(axis) % shape.axis(axis)));
        Err(RunError::Fault(
            self.with_memory(rank as usize, |block| hang::fault(launch, block, waiter)),
        ))
    }

    /// Prepares to run the cluster at this index from its start.
    pub fn start(&mut self, cluster: Dim3) {
        let shape = self.shape;
        for rank in 0..self.members.len() {
            let within = shape.position(rank as u64);
            let block =
                Dim3::from_fn(|axis| cluster.axis(axis) * shape.axis(axis) + within.axis(axis));
            self.with_memory(rank, |runner| runner.start(block));
            self.members[rank].finished = false;
        }
        self.each_rendezvous(Rendezvous::join_cluster);
    }

    pub fn positions(&self) -> Vec<Position> {
        self.members.iter().filter(|it| !it.finished).flat_map(|it| it.runner.positions()).collect()
    }

    pub fn resume(&mut self) -> Result<Progress, RunError> {
        let mut fruitless_rounds = 0;
        while let Some(first) = self.members.iter().position(|member| !member.finished) {
            if self.can_wait && fruitless_rounds >= ROUNDS_BEFORE_YIELD {
                return Ok(Progress::Yielded);
            }
            if !self.members.iter_mut().any(Member::can_run) {
                return Err(self.deadlock(first));
            }
            let mut polled = false;
            for rank in first..self.members.len() {
                if self.members[rank].can_run() {
                    let progress = self.with_memory(rank, |runner| runner.resume())?;
                    self.members[rank].finished = progress == Progress::Finished;
                    polled |= self.members[rank].can_run();
                    if self.members.iter_mut().all(Member::has_arrived) {
                        self.each_rendezvous(Rendezvous::complete_cluster_barrier);
                    }
                }
            }
            if polled {
                self.fail_if_hung()?;
            }
            fruitless_rounds = if polled { fruitless_rounds.saturating_add(1) } else { 0 };
        }
        Ok(Progress::Finished)
    }
}
