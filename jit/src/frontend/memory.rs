//! Loads, stores and atomics.

use ptxrun_machine::compute::Width;
use ptxrun_machine::program::{
    self, AsyncRole, AtomicOp, Instruction, Operand, Operation, Register,
};
use ptxrun_machine::space::Space;

use super::{Activation, Translator};
use crate::expand::{cut, resize};
use crate::ir::{Access, Args, Op, Probe, ThreadOp, Ty, Value};

impl<'a> Translator<'a> {
    pub(super) fn load(&mut self, at: &Activation, access: program::Access, results: &[Register]) {
        let (lowered, address) = self.access(at, access, results.len());
        let unit = lowered.element_bytes;
        let width = access.ty.width();
        for (start, results) in
            (0..).step_by(unit.into()).zip(results.chunks(packed_count(lowered, width)))
        {
            let packed = self.b.node(
                Op::Thread(ThreadOp::Load(lowered, start)),
                Ty::holding(unit),
                false,
                &[address],
            );
            for (index, &result) in (0..).zip(results) {
                let shifted = self.b.shr(packed, index * i64::from(width.bits()));
                let raw = cut(&mut self.b, shifted, width);
                let value = resize(&mut self.b, raw, access.ty, at.width(result));
                self.write(at, result, value);
            }
        }
    }

    pub(super) fn store(&mut self, at: &Activation, access: program::Access, values: &[Operand]) {
        let (lowered, address) = self.access(at, access, values.len());
        let width = access.ty.width();
        let mut args = Args::from_slice(&[address]);
        for values in values.chunks(packed_count(lowered, width)) {
            let last = self.operand(at, values[values.len() - 1], width);
            args.push(values.iter().rev().skip(1).fold(last, |higher, &value| {
                let value = self.operand(at, value, width);
                let low = cut(&mut self.b, value, width);
                let raised = self.b.shl(higher, i64::from(width.bits()));
                self.b.or(raised, low)
            }));
        }
        self.b.effect(Op::Thread(ThreadOp::Store(lowered)), &args);
    }

    /// If `code` starts with the load of a `cp.async` that not all lanes make, translates the rest
    /// of that instruction as one copy, with no branch. Returns how many steps that takes in.
    pub(super) fn sized_copy(
        &mut self,
        at: &mut Activation<'a>,
        code: &[Instruction],
    ) -> Option<usize> {
        let (load, rest) = code.split_first()?;
        let (Some(is_whole), &Operation::Load { access: from, .. }) = (load.guard, &load.operation)
        else {
            return None;
        };
        let steps = rest.iter().take_while(|step| step.origin == load.origin).count();
        let (store, between) = rest[..steps].split_last()?;
        let Operation::Store { access: to, ref values } = store.operation else { return None };
        // A word that only the instruction's own guard withholds is better left to vector code.
        if to.role != AsyncRole::CopyStore || (store.guard == load.guard && values.len() == 1) {
            return None;
        }
        let mut size = self.b.int(Ty::I32, 0);
        for step in between {
            if let (Some(is_part), Operation::Service { arguments, .. }) =
                (step.guard, &step.operation)
            {
                let is_part = self.passes(at, is_part);
                let given = self.operand(at, arguments[1], Width::B32);
                size = self.b.select(is_part, given, size);
            } else {
                self.instruction(at, step);
            }
        }
        let after = self.b.new_block();
        if let Some(guard) = store.guard {
            let passes = self.passes(at, guard);
            self.b.require(passes, after);
        }
        let (_, source) = self.access(at, from, values.len());
        // The caller is yet to number the steps up to the store.
        at.location.0 += steps as u32;
        let (access, target) = self.access(at, to, values.len());
        let is_whole = self.passes(at, is_whole);
        let bytes = self.b.int(Ty::I32, access.bytes.into());
        let size = self.b.select(is_whole, bytes, size);
        self.b.effect(Op::Thread(ThreadOp::Copy(access)), &[target, source, size]);
        self.b.enter(after);
        Some(1 + steps)
    }

    pub(super) fn atomic(
        &mut self,
        at: &Activation,
        op: AtomicOp,
        access: program::Access,
        result: Option<Register>,
        operands: [Operand; 2],
    ) {
        let (lowered, address) = self.access(at, access, 1);
        let [first, second] = operands.map(|operand| {
            let value = self.operand(at, operand, access.ty.width());
            cut(&mut self.b, value, access.ty.width())
        });
        let op = Op::Thread(ThreadOp::Atomic(lowered, op, access.ty));
        let old = self.b.node(op, Ty::holding(lowered.bytes), false, &[address, first, second]);
        result.into_iter().for_each(|result| self.write(at, result, old));
    }

    fn access(
        &mut self,
        at: &Activation,
        access: program::Access,
        elements: usize,
    ) -> (Access, Value) {
        let (known_space_bytes, windowed) = match access.space {
            Space::Generic => (self.setting.program.stack_bytes, false),
            Space::Global => (0, false),
            Space::Const => (0, true),
            Space::Shared => (self.setting.program.static_shared_bytes, true),
            Space::Local => (self.setting.program.stack_bytes, true),
            Space::Param => (self.setting.program.parameter_bytes, true),
        };
        let narrow = windowed
            || matches!(access.base, Operand::Register(base) if at.width(base) != Width::B64);
        let base = self.operand(at, access.base, if narrow { Width::B32 } else { Width::B64 });
        let sum = self.b.add(base, access.offset);
        let address = if windowed { sum } else { self.b.resize(sum, Ty::I64, false) };
        let each = access.ty.width().bytes() as u8;
        let bytes = each * elements as u8;
        let lowered = Access {
            space: access.space,
            // Short elements move as words.
            element_bytes: each.max(bytes.min(4)),
            bytes,
            order: access.order,
            known_space_bytes,
            location: at.location,
        };
        self.probe(at, Probe::Address(lowered), address);
        (lowered, address)
    }
}

/// How many of an instruction's elements make one of the access.
fn packed_count(access: Access, width: Width) -> usize {
    usize::from(access.element_bytes) / width.bytes() as usize
}
