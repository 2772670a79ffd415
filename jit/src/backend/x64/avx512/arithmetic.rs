//! Logic of three operands, and arithmetic with a rounding mode of its own.

use iced_x86::Code::*;
use iced_x86::RoundingControl;
use ptxrun_machine::compute::Rounding;

use crate::backend::x64::inst::{Arg, Role, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::codes;
use crate::backend::x64::select::operands::{Pieces, for_lanes};
use crate::ir::{Directed, Float, Lanewise, Op, Value};

fn apply_logic(op: Lanewise, a: u8, b: u8) -> u8 {
    match op {
        Lanewise::And => a & b,
        Lanewise::Or => a | b,
        _ => a ^ b,
    }
}

impl Lowering<'_> {
    /// Emits an operation with embedded rounding, which needs all its operands in registers.
    pub fn directed(&mut self, value: Value, op: Directed, rounding: Rounding) -> Pieces {
        let node = &self.source[value];
        let operands: Vec<_> = node.args.iter().map(|&arg| self.pieces(arg)).collect();
        let codes = match op {
            Directed::Add => codes::binary(Lanewise::Float(Float::Add)),
            Directed::Sub => codes::binary(Lanewise::Float(Float::Sub)),
            Directed::Mul => codes::binary(Lanewise::Float(Float::Mul)),
            Directed::Div => codes::binary(Lanewise::Float(Float::Div)),
            Directed::Fma => codes::multiply_add(false, false, false),
            Directed::Sqrt => codes::SQUARE_ROOT,
        };
        let code = for_lanes(codes, node.ty);
        let piece = |at: usize| {
            let inputs: Vec<_> = operands.iter().map(|pieces| Arg::Read(pieces[at])).collect();
            let result = if op == Directed::Fma {
                let code = self.isa.code(code);
                self.update(Role::Maskable(node.ty), code, operands[0][at], &inputs[1..])
            } else {
                self.lanewise(node.ty, code, &inputs)
            };
            self.last().rounding = match rounding {
                Rounding::NearestEven => RoundingControl::RoundToNearest,
                Rounding::Down => RoundingControl::RoundDown,
                Rounding::Up => RoundingControl::RoundUp,
                Rounding::Zero => RoundingControl::RoundTowardZero,
            };
            result
        };
        (0..operands[0].len()).map(piece).collect()
    }

    /// Fuses `op(inner, other)` into one `vpternlog`, if `inner` is bitwise logic too.
    pub fn three_way_logic(&mut self, op: Lanewise, inner: Value, other: Value) -> Option<Pieces> {
        const COLUMNS: [u8; 3] = [0xf0, 0xcc, 0xaa];
        let node = &self.source[inner];
        let Op::Lanewise(first @ (Lanewise::And | Lanewise::Or | Lanewise::Xor)) = node.op else {
            return None;
        };
        // An operation that has absorbed another already would need a fourth operand.
        let is_logic = |&arg: &Value| {
            self.may_absorb(arg)
                && matches!(
                    self.source[arg].op,
                    Op::Lanewise(Lanewise::And | Lanewise::Or | Lanewise::Xor)
                )
        };
        if !self.may_absorb(inner)
            || self.constants.lanes(inner).is_some()
            || node.args.iter().any(is_logic)
        {
            return None;
        }
        let inputs = [node.args[0], node.args[1], other];
        let mut order = [0, 1, 2];
        order.sort_by_key(|&at| {
            (self.constants.lanes(inputs[at]).is_some(), !self.may_absorb(inputs[at]))
        });
        let column = |input: usize| COLUMNS[order.iter().position(|&at| at == input).unwrap_or(0)];
        let table = apply_logic(op, apply_logic(first, column(0), column(1)), column(2));
        let code = by_width(
            node.ty,
            EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8,
            EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8,
        );
        Some(self.ternary(node.ty, code, order.map(|at| inputs[at]), Some(table), false))
    }
}
