//! Operations on each lane, and the same on scalars.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, Type, types};
use ptxrun_machine::compute::Rounding;
use smallvec::SmallVec;

use super::lower::Lowering;
use super::pieces::{Pieces, scalar_type};
use crate::ir::{Float, Lanewise, Ty, Value};

impl Lowering<'_> {
    pub fn lanewise(&mut self, value: Value, op: Lanewise) -> Pieces {
        let node = &self.source[value];
        self.special_form(value, op).unwrap_or_else(|| {
            let reads_floats =
                matches!(op, Lanewise::Float(op) if !matches!(op, Float::FromInteger { .. }));
            let operands: SmallVec<[Pieces; 3]> = node
                .args
                .iter()
                .map(|&arg| self.parts(arg, self.type_as(arg, reads_floats)))
                .collect();
            let result = scalar_type(
                node.ty,
                matches!(op, Lanewise::Float(op) if !matches!(op, Float::ToInteger { .. })),
            );
            if node.vector && !self.has_vector_form(value, op) {
                return self.assemble(self.type_as(value, result.is_float()), |this, lane| {
                    let scalars: Pieces =
                        operands.iter().map(|pieces| this.extract(pieces, lane)).collect();
                    this.operation(op, result, &scalars)
                });
            }
            let result = if node.vector { self.type_as(value, result.is_float()) } else { result };
            let piece = |at: usize| {
                let operands: Pieces =
                    operands.iter().map(|pieces| pieces[at % pieces.len()]).collect();
                self.operation(op, result, &operands)
            };
            let pieces: Pieces = (0..operands[0].len()).map(piece).collect();
            // A comparison of 64-bit lanes gives a mask that is twice too wide.
            if pieces.len() > self.piece_count(value) {
                self.narrow(&pieces, false, types::I32X4)
            } else {
                pieces
            }
        })
    }

    fn has_vector_form(&self, value: Value, op: Lanewise) -> bool {
        use Lanewise::*;
        let node = &self.source[value];
        let all_words = node.ty == Ty::I32 && self.source[node.args[0]].ty == Ty::I32;
        match op {
            Shl | Shr { .. } | RotateLeft => !self.source[node.args[1]].vector || all_words,
            MulHigh { .. } | Div { .. } | CountOnes => all_words,
            Float(self::Float::FromInteger { .. } | self::Float::ToInteger { .. }) => all_words,
            LeadingZeros | TrailingZeros | ReverseBits => false,
            _ => true,
        }
    }

    /// Lowers the operations that change the number of pieces, or whose operands allow better code.
    fn special_form(&mut self, value: Value, op: Lanewise) -> Option<Pieces> {
        let source = self.source;
        let node = &self.source[value];
        let pairs = |this: &mut Self, a: Value, b: Value| {
            this.integers(a).into_iter().zip(this.integers(b))
        };
        match (op, &node.args[..]) {
            (Lanewise::Select, &[condition, yes, no]) => {
                Some(self.select(value, condition, yes, no))
            }
            (Lanewise::Bounded { .. }, &[operand]) => Some(self.natural(operand)),
            (Lanewise::And, &[a, b]) if node.vector => {
                let (kept, cleared) = source
                    .complement(b)
                    .map(|b| (a, b))
                    .or(source.complement(a).map(|a| (b, a)))?;
                Some(
                    pairs(self, kept, cleared)
                        .map(|(a, b)| self.cursor.ins().band_not(a, b))
                        .collect(),
                )
            }
            (Lanewise::Mul, &[a, b]) if node.vector && node.ty == Ty::I64 => {
                self.widening_product(a, b)
            }
            _ if node.vector => self.conversion(value, op),
            _ => None,
        }
    }

    fn select(&mut self, value: Value, condition: Value, yes: Value, no: Value) -> Pieces {
        if !self.source[value].vector {
            let ty = self.type_of(value);
            let condition = self.scalar(condition, types::I8);
            let yes = self.scalar(yes, ty);
            let no = self.scalar(no, ty);
            return [self.cursor.ins().select(condition, yes, no)][..].into();
        }
        if let Some(lanes) = self.constants.lanes(condition) {
            let ty = self.type_of(value);
            let words = usize::from(self.source[value].ty.bytes()) / 4;
            let options = [self.parts(no, ty), self.parts(yes, ty)];
            let word = |at: usize| (options[lanes[at / words] as usize][at / 4], at as u8 % 4);
            return (0..options[0].len())
                .map(|it| self.pick(std::array::from_fn(|at| word(4 * it + at)), ty))
                .collect();
        }
        let masks = self.mask_for(condition, self.source[value].ty);
        let ty = self.source[value].ty;
        match [yes, no].map(|option| self.source.constant(option)) {
            [Some(ones), Some(0)] if ones == ty.mask() => masks,
            [_, Some(0)] => masks
                .into_iter()
                .zip(self.integers(yes))
                .map(|(m, x)| self.cursor.ins().band(m, x))
                .collect(),
            [Some(0), _] => masks
                .into_iter()
                .zip(self.integers(no))
                .map(|(m, x)| self.cursor.ins().band_not(x, m))
                .collect(),
            _ => {
                let options = self.integers(yes).into_iter().zip(self.integers(no));
                masks
                    .into_iter()
                    .zip(options)
                    .map(|(mask, (yes, no))| self.cursor.ins().blendv(mask, yes, no))
                    .collect()
            }
        }
    }

    /// A mask with lanes as wide as those of `ty`.
    pub fn mask_for(&mut self, mask: Value, ty: Ty) -> Pieces {
        let words = self.integers(mask);
        if ty == Ty::I64 { self.interleave(&words, &words, types::I64X2) } else { words }
    }

    /// One operation on scalars or on single pieces.
    fn operation(&mut self, op: Lanewise, result: Type, operands: &[clif::Value]) -> clif::Value {
        use Lanewise::*;
        let a = operands[0];
        let b = operands[operands.len() - 1];
        let vector = result.is_vector();
        let per_lane = self.value_type(b).is_vector();
        match op {
            Float(op) => return self.float_operation(op, result, operands),
            MulHigh { signed } if vector => return self.high_product(a, b, signed),

            Div { signed } => {
                let one = self.constant(result, 1);
                let shifted = self.cursor.ins().iadd_imm_s(b, i64::from(signed));
                let traps = self.cursor.ins().icmp_imm_u(
                    IntCC::UnsignedLessThanOrEqual,
                    shifted,
                    i64::from(signed),
                );
                let divisor = self.cursor.ins().select(traps, one, b);
                return if signed {
                    self.cursor.ins().sdiv(a, divisor)
                } else {
                    self.cursor.ins().udiv(a, divisor)
                };
            }
            CountOnes if vector => return self.count_ones(a),
            Shl | Shr { .. } if per_lane => return self.shift_each_lane(op, a, b),
            RotateLeft if vector => {
                let opposite = self.negate_amount(b);
                let halves = [
                    self.operation(Shl, result, &[a, b]),
                    self.operation(Shr { signed: false }, result, &[a, opposite]),
                ];
                return self.cursor.ins().bor(halves[0], halves[1]);
            }
            Min { signed } | Max { signed } if result == types::I64X2 => {
                let less = self.operation(Less { signed }, result, &[a, b]);
                let (yes, no) = if matches!(op, Min { .. }) { (a, b) } else { (b, a) };
                return self.cursor.ins().blendv(less, yes, no);
            }
            High => {
                let shifted = self.cursor.ins().ushr_imm_u(a, 32);
                return self.cursor.ins().ireduce(result, shifted);
            }
            Join => {
                let [low, high] = [a, b].map(|word| self.cursor.ins().uextend(result, word));
                let high = self.cursor.ins().ishl_imm_u(high, 32);
                return self.cursor.ins().bor(low, high);
            }
            _ => {}
        }
        let ins = self.cursor.ins();
        match op {
            Add => ins.iadd(a, b),
            Sub => ins.isub(a, b),
            Mul => ins.imul(a, b),
            MulHigh { signed: true } => ins.smulhi(a, b),
            MulHigh { signed: false } => ins.umulhi(a, b),
            Min { signed: true } => ins.smin(a, b),
            Min { signed: false } => ins.umin(a, b),
            Max { signed: true } => ins.smax(a, b),
            Max { signed: false } => ins.umax(a, b),
            And => ins.band(a, b),
            Or => ins.bor(a, b),
            Xor => ins.bxor(a, b),
            Shl => ins.ishl(a, b),
            Shr { signed: true } => ins.sshr(a, b),
            Shr { signed: false } => ins.ushr(a, b),
            RotateLeft => ins.rotl(a, b),
            CountOnes => ins.popcnt(a),
            LeadingZeros => ins.clz(a),
            TrailingZeros => ins.ctz(a),
            ReverseBits => ins.bitrev(a),
            Equal => ins.icmp(IntCC::Equal, a, b),
            Less { signed: true } => ins.icmp(IntCC::SignedLessThan, a, b),
            Less { signed: false } => ins.icmp(IntCC::UnsignedLessThan, a, b),
            Extend { signed: true } => ins.sextend(result, a),
            Extend { signed: false } => ins.uextend(result, a),
            Low => ins.ireduce(result, a),
            Select | Div { .. } | Bounded { .. } | Float(_) | High | Join => {
                unreachable!("{op:?} is lowered above")
            }
        }
    }

    /// Lowers one float operation on scalars or on single pieces.
    fn float_operation(
        &mut self,
        op: Float,
        result: Type,
        operands: &[clif::Value],
    ) -> clif::Value {
        let a = operands[0];
        let b = operands[operands.len().min(2) - 1];
        if let Float::Lesser | Float::Greater = op {
            // This is the form that Cranelift turns into x86's one-sided minimum and maximum.
            let (low, high) = if op == Float::Lesser { (a, b) } else { (b, a) };
            let wins = self.cursor.ins().fcmp(FloatCC::LessThan, low, high);
            if !result.is_vector() {
                return self.cursor.ins().select(wins, a, b);
            }
            let wins = self.cast(wins, result);
            return self.cursor.ins().bitselect(wins, a, b);
        }
        let ins = self.cursor.ins();
        match op {
            Float::Add => ins.fadd(a, b),
            Float::Sub => ins.fsub(a, b),
            Float::Mul => ins.fmul(a, b),
            Float::Div => ins.fdiv(a, b),
            Float::Fma => ins.fma(a, b, operands[2]),
            Float::Sqrt => ins.sqrt(a),
            Float::Neg => ins.fneg(a),
            Float::Abs => ins.fabs(a),
            Float::Round(Rounding::NearestEven) => ins.nearest(a),
            Float::Round(Rounding::Zero) => ins.trunc(a),
            Float::Round(Rounding::Down) => ins.floor(a),
            Float::Round(Rounding::Up) => ins.ceil(a),
            Float::Equal => ins.fcmp(FloatCC::Equal, a, b),
            Float::Less => ins.fcmp(FloatCC::LessThan, a, b),
            Float::LessOrEqual => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            Float::Unordered => ins.fcmp(FloatCC::Unordered, a, b),
            Float::Resize if result == types::F64 => ins.fpromote(result, a),
            Float::Resize => ins.fdemote(result, a),
            Float::FromInteger { signed: true } => ins.fcvt_from_sint(result, a),
            Float::FromInteger { signed: false } => ins.fcvt_from_uint(result, a),
            Float::ToInteger { signed: true } => ins.fcvt_to_sint_sat(result, a),
            Float::ToInteger { signed: false } => ins.fcvt_to_uint_sat(result, a),
            Float::Lesser | Float::Greater => unreachable!("{op:?} is lowered above"),
            Float::FromHalf | Float::ToHalf | Float::Directed(..) => {
                unreachable!("{op:?} is not made for Cranelift")
            }
        }
    }

    fn negate_amount(&mut self, amount: clif::Value) -> clif::Value {
        let dfg = &self.cursor.func.dfg;
        match dfg.value_def(amount).inst().map(|inst| dfg.insts[inst]) {
            Some(clif::InstructionData::UnaryImm { imm, .. }) => {
                self.constant(types::I32, (-imm.bits() & 63) as u64)
            }
            _ => self.cursor.ins().ineg(amount),
        }
    }

    /// Shifts each lane by its own amount, which Cranelift cannot do. A left shift multiplies by a
    /// power of two that is made as a float. A right shift goes by each bit of the amount in turn.
    fn shift_each_lane(
        &mut self,
        op: Lanewise,
        value: clif::Value,
        amounts: clif::Value,
    ) -> clif::Value {
        let ty = types::I32X4;
        let shift = |this: &mut Self, op: Lanewise, value: clif::Value, amount: u64| {
            let amount = this.constant(types::I32, amount);
            this.operation(op, ty, &[value, amount])
        };
        if op != Lanewise::Shl {
            return (0..5).fold(value, |value, bit| {
                let shifted = shift(self, op, value, 1 << bit);
                let chosen = shift(self, Lanewise::Shl, amounts, 31 - bit);
                self.cursor.ins().blendv(chosen, shifted, value)
            });
        }
        let five_bits = self.constant(ty, 31);
        let one = self.constant(ty, 1f32.to_bits().into());
        let amounts = self.cursor.ins().band(amounts, five_bits);
        let exponents = shift(self, op, amounts, 23);
        let powers = self.cursor.ins().iadd(exponents, one);
        let powers = self.cast(powers, types::F32X4);
        let factors = self.cursor.ins().x86_cvtt2dq(ty, powers);
        self.cursor.ins().imul(value, factors)
    }

    fn count_ones(&mut self, words: clif::Value) -> clif::Value {
        let bytes = self.cast(words, types::I8X16);
        let counts = self.cursor.ins().popcnt(bytes);
        let counts = self.cast(counts, types::I32X4);
        let ones = self.constant(types::I32X4, 0x0101_0101);
        let sums = self.cursor.ins().imul(counts, ones);
        let top = self.constant(types::I32, 24);
        self.cursor.ins().ushr(sums, top)
    }
}
