//! The `.local` and `.reg` variables that code from before the ABI declares outside its functions.
//!
//! They lie at the start of the kernel's frame, so every function finds them at fixed local
//! addresses.

use ptx_parser::isa::SlotKind;
use ptx_parser::{self as ptx, Module, StateSpace, VariableId};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::DecodeError;
use super::function::Decoder;
use super::operand::integer;
use super::storage::{MAX_STACK_BYTES, Packer};
use crate::compute::{Comparison, Compute, Type, Width};
use crate::program::{Access, Operand, Operation, Register};
use crate::space::Space;

/// What each register takes, or each component of a vector register.
const CELL_BYTES: u64 = 8;

#[derive(Default)]
pub struct ThreadVariables {
    pub offsets: FxHashMap<VariableId, u32>,
    bytes: u32,
    alignment: u32,
}

impl ThreadVariables {
    pub fn new(module: &Module) -> Result<Self, DecodeError> {
        let mut packer = Packer::new("the module's local variables", MAX_STACK_BYTES);
        let place = |id| {
            let variable: &ptx::Variable = &module[id];
            let cells = u64::from(variable.count.unwrap_or(1)) * u64::from(variable.lanes);
            let offset = match variable.space {
                StateSpace::Reg => packer.reserve(&variable.name, cells * CELL_BYTES, CELL_BYTES),
                _ => packer.place(variable),
            };
            Ok((id, offset.map_err(|refusal| refusal.at(variable.span))?))
        };
        let offsets = module.thread_variables().map(place).collect::<Result<_, _>>()?;
        Ok(Self { offsets, bytes: packer.bytes, alignment: packer.alignment })
    }
}

impl Decoder<'_> {
    /// Puts the module's per-thread variables at the start of the kernel's frame.
    pub fn adopt_thread_variables(&mut self) {
        let ThreadVariables { offsets, bytes, alignment } = &self.context.thread_variables;
        self.frame.bytes = *bytes;
        self.frame.alignment = *alignment;
        self.frame_offsets
            .extend(offsets.iter().filter(|(id, _)| self.module[**id].space == StateSpace::Local));
    }

    /// Fills the function's own copy of each of the module's registers that the instruction names.
    pub fn load_module_registers(&mut self, instruction: &ptx::Instruction) {
        if self.context.thread_variables.offsets.is_empty() {
            return;
        }
        let guard = instruction.guard.map(|guard| ptx::Operand::Register(guard.predicate));
        for (register, access) in self.cells(instruction.operands.iter().chain(&guard)) {
            let is_predicate = self.width_of(register) == Width::Pred;
            let loaded = if is_predicate { self.temporary(Width::B32) } else { register };
            self.push_unguarded(Operation::Load { access, results: smallvec![loaded] });
            if is_predicate {
                let op =
                    Compute::Compare { comparison: Comparison::Ne, ty: Type::U32, flush: false };
                let operands = smallvec![Operand::Register(loaded), Operand::Immediate(0)];
                self.push_unguarded(Operation::Compute { op, result: register, operands });
            }
        }
    }

    /// Writes back the module's registers that the instruction has written.
    pub fn store_module_registers(&mut self, instruction: &ptx::Instruction) {
        if self.context.thread_variables.offsets.is_empty() {
            return;
        }
        let operands = instruction.mnemonic.form.slots.iter().zip(&instruction.operands);
        let results = operands
            .take_while(|(slot, _)| matches!(slot.kind, SlotKind::Destination | SlotKind::List));
        for (register, access) in self.cells(results.map(|(_, operand)| operand)) {
            let mut value = Operand::Register(register);
            if self.width_of(register) == Width::Pred {
                value = self.value(
                    Compute::Select(Width::B32),
                    &[Operand::Immediate(1), Operand::Immediate(0), value],
                );
            }
            self.push_unguarded(Operation::Store { access, values: smallvec![value] });
        }
    }

    /// Each of the module's registers among the operands, with its place in memory.
    fn cells<'a>(
        &mut self,
        operands: impl Iterator<Item = &'a ptx::Operand>,
    ) -> Vec<(Register, Access)> {
        let mut cells = Vec::new();
        for operand in operands.flat_map(ptx::Operand::elements) {
            for element in self.elements(operand.innermost()) {
                let Some(named) = element.register() else { continue };
                let Some(&start) = self.context.thread_variables.offsets.get(&named.variable)
                else {
                    continue;
                };
                let lanes = u64::from(self.module[named.variable].lanes);
                let cell = u64::from(named.index) * lanes + u64::from(named.component.unwrap_or(0));
                let base = Operand::Immediate(u64::from(start) + cell * CELL_BYTES);
                let register = self.register(named);
                let ty = match self.width_of(register) {
                    Width::Pred => Type::U32,
                    width => integer(width, false),
                };
                cells.push((register, Access::weak(Space::Local, ty, base, 0)));
            }
        }
        cells
    }
}
