//! Registers that hold one value throughout a block, such as parameters and `%ctaid`.
//!
//! They make up much of a short kernel, so they are computed once, not by each warp.

use std::array::from_fn;

use ptxrun_machine::program::{Function, Operand, Operation, Order, Special};
use ptxrun_machine::space::Space;

use crate::block::Block;

/// For how long a value holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Launch,
    Block,
}

/// The instructions whose results are invariant, by scope, each after those that it depends on.
pub type Invariants = [Vec<u32>; 2];

pub fn find(kernel: &Function, parameter_bytes: u32) -> Invariants {
    let mut writers = vec![0; kernel.registers.len()];
    for result in kernel.body.iter().flat_map(|instruction| instruction.writes()) {
        writers[result.0 as usize] += 1;
    }
    let mut scopes = vec![None; kernel.registers.len()];
    let mut invariants = Invariants::default();
    for (pc, instruction) in (0..).zip(&kernel.body) {
        let [result] = instruction.writes()[..] else { continue };
        if instruction.guard.is_some() || writers[result.0 as usize] > 1 {
            continue;
        }
        let scope = match &instruction.operation {
            Operation::Compute { .. } => (instruction.reads().iter())
                .try_fold(Scope::Launch, |scope, operand| {
                    Some(scope.max(scopes[operand.0 as usize]?))
                }),
            Operation::Special {
                register: Special::BlockSize(_) | Special::GridSize(_), ..
            } => Some(Scope::Launch),
            Operation::Special { register: Special::BlockIndex(_), .. } => Some(Scope::Block),
            Operation::Load { access, .. }
                if (access.space, access.order) == (Space::Param, Order::Weak) =>
            {
                let Operand::Immediate(base) = access.base else { continue };
                let at = base.wrapping_add_signed(access.offset);
                let bytes = access.ty.width().bytes().into();
                let cannot_fault =
                    at.is_multiple_of(bytes) && at.saturating_add(bytes) <= parameter_bytes.into();
                cannot_fault.then_some(Scope::Launch)
            }
            _ => None,
        };
        scopes[result.0 as usize] = scope;
        if let Some(scope) = scope {
            invariants[scope as usize].push(pc);
        }
    }
    invariants
}

impl Block<'_> {
    pub(crate) fn compute_invariants(&mut self, scope: Scope) {
        let program = &*self.kernel.program;
        let registers = self.registers(0, 0);
        for &pc in &self.kernel.invariants[scope as usize] {
            let (result, value) = match &program.functions[0].body[pc as usize].operation {
                Operation::Compute { op, result, operands } => {
                    let value = |index| {
                        operands.get(index).map_or(0, |operand| registers.value(*operand, 0))
                    };
                    (*result, op.evaluate(from_fn(value)))
                }
                Operation::Special { register, result } => {
                    (*result, register.value(program, self.launch, self.index, 0))
                }
                Operation::Load { access, results } => {
                    let at = registers.value(access.base, 0).wrapping_add_signed(access.offset);
                    // This fails only if the launch lacks parameters, and such a launch never runs.
                    let value = self
                        .memory
                        .load(0, Space::Param, at, access.ty.width().bytes())
                        .unwrap_or(0);
                    (results[0], crate::access::extend(value, access.ty))
                }
                _ => continue,
            };
            registers.fill(result, u32::MAX, value);
        }
    }
}
