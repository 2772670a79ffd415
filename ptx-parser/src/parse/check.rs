//! Type checking: whether an instruction's operands fit its form.

use super::mismatch::{Mismatch, OperandError};
use crate::isa::{Parts, Role, Slot, SlotKind};
use crate::{
    Base, Family, Immediate, Instruction, Mnemonic, Module, Opcode, Operand, Register, Selection,
    StateSpace, Symbol, Type,
};

type Checked = Result<(), OperandError>;

impl Module {
    /// Type-checks an instruction. The error is for the first operand that does not fit its slot.
    pub fn check(&self, instruction: &Instruction) -> Result<(), Mismatch> {
        let Instruction { mnemonic, operands, .. } = instruction;
        for (at, (slot, operand)) in mnemonic.form.slots.iter().zip(operands).enumerate() {
            self.check_slot(mnemonic, slot, operand).map_err(|error| error.at(at))?;
            if let (Some(values), &Operand::Immediate(Immediate::Integer(value))) =
                (slot.values, operand)
                && !values.contains(value)
            {
                return Err(OperandError::OutOfRange { values, value }.at(at));
            }
            if let Some(message) = self.restriction(instruction, slot, operand) {
                return Err(OperandError::Restricted(message).at(at));
            }
        }
        if mnemonic.opcode() == Opcode::Call { self.check_call(operands) } else { Ok(()) }
    }

    /// Returns how many elements a register operand has: 1 for a scalar or a single component.
    pub fn lanes(&self, register: Register) -> usize {
        if register.component.is_some() { 1 } else { self[register.variable].lanes.into() }
    }

    /// Checks the callee and, for a direct call, the number of results and arguments.
    fn check_call(&self, operands: &[Operand]) -> Result<(), Mismatch> {
        let callee = match (&operands[1], operands.len()) {
            (Operand::Register(_), 4) => return Ok(()),
            (Operand::Symbol(Symbol::Function(id), 0), 3) if !self[*id].is_kernel => &self[*id],
            _ => return Err(OperandError::NotCallable.at(1)),
        };
        let lists = [
            (0, &callee.prototype.results, "results"),
            (2, &callee.prototype.parameters, "arguments"),
        ];
        for (at, formals, noun) in lists {
            let expected = formals.len();
            let found = operands[at].elements().len();
            // A variadic function's last parameter is an unsized array, which a call may leave out.
            let is_variadic = formals.last().is_some_and(|&id| self[id].size() == 0);
            if found != expected && !(is_variadic && found + 1 == expected) {
                let callee = callee.name.clone();
                return Err(OperandError::CallArity { noun, callee, expected, found }.at(at));
            }
        }
        Ok(())
    }

    fn check_slot(&self, mnemonic: &Mnemonic, slot: &Slot, operand: &Operand) -> Checked {
        match (slot.kind, operand) {
            (SlotKind::Sink, Operand::Sink) => Ok(()),
            (SlotKind::Sink, _) => Err(OperandError::ExpectedSink),
            (SlotKind::Constant, Operand::Immediate(Immediate::Integer(_))) => Ok(()),
            (SlotKind::Destination | SlotKind::Source, _) => {
                self.check_value(mnemonic, slot, operand)
            }
            (SlotKind::Address, Operand::Address(Base::Register(register), _)) => {
                let ty = self[register.variable].ty;
                let is_address =
                    (ty.is_integer() || ty.is_untyped()) && matches!(ty.bits(), 16 | 32 | 64);
                if is_address && self.lanes(*register) == 1 {
                    return Ok(());
                }
                Err(OperandError::AddressType(ty))
            }
            (SlotKind::Address, Operand::Address(..)) | (SlotKind::Label, Operand::Label(_)) => {
                Ok(())
            }
            (SlotKind::Address, Operand::Element(_, index)) => self.check_index(index),
            (SlotKind::Label, &Operand::Symbol(Symbol::Variable(id), _))
                if mnemonic.opcode() == Opcode::Call =>
            {
                match self[id].listed_functions().next() {
                    Some(_) => Ok(()),
                    None => Err(OperandError::NotAFunctionTable(self[id].name.clone())),
                }
            }
            (SlotKind::List, Operand::List(elements)) => {
                elements.iter().try_for_each(|element| match element {
                    Operand::Symbol(Symbol::Variable(id), 0)
                        if self[*id].space == StateSpace::Param =>
                    {
                        Ok(())
                    }
                    Operand::Register(_) | Operand::Immediate(_) | Operand::Sink => Ok(()),
                    _ => Err(OperandError::NotPassable),
                })
            }
            (SlotKind::Address, _) => Err(OperandError::ExpectedAddress),
            (SlotKind::Constant, _) => Err(OperandError::ExpectedConstant),
            (SlotKind::Label, _) => Err(OperandError::ExpectedLabel),
            (SlotKind::List, _) => Err(OperandError::ExpectedList),
        }
    }

    fn check_index(&self, index: &Operand) -> Checked {
        let ty = match *index.innermost() {
            Operand::Register(register) if self.lanes(register) == 1 => {
                Some(self[register.variable].ty)
            }
            Operand::Special(special, _) => Some(special.ty()),
            _ => None,
        };
        match ty.is_some_and(|ty| (ty.is_integer() || ty.is_untyped()) && ty.bits() <= 64) {
            true => Ok(()),
            false => Err(OperandError::InvalidIndex),
        }
    }

    /// Checks a destination or a source: first its number of elements, and then each one's type.
    fn check_value(&self, mnemonic: &Mnemonic, slot: &Slot, operand: &Operand) -> Checked {
        let (ty, lanes) = slot.value_type(mnemonic);
        let slot = &Slot { may_be_wider: slot.takes_wider(mnemonic), ..*slot };
        let found = match operand {
            &Operand::Selected(register, selection) => {
                check_selection(slot, selection)?;
                return self.check_scalar(slot, ty, &Operand::Register(register));
            }
            _ if slot.parts == Some(Parts::Merge) => {
                return Err(OperandError::ExpectedSelector);
            }
            Operand::Pair(pair) if slot.may_be_paired => {
                self.check_scalar(slot, ty, &pair[0])?;
                return self.check_scalar(slot, Type::Pred, &pair[1]);
            }
            Operand::Vector(elements) => elements.len(),
            Operand::Register(register) => self.lanes(*register),
            _ => 1,
        };
        // `mov.b64 d, {a, b}` packs two or four elements, which share the type's width.
        let packed_element = || {
            Type::untyped(ty.bits() / found as u32)
                .filter(|_| slot.may_be_packed && matches!(found, 2 | 4))
        };
        // Old code gives four coordinates to every texture.
        let is_coordinates =
            slot.role == Some(Role::Coordinates) && mnemonic.opcode().family() == Family::Texture;
        let is_padded = is_coordinates && found > lanes && matches!(found, 2 | 4);
        let ty = match (found == lanes || is_padded).then_some(ty).or_else(packed_element) {
            Some(ty) => ty,
            None if lanes == 1 => {
                return Err(OperandError::ExpectedScalar { ty, found });
            }
            None => return Err(OperandError::VectorLength { expected: lanes, found }),
        };
        match operand {
            Operand::Vector(elements) => elements.iter().try_for_each(|element| match element {
                Operand::Register(register) if self.lanes(*register) > 1 => {
                    Err(OperandError::NestedVector)
                }
                Operand::Sink
                    if mnemonic.opcode() == Opcode::St && ty.bits() as usize * lanes == 256 =>
                {
                    Ok(())
                }
                // The index of a layer is an integer among floats.
                Operand::Immediate(Immediate::Integer(_))
                    if is_coordinates && std::ptr::eq(element, &elements[0]) =>
                {
                    Ok(())
                }
                // Within braces, only a register's size counts.
                Operand::Register(register) if self[register.variable].ty.bits() == ty.bits() => {
                    Ok(())
                }
                _ => self.check_scalar(slot, ty, element),
            }),
            _ => self.check_scalar(slot, ty, operand),
        }
    }

    fn check_scalar(&self, slot: &Slot, ty: Type, operand: &Operand) -> Checked {
        let is_integral = ty.is_integer() || ty.is_untyped();
        let found = match operand {
            Operand::Register(register) => {
                let held = self[register.variable].ty;
                if is_compatible(held, ty, slot.may_be_wider) {
                    return Ok(());
                }
                format!("the `.{held}` register `{}`", self.show(operand))
            }
            Operand::Sink if slot.kind == SlotKind::Destination => return Ok(()),
            _ if slot.kind == SlotKind::Destination => {
                return Err(OperandError::NotWritable);
            }
            Operand::Not(_) if ty == Type::Pred => return Ok(()),
            // A sum may have any width.
            Operand::Sum(value, _) if ty != Type::Pred => {
                return self.check_index(value).or_else(|_| self.check_scalar(slot, ty, value));
            }
            Operand::Element(_, index) if is_integral && matches!(ty.bits(), 16 | 32 | 64) => {
                return self.check_index(index);
            }
            Operand::Immediate(value)
                if value.bits(ty).is_some() && ty.half().is_none_or(|half| half == Type::F32) =>
            {
                return Ok(());
            }
            Operand::Symbol(..) if is_integral && matches!(ty.bits(), 16 | 32 | 64) => {
                return Ok(());
            }
            // Old code reads the low half of a special register.
            Operand::Special(special, _)
                if special.ty() == ty || (is_integral && ty.bits() <= special.ty().bits()) =>
            {
                return Ok(());
            }
            Operand::Special(special, _) => {
                format!("the `.{}` register `{}`", special.ty(), self.show(operand))
            }
            Operand::Immediate(Immediate::Integer(_)) => "an integer constant".into(),
            Operand::Immediate(_) => "a floating-point constant".into(),
            Operand::Address(..) => "an address in square brackets".into(),
            Operand::Symbol(..) => format!("the address of `{}`", self.show(operand)),
            _ => format!("`{}`", self.show(operand)),
        };
        Err(OperandError::WrongType { ty, found })
    }
}

fn check_selection(slot: &Slot, Selection { negated, selector }: Selection) -> Checked {
    if negated && !slot.may_be_negated {
        return Err(OperandError::NotNegatable);
    }
    let is_destination = slot.kind == SlotKind::Destination;
    match selector
        .filter(|selector| !slot.parts.is_some_and(|parts| selector.fits(parts, is_destination)))
    {
        Some(selector) => Err(OperandError::InvalidSelector(selector)),
        None => Ok(()),
    }
}

/// Returns whether a register of type `held` can be an operand of type `ty`.
fn is_compatible(held: Type, ty: Type, may_be_wider: bool) -> bool {
    let held_as_bits = held.is_untyped() || (held == Type::F16x2 && ty.is_integer());
    let same_kind = held_as_bits || ty.is_untyped() || (held.is_integer() && ty.is_integer());
    let fits = held.bits() == ty.bits() || (may_be_wider && held.bits() > ty.bits());
    held == ty || (same_kind && fits)
}
