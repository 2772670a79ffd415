//! Conversions of `ue8m0`, the scale of a block of narrow floats, as integer operations.
//!
//! It has the exponent of an `f32`, and no sign or fraction. So 0 stands for 2^-127, and 255 is NaN.

use ptx_parser::Modifier;
use smallvec::smallvec;

use super::function::Decoder;
use super::operand::{Operands, resize};
use crate::compute::{Comparison, Compute, IntegerOp, Rounding, Type, Width};
use crate::encoding::Encoding;
use crate::program::Operand;

const NAN: u32 = 255;

fn number(value: u32) -> Operand {
    Operand::Immediate(value.into())
}

/// The bits of 2^-127, which is subnormal in a format with the exponent of an `f32`.
fn least_scale(encoding: Encoding) -> Operand {
    number(1 << (encoding.fraction_bits - 1))
}

impl Decoder<'_> {
    /// Emits all but the step that gives the result.
    pub fn scale_to_bf16(&mut self, scale: Operand) -> (Compute, Operands) {
        let encoding = Encoding::BF16;
        let exponent = self.resized(scale, Type::U8, Width::B32);
        let shift = number(encoding.fraction_bits);
        let bits = self.integer_value(IntegerOp::Shl, Type::U32, exponent, shift);
        let bits = self.integer_value(IntegerOp::Max, Type::U32, bits, least_scale(encoding));
        let bits = self.if_above(exponent, number(NAN - 1), number(encoding.nan()), bits);
        (resize(Type::U32, Width::B16), smallvec![bits])
    }

    /// Emits all but the step that gives the result. The sign is ignored.
    pub fn scale_of_f32(&mut self, value: Operand, rounding: Rounding) -> (Compute, Operands) {
        let encoding = Encoding::F32;
        let magnitude = self.integer_value(IntegerOp::And, Type::U32, value, number(u32::MAX >> 1));
        let mut bits = magnitude;
        if rounding == Rounding::Up {
            let fraction = number((1 << encoding.fraction_bits) - 1);
            let raised = self.integer_value(IntegerOp::Add, Type::U32, magnitude, fraction);
            bits = self.if_above(magnitude, least_scale(encoding), raised, magnitude);
        }
        let shift = number(encoding.fraction_bits);
        let mut exponent = self.integer_value(IntegerOp::Shr, Type::U32, bits, shift);
        if self.take(Modifier::SatFinite) {
            exponent = self.integer_value(IntegerOp::Min, Type::U32, exponent, number(NAN - 1));
        }
        let infinity = number(encoding.first_non_finite());
        let exponent = self.if_above(magnitude, infinity, number(NAN), exponent);
        (resize(Type::U32, Width::B8), smallvec![exponent])
    }

    fn if_above(&mut self, a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Operand {
        let is_above = self.compare_values(Comparison::Gt, Type::U32, a, b);
        self.value(Compute::Select(Width::B32), &[then, otherwise, is_above])
    }
}
