//! The events by which tools watch a run. An observer is a type parameter, so events that it does
//! not want compile to nothing.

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
    /// The active lanes whose guard holds.
    pub executing: u32,
    pub(crate) registers: Registers<'a>,
}

impl Step<'_> {
    /// A lane's value of one of the instruction's operands, before it runs.
    #[inline]
    pub fn value(&self, operand: Operand, lane: usize) -> u64 {
        self.registers.value(operand, lane)
    }

    /// Every lane's value of an operand.
    #[inline]
    pub fn values(&self, operand: Operand) -> [u64; WARP_SIZE] {
        self.registers.values(operand)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic(AtomicOp),
}

/// A load, a store or an atomic of one warp instruction.
#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub kind: AccessKind,
    pub order: Order,
    /// The size of a lane's whole access.
    pub bytes: u32,
    /// The state space, as the instruction names it.
    pub space: Space,
    /// The address of each executing lane. In a space that has a window, only the low 32 bits
    /// count.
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
    /// The results of the call, or `None` if it has faulted.
    pub results: Option<ServiceResults>,
    pub accesses: &'a [BadAccess],
    /// The block's memory, as the call has left it.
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

/// Watches a run. The events of an instruction come before its effects, and only if some lane
/// executes it.
#[allow(unused_variables)]
pub trait Observer {
    /// Whether events are wanted. If so, `%clock` and `%globaltimer` count warp instructions.
    const ATTACHED: bool = true;

    /// Whether `instruction` is wanted.
    const EACH_INSTRUCTION: bool = Self::ATTACHED;

    /// Whether `instructions_until_pause_test` and `should_pause` are wanted.
    const PAUSES: bool = Self::EACH_INSTRUCTION;

    /// Whether `barrier`, `collective` and `released` are wanted when all of a warp's live lanes
    /// arrive at once.
    const SYNCHRONISATION: bool = Self::ATTACHED;

    /// Whether `before_store` and `service_called` are wanted.
    const MEMORY: bool = false;

    /// Whether `memory_access` is wanted for each tile that a warpgroup's product reads.
    const PRODUCT_TILES: bool = true;

    fn block_started(&mut self, block: Dim3) {}

    /// The events that follow belong to this block. It is called after `block_started` too.
    fn block_resumed(&mut self, block: Dim3) {}

    fn block_finished(&mut self, block: Dim3) {}

    /// The events that follow belong to these lanes, in this call. The stretch is still empty.
    fn strand_resumed(&mut self, stretch: Stretch) {}

    /// Returns how many more instructions the stretch may run before `should_pause` is called. It
    /// is called as each stretch begins, and after each instruction for which `should_pause` has
    /// said no.
    fn instructions_until_pause_test(&mut self, stretch: Stretch) -> u32 {
        0
    }

    /// Returns whether to pause before this instruction. A run that pauses asks again for the same
    /// one when it goes on.
    fn should_pause(&mut self, step: &Step) -> bool {
        false
    }

    /// Is called for each instruction, even if no lane's guard holds.
    fn instruction(&mut self, step: &Step) {}

    /// Is called after the other events of the stretch's instructions. Each instruction is in one
    /// stretch.
    fn stretch_executed(&mut self, stretch: Stretch) {}

    /// Whether `memory_access` is wanted for such an instruction.
    fn wants_access(&self, kind: AccessKind, space: Space, order: Order) -> bool {
        true
    }

    /// Is called for an access, before its addresses are tested.
    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {}

    /// Is called after a store's `memory_access`, while memory still has its old contents.
    fn before_store(&mut self, step: &Step, memory: &BlockMemory) {}

    /// A matrix instruction has left its results in their registers.
    fn matrix_ran(&mut self, step: &Step) {}

    /// One lane has called a service. Its results are not yet in their registers.
    fn service_called(&mut self, step: &Step, call: &ServiceCall) {}

    /// Is called after a service, such as a bulk copy or a store to a surface, has written global
    /// memory.
    fn service_wrote(&mut self, step: &Step, writes: &[Overwritten]) {}

    /// The active lanes diverge. They will reconverge at `join` in the same function, if that is
    /// given.
    fn diverged(&mut self, step: &Step, join: Option<u32>) {}

    /// Diverged lanes have reconverged, and go on together from `site`.
    fn reconverged(&mut self, warp: usize, lanes: u32, site: Site) {}

    /// `lanes` jump to `target`. A `brx.idx` reports each target that it uses.
    fn branch(&mut self, step: &Step, lanes: u32, target: u32) {}

    /// The lanes have looped for long, and let others run. `in_vain` says that they keep polling
    /// the same values.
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
