//! A whole launch on one host thread, in an order that depends on nothing but the launch.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::ClusterMemory;
use ptxrun_machine::residency::Residency;

use crate::{Block, Kernel, Observer, Reconvergence, Stop};

/// A running launch. Like a [`Block`], it is plain data, so a clone is a snapshot of all but global
/// memory and the heap.
///
/// Clusters start in ascending order, unless the launch has a seed. Those that yield run round
/// robin, and after a round that ends none of them, as many again are admitted. A launch without
/// clusters has one for each block.
#[derive(Clone)]
pub struct Grid<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    reconvergence: Reconvergence,
    /// The size of the grid. It is counted in clusters, as the next two fields are.
    shape: Dim3,
    max_resident: usize,
    /// The number of clusters that have started or were cancelled.
    started: u64,
    /// The clusters that have started and not finished. The first is the one that runs.
    resident: VecDeque<Cluster<'a>>,
    spare: Option<Cluster<'a>>,
    /// The launch's residency. It is part of a snapshot, so the launch has it only during a run.
    residency: Option<Residency>,
    is_in_slice: bool,
    fruitless_turns: usize,
    admissions: usize,
}

#[derive(Clone)]
struct Cluster<'a> {
    /// The cluster's blocks, by rank.
    blocks: Vec<Block<'a>>,
    /// The shared memory of all blocks. A cluster of one block does not use it.
    memory: ClusterMemory,
    /// The rank of the block that runs.
    running: usize,
    /// A bit for the rank of each block that has not finished.
    unfinished: u32,
    /// Whether some block has yielded in this round, although it could have gone on.
    has_polled: bool,
}

impl<'a> Grid<'a> {
    pub fn new(
        kernel: &'a Kernel,
        launch: &'a Launch,
        max_resident: u64,
        reconvergence: Reconvergence,
    ) -> Self {
        Self {
            kernel,
            launch,
            reconvergence,
            shape: launch.in_clusters(launch.grid),
            max_resident: max_resident as usize,
            started: 0,
            resident: VecDeque::new(),
            spare: None,
            residency: launch.lock_residency().map(|it| it.emptied()),
            is_in_slice: false,
            fruitless_turns: 0,
            admissions: 0,
        }
    }

    /// Runs the launch. It yields when no more blocks can start and each resident one has waited in
    /// vain.
    pub fn run(&mut self, observer: &mut impl Observer) -> Result<Stop, RunError> {
        if let (Some(mut lent), Some(own)) = (self.launch.lock_residency(), &self.residency) {
            lent.clone_from(own);
        }
        let stop = self.run_round_robin(observer);
        self.residency = self.launch.lock_residency().as_deref().cloned();
        stop
    }

    fn run_round_robin(&mut self, observer: &mut impl Observer) -> Result<Stop, RunError> {
        loop {
            if !std::mem::replace(&mut self.is_in_slice, true)
                && self.has_room()
                && (self.admissions > 0 || self.resident.is_empty())
            {
                self.admissions = self.admissions.saturating_sub(1);
                let mut cluster = self.spare.take().unwrap_or_else(|| self.new_cluster());
                let position = self.shape.position(self.starter(self.started));
                self.launch.admit(position);
                cluster.start(position, self.launch.cluster_shape());
                self.started += 1;
                self.resident.push_front(cluster);
            }
            let Some(cluster) = self.resident.front_mut() else { return Ok(Stop::Finished) };
            // The count is part of a snapshot, so the launch has it only while a cluster runs.
            let cancellable = self.launch.next_cluster.as_deref();
            cancellable.inspect(|next| next.store(self.started, Relaxed));
            let stop = cluster.run(observer);
            self.started = cancellable.map_or(self.started, |next| next.load(Relaxed));
            match stop? {
                Stop::Paused => return Ok(Stop::Paused),
                Stop::Finished => {
                    self.launch.retire(self.launch.in_clusters(cluster.blocks[0].index));
                    self.spare = self.resident.pop_front();
                    self.fruitless_turns = 0;
                }
                Stop::Yielded => {
                    self.resident.rotate_left(1);
                    self.fruitless_turns += 1;
                }
            }
            self.is_in_slice = false;
            if self.fruitless_turns > self.resident.len() {
                self.fruitless_turns = 0;
                self.admissions = self.resident.len();
                if !self.has_room() {
                    return Ok(Stop::Yielded);
                }
            }
        }
    }

    /// The block that has paused or faulted.
    pub fn current(&self) -> Option<&Block<'a>> {
        self.resident.front().map(|cluster| &cluster.blocks[cluster.running])
    }

    /// The blocks that have started and not finished.
    pub fn resident(&self) -> impl Iterator<Item = &Block<'a>> {
        let unfinished = self.resident.iter().flat_map(|cluster| &cluster.blocks);
        unfinished.filter(|block| block.rendezvous.live_warps() != 0)
    }

    /// Lends a resident block, with its shared memory.
    pub fn with_block<T>(
        &mut self,
        index: Dim3,
        action: impl FnOnce(&mut Block<'a>) -> T,
    ) -> Option<T> {
        let (cluster, rank) = self.resident.iter_mut().find_map(|cluster| {
            let rank = cluster.blocks.iter().position(|block| block.index == index)?;
            Some((cluster, rank))
        })?;
        Some(cluster.with_block(rank, action))
    }

    pub fn has_started(&self, block: Dim3) -> bool {
        let number = self.shape.linear(self.launch.in_clusters(block));
        match self.launch.seed {
            Some(_) => (0..self.started).any(|position| self.starter(position) == number),
            None => number < self.started,
        }
    }

    fn starter(&self, position: u64) -> u64 {
        self.launch.starter(position, self.shape.volume(), self.kernel.can_wait)
    }

    /// Estimates the memory that a clone takes.
    pub fn bytes(&self) -> usize {
        self.resident
            .iter()
            .chain(&self.spare)
            .flat_map(|cluster| &cluster.blocks)
            .map(Block::bytes)
            .sum()
    }

    fn has_room(&self) -> bool {
        self.started < self.shape.volume() && self.resident.len() < self.max_resident
    }

    fn new_cluster(&self) -> Cluster<'a> {
        let mut block = Block::new(self.kernel, self.launch);
        block.reconvergence = self.reconvergence;
        let mut blocks = vec![block; self.launch.cluster_shape().volume() as usize];
        let mut memory = ClusterMemory::default();
        if blocks.len() > 1 {
            blocks.iter_mut().for_each(|block| memory.adopt(block.shared()));
        }
        Cluster { blocks, memory, running: 0, unfinished: 0, has_polled: false }
    }
}

impl<'a> Cluster<'a> {
    fn with_block<T>(&mut self, rank: usize, action: impl FnOnce(&mut Block<'a>) -> T) -> T {
        let is_alone = self.blocks.len() == 1;
        let block = &mut self.blocks[rank];
        if is_alone {
            return action(block);
        }
        self.memory.lend(block.shared());
        let result = action(block);
        self.memory.take_back(block.shared());
        result
    }

    fn start(&mut self, index: Dim3, shape: Dim3) {
        for rank in 0..self.blocks.len() {
            let corner = |axis| index.axis(axis) * shape.axis(axis);
            let within = shape.position(rank as u64);
            self.with_block(rank, |block| {
                block.start(Dim3::from_fn(|axis| corner(axis) + within.axis(axis)))
            });
            if shape != Dim3::ONE {
                self.blocks[rank].rendezvous.join_cluster();
            }
        }
        self.running = 0;
        self.unfinished = (1 << self.blocks.len()) - 1;
        self.has_polled = false;
    }

    fn run(&mut self, observer: &mut impl Observer) -> Result<Stop, RunError> {
        if let [block] = &mut self.blocks[..] {
            return block.run(observer);
        }
        while self.unfinished != 0 {
            let is_stuck = !self.blocks.iter().any(|block| block.rendezvous.any_runnable());
            if is_stuck {
                // The first block then says what it waits for.
                self.blocks.iter_mut().for_each(|block| block.rendezvous.give_up_on_cluster());
                self.running = self.unfinished.trailing_zeros() as usize;
            }
            if is_stuck || self.blocks[self.running].rendezvous.any_runnable() {
                match self.with_block(self.running, |block| block.run(observer))? {
                    Stop::Paused => return Ok(Stop::Paused),
                    Stop::Finished => self.unfinished &= !(1 << self.running),
                    Stop::Yielded => {
                        self.has_polled |= self.blocks[self.running].rendezvous.any_runnable()
                    }
                }
                if self.blocks.iter().all(|block| block.rendezvous.all_at_cluster_barrier()) {
                    self.blocks
                        .iter_mut()
                        .for_each(|block| block.rendezvous.complete_cluster_barrier());
                }
            }
            self.running = (self.running + 1) % self.blocks.len();
            if self.running == 0 && std::mem::take(&mut self.has_polled) {
                return Ok(Stop::Yielded);
            }
        }
        Ok(Stop::Finished)
    }
}
