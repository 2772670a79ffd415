//! Comparison and selection.

use ptx_parser::{self as ptx, Modifier as M};
use smallvec::smallvec;

use super::function::{Decoded, Decoder};
use super::operand::{NOT, Operands, machine_type, width};
use crate::compute::{Comparison, Compute, IntegerOp, Type, Width};
use crate::program::Operand;

#[rustfmt::skip]
const COMPARISONS: [(M, Comparison); 18] = {
    use Comparison::*;
    [
        (M::Eq, Eq), (M::Ne, Ne), (M::Lt, Lt), (M::Le, Le), (M::Gt, Gt), (M::Ge, Ge),
        (M::Lo, Lt), (M::Ls, Le), (M::Hi, Gt), (M::Hs, Ge),
        (M::Equ, Equ), (M::Neu, Neu), (M::Ltu, Ltu), (M::Leu, Leu), (M::Gtu, Gtu), (M::Geu, Geu),
        (M::Num, Num), (M::Nan, Nan),
    ]
};

impl Decoder<'_> {
    /// The logic that joins a result to a further predicate.
    pub fn combination(&mut self) -> Option<Compute> {
        let op = self.take_one(&[
            (M::And, IntegerOp::And),
            (M::Or, IntegerOp::Or),
            (M::Xor, IntegerOp::Xor),
        ])?;
        Some(Compute::Integer(op, Type::Pred))
    }

    pub fn compare_with_zero(
        &mut self,
        comparison: Comparison,
        ty: Type,
        value: Operand,
    ) -> Operand {
        let flush = self.take(M::Ftz);
        self.value(Compute::Compare { comparison, ty, flush }, &[value, Operand::Immediate(0)])
    }

    pub fn comparison(&mut self) -> Decoded<Comparison> {
        self.choose(&COMPARISONS)
    }

    /// `set` and `setp`.
    pub fn set(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let types = &instruction.mnemonic.types;
        let results = instruction.operands[0].elements();
        let source = types[types.len() - 1];
        let ty = machine_type(source.half().unwrap_or(source));
        let compare =
            Compute::Compare { comparison: self.comparison()?, ty, flush: self.take(M::Ftz) };
        let sources = self.sources(instruction)?;
        let combination = self.combination();
        let is_setp = instruction.mnemonic.opcode() == ptx::Opcode::Setp;
        let low = [sources[0], sources[1]].map(|value| self.half_of(value, source, 0));
        if is_setp && results.len() == 1 && combination.is_none() {
            return self.write(&results[0], compare, &low);
        }

        let mut truths: Operands = smallvec![self.value(compare, &low)];
        if source.half().is_some() {
            let high = [sources[0], sources[1]].map(|value| self.half_of(value, source, 1));
            truths.push(self.value(compare, &high));
        } else if results.len() == 2 {
            truths.push(self.value(NOT, &truths));
        }
        if let Some(combine) = combination {
            if is_setp && results.len() == 1 {
                return self.write(&results[0], combine, &[truths[0], sources[2]]);
            }
            truths =
                truths.iter().map(|&truth| self.value(combine, &[truth, sources[2]])).collect();
        }
        if is_setp {
            let mut pairs = results.iter().zip(truths);
            return pairs.try_for_each(|(result, truth)| {
                self.write(result, Compute::Move(Width::Pred), &[truth])
            });
        }

        let part = if truths.len() == 2 { Width::B16 } else { width(types[0]) };
        let one = match types[0].half().unwrap_or(types[0]) {
            ptx::Type::F16 => half::f16::ONE.to_bits().into(),
            ptx::Type::Bf16 => half::bf16::ONE.to_bits().into(),
            ptx::Type::F32 => 1f32.to_bits().into(),
            _ => part.mask(),
        };
        let choices = |truth| [Operand::Immediate(one), Operand::Immediate(0), truth];
        let [low, high] = truths[..] else {
            return self.write(&results[0], Compute::Select(part), &choices(truths[0]));
        };
        let halves = [low, high].map(|truth| self.value(Compute::Select(part), &choices(truth)));
        self.write(&results[0], Compute::Pack(part), &halves)
    }

    /// `selp` and `slct`.
    pub fn select(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let mut sources = self.sources(instruction)?;
        if let Some(&ty) = instruction.mnemonic.types.get(1) {
            sources[2] = self.compare_with_zero(Comparison::Ge, machine_type(ty), sources[2]);
        }
        self.write(
            &instruction.operands[0],
            Compute::Select(width(instruction.mnemonic.types[0])),
            &sources,
        )
    }
}
