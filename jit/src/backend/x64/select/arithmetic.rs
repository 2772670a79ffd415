//! Arithmetic on each lane. A scalar float is held as a piece with that value in every lane, so it
//! takes the same code.

use iced_x86::Code::*;
use ptxrun_machine::compute::Rounding;
use smallvec::smallvec;

use super::codes::{self, ByLane};
use super::operands::{Pieces, anywhere, for_lanes};
use crate::backend::values::narrow_factors;
use crate::backend::x64::inst::{Arg, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::{Both, Isa};
use crate::ir::{Float, Lanewise, Op, Ty, Value};

impl Lowering<'_> {
    pub fn lanewise(&mut self, ty: Ty, code: Both, inputs: &[Arg]) -> Reg {
        self.make_as(Role::Maskable(ty), View::Whole, self.isa.code(code), inputs)
    }

    /// Emits a binary operation for each piece. `b` may be one operand for all pieces.
    pub fn binary(&mut self, op: Lanewise, ty: Ty, a: &[Reg], b: &[Arg]) -> Pieces {
        self.binary_by(for_lanes(codes::binary(op), ty), ty, a, b)
    }

    pub fn binary_by(&mut self, code: Both, ty: Ty, a: &[Reg], b: &[Arg]) -> Pieces {
        a.iter()
            .zip(b.iter().cycle())
            .map(|(&a, &b)| self.lanewise(ty, code, &[Arg::Read(a), b]))
            .collect()
    }

    pub fn with_constant(&mut self, op: Lanewise, ty: Ty, a: &[Reg], bits: u64) -> Pieces {
        let constant = self.each_lane(ty, bits);
        self.binary(op, ty, a, &[constant])
    }

    fn unary(&mut self, codes: ByLane, value: Value, immediate: Option<u32>) -> Pieces {
        let ty = self.source[value].ty;
        let piece = |this: &mut Self, piece: Arg| match immediate {
            Some(byte) => this.lanewise(ty, for_lanes(codes, ty), &[piece, Arg::byte(byte)]),
            None => this.lanewise(ty, for_lanes(codes, ty), &[piece]),
        };
        self.sources(value).into_iter().map(|it| piece(self, it)).collect()
    }

    pub fn vector_operation(&mut self, value: Value, op: Lanewise) -> Pieces {
        use Lanewise::*;
        let node = &self.source[value];
        let ty = node.ty;
        let first = node.args[0];
        let second = node.args[node.args.len().min(2) - 1];
        let special = match op {
            Select => Some(self.select(first, second, node.args[2])),
            Shl | Shr { .. } | RotateLeft => Some(self.shift_lanes(op, first, second)),
            LeadingZeros => Some(self.unary(codes::LEADING_ZEROS, first, None)),
            And | Or | Xor => {
                self.fused_logic(op, first, second).or_else(|| self.fused_logic(op, second, first))
            }
            Mul if ty == Ty::I64 => self.widening_product(first, second),
            Div { signed } => Some(self.long_quotient(first, second, signed)),
            Float(op) => self.float_operation(value, op),
            _ => None,
        };
        special.or_else(|| self.conversion(value, op)).unwrap_or_else(|| {
            // The last operand may stay in memory.
            let commutes = matches!(op, Add | Mul | Min { .. } | Max { .. } | And | Or | Xor)
                || matches!(op, Float(self::Float::Add | self::Float::Mul));
            let swaps = commutes
                && self.constants.lanes(second).is_none()
                && (self.constants.lanes(first).is_some() || self.is_in_memory(first));
            let (first, second) = if swaps { (second, first) } else { (first, second) };
            let a = self.pieces(first);
            let b = self.sources(second);
            let piece = |(&a, &b): (&Reg, &Arg)| {
                let result = self.binary(op, ty, &[a], &[b])[0];
                // Of two NaNs the first survives, and the bits of an `f64` one can be seen.
                self.last().commutes = commutes && (ty == Ty::I32 || !matches!(op, Float(_)));
                result
            };
            a.iter().zip(&b).map(piece).collect()
        })
    }

    /// Makes one instruction of `op(inner, other)` and the logic that gives `inner`, if it can.
    fn fused_logic(&mut self, op: Lanewise, inner: Value, other: Value) -> Option<Pieces> {
        if self.isa == Isa::Avx512 {
            return self.three_way_logic(op, inner, other);
        }
        let cleared = self.source.complement(inner).filter(|_| op == Lanewise::And)?;
        let a = self.pieces(cleared);
        let b = self.sources(other);
        Some(self.binary_by(codes::MASK_AND_NOT, self.source[other].ty, &a, &b))
    }

    fn float_operation(&mut self, value: Value, op: Float) -> Option<Pieces> {
        let node = &self.source[value];
        let ty = node.ty;
        let first = node.args[0];
        let sign = 1 << (node.ty.bits() - 1);
        Some(match op {
            Float::Directed(op, rounding) => self.directed(value, op, rounding),
            Float::Fma => self.multiply_add(value),
            Float::Neg | Float::Abs => {
                let (op, bits) = if op == Float::Neg {
                    (Lanewise::Xor, sign)
                } else {
                    (Lanewise::And, sign - 1)
                };
                let pieces = self.pieces(first);
                self.with_constant(op, ty, &pieces, bits)
            }
            // A division costs time for each lane, so a scalar gets the scalar instruction.
            Float::Div | Float::Sqrt if !node.vector => {
                let codes = if op == Float::Div {
                    codes::SCALAR_QUOTIENT
                } else {
                    codes::SCALAR_SQUARE_ROOT
                };
                let inputs = [first, node.args[node.args.len() - 1]]
                    .map(|it| Arg::Read(self.pieces(it)[0].view(View::Xmm)));
                let result = self.vector(View::Xmm, for_lanes(codes, ty), &inputs);
                smallvec![self.spread_first(ty, result)]
            }
            Float::Sqrt => self.unary(codes::SQUARE_ROOT, first, None),
            Float::Round(rounding) => {
                let direction = match rounding {
                    Rounding::NearestEven => 0,
                    Rounding::Down => 1,
                    Rounding::Up => 2,
                    Rounding::Zero => 3,
                };
                self.unary(codes::ROUND, first, Some(direction))
            }
            _ => return None,
        })
    }

    /// Emits a fused multiply-add. It overwrites one operand, so the form is chosen to overwrite
    /// one that is likely to be dead.
    fn multiply_add(&mut self, value: Value) -> Pieces {
        let source = self.source;
        let ty = self.source[value].ty;
        let [(a, negates_a), (b, negates_b), (c, subtracts)] = [0, 1, 2].map(|at| {
            let operand = source[value].args[at];
            self.negated(operand).map_or((operand, false), |positive| (positive, true))
        });
        let is_constant = |value: Value| self.constants.lanes(value).is_some();
        let dies = |value: Value| self.may_absorb(value) && source.unsplat(value) == value;
        let in_memory = |value: Value| is_constant(value) || self.is_in_memory(value);
        let swaps = !in_memory(b) && (in_memory(a) || (dies(b) && !dies(a)));
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let keeps_addend = !dies(c) && source[c].op != Op::Phi && (dies(a) || is_constant(c));
        let code =
            for_lanes(codes::multiply_add(!keeps_addend, negates_a != negates_b, subtracts), ty);
        let operands = if keeps_addend { [a, b, c] } else { [c, a, b] };
        self.ternary(ty, self.isa.code(code), operands, None, !keeps_addend && ty == Ty::I32)
    }

    /// The value that an operand negates, if a multiply-add can do that itself. It leaves the sign of
    /// a NaN alone, as `neg.f64` does.
    fn negated(&self, operand: Value) -> Option<Value> {
        let source = self.source;
        let negation = |value: Value| source.operands(value, Lanewise::Float(Float::Neg));
        let [positive] = negation(operand).or_else(|| {
            let [is_nan, nan, number] = source.operands(operand, Lanewise::Select)?;
            let tested = source.operands(is_nan, Lanewise::Float(Float::Unordered))?;
            negation(number).filter(|&it| it == [nan] && tested == [nan; 2])
        })?;
        self.may_absorb(operand).then_some(positive)
    }

    pub fn ternary(
        &mut self,
        ty: Ty,
        code: iced_x86::Code,
        [a, b, c]: [Value; 3],
        table: Option<u8>,
        commutes: bool,
    ) -> Pieces {
        let a = self.pieces(a);
        let b = self.pieces(b);
        let c = self.sources(c);
        let piece = |at: usize| {
            let result = self.update(Role::Maskable(ty), code, a[at], &[Arg::Read(b[at]), c[at]]);
            self.last().args.extend(table.map(Arg::byte));
            self.last().commutes = commutes;
            result
        };
        (0..a.len()).map(piece).collect()
    }

    fn shift_lanes(&mut self, op: Lanewise, value: Value, amount: Value) -> Pieces {
        let ty = self.source[value].ty;
        let node = &self.source[amount];
        if let Some(amount) = self.source.constant(amount).map(|it| it as u32 % ty.bits()) {
            let codes = codes::shift_by_constant(op);
            if self.isa == Isa::Avx512 {
                return self.unary(codes, value, Some(amount));
            }
            let pieces = self.pieces(value);
            return match op {
                Lanewise::RotateLeft => self.rotate_bytes(ty, &pieces, amount / 8),
                _ => self.binary_by(for_lanes(codes, ty), ty, &pieces, &[Arg::byte(amount)]),
            };
        }
        let mut amounts = self.pieces(amount);
        if node.facts.max >= ty.bits().into() {
            amounts =
                self.with_constant(Lanewise::And, Ty::I32, &amounts, u64::from(ty.bits()) - 1);
        }
        if ty == Ty::I64 {
            amounts = self.widen(codes::extend(false), &amounts, node.vector);
        }
        let pieces = self.pieces(value);
        self.binary(op, ty, &pieces, &anywhere(&amounts))
    }

    /// A 64-bit product whose factors both have 32 bits.
    fn widening_product(&mut self, a: Value, b: Value) -> Option<Pieces> {
        let signed = narrow_factors(self.source, [a, b])?;
        // The instruction reads only the low words, so nothing need clear the others.
        let [a, b] = [a, b].map(|factor| match self.source.with_constant(factor, Lanewise::And) {
            Some((whole, 0xffff_ffff)) if self.source[factor].block == self.block => whole,
            _ => factor,
        });
        let a = self.pieces(a);
        let b = anywhere(&self.pieces(b));
        Some(self.binary_by(codes::widening_product(signed), Ty::I64, &a, &b))
    }

    /// Divides 64-bit lanes one by one, since no vector unit can.
    fn long_quotient(&mut self, a: Value, b: Value, signed: bool) -> Pieces {
        let a = self.pieces(a);
        let b = self.pieces(b);
        let [dividends, divisors] = [self.spill(&a, 0), self.spill(&b, 1)];
        for offset in (0..8 * self.lanes as i32).step_by(8) {
            let [a, b] = [dividends, divisors]
                .map(|it| self.make(View::Quad, Mov_r64_rm64, &[Arg::Memory(it.plus(offset))]));
            let quotient = self.quotient(Ty::I64, a, b, signed);
            self.push(
                Role::Effect,
                Mov_rm64_r64,
                &[Arg::Memory(dividends.plus(offset)), Arg::Read(quotient)],
            );
        }
        let bytes = self.isa.piece_bytes();
        (0..a.len() as i32)
            .map(|at| self.in_register(Ty::I64, Arg::Memory(dividends.plus(at * bytes))))
            .collect()
    }
}
