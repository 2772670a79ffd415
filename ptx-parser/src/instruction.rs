//! Instructions and their operands.

use smallvec::SmallVec;

use crate::isa::{Form, Modifier, Opcode, Role, Shape};
use crate::{LabelId, Selection, Special, Symbol, Type, VariableId};

/// An instruction whose modifiers and operands fit its form.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub mnemonic: Mnemonic,
    pub operands: Vec<Operand>,
}

impl Instruction {
    /// Where the operand with this name in the table is, if the instruction has it.
    pub fn position(&self, role: Role) -> Option<usize> {
        self.mnemonic.form.slots.iter().position(|slot| slot.role == Some(role))
    }

    pub fn operand(&self, role: Role) -> Option<&Operand> {
        self.position(role).map(|at| &self.operands[at])
    }

    pub fn constant(&self, role: Role) -> Option<i64> {
        match self.operand(role)? {
            &Operand::Immediate(Immediate::Integer(value)) => Some(value),
            _ => None,
        }
    }
}

/// All that precedes the operands, such as `ld.global.v2.f32`.
#[derive(Clone, Debug)]
pub struct Mnemonic {
    pub form: &'static Form,
    /// In the order of the form. The `.unified` that follows a load's address comes last.
    pub modifiers: SmallVec<[Modifier; 8]>,
    pub types: SmallVec<[Type; 4]>,
    pub shape: Option<Shape>,
}

impl Mnemonic {
    pub fn opcode(&self) -> Opcode {
        self.form.opcode
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// How many elements `.v2`, `.v4` or `.v8` gives each value: 1 without them.
    pub fn lanes(&self) -> usize {
        let lanes = self.modifiers.iter().find_map(|modifier| match modifier {
            Modifier::V2 => Some(2),
            Modifier::V4 => Some(4),
            Modifier::V8 => Some(8),
            _ => None,
        });
        lanes.unwrap_or(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub predicate: Register,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub variable: VariableId,
    /// Which of the registers of a `%r<N>` declaration, and 0 otherwise.
    pub index: u32,
    /// 0 to 3 for `.x` to `.w` of a vector register.
    pub component: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    /// `!p`
    Not(Register),
    /// `-a.b1` in a video instruction. It has a selector, a sign or both.
    Selected(Register, Selection),
    Immediate(Immediate),
    /// With its component or number, or 0 if it has neither.
    Special(Special, u8),
    /// The address of a symbol in its own state space, plus a number of bytes.
    Symbol(Symbol, i64),
    /// `[base + offset]`
    Address(Base, i64),
    /// `r+4`: the bits of a register or a special register, plus a number.
    Sum(Box<Operand>, i64),
    /// `array[i]`: the address of an element, by a register, a special register or a sum.
    Element(VariableId, Box<Operand>),
    Label(LabelId),
    /// `_`
    Sink,
    /// `{a, b}`
    Vector(Box<[Operand]>),
    /// `d|p`
    Pair(Box<[Operand; 2]>),
    /// `(a, b)`. A call's operands are its results, its callee, its arguments and, if indirect, a label
    /// or the array of its targets.
    List(Box<[Operand]>),
}

impl Operand {
    /// The register or special register within a sum or an index, or else this operand.
    pub fn innermost(&self) -> &Operand {
        match self {
            Self::Sum(inner, _) | Self::Element(_, inner) => inner.innermost(),
            _ => self,
        }
    }

    pub fn innermost_mut(&mut self) -> &mut Operand {
        match self {
            Self::Sum(inner, _) | Self::Element(_, inner) => inner.innermost_mut(),
            _ => self,
        }
    }

    /// The register that it reads or writes, if it is no vector, pair or list.
    pub fn register(&self) -> Option<Register> {
        match *self.innermost() {
            Self::Register(register)
            | Self::Not(register)
            | Self::Selected(register, _)
            | Self::Address(Base::Register(register), _) => Some(register),
            _ => None,
        }
    }

    /// The function, or the variable outside the registers, that it names.
    pub fn symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Symbol(symbol, _) => Some(symbol),
            Self::Address(Base::Variable(id), _) | Self::Element(id, _) => {
                Some(Symbol::Variable(id))
            }
            _ => None,
        }
    }

    /// The operands within a vector, pair or list, or else this one alone.
    pub fn elements(&self) -> &[Operand] {
        match self {
            Self::Vector(elements) | Self::List(elements) => elements,
            Self::Pair(elements) => &elements[..],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn elements_mut(&mut self) -> &mut [Operand] {
        match self {
            Self::Vector(elements) | Self::List(elements) => elements,
            Self::Pair(elements) => &mut elements[..],
            _ => std::slice::from_mut(self),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Register(Register),
    Variable(VariableId),
    Absolute,
}

/// A constant. Floats are held as their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    Integer(i64),
    F32(u32),
    F64(u64),
}

impl Immediate {
    /// The constant as a value of type `ty`, if it can be one.
    pub fn bits(self, ty: Type) -> Option<u64> {
        match (self, ty) {
            (Self::Integer(value), Type::Pred) => Some(u64::from(value != 0)),
            (Self::Integer(value), _) if !ty.is_float() => {
                Some(value as u64 & u64::MAX >> (64 - ty.bits().min(64)))
            }
            (Self::F32(bits), Type::F32 | Type::B32) => Some(bits.into()),
            (Self::F32(bits), Type::F64) => Some(f64::from(f32::from_bits(bits)).to_bits()),
            (Self::F64(bits), Type::F64 | Type::B64) => Some(bits),
            (Self::F64(bits), Type::F32) => Some((f64::from_bits(bits) as f32).to_bits().into()),
            _ => None,
        }
    }
}
