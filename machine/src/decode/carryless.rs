//! Decodes `clmad` to ordinary products, so that it becomes vector code.

use ptx_parser::{self as ptx, Modifier as M};

use super::function::{Decoded, Decoder};
use crate::compute::{Compute, IntegerOp, Type};
use crate::program::Operand;

const EVERY_FOURTH_BIT: u64 = 0x1111_1111_1111_1111;

impl Decoder<'_> {
    pub fn clmad(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let sources = self.sources(instruction)?;
        let product = if self.choose(&[(M::Lo, false), (M::Hi, true)])? {
            // Reversed factors give the reversed product, which has 127 bits.
            let reverse = Compute::Integer(IntegerOp::Brev, Type::U64);
            let factors = [sources[0], sources[1]].map(|factor| self.value(reverse, &[factor]));
            let reversed = self.low_carryless_product(factors);
            let from_bit_63 = self.value(reverse, &[reversed]);
            self.integer_value(IntegerOp::Shr, Type::U64, from_bit_63, Operand::Immediate(1))
        } else {
            self.low_carryless_product([sources[0], sources[1]])
        };
        self.write(
            &instruction.operands[0],
            Compute::Integer(IntegerOp::Xor, Type::U64),
            &[product, sources[2]],
        )
    }

    /// Emits the low half of a carry-less product. Each partial product takes every fourth bit of
    /// each factor, so its carries stay in the three bits between.
    fn low_carryless_product(&mut self, factors: [Operand; 2]) -> Operand {
        let mut apply = |op, a, b| self.integer_value(op, Type::U64, a, b);
        let masks = [0, 1, 2, 3].map(|phase| Operand::Immediate(EVERY_FOURTH_BIT << phase));
        let [a, b] = factors.map(|factor| masks.map(|mask| apply(IntegerOp::And, factor, mask)));
        (0..4).fold(Operand::Immediate(0), |product, phase| {
            let sum = (0..4).fold(Operand::Immediate(0), |sum, at| {
                let term = apply(IntegerOp::MulLo, a[at], b[(4 + phase - at) % 4]);
                apply(IntegerOp::Xor, sum, term)
            });
            let bits = apply(IntegerOp::And, sum, masks[phase]);
            apply(IntegerOp::Or, product, bits)
        })
    }
}
