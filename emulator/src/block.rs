//! The state of a resident block, and the order in which its warps run.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::fault::{Fault, FaultKind};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::{BlockMemory, SharedMemory};
use ptxrun_machine::program::{FunctionId, Site};
use ptxrun_machine::rendezvous::Rendezvous;

use crate::Kernel;
use crate::frames::Frames;
use crate::inspect::{Group, GroupState};
use crate::invariants::Scope;
use crate::observer::{Observer, Stretch, Unobserved};
use crate::paths::{Paths, Strand};
use crate::reconvergence::Reconvergence;
use crate::registers::{Line, Registers, Rows};
use crate::schedule::Shuffler;
use crate::spin::SpinDetector;
use crate::transfer::Windows;
use ptxrun_machine::asynchronous::hang::{self, HangWatch};

/// A block yields once warps have stalled in this many rounds, with no thread exiting in between.
const STALLED_ROUNDS: u32 = 4;

/// Why a run returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Finished,
    /// The block seems to wait for another block or for the host.
    Yielded,
    /// The observer asked for it.
    Paused,
}

/// What happens after a strand has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    SameWarp,
    OtherWarp,
    Pause,
}

pub(crate) type Outcome<T> = Result<T, Box<Fault>>;

#[derive(Clone)]
pub(crate) struct Warp {
    pub paths: Paths,
    pub frames: Frames,
    pub spin: SpinDetector,
    /// Whether the warp is one strand that was moved past its barrier when it arrived there.
    pub past_barrier: bool,
}

/// One resident block. It is plain data: a clone is a snapshot of all but global memory.
#[derive(Clone)]
pub struct Block<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) launch: &'a Launch,
    pub(crate) index: Dim3,
    pub(crate) memory: BlockMemory<'a>,
    pub(crate) rendezvous: Rendezvous,
    pub(crate) warps: Vec<Warp>,
    /// The warp that is running.
    pub(crate) warp: usize,
    /// The number of warp instructions before the current stretch. This field and the next two
    /// serve only observed runs.
    pub(crate) clock: u64,
    pub(crate) stretch: Stretch,
    pub(crate) reconvergence: Reconvergence,
    pub(crate) stalled_in_round: bool,
    pub(crate) stalled_rounds: u32,
    pub(crate) shuffler: Option<Shuffler>,
    common: Vec<Line>,
    announced: bool,
    hang_watch: HangWatch,
}

impl<'a> Block<'a> {
    /// Makes a block that is ready to run as the first of the grid.
    pub fn new(kernel: &'a Kernel, launch: &'a Launch) -> Self {
        let warp = |_| Warp {
            paths: Paths::default(),
            frames: Frames::new(kernel),
            spin: SpinDetector::default(),
            past_barrier: false,
        };
        let mut block = Self {
            kernel,
            launch,
            index: Dim3::new(0, 0, 0),
            memory: BlockMemory::new(&kernel.program, launch),
            rendezvous: Rendezvous::new(kernel.shape.volume() as u32),
            warps: (0..kernel.shape.volume()).step_by(WARP_SIZE).map(warp).collect(),
            warp: 0,
            clock: 0,
            stretch: Stretch {
                warp: 0,
                lanes: 0,
                first: Site { function: FunctionId(0), pc: 0 },
                length: 0,
                depth: 0,
            },
            reconvergence: Reconvergence::default(),
            stalled_in_round: false,
            stalled_rounds: 0,
            shuffler: None,
            common: kernel.common.clone(),
            announced: false,
            hang_watch: HangWatch::default(),
        };
        block.compute_invariants(Scope::Launch);
        block.start(block.index);
        block
    }

    /// Runs until the block finishes, yields, faults or is paused.
    pub fn run<O: Observer>(&mut self, observer: &mut O) -> Result<Stop, RunError> {
        if self.launch.block != self.kernel.shape
            || (self.shuffler.is_some() && !self.kernel.clears_registers)
            || self.launch.parameters.len() < self.kernel.program.parameter_bytes as usize
        {
            return Err(RunError::Internal(
                "the launch's block shape, parameters or schedule are not the kernel's".into(),
            ));
        }
        if !std::mem::replace(&mut self.announced, true) {
            observer.block_started(self.index);
        }
        observer.block_resumed(self.index);
        let outcome = self.run_rounds(observer);
        match &outcome {
            Ok(Stop::Finished) => observer.block_finished(self.index),
            Ok(_) => {}
            Err(fault) => observer.fault(fault),
        }
        outcome.map_err(RunError::Fault)
    }

    pub fn memory(&mut self) -> &mut BlockMemory<'a> {
        &mut self.memory
    }

    /// Returns the function of an open program at an address. If the kernel lacks it, the block
    /// goes on with a larger one, and all [`Registers`] become invalid.
    #[cold]
    pub(crate) fn load_function(
        &mut self,
        address: u64,
        words: [usize; 2],
    ) -> Result<FunctionId, FaultKind> {
        loop {
            let old = self.kernel;
            if let Some(function) = old.program.pointed_to(address, words)? {
                return Ok(function);
            }
            self.kernel = old.program.successor(address, &old.next, |program| {
                Kernel::build(program, old.shape, !old.clears_registers)
                    .map_err(|error| FaultKind::BadOperand(error.to_string()))
            })?;
            // New constants may lie in the gaps of old lines, beside values that must stay.
            let new = &self.kernel.common;
            for ((line, old), new) in self.common.iter_mut().zip(&old.common).zip(new) {
                let changes = line.0.iter_mut().zip(old.0).zip(new.0);
                changes.filter(|((_, old), new)| old != new).for_each(|((it, _), new)| *it = new);
            }
            self.common.extend(&new[old.common.len()..]);
        }
    }

    /// Returns the registers of a frame. They stay valid until the block leaves its current call,
    /// or the frame is reused.
    #[inline(always)]
    pub(crate) fn registers(&mut self, warp: usize, frame: u32) -> Registers<'a> {
        let frame = &mut self.warps[warp].frames[frame];
        let slots = &self.kernel.code[frame.function.0 as usize].slots;
        // SAFETY: both vectors were sized for the places in this function's code. The common rows
        // are resized only by `load_function`, and a frame's only when a call reuses it, after its last lane
        // has left.
        Registers { rows: unsafe { Rows::new(&mut self.common, &mut frame.rows) }, slots }
    }

    /// The linear index of a lane of the running warp.
    #[inline(always)]
    pub(crate) fn thread(&self, lane: usize) -> u32 {
        (self.warp * WARP_SIZE + lane) as u32
    }

    #[cold]
    pub(crate) fn fault(&self, strand: Strand, lane: usize, kind: FaultKind) -> Box<Fault> {
        let stack = self.warps[self.warp].frames.chain(strand).map(|(_, site)| site).collect();
        Box::new(Fault {
            kind,
            block: self.index,
            thread: self.kernel.shape.position(self.thread(lane).into()),
            stack,
        })
    }

    /// Fails if the launch is overdue. The fault names a thread of the warp that has just run, or
    /// else the block's last.
    #[cold]
    fn time_out(&self) -> Outcome<()> {
        let group = self.groups(self.warp).into_iter().next();
        if group.is_none() && self.rendezvous.live_warps() != 0 {
            return Ok(());
        }
        let lane = group.as_ref().map_or(0, |group| group.lanes.trailing_zeros() as usize);
        let thread = self.kernel.shape.position(self.thread(lane).into());
        let stack = group.iter().flat_map(|group| &group.stack).map(|call| call.site).collect();
        Err(Box::new(Fault { kind: FaultKind::Timeout, block: self.index, thread, stack }))
    }

    /// Fails if a block that is in no cluster hangs on an `mbarrier`.
    #[cold]
    fn fail_if_hung(&mut self) -> Outcome<()> {
        let is_alone = self.launch.cluster_shape() == Dim3::ONE;
        if !is_alone || !self.hang_watch.is_due([&mut self.memory.shared].into_iter()) {
            return Ok(());
        }
        let positions = self.positions();
        let waiter = self.hang_watch.look(&self.kernel.program, positions);
        waiter.map_or(Ok(()), |waiter| Err(hang::fault(self.launch, self, waiter)))
    }

    #[inline(always)]
    fn begin_round(&mut self) {
        self.warp =
            self.shuffler.as_mut().map_or(0, |shuffler| shuffler.begin_round(self.warps.len()));
    }

    #[inline(always)]
    fn end_slice(&mut self) {
        self.warp = self
            .shuffler
            .as_mut()
            .map_or(self.warp + 1, |shuffler| shuffler.next_warp(self.warps.len()));
    }

    /// Runs the warps round robin.
    #[inline(always)]
    fn run_rounds<O: Observer>(&mut self, observer: &mut O) -> Outcome<Stop> {
        let windows = Windows::new(&mut self.memory, self.launch, &self.kernel.program);
        loop {
            while self.warp < self.warps.len() {
                if self.rendezvous.runnable(self.warp) == 0 {
                    self.end_slice();
                    continue;
                }
                let next = self.run_strand(&windows, observer);
                if O::ATTACHED {
                    self.end_stretch(observer);
                }
                let next = next?;
                if self.launch.is_overdue() {
                    self.time_out()?;
                }
                match next {
                    Next::SameWarp if self.shuffler.is_none() => {}
                    Next::SameWarp | Next::OtherWarp => self.end_slice(),
                    Next::Pause => return Ok(Stop::Paused),
                }
            }
            self.begin_round();
            let live = self.rendezvous.live_warps();
            if live == 0 {
                return Ok(Stop::Finished);
            }
            if !self.rendezvous.any_runnable() {
                if self.rendezvous.waits_for_cluster() {
                    return Ok(Stop::Yielded);
                }
                let (thread, kind) = self.rendezvous.deadlock();
                let stack = self.stack(thread);
                let thread = self.kernel.shape.position(thread.into());
                return Err(Box::new(Fault { kind, block: self.index, thread, stack }));
            }
            if self.stalled_in_round {
                self.fail_if_hung()?;
            }
            // The other blocks of a cluster can write to this one's shared memory.
            let can_wait = || self.kernel.can_wait || self.launch.cluster_shape() != Dim3::ONE;
            if std::mem::take(&mut self.stalled_in_round) && can_wait() {
                self.stalled_rounds = (self.stalled_rounds + 1) % STALLED_ROUNDS;
                if self.stalled_rounds == 0 {
                    return Ok(Stop::Yielded);
                }
            }
        }
    }
}

impl BlockRunner for Block<'_> {
    fn start(&mut self, block: Dim3) {
        self.index = block;
        self.compute_invariants(Scope::Block);
        self.rendezvous.reset();
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.paths.reset(self.rendezvous.live(index));
            warp.frames.reset(self.kernel);
            warp.past_barrier = false;
            warp.spin = SpinDetector::default();
        }
        self.stalled_in_round = false;
        self.stalled_rounds = 0;
        self.announced = false;
        self.shuffler = Shuffler::new(self.launch, block);
        self.begin_round();
    }

    fn resume(&mut self) -> Result<Progress, RunError> {
        let finished = self.run(&mut Unobserved)? == Stop::Finished;
        Ok(if finished { Progress::Finished } else { Progress::Yielded })
    }

    fn positions(&self) -> Vec<Position> {
        let groups = (0..self.warps.len())
            .flat_map(|warp| self.groups(warp).into_iter().map(move |it| (warp, it)));
        let position = |(warp, Group { lanes, stack, state })| Position {
            block: self.index,
            warp,
            lanes,
            site: stack.first().map(|call| call.site),
            is_asleep: matches!(state, GroupState::Waiting(_)),
            state: match state {
                GroupState::Ready => "running".into(),
                GroupState::Waiting(reason) => reason,
                GroupState::Parked(_) => "waiting for the other lanes".into(),
            },
        };
        groups.map(position).collect()
    }

    fn shared(&mut self) -> &mut SharedMemory {
        &mut self.memory.shared
    }

    fn rendezvous(&mut self) -> Option<&mut Rendezvous> {
        Some(&mut self.rendezvous)
    }
}
