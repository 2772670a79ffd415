//! Runs kernels instruction by instruction, a warp at a time, and tells observers what happens.
//!
//! Internal to ptxrun: this API changes without notice.

mod access;
mod block;
mod code;
mod control;
mod execute;
mod frames;
mod grid;
mod inspect;
mod invariants;
mod joins;
mod matrix;
mod observer;
mod paths;
mod reconvergence;
mod registers;
mod schedule;
mod slots;
mod spin;
mod transfer;

use std::sync::{Arc, OnceLock};

use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::{FunctionId, Program};
use ptxrun_machine::rendezvous::MAX_THREADS;

pub use crate::block::{Block, Stop};
use crate::code::{Code, Positions};
pub use crate::grid::Grid;
pub use crate::inspect::{Call, Group, GroupState};
use crate::invariants::Invariants;
pub use crate::observer::{
    AccessKind, MemoryAccess, Observer, ServiceCall, Step, Stretch, Unobserved,
};
use crate::reconvergence::Ranked;
pub use crate::reconvergence::Reconvergence;
use crate::registers::Line;
use crate::slots::Common;

/// A program made ready to run in blocks of one shape.
pub struct Kernel {
    program: Arc<Program>,
    /// The code of each function of the program.
    code: Vec<Code>,
    /// The initial contents of a block's common rows.
    common: Vec<Line>,
    invariants: Invariants,
    shape: Dim3,
    positions: Positions,
    can_wait: bool,
    clears_registers: bool,
    /// The rank of each instruction, by function. Only thread frontiers need it.
    ranks: OnceLock<Vec<Vec<Ranked>>>,
    /// If the program is open, the kernel for the next larger one.
    next: OnceLock<Box<Kernel>>,
}

impl Kernel {
    pub fn new(program: Arc<Program>, block: Dim3) -> Result<Self, RunError> {
        Self::build(program, block, true)
    }

    /// Prepares a kernel for a schedule. A random one may preempt a warp anywhere, so no warp can
    /// then share its rows with another.
    pub fn for_schedule(
        program: Arc<Program>,
        block: Dim3,
        is_random: bool,
    ) -> Result<Self, RunError> {
        Self::build(program, block, !is_random)
    }

    /// A slower kernel in which every register keeps its value after its last use, for a debugger
    /// to show. Each starts at 0, as the JIT takes an unwritten one to be.
    pub fn inspectable(program: Arc<Program>, block: Dim3) -> Result<Self, RunError> {
        Self::build(program, block, false)
    }

    fn build(program: Arc<Program>, shape: Dim3, share_rows: bool) -> Result<Self, RunError> {
        if !(1..=u64::from(MAX_THREADS)).contains(&shape.volume()) {
            return Err(RunError::Internal(format!("a block cannot have the shape {shape}")));
        }
        let mut common = Common::default();
        let mut positions = Positions::new(shape);
        let invariants = match program.functions.first() {
            Some(kernel) if share_rows => invariants::find(kernel, program.parameter_bytes),
            Some(_) => Invariants::default(),
            None => return Err(RunError::Internal("the program has no kernel".into())),
        };
        let mut hoisted = invariants.concat();
        let code: Vec<_> = (0..)
            .zip(&program.functions)
            .map(|(id, function)| {
                let polls = program.polling().polls(FunctionId(id));
                Code::new(
                    function,
                    polls,
                    &std::mem::take(&mut hoisted),
                    &mut common,
                    &mut positions,
                    share_rows,
                )
            })
            .collect::<Result<_, _>>()?;
        Ok(Self {
            can_wait: program.polling().can_wait(),
            clears_registers: !share_rows,
            ranks: OnceLock::new(),
            next: OnceLock::new(),
            positions,
            common: common.into_lines(),
            program,
            code,
            invariants,
            shape,
        })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Whether a block may wait for another. If not, no block ever yields, except to the others of
    /// its cluster.
    pub fn can_wait(&self) -> bool {
        self.can_wait
    }

    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        Box::new(Block::new(self, launch))
    }
}
