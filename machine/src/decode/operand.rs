//! PTX operands as registers and constants.

use ptx_parser::isa::{Role, SlotKind};
use ptx_parser::{self as ptx, StateSpace, Symbol, VariableId};
use smallvec::{SmallVec, smallvec};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::parameter::is_unsized;
use crate::compute::{Compute, FloatMode, IntegerOp, Type, Width};
use crate::program::{Operand, Operation, Register};
use crate::space::Space;

pub type Operands = SmallVec<[Operand; 4]>;

pub const NOT: Compute = Compute::Integer(IntegerOp::Not, Type::Pred);

/// The width of a value's register, or of each of the two that hold a `.b128`.
pub fn width(ty: ptx::Type) -> Width {
    match ty.bits() {
        1 => Width::Pred,
        2..=8 => Width::B8,
        16 => Width::B16,
        32 => Width::B32,
        _ => Width::B64,
    }
}

pub fn integer(width: Width, signed: bool) -> Type {
    let pair = match width {
        Width::Pred => [Type::Pred; 2],
        Width::B8 => [Type::U8, Type::S8],
        Width::B16 => [Type::U16, Type::S16],
        Width::B32 => [Type::U32, Type::S32],
        Width::B64 => [Type::U64, Type::S64],
    };
    pair[usize::from(signed)]
}

pub fn machine_type(ty: ptx::Type) -> Type {
    match ty {
        ptx::Type::F16 => Type::F16,
        ptx::Type::Bf16 => Type::Bf16,
        ptx::Type::F32 => Type::F32,
        ptx::Type::F64 => Type::F64,
        _ => integer(width(ty), ty.is_signed()),
    }
}

/// Cuts bits, or extends them by the signedness of `from`.
pub fn resize(from: Type, to: Width) -> Compute {
    if from.width() == to {
        return Compute::Move(to);
    }
    let [to, from] = [to, from.width()].map(|width| integer(width, from.is_signed()));
    Compute::Convert { to, from, mode: FloatMode::default(), integral: false }
}

/// The one register of a scalar, or the low half of a `.b128`.
const LOW: u32 = 0;
const HIGH: u32 = 1;

impl Decoder<'_> {
    pub fn register(&mut self, register: ptx::Register) -> Register {
        self.half(register, LOW)
    }

    fn half(&mut self, register: ptx::Register, half: u32) -> Register {
        let part = 2 * u32::from(register.component.unwrap_or(0)) + half;
        self.part(
            (register.variable, register.index, part),
            width(self.module[register.variable].ty),
        )
    }

    pub fn is_b128(&self, operand: &ptx::Operand) -> bool {
        matches!(operand, ptx::Operand::Register(register) if self.module[register.variable].ty == ptx::Type::B128)
    }

    /// The scalars of a vector in braces or of a vector register, or else the operand itself.
    pub fn elements(&self, operand: &ptx::Operand) -> SmallVec<[ptx::Operand; 4]> {
        match *operand {
            ptx::Operand::Register(register) if self.module.lanes(register) > 1 => {
                let component = |at| ptx::Register { component: Some(at), ..register };
                (0..self.module.lanes(register) as u8)
                    .map(component)
                    .map(ptx::Operand::Register)
                    .collect()
            }
            _ => operand.elements().into(),
        }
    }

    pub fn resized(&mut self, value: Operand, from: Type, to: Width) -> Operand {
        if from.width() == to { value } else { self.value(resize(from, to), &[value]) }
    }

    /// A scalar of exactly the width of `ty`.
    pub fn source(&mut self, operand: &ptx::Operand, ty: ptx::Type) -> Decoded<Operand> {
        let (value, held) = self.whole_source(operand, ty)?;
        Ok(self.resized(value, integer(held, false), width(ty)))
    }

    /// A scalar, and its width, which may exceed that of `ty`.
    pub fn whole_source(
        &mut self,
        operand: &ptx::Operand,
        ty: ptx::Type,
    ) -> Decoded<(Operand, Width)> {
        Ok(match *operand {
            ptx::Operand::Register(register) => {
                let register = self.register(register);
                (Operand::Register(register), self.width_of(register))
            }
            ptx::Operand::Not(register) => {
                let register = Operand::Register(self.register(register));
                (self.value(NOT, &[register]), Width::Pred)
            }
            ptx::Operand::Immediate(value) => {
                (
                    Operand::Immediate(value.bits(ty).ok_or_else(|| {
                        Refusal::MistypedConstant { value: value.to_string(), ty }
                    })?),
                    width(ty),
                )
            }
            ptx::Operand::Special(special, number) => self.special(special, number)?,
            ptx::Operand::Symbol(Symbol::Variable(id), offset) => {
                (self.address_of(id, offset)?.1, Width::B64)
            }
            ptx::Operand::Sum(ref value, addend) => {
                let declared = value
                    .register()
                    .map_or(ptx::Type::U32, |register| self.module[register.variable].ty);
                if declared.is_float() || declared.bits() > 64 {
                    return Err(Refusal::UnsupportedSum(declared));
                }
                let (value, held) = self.whole_source(value, ty)?;
                let own = integer(held, declared.is_signed());
                let sum = self.integer_value(
                    IntegerOp::Add,
                    own,
                    value,
                    Operand::Immediate(addend as u64 & held.mask()),
                );
                let wanted = held.max(width(ty));
                (self.resized(sum, own, wanted), wanted)
            }
            ptx::Operand::Element(id, ref index) => {
                let start = self.address_of(id, 0)?.1;
                (self.element_address(id, start, index)?, Width::B64)
            }
            ptx::Operand::Symbol(Symbol::Function(id), offset) => (
                Operand::Immediate(self.context.symbols.function(id).wrapping_add_signed(offset)),
                Width::B64,
            ),
            _ => {
                return Err(Refusal::UnsupportedSource(self.module.show(operand).to_string()));
            }
        })
    }

    /// The address of an element of an array that begins at `start`. As for `ptxas`, an index has
    /// 32 bits.
    pub fn element_address(
        &mut self,
        array: VariableId,
        start: Operand,
        index: &ptx::Operand,
    ) -> Decoded<Operand> {
        let is_signed =
            index.register().is_some_and(|register| self.module[register.variable].ty.is_signed());
        let (index, held) = self.whole_source(index, ptx::Type::S32)?;
        let index = self.resized(index, integer(held, is_signed), Width::B32);
        let size = Operand::Immediate(self.module[array].element_size());
        Ok(self.value(Compute::Integer(IntegerOp::MadWide, Type::S32), &[index, size, start]))
    }

    pub fn source_at(&mut self, instruction: &ptx::Instruction, at: usize) -> Decoded<Operand> {
        let (ty, _) = instruction.mnemonic.form.slots[at].value_type(&instruction.mnemonic);
        self.source(&instruction.operands[at], ty)
    }

    /// The operand with this role, if the instruction has it.
    pub fn source_for(
        &mut self,
        instruction: &ptx::Instruction,
        role: Role,
    ) -> Decoded<Option<Operand>> {
        instruction.position(role).map(|at| self.source_at(instruction, at)).transpose()
    }

    pub fn required_source(
        &mut self,
        instruction: &ptx::Instruction,
        role: Role,
    ) -> Decoded<Operand> {
        self.source_for(instruction, role)?.ok_or(Refusal::UnsupportedForm)
    }

    /// Each source of an instruction that has only scalar ones.
    pub fn sources(&mut self, instruction: &ptx::Instruction) -> Decoded<Operands> {
        let slots = instruction.mnemonic.form.slots.iter().enumerate();
        slots
            .filter(|(_, slot)| slot.kind == SlotKind::Source)
            .map(|(at, _)| self.source_at(instruction, at))
            .collect()
    }

    /// The low and high halves of a `.b128` source.
    pub fn source_halves(&mut self, operand: &ptx::Operand) -> Decoded<Operands> {
        match *operand {
            ptx::Operand::Register(_) => {
                Ok(self.destination_halves(operand).into_iter().map(Operand::Register).collect())
            }
            _ => Err(Refusal::WideSourceNotRegister),
        }
    }

    pub fn destination_halves(&mut self, operand: &ptx::Operand) -> SmallVec<[Register; 4]> {
        match *operand {
            ptx::Operand::Register(register) => {
                smallvec![self.half(register, LOW), self.half(register, HIGH)]
            }
            _ => smallvec![self.temporary(Width::B64), self.temporary(Width::B64)],
        }
    }

    /// Returns the register of a destination, or `None` for a sink or a missing operand.
    pub fn optional_destination(&mut self, operand: Option<&ptx::Operand>) -> Option<Register> {
        match operand {
            Some(&ptx::Operand::Register(register)) => Some(self.register(register)),
            _ => None,
        }
    }

    /// The operand's register, which may be wider than `width`, or a fresh one for a sink.
    pub fn destination(&mut self, operand: &ptx::Operand, width: Width) -> Decoded<Register> {
        if self.is_b128(operand) {
            return Err(Refusal::UnsupportedNarrowResult);
        }
        Ok(self.optional_destination(Some(operand)).unwrap_or_else(|| self.temporary(width)))
    }

    /// Computes into a destination of exactly the result's width.
    pub fn write(
        &mut self,
        destination: &ptx::Operand,
        op: Compute,
        operands: &[Operand],
    ) -> Decoded {
        let result = self.destination(destination, op.result_width())?;
        self.assign(result, op, operands);
        Ok(())
    }

    /// The space that a variable lies in, and the 64-bit address there of one of its bytes.
    pub fn address_of(&mut self, id: VariableId, offset: i64) -> Decoded<(Space, Operand)> {
        let variable = &self.module[id];
        let (space, start) = match (variable.space, self.kernel_parameters.get(&id)) {
            (_, Some(&start)) => (Space::Param, start.into()),
            _ if let Some(&start) = self.context.thread_variables.offsets.get(&id) => {
                (Space::Local, start.into())
            }
            (StateSpace::Local | StateSpace::Param, _) => {
                return Ok((Space::Local, self.frame_address(id, offset)?));
            }
            (StateSpace::Shared, _) => (Space::Shared, self.context.shared.offsets[&id].into()),
            _ => self.context.symbols.variable(id)?,
        };
        Ok((space, Operand::Immediate(start.wrapping_add_signed(offset))))
    }

    fn frame_address(&mut self, id: VariableId, offset: i64) -> Decoded<Operand> {
        let is_variadic =
            self.module[id].space == StateSpace::Param && is_unsized(&self.module[id]);
        let base = if is_variadic { self.variadic_address(id) } else { self.frame_start(id)? };
        let add = Compute::Integer(IntegerOp::Add, Type::U64);
        Ok(if offset == 0 {
            base
        } else {
            self.value(add, &[base, Operand::Immediate(offset as u64)])
        })
    }

    fn frame_start(&mut self, id: VariableId) -> Decoded<Operand> {
        let variable = &self.module[id];
        let start = match self.frame_offsets.get(&id) {
            Some(&start) => start,
            // Parameters are copied in and out as whole words.
            None if variable.space == StateSpace::Param => self.frame.reserve(
                &variable.name,
                variable.size().next_multiple_of(4),
                variable.align().max(4),
            )?,
            None => self.frame.place(variable)?,
        };
        self.frame_offsets.insert(id, start);
        let result = self.temporary(Width::B64);
        self.push_unguarded(Operation::FrameAddress { offset: start, result });
        Ok(Operand::Register(result))
    }
}
