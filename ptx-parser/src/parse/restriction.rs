//! Rules of single instructions about operands whose types already fit.

use crate::isa::{Family, Modifier, Opcode, Role, Slot, SlotKind};
use crate::{Base, Immediate, Instruction, Module, Operand, Selection, Type};

impl Module {
    /// Returns the error message if the instruction forbids this operand in this slot.
    pub(super) fn restriction(
        &self,
        instruction: &Instruction,
        slot: &Slot,
        operand: &Operand,
    ) -> Option<&'static str> {
        use Opcode::*;
        let mnemonic = &instruction.mnemonic;
        let opcode = instruction.mnemonic.opcode();
        Some(match *operand {
            Operand::Register(_) | Operand::Sink
                if slot.may_be_paired && matches!(opcode, Elect | Lop3) =>
            {
                "expected two results, as in `d|p`"
            }
            Operand::Special(..)
                if opcode != Mov && !(opcode == Cvt && mnemonic.types[0].is_integer()) =>
            {
                "only `mov` and an integer `cvt` can read a special register"
            }
            Operand::Element(..) if slot.kind == SlotKind::Address => {
                return (!matches!(opcode, Ld | Ldu | St))
                    .then_some("expected an address in square brackets");
            }
            Operand::Symbol(_, 0) | Operand::Element(..)
                if !matches!(opcode, Mov | Cvta | Isspacep | Mapa | GetCtaRank | Call) =>
            {
                "this instruction cannot take an address: `mov` it to a register"
            }
            Operand::Sink if slot.kind == SlotKind::Destination && !may_discard(opcode) => {
                "this instruction cannot discard its result"
            }
            Operand::Pair(ref pair) if opcode == Shfl && pair[0] == Operand::Sink => {
                "this instruction cannot discard its result"
            }
            Operand::Address(Base::Absolute, _)
                if mnemonic.has(Modifier::Global) || mnemonic.has(Modifier::Shared) =>
            {
                "only a `.local` address can be a number"
            }
            Operand::Address(base, offset) if slot.role == Some(Role::Handle) => {
                return self.handle_restriction(opcode, base, offset);
            }
            Operand::Immediate(Immediate::Integer(value)) => match (opcode, slot.role) {
                (Alloca, Some(Role::Alignment))
                    if value.count_ones() != 1 || !(1..=1 << 23).contains(&value) =>
                {
                    "an alignment must be a power of two, up to 2^23"
                }
                (CpAsync, Some(Role::SourceSize))
                    if !(0..=instruction.constant(Role::Size)?).contains(&value) =>
                {
                    "the source cannot be larger than the copy"
                }
                (TensorMapReplace, Some(Role::Value))
                    if self.target.architecture < 100
                        && (mnemonic.has(Modifier::ElemType) && value > 12
                            || mnemonic.has(Modifier::SwizzleMode) && value > 3) =>
                {
                    "this value needs `.target sm_100a`"
                }
                (MmaSparse, Some(Role::Metadata)) => "the metadata must be in a register",
                _ => return None,
            },
            Operand::Selected(..) if opcode == Vmad && slot.role == Some(Role::C) => {
                let is_negated = |at| {
                    matches!(
                        instruction.operands[at],
                        Operand::Selected(_, Selection { negated: true, .. })
                    )
                };
                return (is_negated(1) != is_negated(2))
                    .then_some("the product and the addend cannot both be negated");
            }
            _ => return None,
        })
    }

    /// Returns the error message if a texture or surface instruction cannot take this handle.
    fn handle_restriction(&self, opcode: Opcode, base: Base, offset: i64) -> Option<&'static str> {
        let is_texture = matches!(opcode, Opcode::Tex | Opcode::Tld4 | Opcode::Txq);
        let fits = match base {
            Base::Register(register) => self[register.variable].ty.bits() == 64,
            Base::Variable(id) => match self[id].ty {
                Type::SurfRef => !is_texture,
                Type::SamplerRef => opcode == Opcode::Txq,
                ty => {
                    is_texture && (ty == Type::TexRef || self[id].space == crate::StateSpace::Tex)
                }
            },
            Base::Absolute => false,
        };
        let wanted = match is_texture {
            true => "expected a `.texref` or a 64-bit register",
            false => "expected a `.surfref` or a 64-bit register",
        };
        (!fits || offset != 0).then_some(wanted)
    }
}

/// Returns whether the instruction's destination may be the sink, `_`.
fn may_discard(opcode: Opcode) -> bool {
    use Opcode::*;
    match opcode.family() {
        Family::Arithmetic | Family::Video | Family::Logic => opcode == Setp,
        _ => !matches!(
            opcode,
            Cvt | Ld
                | Ldu
                | Shfl
                | MbarrierTestWait
                | MbarrierTryWait
                | MbarrierCheckLayout
                | QueryCancel
        ),
    }
}
