//! The registers that an instruction reads and writes.

use smallvec::SmallVec;

use crate::program::{Callee, Instruction, Marker, Operand, Operation, Register};

impl Operand {
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register(register) => Some(register),
            Self::Immediate(_) => None,
        }
    }
}

impl Instruction {
    /// Returns the registers that the instruction reads, with its guard. A `Return` reads its
    /// function's results too, which are not listed.
    pub fn reads(&self) -> SmallVec<[Register; 6]> {
        let (single, list): ([Option<Operand>; 3], &[Operand]) = match &self.operation {
            Operation::Compute { operands, .. } => ([None; 3], operands),
            Operation::Matrix { operands, .. } => ([None; 3], operands),
            Operation::Load { access, .. } => ([Some(access.base), None, None], &[]),
            Operation::Store { access, values } => ([Some(access.base), None, None], values),
            Operation::Atomic { access, operands, .. } => {
                ([Some(access.base), None, None], operands)
            }
            Operation::Barrier { id, threads, vote, .. } => {
                ([Some(*id), *threads, Some(*vote)], &[])
            }
            Operation::Collective { members, operands, .. } => {
                ([Some(*members), None, None], operands)
            }
            Operation::BranchTable { index, .. } => ([Some(*index), None, None], &[]),
            Operation::Call { callee: Callee::Indirect { pointer, .. }, arguments, .. } => {
                ([Some(*pointer), None, None], arguments)
            }
            Operation::Call { arguments, .. } | Operation::Service { arguments, .. } => {
                ([None; 3], arguments)
            }
            Operation::Mark(
                Marker::PhaseTest { difference: operand, .. } | Marker::AcquireMap(operand),
            ) => ([Some(*operand), None, None], &[]),
            Operation::Special { .. }
            | Operation::FrameAddress { .. }
            | Operation::Fence { .. }
            | Operation::ActiveMask { .. }
            | Operation::Branch { .. }
            | Operation::Sleep
            | Operation::Mark(_)
            | Operation::Return
            | Operation::Exit
            | Operation::Trap => ([None; 3], &[]),
        };
        let operands = single.iter().flatten().chain(list).filter_map(|operand| operand.register());
        self.guard.map(|guard| guard.predicate).into_iter().chain(operands).collect()
    }

    pub fn writes(&self) -> SmallVec<[Register; 4]> {
        match &self.operation {
            Operation::Compute { result, .. }
            | Operation::Special { result, .. }
            | Operation::FrameAddress { result, .. }
            | Operation::ActiveMask { result } => SmallVec::from_elem(*result, 1),
            Operation::Load { results, .. } => results.clone(),
            Operation::Call { results, .. }
            | Operation::Service { results, .. }
            | Operation::Matrix { results, .. } => SmallVec::from_slice(results),
            Operation::Atomic { result, .. } | Operation::Barrier { result, .. } => {
                result.iter().copied().collect()
            }
            Operation::Collective { result, flag, .. } => {
                result.iter().chain(flag).copied().collect()
            }
            Operation::Store { .. }
            | Operation::Fence { .. }
            | Operation::Branch { .. }
            | Operation::BranchTable { .. }
            | Operation::Sleep
            | Operation::Mark(_)
            | Operation::Return
            | Operation::Exit
            | Operation::Trap => SmallVec::new(),
        }
    }
}
