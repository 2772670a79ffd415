//! The fast tier's driver: runs one phase after another, each over all the block's threads.

use std::cmp::Ordering;

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::rendezvous::Rendezvous;

use super::host::{Host, Line, expose};
use super::sums::Sums;
use crate::abi::KERNEL;
use crate::plan::{Outcome, Start};
use crate::specialise::Strips;
use crate::version::{Compiled, Version};

pub struct PhaseRunner<'a> {
    host: Box<Host<'a>>,
    compiled: &'a Compiled,
    records: Vec<Line>,
    sums: Option<Sums>,
    /// The resume point at which the latest phase began.
    point: usize,
}

impl<'a> PhaseRunner<'a> {
    pub fn new(kernel: &'a Version, launch: &'a Launch) -> Self {
        let compiled = kernel.compiled(KERNEL);
        let manifest = &compiled.manifest;
        let vectors = launch.block.volume().div_ceil(manifest.lanes.into()) as usize;
        let records = vec![Line::default(); vectors * Line::count(manifest.record_bytes)];
        let mut host = Host::new(kernel, launch, manifest.block_bytes);
        let sums = manifest.deferred_bytes.map(|bytes| Sums::new(bytes, launch, &mut host.context));
        Self { host, compiled, records, sums, point: 0 }
    }
}

impl PhaseRunner<'_> {
    /// Runs so many blocks, from the current one on.
    fn run_blocks(&mut self, count: u32) -> Result<(), RunError> {
        self.host.context.records = expose(&mut self.records);
        let Some(&Strips { is_numbered, block_width, .. }) = self.compiled.manifest.strips() else {
            let first = self.host.block;
            return (first.x..first.x + count).try_for_each(|x| {
                self.host.start(Dim3 { x, ..first });
                self.run_phases()
            });
        };
        let shape = self.host.launch.block;
        let context = &mut self.host.context;
        context.first_thread = if is_numbered { context.block_index[0] * block_width } else { 0 };
        context.end_thread = context.first_thread + count * block_width;
        for z in 0..shape.z {
            for y in 0..shape.y {
                self.host.context.row = [y, z];
                self.run_phases()?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn run_phases(&mut self) -> Result<(), RunError> {
        let mut next = Outcome::Suspended(0);
        while let Outcome::Suspended(point) = next {
            self.point = point;
            *self.host.status() = Outcome::Exited.code();
            // SAFETY: there is a record for each vector, and the fast tier transfers nothing.
            unsafe { self.host.run(self.compiled, Start::at(point), |_| Vec::new())? };
            next = Outcome::from_code(*self.host.status());
        }
        Ok(())
    }
}

impl BlockRunner for PhaseRunner<'_> {
    fn run_some(&mut self, first: Dim3, available: u32) -> Result<u32, RunError> {
        let count = self.compiled.manifest.blocks_at_once(first, available);
        self.start(first);
        self.run_blocks(count).map(|()| count)
    }

    fn start(&mut self, block: Dim3) {
        self.host.start(block);
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        let outcome = self.run_blocks(1);
        self.sums.iter_mut().for_each(Sums::flush);
        outcome.map(|()| Progress::Finished)
    }

    fn positions(&self) -> Vec<Position> {
        let (Some((thread, running)), manifest) = (self.host.culprit, &self.compiled.manifest)
        else {
            return Vec::new();
        };
        let barrier = manifest.points[self.point]
            .wait
            .and_then(|wait| manifest.locations.chain(wait.location()?).next());
        let position = |warp: usize| {
            let (site, state) = match warp.cmp(&(thread as usize / WARP_SIZE)) {
                Ordering::Less => (None, "at the next barrier, or ended"),
                Ordering::Equal => (Some(running), "running"),
                Ordering::Greater if barrier.is_some() => {
                    (barrier, "ready to leave a barrier, or ended")
                }
                Ordering::Greater => (None, "not begun"),
            };
            Position {
                block: self.host.block,
                warp,
                lanes: u32::MAX,
                site,
                state: state.into(),
                is_asleep: false,
            }
        };
        (0..(self.host.launch.block.volume() as usize).div_ceil(WARP_SIZE)).map(position).collect()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        &mut self.host.memory.shared
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        None
    }
}
