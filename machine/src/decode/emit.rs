//! Adds registers and operations to the function being decoded.
//!
//! An instruction's intermediate values go to fresh registers and carry no guard. Only its effects
//! do, and they come last, so a destination may also be a source.

use smallvec::{SmallVec, smallvec};

use super::function::{Decoded, Decoder};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::{Guard, Instruction, Operand, Operation, Register};

impl Decoder<'_> {
    pub fn temporary(&mut self, width: Width) -> Register {
        self.output.registers.push(width);
        Register(self.output.registers.len() as u32 - 1)
    }

    pub fn zeroed(&mut self, width: Width) -> Register {
        let result = self.temporary(width);
        let operands = smallvec![Operand::Immediate(0)];
        self.push_unguarded(Operation::Compute { op: Compute::Move(width), result, operands });
        result
    }

    pub fn width_of(&self, register: Register) -> Width {
        self.output.registers[register.0 as usize]
    }

    pub fn push(&mut self, operation: Operation) {
        self.output.body.push(Instruction { guard: self.guard, operation, origin: self.origin });
    }

    pub fn push_unguarded(&mut self, operation: Operation) {
        self.output.body.push(Instruction { guard: None, operation, origin: self.origin });
    }

    /// Adds an effect that needs `condition` as well as the instruction's guard.
    pub fn push_if(&mut self, condition: Operand, operation: Operation) {
        let predicate = self.zeroed(Width::Pred);
        self.assign(predicate, Compute::Move(Width::Pred), &[condition]);
        self.push_unguarded(operation);
        if let Some(last) = self.output.body.last_mut() {
            last.guard = Some(Guard { predicate, negated: false });
        }
    }

    /// Emits an operation as [`Self::push`] does, and so ends the instruction.
    pub fn only(&mut self, operation: Operation) -> Decoded {
        self.push(operation);
        Ok(())
    }

    pub fn assign(&mut self, result: Register, op: Compute, operands: &[Operand]) {
        self.push(Operation::Compute { op, result, operands: SmallVec::from_slice(operands) });
    }

    /// Emits an operation into a fresh register, and returns that. Constants are folded.
    pub fn value(&mut self, op: Compute, operands: &[Operand]) -> Operand {
        let constants =
            operands.iter().enumerate().try_fold([0; 4], |mut values, (at, operand)| {
                let Operand::Immediate(value) = operand else { return None };
                values[at] = *value;
                Some(values)
            });
        if let Some(values) = constants {
            return Operand::Immediate(op.evaluate(values));
        }
        let result = self.temporary(op.result_width());
        self.push_unguarded(Operation::Compute {
            op,
            result,
            operands: SmallVec::from_slice(operands),
        });
        Operand::Register(result)
    }

    pub fn integer_value(&mut self, op: IntegerOp, ty: Type, a: Operand, b: Operand) -> Operand {
        self.value(Compute::Integer(op, ty), &[a, b])
    }

    pub fn compare_values(
        &mut self,
        comparison: Comparison,
        ty: Type,
        a: Operand,
        b: Operand,
    ) -> Operand {
        self.value(Compute::Compare { comparison, ty, flush: false }, &[a, b])
    }
}
