//! What a debugger can see and change in a block that is not running.

use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Operand, Register, Site};
use ptxrun_machine::{WARP_SIZE, lanes_of};

use crate::block::{Block, Warp};
use crate::paths::Strand;
use crate::registers::Line;

/// Live lanes of one warp that are in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub lanes: u32,
    /// The lanes' instruction, and then each call that led to it.
    pub stack: Vec<Call>,
    pub state: GroupState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub site: Site,
    /// Names the registers of this call among those of its warp.
    pub frame: u32,
    /// The local address of the function's variables.
    pub local_base: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupState {
    Ready,
    /// The lanes wait at a barrier or a collective, which the text describes.
    Waiting(String),
    /// The lanes wait at a reconvergence point for the lanes of this mask.
    Parked(u32),
}

impl Block<'_> {
    pub fn index(&self) -> Dim3 {
        self.index
    }

    pub fn live(&self, warp: usize) -> u32 {
        self.rendezvous.live(warp)
    }

    /// Where a warp's lanes are. The first group is the one that runs next, if any can.
    pub fn groups(&self, warp: usize) -> Vec<Group> {
        let Warp { paths, frames, past_barrier, .. } = &self.warps[warp];
        let mut paths = paths.clone();
        let runnable = self.rendezvous.runnable(warp);
        let group = |strand: Strand, state| {
            let call = |(frame, site)| Call { site, frame, local_base: frames[frame].local_base };
            Group { lanes: strand.lanes, stack: frames.chain(strand).map(call).collect(), state }
        };
        let waiting = |strand: Strand| {
            let lane = lanes_of(strand.lanes).next()?;
            Some(group(strand, GroupState::Waiting(self.rendezvous.awaited(warp, lane))))
        };
        if *past_barrier && runnable == 0 {
            return paths
                .ready()
                .iter()
                .filter_map(|it| waiting(it.part(it.lanes, it.pc - 1)))
                .collect();
        }
        let sleepers = std::mem::take(&mut paths.waiting);
        for strand in sleepers.iter().rev().filter(|strand| strand.lanes & runnable != 0) {
            paths.resume(strand.part(strand.lanes & runnable, strand.pc + 1));
        }
        let next = (runnable != 0).then(|| paths.next(drop)).flatten().map(|(strand, _)| strand);
        paths.park_arrivals(next.map_or(0, |strand| strand.lanes));
        let ready = next
            .iter()
            .chain(paths.ready().iter().rev())
            .map(|strand| group(*strand, GroupState::Ready));
        let asleep = sleepers.iter().filter_map(|it| waiting(it.part(it.lanes & !runnable, it.pc)));
        let parked =
            paths.parked().map(|(strand, absent)| group(strand, GroupState::Parked(absent)));
        ready.chain(asleep).chain(parked).collect()
    }

    /// A thread's next instruction, then each call that led to it. Empty once it has exited.
    pub fn stack(&self, thread: u32) -> Vec<Site> {
        self.chain(thread).map(|(_, site)| site).collect()
    }

    /// A register of the function at this depth of [`Self::stack`]. See [`Kernel::inspectable`].
    pub fn register(&mut self, thread: u32, depth: usize, register: Register) -> Option<u64> {
        let (frame, _) = self.chain(thread).nth(depth)?;
        let registers = self.registers(thread as usize / WARP_SIZE, frame);
        registers.slots.get(register.0 as usize)?;
        Some(registers.value(Operand::Register(register), thread as usize % WARP_SIZE))
    }

    fn chain(&self, thread: u32) -> impl Iterator<Item = (u32, Site)> {
        let warp = self.warps.get(thread as usize / WARP_SIZE);
        let found = warp.and_then(|warp| {
            let strand = warp.paths.find(thread as usize % WARP_SIZE)?;
            Some(
                warp.frames
                    .chain(Strand { pc: strand.pc - u32::from(warp.past_barrier), ..strand }),
            )
        });
        found.into_iter().flatten()
    }

    /// [`Group::stack`] for one thread. Empty once it has exited.
    pub fn calls(&self, thread: u32) -> Vec<Call> {
        let local_base = |frame| self.warps[thread as usize / WARP_SIZE].frames[frame].local_base;
        self.chain(thread)
            .map(|(frame, site)| Call { site, frame, local_base: local_base(frame) })
            .collect()
    }

    /// Reads a register. Only a kernel from [`crate::Kernel::inspectable`] keeps a value after its
    /// last use.
    pub fn read_register(&mut self, thread: u32, frame: u32, register: Register) -> u64 {
        let warp = thread as usize / WARP_SIZE;
        let lane = thread as usize % WARP_SIZE;
        self.registers(warp, frame).value(Operand::Register(register), lane)
    }

    pub fn write_register(&mut self, thread: u32, frame: u32, register: Register, value: u64) {
        let warp = thread as usize / WARP_SIZE;
        let lane = thread as usize % WARP_SIZE;
        self.registers(warp, frame).set(register, lane, value);
    }

    /// Estimates the memory that a clone takes.
    pub(crate) fn bytes(&self) -> usize {
        let program = &self.kernel.program;
        let stacks = WARP_SIZE * program.stack_bytes as usize;
        let warps =
            self.warps.iter().map(|warp| size_of::<Line>() * warp.frames.lines() + stacks + 1024);
        warps.sum::<usize>()
            + (program.static_shared_bytes + self.launch.dynamic_shared_bytes) as usize
    }
}
