//! What an instruction can learn of other threads, with all that it calls.

use crate::program::{Callee, FunctionId, Operation, Order, Program};
use crate::space::Space;

/// The memory that some reads may reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Thread,
    Block,
    Device,
}

impl Reach {
    fn of(space: Space) -> Self {
        match space {
            Space::Global | Space::Generic => Self::Device,
            Space::Shared => Self::Block,
            Space::Local | Space::Const | Space::Param => Self::Thread,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// How far the volatile and atomic reads reach.
    pub ordered: Reach,
    pub plain: Reach,
    /// Whether there is a fence or a sleep. Either keeps the compiler from moving a plain load out
    /// of a loop, and programs rely on that.
    pub fences: bool,
    pub exits: bool,
}

impl Effects {
    pub fn of_functions(program: &Program) -> Vec<Self> {
        let mut all = vec![Self::default(); program.functions.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (index, function) in program.functions.iter().enumerate().rev() {
                let each = function.body.iter().map(|it| Self::of(&it.operation, &all));
                let effects = each.fold(Self::default(), Self::and);
                changed |= std::mem::replace(&mut all[index], effects) != effects;
            }
        }
        all
    }

    pub fn of(operation: &Operation, functions: &[Self]) -> Self {
        let none = Self::default();
        let of_callee = |callee: &FunctionId| functions[callee.0 as usize];
        match operation {
            Operation::Load { access, .. } if access.order == Order::Weak => {
                Self { plain: Reach::of(access.space), ..none }
            }
            Operation::Load { access, .. } | Operation::Atomic { access, result: Some(_), .. } => {
                Self { ordered: Reach::of(access.space), ..none }
            }
            Operation::Service { service, .. } if service.polls() => {
                Self { ordered: Reach::Device, ..none }
            }
            Operation::Fence { .. } | Operation::Sleep => Self { fences: true, ..none },
            Operation::Exit => Self { exits: true, ..none },
            Operation::Call { callee: Callee::Direct(callee), .. } => of_callee(callee),
            // In an open program, such a call can do anything. In any other it is a fault.
            Operation::Call { callee: Callee::Indirect { candidates, .. }, .. }
                if candidates.is_empty() =>
            {
                Self { ordered: Reach::Device, plain: Reach::Device, fences: true, exits: true }
            }
            Operation::Call { callee: Callee::Indirect { candidates, .. }, .. } => {
                candidates.iter().map(of_callee).fold(none, Self::and)
            }
            Operation::Compute { .. }
            | Operation::Special { .. }
            | Operation::FrameAddress { .. }
            | Operation::Store { .. }
            | Operation::Atomic { .. }
            | Operation::Barrier { .. }
            | Operation::Collective { .. }
            | Operation::ActiveMask { .. }
            | Operation::Branch { .. }
            | Operation::BranchTable { .. }
            | Operation::Service { .. }
            | Operation::Matrix { .. }
            | Operation::Mark(_)
            | Operation::Return
            | Operation::Trap => none,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            ordered: self.ordered.max(other.ordered),
            plain: self.plain.max(other.plain),
            fences: self.fences || other.fences,
            exits: self.exits || other.exits,
        }
    }
}
