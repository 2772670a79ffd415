//! Whether an instruction's operands fit its form.

use crate::isa::{Parts, Role, Slot, SlotKind};
use crate::{
    Base, Family, Immediate, Instruction, Mnemonic, Module, Opcode, Operand, Register, Selection,
    StateSpace, Symbol, Type,
};

type Checked = Result<(), String>;

impl Module {
    /// Gives the position of the first operand that does not fit, and why.
    pub fn check(&self, instruction: &Instruction) -> Result<(), (usize, String)> {
        let Instruction { mnemonic, operands, .. } = instruction;
        for (at, (slot, operand)) in mnemonic.form.slots.iter().zip(operands).enumerate() {
            self.check_slot(mnemonic, slot, operand).map_err(|message| (at, message))?;
            if let (Some(values), &Operand::Immediate(Immediate::Integer(value))) =
                (slot.values, operand)
                && !values.contains(value)
            {
                return Err((at, format!("expected {values}, found {value}")));
            }
            if let Some(message) = self.restriction(instruction, slot, operand) {
                return Err((at, message.into()));
            }
        }
        if mnemonic.opcode() == Opcode::Call { self.check_call(operands) } else { Ok(()) }
    }

    /// How many elements a register operand has.
    pub fn lanes(&self, register: Register) -> usize {
        if register.component.is_some() { 1 } else { self[register.variable].lanes.into() }
    }

    fn check_call(&self, operands: &[Operand]) -> Result<(), (usize, String)> {
        let callee = match (&operands[1], operands.len()) {
            (Operand::Register(_), 4) => return Ok(()),
            (Operand::Symbol(Symbol::Function(id), 0), 3) if !self[*id].is_kernel => &self[*id],
            _ => {
                return Err((
                    1,
                    "a call needs a device function, or a register and a prototype".into(),
                ));
            }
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
                return Err((
                    at,
                    format!("the number of {noun} of `{}` is {expected}, not {found}", callee.name),
                ));
            }
        }
        Ok(())
    }

    fn check_slot(&self, mnemonic: &Mnemonic, slot: &Slot, operand: &Operand) -> Checked {
        match (slot.kind, operand) {
            (SlotKind::Sink, Operand::Sink) => Ok(()),
            (SlotKind::Sink, _) => Err("this form has no result: write `_`".into()),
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
                Err(format!("an address needs an integer register, not `.{ty}`"))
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
                    None => Err(format!("`{}` is not initialised with functions", self[id].name)),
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
                    _ => {
                        Err("a call passes only registers, constants and `.param` variables".into())
                    }
                })
            }
            (SlotKind::Address, _) => Err("expected an address in square brackets".into()),
            (SlotKind::Constant, _) => Err("expected an integer constant".into()),
            (SlotKind::Label, _) => Err("expected a label".into()),
            (SlotKind::List, _) => Err("expected a list in parentheses".into()),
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
            false => {
                Err("an index is an integer constant, or an integer register plus any constant"
                    .into())
            }
        }
    }

    fn check_value(&self, mnemonic: &Mnemonic, slot: &Slot, operand: &Operand) -> Checked {
        let (ty, lanes) = slot.value_type(mnemonic);
        let slot = &Slot { may_be_wider: slot.takes_wider(mnemonic), ..*slot };
        let found = match operand {
            &Operand::Selected(register, selection) => {
                check_selection(slot, selection)?;
                return self.check_scalar(slot, ty, &Operand::Register(register));
            }
            _ if slot.parts == Some(Parts::Merge) => {
                return Err("expected a register with a selector such as `.b0`".into());
            }
            Operand::Pair(pair) if slot.may_be_paired => {
                self.check_scalar(slot, ty, &pair[0])?;
                return self.check_scalar(slot, Type::Pred, &pair[1]);
            }
            Operand::Vector(elements) => elements.len(),
            Operand::Register(register) => self.lanes(*register),
            _ => 1,
        };
        let part = || {
            Type::untyped(ty.bits() / found as u32)
                .filter(|_| slot.may_be_packed && matches!(found, 2 | 4))
        };
        // Old code gives four coordinates to every texture.
        let is_coordinates =
            slot.role == Some(Role::Coordinates) && mnemonic.opcode().family() == Family::Texture;
        let is_padded = is_coordinates && found > lanes && matches!(found, 2 | 4);
        let ty = match (found == lanes || is_padded).then_some(ty).or_else(part) {
            Some(ty) => ty,
            None if lanes == 1 => {
                return Err(format!("expected one `.{ty}` value, found a vector of {found}"));
            }
            None => return Err(format!("expected a vector of {lanes} elements, found {found}")),
        };
        match operand {
            Operand::Vector(elements) => elements.iter().try_for_each(|element| match element {
                Operand::Register(register) if self.lanes(*register) > 1 => {
                    Err("vectors cannot be nested".into())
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
                if holds(held, ty, slot.may_be_wider) {
                    return Ok(());
                }
                format!("the `.{held}` register `{}`", self.show(operand))
            }
            Operand::Sink if slot.kind == SlotKind::Destination => return Ok(()),
            _ if slot.kind == SlotKind::Destination => {
                return Err("a destination must be a register".into());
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
        Err(format!("expected a `.{ty}` operand, found {found}"))
    }
}

fn check_selection(slot: &Slot, Selection { negated, selector }: Selection) -> Checked {
    if negated && !slot.may_be_negated {
        return Err("this operand cannot be negated".into());
    }
    let is_destination = slot.kind == SlotKind::Destination;
    match selector
        .filter(|selector| !slot.parts.is_some_and(|parts| selector.fits(parts, is_destination)))
    {
        Some(selector) => Err(format!("this operand cannot have the selector `.{selector}`")),
        None => Ok(()),
    }
}

/// Whether a register of type `held` can be an operand of type `ty`.
fn holds(held: Type, ty: Type, may_be_wider: bool) -> bool {
    let held_as_bits = held.is_untyped() || (held == Type::F16x2 && ty.is_integer());
    let same_kind = held_as_bits || ty.is_untyped() || (held.is_integer() && ty.is_integer());
    let fits = held.bits() == ty.bits() || (may_be_wider && held.bits() > ty.bits());
    held == ty || (same_kind && fits)
}
