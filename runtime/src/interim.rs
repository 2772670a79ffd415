//! Runs a kernel on the emulator for as long as that costs less than compiling it would.
//!
//! Most kernels of a test suite never get further. A block cannot change engines halfway, so the
//! danger is one that turns out to be long. Such a block starts again in compiled code, if it has
//! not yet done anything that others can see.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ptxrun_emulator::{AccessKind, Block, Observer, Step, Stop};
use ptxrun_jit::StandIn;
use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::matrix::Matrix;
use ptxrun_machine::memory::SharedMemory;
use ptxrun_machine::program::{Operation, Order, Program, Special};
use ptxrun_machine::rendezvous::Rendezvous;
use ptxrun_machine::space::Space;
use ptxrun_machine::{WARP_SIZE, lanes_of};

use crate::compiling::Compiling;

/// These are rough times: to compile a kernel however short, to compile each instruction, to emulate
/// one for a warp, and to emulate a loop over one byte of a buffer.
const KERNEL_NANOSECONDS: u64 = 500_000;
const COMPILING_NANOSECONDS: u64 = 15_000;
const EMULATING_NANOSECONDS: u64 = 8;
const BYTE_NANOSECONDS: u64 = 1;

/// An access to local memory often becomes one for each lane and word, so it takes this much longer.
const LOCAL_ACCESS_NANOSECONDS: u64 = 150_000;

/// A first block is slowed by page faults. So only one that takes this many times its share shows
/// that its launch is too long.
const MAX_SHARES: u64 = 2;

/// A kernel that is not compiled yet.
pub(crate) struct Interim {
    emulated: ptxrun_emulator::Kernel,
    stand_in: StandIn,
    /// Whether a block may yield on either engine.
    pub can_wait: bool,
    pub jit: Arc<ptxrun_jit::Kernel>,
    estimate: Estimate,
    spent_nanoseconds: AtomicU64,
    is_outgrown: AtomicBool,
}

/// What can be told from a kernel's code of whether it is worth compiling.
pub(crate) struct Estimate {
    /// The time that compiling would take, and so the most that the emulator may.
    nanoseconds: u64,
    has_loops: bool,
    reads_clock: bool,
    variable_bytes: u64,
}

impl Estimate {
    pub fn of(program: &Program, variable_bytes: u64) -> Self {
        let mut estimate = Self {
            nanoseconds: KERNEL_NANOSECONDS,
            has_loops: false,
            reads_clock: false,
            variable_bytes,
        };
        for (pc, instruction) in program.functions.iter().flat_map(|it| (0..).zip(&it.body)) {
            estimate.nanoseconds += COMPILING_NANOSECONDS;
            match &instruction.operation {
                Operation::Special { register: Special::Clock | Special::GlobalTimer, .. } => {
                    estimate.reads_clock = true
                }
                Operation::Load { access, .. } | Operation::Store { access, .. }
                    if access.space == Space::Local =>
                {
                    estimate.nanoseconds += LOCAL_ACCESS_NANOSECONDS
                }
                other => {
                    let targets = other.jump_targets().unwrap_or_default();
                    estimate.has_loops |= targets.iter().any(|&target| target <= pc);
                }
            }
        }
        estimate
    }

    /// Whether the launch looks small enough for the emulator. One with loops is taken to walk all
    /// the memory that it is given.
    pub fn admits(&self, launch: &Launch) -> bool {
        let warps = launch.block.volume().div_ceil(WARP_SIZE as u64);
        let data_bytes = || {
            let buffer =
                |word| launch.memory.allocation(word).or_else(|| launch.memory.registration(word));
            let mut buffers: Vec<_> =
                launch.double_words().filter_map(buffer).map(|it| (it.start, it.end)).collect();
            buffers.sort_unstable();
            buffers.dedup();
            buffers.iter().map(|(start, end)| end - start).sum::<u64>() + self.variable_bytes
        };
        // A launch with clusters keeps its engine to its end, so it must be sure to be short.
        !(self.has_loops && has_clusters(launch))
            && launch.grid.volume() <= COMPILING_NANOSECONDS / EMULATING_NANOSECONDS / warps
            && !(self.has_loops && data_bytes() * BYTE_NANOSECONDS > self.nanoseconds)
    }
}

/// The blocks of a cluster share their memory, so they can neither start again nor change engines.
fn has_clusters(launch: &Launch) -> bool {
    launch.cluster_shape() != Dim3::ONE
}

impl Interim {
    /// Returns `None` if the emulator cannot give the results of compiled code.
    pub fn new(
        program: &Arc<Program>,
        block: Dim3,
        jit: &Arc<ptxrun_jit::Kernel>,
        estimate: Estimate,
    ) -> Option<Self> {
        let stand_in = StandIn::new(program)?;
        Some(Self {
            emulated: ptxrun_emulator::Kernel::new(Arc::clone(&stand_in.program), block).ok()?,
            can_wait: [program, &stand_in.program].iter().any(|it| it.polling().has_spins()),
            stand_in,
            jit: Arc::clone(jit),
            estimate,
            spent_nanoseconds: AtomicU64::new(0),
            is_outgrown: AtomicBool::new(false),
        })
    }

    /// Whether a further launch stays on the emulator. A kernel that is launched twice is likely to
    /// be launched often.
    pub fn admits(&self, launch: &Launch, compiling: &Compiling) -> bool {
        !self.is_outgrown.load(Relaxed)
            && self.estimate.admits(launch)
            && !compiling.grant(self.estimate.nanoseconds)
    }

    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        let start = Instant::now();
        let block = Block::new(&self.emulated, launch);
        let before = self.spend(start.elapsed());
        let share = self.estimate.nanoseconds.saturating_sub(before) / launch.grid.volume();
        let index = Dim3::new(0, 0, 0);
        Box::new(Runner { interim: self, launch, block, index, share, trial: None, compiled: None })
    }

    /// Returns the nanoseconds that had been spent before.
    fn spend(&self, time: Duration) -> u64 {
        let time = time.as_nanos() as u64;
        let before = self.spent_nanoseconds.fetch_add(time, Relaxed);
        self.is_outgrown.fetch_or(before + time > self.estimate.nanoseconds, Relaxed);
        before
    }
}

struct Runner<'a> {
    interim: &'a Interim,
    launch: &'a Launch,
    block: Block<'a>,
    index: Dim3,
    /// The nanoseconds that each block may take, if the whole launch is to stay on the emulator.
    share: u64,
    /// Watches the block for as long as it could start again.
    trial: Option<Trial>,
    compiled: Option<Box<dyn BlockRunner + 'a>>,
}

impl<'a> Runner<'a> {
    /// Returns the runner of compiled code, if the time for that has come. No block may be running.
    fn compiled(&mut self) -> Option<&mut Box<dyn BlockRunner + 'a>> {
        let is_due = self.interim.is_outgrown.load(Relaxed) && !has_clusters(self.launch);
        if self.compiled.is_none() && is_due {
            self.interim.jit.compile(self.launch);
            self.compiled = Some(self.interim.jit.runner(self.launch));
        }
        self.compiled.as_mut()
    }

    fn start_emulating(&mut self, block: Dim3) {
        self.index = block;
        self.block.start(block);
        // An observer changes what the clock counts.
        let trial = Trial { instructions_left: self.share / EMULATING_NANOSECONDS };
        let may_start_again = !self.interim.estimate.reads_clock && !has_clusters(self.launch);
        self.trial = may_start_again.then_some(trial);
    }

    /// Returns `None` if the block is to start again.
    fn emulate(&mut self) -> Result<Option<Progress>, RunError> {
        if let Some(trial) = &mut self.trial {
            match self.block.run(trial)? {
                Stop::Finished => return Ok(Some(Progress::Finished)),
                Stop::Yielded => return Ok(Some(Progress::Yielded)),
                Stop::Paused if trial.instructions_left == 0 => return Ok(None),
                Stop::Paused => self.trial = None,
            }
        }
        self.block.resume().map(Some)
    }

    fn current(&mut self) -> &mut dyn BlockRunner {
        match &mut self.compiled {
            Some(compiled) => &mut **compiled,
            None => &mut self.block,
        }
    }
}

impl BlockRunner for Runner<'_> {
    fn run_some(&mut self, first: Dim3, available: u32) -> Result<u32, RunError> {
        if let Some(compiled) = self.compiled() {
            return compiled.run_some(first, available);
        }
        self.start_emulating(first);
        self.resume()?.finished().map(|()| 1)
    }

    fn start(&mut self, block: Dim3) {
        match self.compiled() {
            Some(compiled) => compiled.start(block),
            None => self.start_emulating(block),
        }
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        if let Some(compiled) = &mut self.compiled {
            return compiled.resume();
        }
        let start = Instant::now();
        let progress = self.emulate().map_err(|mut error| {
            if let RunError::Fault(fault) = &mut error {
                fault
                    .stack
                    .iter_mut()
                    .for_each(|site| *site = self.interim.stand_in.original(*site));
            }
            error
        })?;
        let time = start.elapsed();
        self.interim.spend(time);
        if progress.is_none() || time.as_nanos() as u64 > MAX_SHARES * self.share {
            self.interim.is_outgrown.store(true, Relaxed);
        }
        progress.map_or_else(
            || {
                self.start(self.index);
                self.resume()
            },
            Ok,
        )
    }

    fn positions(&self) -> Vec<Position> {
        // Only a timeout asks, and a launch with one is compiled at once.
        self.compiled.iter().flat_map(|compiled| compiled.positions()).collect()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        self.current().shared()
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        self.current().rendezvous()
    }
}

/// Pauses a block when it has run for too long, or before its first effect outside itself.
struct Trial {
    instructions_left: u64,
}

impl Observer for Trial {
    const EACH_INSTRUCTION: bool = false;
    const PAUSES: bool = true;
    const SYNCHRONISATION: bool = false;

    #[inline(always)]
    fn should_pause(&mut self, step: &Step) -> bool {
        self.instructions_left = self.instructions_left.saturating_sub(1);
        self.instructions_left == 0 || has_effect(step)
    }

    fn wants_access(&self, _: AccessKind, _: Space, _: Order) -> bool {
        false
    }
}

#[inline(always)]
fn has_effect(step: &Step) -> bool {
    match &step.instruction.operation {
        Operation::Store { access, .. } | Operation::Atomic { access, .. } => {
            let is_global = |lane| {
                let address = step.value(access.base, lane).wrapping_add_signed(access.offset);
                Space::resolve(address).0 == Space::Global
            };
            match access.space {
                Space::Generic => lanes_of(step.executing).any(is_global),
                space => space == Space::Global && step.executing != 0,
            }
        }
        Operation::Matrix { op: Matrix::Store(tiles), .. } => tiles.space != Space::Shared,
        Operation::Service { .. } => step.executing != 0,
        _ => false,
    }
}
