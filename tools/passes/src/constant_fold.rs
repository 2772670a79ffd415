//! `constant-fold`: conditional constant propagation (Wegman and Zadeck).
//!
//! The analysis is optimistic: it follows only the edges that can be taken given the constants
//! found so far. Instructions are evaluated by `ptxrun_machine`, so a folded result is the one that
//! the engines would compute.

use std::collections::BTreeSet;

use ptx_parser::isa::SlotKind;
use ptx_parser::{Guard, Instruction, Modifier, Module, Opcode, Operand, Register, Type};
use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use ptxrun_machine::decode;
use rustc_hash::FxHashMap;

use crate::effects::{LivePlaces, Place, is_pure};
use crate::pipeline::Context;
use crate::routine::{Op, Routine, Terminator, constant, copy};

/// The scalar registers whose bits are known at one point. A register that is absent may hold
/// anything.
#[derive(Clone, Default)]
struct Constants(FxHashMap<Place, u64>);

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let starts = propagate(routine, context.module);
    for (block, known) in routine.blocks.iter_mut().zip(starts) {
        let Some(mut known) = known else { continue };
        for op in std::mem::take(&mut block.ops) {
            known.rewrite(context, op.clone(), &mut block.ops);
            known.transfer(context.module, &op);
        }
        if let Some(target) = known.taken_target(&block.terminator) {
            block.terminator = Terminator::Jump(target);
            context.remarks.emit(Action::Folded, block.origin.span, || {
                "a branch that always goes one way".into()
            });
        }
    }
    for span in routine.remove_unreachable() {
        context.remarks.emit(Action::Removed, span, || "a block that is never reached".into());
    }
}

/// Returns the constants at the start of each basic block, or `None` for a block that is never
/// reached. The worklist holds positions in reverse postorder, and the earliest is taken first.
fn propagate(routine: &Routine, module: &Module) -> Vec<Option<Constants>> {
    let live = LivePlaces::new(routine, module);
    let order = routine.cfg().reverse_postorder();
    let mut ranks = vec![0; routine.blocks.len()];
    order.iter().enumerate().for_each(|(rank, &block)| ranks[block] = rank);
    let mut starts = vec![None; routine.blocks.len()];
    starts[BlockId::ENTRY] = Some(Constants::default());
    let mut work = BTreeSet::from([0]);
    while let Some(at) = work.pop_first().map(|rank| order[rank]) {
        let block = &routine.blocks[at];
        let mut known = starts[at].clone().unwrap_or_default();
        block.ops.iter().for_each(|op| known.transfer(module, op));
        let choice = known.taken_target(&block.terminator);
        let targets = block.terminator.targets().iter();
        for &target in targets.filter(|&&target| choice.is_none_or(|only| only == target)) {
            let before = starts[target].as_ref().map(|start| start.0.len());
            let start = starts[target].get_or_insert_with(|| {
                Constants(
                    live.at_start(target)
                        .filter_map(|place| Some((place, *known.0.get(&place)?)))
                        .collect(),
                )
            });
            // The meet keeps the constants on which all edges agree. A set only ever shrinks, so
            // its size tells whether it has changed.
            start.0.retain(|place, bits| known.0.get(place) == Some(bits));
            if before != Some(start.0.len()) {
                work.insert(ranks[target]);
            }
        }
    }
    starts
}

impl Constants {
    fn bits(&self, register: Register) -> Option<u64> {
        self.0.get(&register.into()).copied()
    }

    fn value(&self, operand: &Operand, ty: Type) -> Option<u64> {
        match *operand {
            Operand::Register(register) => self.bits(register),
            Operand::Not(register) => self.bits(register).map(|bits| bits ^ 1),
            Operand::Immediate(value) => value.bits(ty),
            _ => None,
        }
    }

    /// Returns whether a guard holds, or `None` if its predicate is not constant. An absent guard
    /// holds.
    fn guard_holds(&self, guard: Option<Guard>) -> Option<bool> {
        guard.map_or(Some(true), |guard| Some((self.bits(guard.predicate)? != 0) != guard.negated))
    }

    /// Returns the only target that a branch or switch can take, if its selector is constant.
    fn taken_target(&self, terminator: &Terminator) -> Option<BlockId> {
        match terminator {
            Terminator::Branch(guard, targets) => {
                Some(targets[usize::from(!self.guard_holds(Some(*guard))?)])
            }
            Terminator::Switch(index, targets) => {
                targets.get(self.value(index, Type::U32)? as usize).copied()
            }
            _ => None,
        }
    }

    /// The transfer function: updates the constants to those after `op`.
    fn transfer(&mut self, module: &Module, op: &Op) {
        let runs = self.guard_holds(op.guard());
        if runs == Some(false) {
            return;
        }
        let results =
            op.instruction().filter(|_| runs.is_some()).and_then(|it| self.results(module, it));
        op.access().writes.iter().for_each(|place| _ = self.0.remove(place));
        self.0
            .extend(results.into_iter().flatten().map(|(register, bits)| (register.into(), bits)));
    }

    /// Evaluates an instruction, if its results are constant and every GPU gives the same.
    fn results(&self, module: &Module, instruction: &Instruction) -> Option<Vec<(Register, u64)>> {
        let mnemonic = &instruction.mnemonic;
        let is_inexact = mnemonic.has(Modifier::Approx) || mnemonic.has(Modifier::Full);
        // Where each state space lies differs from device to device.
        let maps_address = matches!(mnemonic.opcode(), Opcode::Cvta | Opcode::Isspacep);
        if !is_pure(instruction) || is_inexact || maps_address || self.divides_by_zero(instruction)
        {
            return None;
        }
        let results = match self.select_as_move(module, instruction) {
            Some(chosen) => decode::evaluate(module, &chosen, |register| self.bits(register)),
            None => decode::evaluate(module, instruction, |register| self.bits(register)),
        }?;
        // Which NaN an operation gives is not specified, so a computed NaN is not folded. Nor is
        // any result in a float type other than `.f32` and `.f64`.
        let ty = mnemonic.form.slots[0].value_type(mnemonic).0;
        let computes = !matches!(mnemonic.opcode(), Opcode::Mov | Opcode::Selp);
        let is_plain = |&(_, bits): &(Register, u64)| match ty {
            Type::F32 => !f32::from_bits(bits as u32).is_nan(),
            Type::F64 => !f64::from_bits(bits).is_nan(),
            _ => !ty.half().unwrap_or(ty).is_float(),
        };
        (!computes || results.iter().all(is_plain)).then_some(results)
    }

    fn divides_by_zero(&self, Instruction { mnemonic, operands, .. }: &Instruction) -> bool {
        matches!(mnemonic.opcode(), Opcode::Div | Opcode::Rem)
            && mnemonic.types[0].is_integer()
            && self.value(&operands[2], mnemonic.types[0]) == Some(0)
    }

    /// Returns the `mov` that a `selp` with a constant predicate amounts to.
    fn select_as_move(&self, module: &Module, select: &Instruction) -> Option<Instruction> {
        let (Opcode::Selp, [Operand::Register(result), a, b, c]) =
            (select.mnemonic.opcode(), &select.operands[..])
        else {
            return None;
        };
        let chosen = match if self.value(c, Type::Pred)? != 0 { a } else { b } {
            Operand::Immediate(value) => {
                constant(value.bits(select.mnemonic.types[0])?, module[result.variable].ty)
            }
            other => other.clone(),
        };
        copy(module, *result, chosen)
    }

    /// Appends to `output` what `op` simplifies to: nothing, moves of constants, or itself with
    /// constant operands.
    fn rewrite(&self, context: &Context<'_>, mut op: Op, output: &mut Vec<Op>) {
        let module = &*context.module;
        let origin = op.origin;
        let Some(instruction) = op.instruction_mut() else { return output.push(op) };
        let mnemonic = instruction.mnemonic.clone();
        let remark = |action, what: &str| {
            context.remarks.emit(action, origin.span, || format!("`{mnemonic}`{what}"))
        };
        match self.guard_holds(instruction.guard) {
            Some(false) => return remark(Action::Removed, ", whose guard never holds"),
            Some(true) if instruction.guard.take().is_some() => {
                remark(Action::Folded, ", whose guard always holds")
            }
            _ => {}
        }
        let guard = instruction.guard;
        let is_literal = mnemonic.opcode() == Opcode::Mov
            && matches!(instruction.operands[1], Operand::Immediate(_));
        let to_move = |(register, bits): (Register, u64)| {
            copy(module, register, constant(bits, module[register.variable].ty))
        };
        // The first of several moves could change the guard of the next.
        let results = self
            .results(module, instruction)
            .filter(|results| guard.is_none() || results.len() == 1);
        let moves: Option<Vec<_>> = results
            .filter(|_| !is_literal)
            .and_then(|results| results.into_iter().map(to_move).collect());
        if let Some(moves) = moves {
            output
                .extend(moves.into_iter().map(|mov| Op::new(Instruction { guard, ..mov }, origin)));
            return remark(Action::Folded, " to a constant");
        }
        if let Some(mov) = self.select_as_move(module, instruction) {
            *instruction = Instruction { guard, ..mov };
            remark(Action::Folded, ", which always selects one operand");
        } else if self.substitute(instruction) {
            remark(Action::Replaced, ": an operand by its constant value");
        }
        output.push(op);
    }

    /// Replaces constant source registers by immediates, and returns whether it replaced any. It
    /// handles only instructions for which `ptxas` takes a constant in every source.
    fn substitute(&self, instruction: &mut Instruction) -> bool {
        use Opcode::*;
        let takes_constants = matches!(
            instruction.mnemonic.opcode(),
            Add | Sub
                | Mul
                | Mad
                | Fma
                | Div
                | Rem
                | Min
                | Max
                | And
                | Or
                | Xor
                | Shl
                | Shr
                | Setp
                | Selp
        );
        if !takes_constants || self.divides_by_zero(instruction) {
            return false;
        }
        let Instruction { mnemonic, operands, .. } = instruction;
        let mut changed = false;
        for (slot, operand) in mnemonic
            .form
            .slots
            .iter()
            .zip(operands)
            .filter(|(slot, _)| slot.kind == SlotKind::Source)
        {
            let (ty, _) = slot.value_type(mnemonic);
            if let Operand::Register(register) = *operand
                && let Some(bits) = self.bits(register)
                && (ty.is_integer() || ty.is_untyped() || matches!(ty, Type::F32 | Type::F64))
            {
                *operand = constant(bits, ty);
                changed = true;
            }
        }
        changed
    }
}
