//! Follows values backwards through the instructions of a loop.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::program::{Access, Function, Instruction, Operation, Register};
use crate::space::Space;

/// What carries a value from one instruction to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    Register(Register),
    /// Unoptimised code keeps its variables in the frame, each at an offset from a register.
    Slot(Register, i64),
    /// A whole state space counts as one variable.
    Memory(Space),
}

pub type Variables = SmallVec<[Variable; 6]>;

/// The registers that point into the function's frame.
pub struct Frame(Vec<bool>);

impl Frame {
    pub fn of(function: &Function) -> Self {
        let mut points = vec![false; function.registers.len()];
        for Instruction { operation, .. } in &function.body {
            match operation {
                Operation::FrameAddress { result, .. } => points[result.0 as usize] = true,
                Operation::Compute { result, operands, .. } => {
                    let mut sources = operands.iter().filter_map(|operand| operand.register());
                    points[result.0 as usize] = sources.any(|source| points[source.0 as usize]);
                }
                _ => {}
            }
        }
        Self(points)
    }

    pub fn slot(&self, access: &Access) -> Option<Variable> {
        let base = access.base.register().filter(|base| self.0[base.0 as usize])?;
        Some(Variable::Slot(base, access.offset))
    }

    /// Returns the registers and frame slots that an instruction reads.
    pub fn inputs(&self, instruction: &Instruction) -> Variables {
        let slot = match &instruction.operation {
            Operation::Load { access, .. } => self.slot(access),
            _ => None,
        };
        instruction.reads().into_iter().map(Variable::Register).chain(slot).collect()
    }

    pub fn outputs(&self, instruction: &Instruction) -> Variables {
        let slot = match &instruction.operation {
            Operation::Store { access, .. } => self.slot(access),
            _ => None,
        };
        instruction.writes().into_iter().map(Variable::Register).chain(slot).collect()
    }
}

/// The instructions of a loop that write each variable.
pub struct Writers(FxHashMap<Variable, SmallVec<[u32; 2]>>);

impl Writers {
    pub fn new(function: &Function, frame: &Frame, instructions: &[u32]) -> Self {
        let mut writers = FxHashMap::<_, SmallVec<_>>::default();
        for &pc in instructions {
            let instruction = &function.body[pc as usize];
            let memory = match &instruction.operation {
                Operation::Store { access, .. } => Some(Variable::Memory(access.space)),
                Operation::Call { .. } => Some(Variable::Memory(Space::Generic)),
                _ => None,
            };
            for variable in frame.outputs(instruction).into_iter().chain(memory) {
                writers.entry(variable).or_default().push(pc);
            }
        }
        Self(writers)
    }

    pub fn of(&self, variable: Variable) -> &[u32] {
        self.0.get(&variable).map_or(&[], |writers| writers)
    }

    /// The instructions that these variables come from, if each comes from its `inputs`.
    pub fn slice(
        &self,
        variables: impl IntoIterator<Item = Variable>,
        inputs: impl Fn(u32) -> Variables,
    ) -> FxHashSet<u32> {
        let mut pending: Vec<_> = variables.into_iter().collect();
        let mut seen = FxHashSet::default();
        let mut slice = FxHashSet::default();
        while let Some(variable) = pending.pop() {
            if seen.insert(variable) {
                for &pc in self.of(variable).iter().filter(|&&pc| slice.insert(pc)) {
                    pending.extend(inputs(pc));
                }
            }
        }
        slice
    }
}

/// The memory whose stores an instruction may read.
pub fn memory_read_by(operation: &Operation) -> impl Iterator<Item = Variable> {
    let read = match operation {
        Operation::Load { access, .. } if !matches!(access.space, Space::Const | Space::Param) => {
            Some(access.space)
        }
        Operation::Call { .. } => Some(Space::Generic),
        _ => None,
    };
    let overlaps = move |&space: &Space| {
        read.is_some_and(|read| read == space || read == Space::Generic || space == Space::Generic)
    };
    [Space::Generic, Space::Global, Space::Shared, Space::Local]
        .into_iter()
        .filter(overlaps)
        .map(Variable::Memory)
}
