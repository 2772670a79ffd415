//! What tools can learn of a run.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::fault::{BadAccess, Fault};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::memory::{BlockMemory, Overwritten};
use ptxrun_machine::program::{
    AtomicOp, BarrierOp, Collective, FunctionId, Instruction, Operand, Order, ServiceResults, Site,
};
use ptxrun_machine::space::{Space, WINDOW_BYTES};

use crate::registers::Registers;

/// Some lanes of a warp at an instruction.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub warp: usize,
    pub site: Site,
    pub instruction: &'a Instruction,
    /// The lanes that are here together.
    pub active: u32,
    /// Those of them whose guard holds.
    pub executing: u32,
    pub(crate) registers: Registers<'a>,
}

impl Step<'_> {
    /// A lane's value of one of the instruction's operands, before it runs.
    #[inline]
    pub fn value(&self, operand: Operand, lane: usize) -> u64 {
        self.registers.value(operand, lane)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic(AtomicOp),
}

#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub kind: AccessKind,
    pub order: Order,
    /// The size of a lane's whole access.
    pub bytes: u32,
    /// As the instruction names it.
    pub space: Space,
    /// Each executing lane's, in that space. In one that has a window, only the low 32 bits count.
    pub addresses: [u64; WARP_SIZE],
}

impl MemoryAccess {
    /// A lane's space, which is never generic, and its address there.
    #[inline]
    pub fn target(&self, lane: usize) -> (Space, u64) {
        match (self.space, self.addresses[lane]) {
            (Space::Generic, address) => Space::resolve(address),
            (Space::Global, address) => (Space::Global, address),
            (space, address) => (space, address % WINDOW_BYTES),
        }
    }
}

pub struct ServiceCall<'a> {
    pub lane: usize,
    /// None if it faulted.
    pub results: Option<ServiceResults>,
    pub accesses: &'a [BadAccess],
    /// As the call has left it.
    pub memory: &'a BlockMemory<'a>,
}

/// Consecutive instructions that the same lanes have run.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub warp: usize,
    pub lanes: u32,
    pub first: Site,
    pub length: u32,
    /// How many calls the lanes are in.
    pub depth: usize,
}

/// Events of an instruction come before its effects, and only if some lane executes it.
#[allow(unused_variables)]
pub trait Observer {
    /// Whether events are wanted. If so, `%clock` and `%globaltimer` count warp instructions.
    const ATTACHED: bool = true;

    /// Whether `instruction` is wanted.
    const EACH_INSTRUCTION: bool = Self::ATTACHED;

    /// Whether `next_look` and `should_pause` are wanted.
    const PAUSES: bool = Self::EACH_INSTRUCTION;

    /// Whether `barrier`, `collective` and `released` are wanted when all of a warp's live lanes arrive at once.
    const SYNCHRONISATION: bool = Self::ATTACHED;

    /// Whether `before_store` and `service_called` are wanted.
    const MEMORY: bool = false;

    fn block_started(&mut self, block: Dim3) {}

    /// The events that follow are this block's. Comes after `block_started` too.
    fn block_resumed(&mut self, block: Dim3) {}

    fn block_finished(&mut self, block: Dim3) {}

    /// The events that follow are of these lanes, in this call. The stretch is empty as yet.
    fn strand_resumed(&mut self, stretch: Stretch) {}

    /// How many more instructions the stretch may have before `should_pause` is asked. Asked as each stretch
    /// begins, and after the instruction for which `should_pause` said no has been counted in.
    fn next_look(&mut self, stretch: Stretch) -> u32 {
        0
    }

    /// Asked before an instruction. A run that pauses asks again for the same one when it goes on.
    fn should_pause(&mut self, step: &Step) -> bool {
        false
    }

    /// Comes even if no lane's guard holds.
    fn instruction(&mut self, step: &Step) {}

    /// Comes after the other events of the instructions. Each instruction is in one stretch.
    fn stretch_executed(&mut self, stretch: Stretch) {}

    /// Whether `memory_access` is wanted for such an instruction.
    fn wants_access(&self, kind: AccessKind, space: Space, order: Order) -> bool {
        true
    }

    /// Comes before the addresses are tested.
    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {}

    /// Comes after a store's `memory_access`, while memory still has its old contents.
    fn before_store(&mut self, step: &Step, memory: &BlockMemory) {}

    /// One lane has called a service. Its results are not yet in their registers.
    fn service_called(&mut self, step: &Step, call: &ServiceCall) {}

    /// A service, such as a bulk copy or a store to a surface, has written global memory. Comes afterwards.
    fn service_wrote(&mut self, step: &Step, writes: &[Overwritten]) {}

    /// The active lanes part, to meet again at `join` in the same function if that is given.
    fn diverged(&mut self, step: &Step, join: Option<u32>) {}

    /// Parted lanes have met, and go on together from `site`.
    fn reconverged(&mut self, warp: usize, lanes: u32, site: Site) {}

    /// `lanes` jump to `target`. A `brx.idx` reports each target that it uses.
    fn branch(&mut self, step: &Step, lanes: u32, target: u32) {}

    /// The lanes have looped for long, and let others run. `in_vain` if they keep polling the same values.
    fn yielded(&mut self, step: &Step, in_vain: bool) {}

    fn barrier(&mut self, step: &Step, lanes: u32, op: BarrierOp, id: u32, threads: Option<u32>) {}

    fn collective(&mut self, step: &Step, op: Collective, members: &[u32; WARP_SIZE]) {}

    /// These lanes go on from the barrier or collective at `site`.
    fn released(&mut self, warp: usize, lanes: u32, site: Site) {}

    fn call(&mut self, step: &Step, lanes: u32, callee: FunctionId) {}

    fn returned(&mut self, step: &Step) {}

    fn exited(&mut self, step: &Step) {}

    fn fault(&mut self, fault: &Fault) {}
}

pub struct Unobserved;

impl Observer for Unobserved {
    const ATTACHED: bool = false;
}
