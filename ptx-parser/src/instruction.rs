//! Instructions and their operands.

use smallvec::SmallVec;

use crate::isa::{Form, Modifier, Opcode, Role, Shape};
use crate::{LabelId, Selection, Special, Symbol, Type, VariableId};

/// An instruction whose modifiers and operands fit its form.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub mnemonic: Mnemonic,
    /// One operand for each slot of the mnemonic's form, in the same order.
    pub operands: Vec<Operand>,
}

impl Instruction {
    /// Returns the index of the operand that has this role, if the form has one.
    pub fn position(&self, role: Role) -> Option<usize> {
        self.mnemonic.form.slots.iter().position(|slot| slot.role == Some(role))
    }

    /// Returns the operand that has this role, if the form has one.
    pub fn operand(&self, role: Role) -> Option<&Operand> {
        self.position(role).map(|at| &self.operands[at])
    }

    /// Returns the value of the operand that has this role, if it is an integer constant.
    pub fn constant(&self, role: Role) -> Option<i64> {
        match self.operand(role)? {
            &Operand::Immediate(Immediate::Integer(value)) => Some(value),
            _ => None,
        }
    }
}

/// An instruction's name with its suffixes, such as `ld.global.v2.f32`, matched to a form.
#[derive(Clone, Debug)]
pub struct Mnemonic {
    pub form: &'static Form,
    /// The modifiers in the order of the form, whatever order the text had. The `.unified` that
    /// follows a load's address comes last.
    pub modifiers: SmallVec<[Modifier; 8]>,
    /// The types in the order in which they are written: `[F32, S32]` for `cvt.rn.f32.s32`.
    pub types: SmallVec<[Type; 4]>,
    /// The shape of a matrix instruction.
    pub shape: Option<Shape>,
}

impl Mnemonic {
    pub fn opcode(&self) -> Opcode {
        self.form.opcode
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// Returns the vector length that `.v2`, `.v4` or `.v8` gives, or 1 for a scalar instruction.
    /// These lanes are a vector's elements, and not a warp's threads.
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

/// The `@p` or `@!p` that makes an instruction conditional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub predicate: Register,
    pub negated: bool,
}

/// A use of a register, or of one component of a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// The `.reg` declaration.
    pub variable: VariableId,
    /// The register's number within a `%r<N>` declaration, or 0 for any other declaration.
    pub index: u32,
    /// The component of a vector register, from 0 for `.x` to 3 for `.w`.
    pub component: Option<u8>,
}

/// An operand, with its names resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    /// A negated predicate: `!p`.
    Not(Register),
    /// A video instruction's register with a selector, a minus sign or both: `-a.b1`.
    Selected(Register, Selection),
    Immediate(Immediate),
    /// A special register with its component (1 for `%tid.y`) or its number (3 for `%envreg3`).
    /// That is 0 for a register that has neither.
    Special(Special, u8),
    /// The address of a symbol in its own state space, plus a number of bytes.
    Symbol(Symbol, i64),
    /// A memory operand, with its offset in bytes: `[base + offset]`.
    Address(Base, i64),
    /// The bits of a register or a special register, plus a number: `r+4`.
    Sum(Box<Operand>, i64),
    /// The address of an array's element: `array[i]`. The index is a register, a special register
    /// or a sum, since the parser folds a constant index into an offset.
    Element(VariableId, Box<Operand>),
    Label(LabelId),
    /// A result that is discarded: `_`.
    Sink,
    /// A vector of two or more elements: `{a, b}`. The parser reads `{a}` as `a`.
    Vector(Box<[Operand]>),
    /// A destination together with a predicate destination: `d|p`.
    Pair(Box<[Operand; 2]>),
    /// A call's results or arguments: `(a, b)`.
    ///
    /// A call's operands are always its results, its callee and its arguments. An indirect call has
    /// a fourth, which is a label or the array of its targets.
    List(Box<[Operand]>),
}

impl Operand {
    /// Returns the register or special register within a sum or an index, or else this operand.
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

    /// Returns the register that the operand reads or writes. A vector, pair or list gives `None`:
    /// ask each of its [`elements`](Self::elements).
    pub fn register(&self) -> Option<Register> {
        match *self.innermost() {
            Self::Register(register)
            | Self::Not(register)
            | Self::Selected(register, _)
            | Self::Address(Base::Register(register), _) => Some(register),
            _ => None,
        }
    }

    /// Returns the function or variable that the operand names, unless that is a register.
    pub fn symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Symbol(symbol, _) => Some(symbol),
            Self::Address(Base::Variable(id), _) | Self::Element(id, _) => {
                Some(Symbol::Variable(id))
            }
            _ => None,
        }
    }

    /// Returns the operands within a vector, pair or list, or else this operand alone.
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

/// What the offset of an [`Operand::Address`] is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Register(Register),
    Variable(VariableId),
    /// There is no base, so the offset is the address.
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
    /// Converts the constant to type `ty` and returns its bits, or `None` if PTX does not allow
    /// that conversion. An integer is truncated, and a float is rounded to nearest.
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
