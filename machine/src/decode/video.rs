//! Video instructions, as integer operations on parts that are extended until no result overflows.

use ptx_parser::{self as ptx, Modifier as M, Opcode, Selection};

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::operand::{Operands, integer};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::Operand;

/// A bound for intermediate values that is far beyond any 32-bit result, and far from overflowing.
const HUGE: i64 = 1 << 62;

/// Some bits of a word.
#[derive(Clone, Copy)]
struct Part {
    bits: u8,
    index: u8,
}

impl Part {
    const WORD: Self = Self { bits: 32, index: 0 };

    /// The part that an operand of a scalar instruction names.
    fn of(operand: &ptx::Operand) -> Self {
        let selector = selection(operand).selector;
        selector
            .map_or(Self::WORD, |selector| Self { bits: selector.bits, index: selector.parts()[0] })
    }

    fn field(self) -> [Operand; 2] {
        [self.bits * self.index, self.bits].map(|number| Operand::Immediate(number.into()))
    }
}

fn selection(operand: &ptx::Operand) -> Selection {
    match *operand {
        ptx::Operand::Selected(_, selection) => selection,
        _ => Selection { negated: false, selector: None },
    }
}

fn unselected(operand: &ptx::Operand) -> ptx::Operand {
    match *operand {
        ptx::Operand::Selected(register, _) => ptx::Operand::Register(register),
        _ => operand.clone(),
    }
}

/// One instruction that is being decoded.
struct Video<'a, 'b> {
    decoder: &'a mut Decoder<'b>,
    opcode: Opcode,
    operands: &'a [ptx::Operand],
    /// The whole registers `a`, `b` and `c`.
    words: Operands,
    /// Whether the result, `a` and `b` are signed.
    signed: [bool; 3],
    /// The signed type of intermediate values.
    ty: Type,
}

impl Decoder<'_> {
    pub fn video(&mut self, instruction: &ptx::Instruction) -> Decoded {
        use Opcode::*;
        let opcode = instruction.mnemonic.opcode();
        let operands = &instruction.operands[..];
        let words =
            operands[1..].iter().map(|operand| self.source(&unselected(operand), ptx::Type::B32));
        let words = words.collect::<Decoded<_>>()?;
        // A comparison names no type for its result, which is unsigned.
        let from_end =
            |at| instruction.mnemonic.types.iter().nth_back(at).is_some_and(|ty| ty.is_signed());
        let lanes = match opcode {
            Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => 2,
            Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => 4,
            _ => 1,
        };
        let ty = if lanes == 1 { Type::S64 } else { Type::S32 };
        let mut video =
            Video { decoder: self, opcode, operands, words, signed: [2, 1, 0].map(from_end), ty };
        let result = if lanes == 1 { video.scalar()? } else { video.packed(lanes)? };
        self.write(&unselected(&operands[0]), Compute::Move(Width::B32), &[result])
    }
}

impl Video<'_, '_> {
    fn scalar(&mut self) -> Decoded<Operand> {
        let [a, b] = [1, 2].map(|at| {
            self.extract(self.words[at - 1], Part::of(&self.operands[at]), self.signed[at])
        });
        if self.opcode == Opcode::Vmad {
            let result = self.multiply_add(a, b);
            return Ok(self.low_word(result));
        }
        let part = Part::of(&self.operands[0]);
        let result = self.primary(a, b)?;
        let mut result = self.saturate(result, part.bits, self.signed[0]);
        let secondary =
            [(M::Add, IntegerOp::Add), (M::Min, IntegerOp::Min), (M::Max, IntegerOp::Max)];
        if let Some(op) = self.decoder.take_one(&secondary) {
            let c = self.extract(self.words[2], Part::WORD, self.signed[0]);
            result = self.apply(op, &[result, c]);
        }
        let result = self.low_word(result);
        Ok(if part.bits < 32 { self.insert(result, self.words[2], part) } else { result })
    }

    fn packed(&mut self, lanes: u8) -> Decoded<Operand> {
        let [mask, a_parts, b_parts] = [0, 1, 2].map(|at| selection(&self.operands[at]).selector);
        let bits = 32 / lanes;
        let mut word = self.words[2];
        for lane in (0..lanes).filter(|lane| mask.is_none_or(|mask| mask.parts().contains(lane))) {
            let [a, b] = [(0, a_parts), (1, b_parts)].map(|(own, parts)| {
                // The parts of `b` are numbered after those of `a`.
                let number =
                    parts.map_or(own * lanes + lane, |parts| parts.parts()[usize::from(lane)]);
                let source = self.words[usize::from(number / lanes)];
                let part = Part { bits, index: number % lanes };
                self.extract(source, part, self.signed[1 + usize::from(own)])
            });
            let result = self.primary(a, b)?;
            let result = self.saturate(result, bits, self.signed[0]);
            word = match self.decoder.take(M::Add) {
                true => self.apply(IntegerOp::Add, &[word, result]),
                false => self.insert(result, word, Part { bits, index: lane }),
            };
        }
        Ok(word)
    }

    fn primary(&mut self, a: Operand, b: Operand) -> Decoded<Operand> {
        use Opcode::*;
        Ok(match self.opcode {
            Vadd | Vadd2 | Vadd4 => self.apply(IntegerOp::Add, &[a, b]),
            Vsub | Vsub2 | Vsub4 => self.apply(IntegerOp::Sub, &[a, b]),
            Vmin | Vmin2 | Vmin4 => self.apply(IntegerOp::Min, &[a, b]),
            Vmax | Vmax2 | Vmax4 => self.apply(IntegerOp::Max, &[a, b]),
            Vabsdiff | Vabsdiff2 | Vabsdiff4 => self.apply(IntegerOp::Sad, &[a, b, self.number(0)]),
            Vavrg2 | Vavrg4 => {
                // A tie goes away from zero.
                let sum = self.apply(IntegerOp::Add, &[a, b]);
                let bias = self.choose(
                    Comparison::Ge,
                    [sum, self.number(0)],
                    [self.number(1), self.number(0)],
                );
                let biased = self.apply(IntegerOp::Add, &[sum, bias]);
                self.apply(IntegerOp::Shr, &[biased, self.number(1)])
            }
            Vset | Vset2 | Vset4 => {
                let comparison = self.decoder.comparison()?;
                self.choose(comparison, [a, b], [self.number(1), self.number(0)])
            }
            Vshl | Vshr => self.shift(a, b)?,
            _ => return Err(Refusal::UnsupportedForm),
        })
    }

    fn shift(&mut self, value: Operand, amount: Operand) -> Decoded<Operand> {
        let (op, limit) = self
            .decoder
            .choose(&[(M::Clamp, (IntegerOp::Min, 32)), (M::Wrap, (IntegerOp::And, 31))])?;
        let amount = self.apply(op, &[amount, self.number(limit)]);
        let amount = self.low_word(amount);
        if self.opcode == Opcode::Vshr {
            return Ok(self.apply(IntegerOp::Shr, &[value, amount]));
        }
        let shifted = self.apply(IntegerOp::Shl, &[value, amount]);
        Ok(match self.signed[1] {
            true => shifted,
            // Only a shift by 32 reaches the sign, and it leaves the low word empty, like `HUGE`.
            false => {
                self.choose(Comparison::Lt, [shifted, self.number(0)], [self.number(HUGE), shifted])
            }
        })
    }

    fn multiply_add(&mut self, a: Operand, b: Operand) -> Operand {
        let [minus_a, minus_b, minus_c] = [1, 2, 3].map(|at| selection(&self.operands[at]).negated);
        let signed_factor = self.signed[1] || self.signed[2];
        let minus_product = minus_a != minus_b;
        let signed = signed_factor || minus_product || minus_c;
        let mut product = self.apply(IntegerOp::MulLo, &[a, b]);
        if self.decoder.take(M::Sat) && !signed_factor {
            // An unsigned product can fill all 64 bits, but beyond `HUGE` it saturates all the
            // same.
            let operands = [product, self.number(HUGE)];
            product = self.decoder.value(Compute::Integer(IntegerOp::Min, Type::U64), &operands);
        }
        let c = self.extract(self.words[2], Part::WORD, signed);
        let mut sum = match (minus_product, minus_c) {
            (true, _) => self.apply(IntegerOp::Sub, &[c, product]),
            (_, true) => self.apply(IntegerOp::Sub, &[product, c]),
            _ => self.apply(IntegerOp::Add, &[product, c]),
        };
        if self.decoder.take(M::PlusOne) {
            sum = self.apply(IntegerOp::Add, &[sum, self.number(1)]);
        }
        if let Some(amount) = self.decoder.take_one(&[(M::Shr7, 7), (M::Shr15, 15)]) {
            sum = self.apply(IntegerOp::Shr, &[sum, self.number(amount)]);
        }
        self.saturate(sum, 32, signed)
    }

    /// Applies `.sat`, if the instruction has it.
    fn saturate(&mut self, value: Operand, bits: u8, signed: bool) -> Operand {
        if !self.decoder.take(M::Sat) {
            return value;
        }
        let least = -i64::from(signed) << (bits - 1);
        let raised = self.apply(IntegerOp::Max, &[value, self.number(least)]);
        self.apply(IntegerOp::Min, &[raised, self.number(least + (1 << bits) - 1)])
    }

    fn extract(&mut self, mut word: Operand, part: Part, signed: bool) -> Operand {
        let ty = integer(Width::B32, signed);
        let [start, length] = part.field();
        if part.bits < 32 {
            word = self.decoder.value(Compute::Integer(IntegerOp::Bfe, ty), &[word, start, length]);
        }
        self.decoder.resized(word, ty, self.ty.width())
    }

    fn insert(&mut self, value: Operand, word: Operand, part: Part) -> Operand {
        let [start, length] = part.field();
        self.decoder
            .value(Compute::Integer(IntegerOp::Bfi, Type::U32), &[value, word, start, length])
    }

    fn low_word(&mut self, value: Operand) -> Operand {
        self.decoder.resized(value, self.ty, Width::B32)
    }

    fn choose(
        &mut self,
        comparison: Comparison,
        compared: [Operand; 2],
        [yes, no]: [Operand; 2],
    ) -> Operand {
        let holds = self
            .decoder
            .value(Compute::Compare { comparison, ty: self.ty, flush: false }, &compared);
        self.decoder.value(Compute::Select(self.ty.width()), &[yes, no, holds])
    }

    fn apply(&mut self, op: IntegerOp, operands: &[Operand]) -> Operand {
        self.decoder.value(Compute::Integer(op, self.ty), operands)
    }

    fn number(&self, value: i64) -> Operand {
        Operand::Immediate(value as u64 & self.ty.width().mask())
    }
}
