//! Atomics, reductions and fences.

use ptx_parser::{self as ptx, Modifier as M, Opcode};
use smallvec::smallvec;

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::memory::{ATOMIC_OPS, Place};
use super::operand::{Operands, machine_type, width};
use crate::compute::Type;
use crate::program::{Access, AsyncRole, AtomicOp, Operand, Operation, Order, Scope, Service};
use crate::space::Space;

impl Decoder<'_> {
    pub fn atomic(&mut self, instruction: &ptx::Instruction, role: AsyncRole) -> Decoded {
        let has_result = instruction.mnemonic.opcode() == Opcode::Atom;
        let mut op = self.choose(&ATOMIC_OPS)?;
        let access = match self.place(instruction, has_result.into(), Order::Relaxed)? {
            Place::Memory(access)
                if matches!(access.space, Space::Generic | Space::Global | Space::Shared) =>
            {
                Access { role, ..access }
            }
            _ => return Err(Refusal::BadAtomicSpace),
        };
        if self.take(M::NoFtz) && instruction.mnemonic.types[0] == ptx::Type::F32 {
            op = AtomicOp::AddNoFlush;
        }
        if instruction.mnemonic.types[0] == ptx::Type::B128 {
            return self.wide_atomic(instruction, op, access);
        }
        if instruction.mnemonic.lanes() > 1 || instruction.mnemonic.types[0].half().is_some() {
            return self.atomic_elements(instruction, op, access);
        }
        let sources = self.sources(instruction)?;
        let operands = [
            sources[0],
            if op == AtomicOp::CompareAndSwap { sources[1] } else { Operand::Immediate(0) },
        ];
        let result = self.optional_destination(instruction.operands.first());
        self.only(Operation::Atomic { op, access, result, operands })
    }

    fn wide_atomic(
        &mut self,
        instruction: &ptx::Instruction,
        op: AtomicOp,
        access: Access,
    ) -> Decoded {
        let mut arguments = vec![self.generic_address(access)];
        for value in &instruction.operands[2..][..1 + usize::from(op == AtomicOp::CompareAndSwap)] {
            arguments.extend(self.source_halves(value)?);
        }
        let results = self.destination_halves(&instruction.operands[0]).to_vec();
        let Access { order, scope, .. } = access;
        self.only(Operation::Service {
            service: Service::WideAtomic(op),
            arguments,
            results,
            order,
            scope,
        })
    }

    /// Decodes an atomic on a vector or a packed pair, which PTX updates atomically only element by
    /// element.
    fn atomic_elements(
        &mut self,
        instruction: &ptx::Instruction,
        op: AtomicOp,
        whole: Access,
    ) -> Decoded {
        let has_result = instruction.mnemonic.opcode() == Opcode::Atom;
        let packed = instruction.mnemonic.types[0];
        let ty = machine_type(packed.half().unwrap_or(packed));
        let mut values = Operands::new();
        for element in self.elements(&instruction.operands[1 + usize::from(has_result)]) {
            let value = self.source(&element, packed)?;
            match packed.half() {
                Some(_) => values.extend(self.split(value, width(packed))),
                None => values.push(value),
            }
        }
        // The whole must be aligned to its size. A store of the whole, which faults, stands in if
        // it is not.
        let bytes = values.len() * ty.width().bytes() as usize;
        let is_misaligned = self.is_misaligned(whole, bytes);
        let words = Access { ty: Type::U32, order: Order::Weak, ..whole };
        let zeros = smallvec![Operand::Immediate(0); bytes / size_of::<u32>()];
        self.push_if(is_misaligned, Operation::Store { access: words, values: zeros });
        let mut old = Operands::new();
        for (offset, value) in (0..).step_by(ty.width().bytes() as usize).zip(values) {
            let access = Access { ty, offset: whole.offset.wrapping_add(offset), ..whole };
            let result = has_result.then(|| self.temporary(ty.width()));
            self.push(Operation::Atomic {
                op,
                access,
                result,
                operands: [value, Operand::Immediate(0)],
            });
            old.extend(result.map(Operand::Register));
        }
        if has_result {
            let elements = self.elements(&instruction.operands[0]);
            let results = elements.iter().map(|element| self.destination(element, width(packed)));
            let results = results.collect::<Decoded<Vec<_>>>()?;
            self.regroup(old, ty.width(), &results);
        }
        Ok(())
    }

    pub fn fence(&mut self) -> Decoded {
        // An engine's fence is sequentially consistent in any case.
        self.accept(&[M::Sc]);
        let order = self.order_or(Order::AcquireRelease);
        let scope = self.scope_or(Scope::Device);
        self.only(Operation::Fence { order, scope })
    }
}
