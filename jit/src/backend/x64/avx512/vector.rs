//! Arithmetic on each lane. A scalar float is held as a piece with that value in every lane, so it
//! takes the same code.

use iced_x86::Code::{self, *};
use iced_x86::RoundingControl;
use ptxrun_machine::compute::Rounding;

use super::operands::{PIECE_BYTES, Pieces};
use crate::backend::x64::inst::{Address, Arg, Base, Reg, Role, View, by_width, frame};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Directed, Float, Lanewise, Op, Ty, Value};

/// Returns an operation's instructions for 32-bit and for 64-bit lanes.
fn binary_codes(op: Lanewise) -> Option<[Code; 2]> {
    use {self::Float as F, Lanewise::*};
    Some(match op {
        Add => [EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64],
        Sub => [EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64],
        Mul => [EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64],
        Min { signed: true } => {
            [EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64]
        }
        Min { signed: false } => {
            [EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64]
        }
        Max { signed: true } => {
            [EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64]
        }
        Max { signed: false } => {
            [EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64]
        }
        And => [EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64],
        Or => [EVEX_Vpord_zmm_k1z_zmm_zmmm512b32, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64],
        Xor => [EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32, EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64],
        Shl => [EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64],
        Shr { signed: true } => {
            [EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64]
        }
        Shr { signed: false } => {
            [EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64]
        }
        RotateLeft => [EVEX_Vprolvd_zmm_k1z_zmm_zmmm512b32, EVEX_Vprolvq_zmm_k1z_zmm_zmmm512b64],
        Float(F::Add) => {
            [EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er]
        }
        Float(F::Sub) => {
            [EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er]
        }
        Float(F::Mul) => {
            [EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er]
        }
        Float(F::Div) => {
            [EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er]
        }
        Float(F::Lesser) => {
            [EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae]
        }
        Float(F::Greater) => {
            [EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae]
        }
        _ => return None,
    })
}

const SQUARE_ROOT: [Code; 2] =
    [EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er];

fn shift_codes(op: Lanewise) -> [Code; 2] {
    match op {
        Lanewise::Shl => [EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
        Lanewise::Shr { signed: true } => {
            [EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8]
        }
        Lanewise::Shr { signed: false } => {
            [EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8]
        }
        _ => [EVEX_Vprold_zmm_k1z_zmmm512b32_imm8, EVEX_Vprolq_zmm_k1z_zmmm512b64_imm8],
    }
}

pub fn widening_product_code(signed: bool) -> Code {
    if signed { EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64 } else { EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64 }
}

fn apply_logic(op: Lanewise, a: u8, b: u8) -> u8 {
    match op {
        Lanewise::And => a & b,
        Lanewise::Or => a | b,
        _ => a ^ b,
    }
}

impl Lowering<'_> {
    fn lanewise(&mut self, ty: Ty, [narrow, wide]: [Code; 2], inputs: &[Arg]) -> Reg {
        self.make_as(Role::Maskable(ty), View::Zmm, by_width(ty, narrow, wide), inputs)
    }

    /// Emits a binary operation for each piece. `b` may be one operand for all pieces.
    pub fn binary(&mut self, op: Lanewise, ty: Ty, a: &[Reg], b: &[Arg]) -> Pieces {
        self.binary_by(binary_codes(op).expect("the operation is one instruction"), ty, a, b)
    }

    pub fn binary_by(&mut self, codes: [Code; 2], ty: Ty, a: &[Reg], b: &[Arg]) -> Pieces {
        a.iter()
            .zip(b.iter().cycle())
            .map(|(&a, &b)| self.lanewise(ty, codes, &[Arg::Read(a), b]))
            .collect()
    }

    pub fn with_constant(&mut self, op: Lanewise, ty: Ty, a: &[Reg], bits: u64) -> Pieces {
        let constant = self.each_lane(ty, bits);
        self.binary(op, ty, a, &[constant])
    }

    fn unary(&mut self, codes: [Code; 2], value: Value, immediate: Option<u32>) -> Pieces {
        let piece = |this: &mut Self, piece: Arg| match immediate {
            Some(byte) => this.lanewise(this.source[value].ty, codes, &[piece, Arg::byte(byte)]),
            None => this.lanewise(this.source[value].ty, codes, &[piece]),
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
            LeadingZeros => Some(self.unary(
                [EVEX_Vplzcntd_zmm_k1z_zmmm512b32, EVEX_Vplzcntq_zmm_k1z_zmmm512b64],
                first,
                None,
            )),
            And | Or | Xor => self
                .three_way_logic(op, first, second)
                .or_else(|| self.three_way_logic(op, second, first)),
            Mul if ty == Ty::I64 => self.widening_product(first, second),
            Div { signed } if ty == Ty::I64 => Some(self.long_quotient(first, second, signed)),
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
            self.binary(op, ty, &a, &b)
        })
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
                let code = match op {
                    Float::Div => by_width(
                        ty,
                        EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er,
                        EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er,
                    ),
                    _ => by_width(
                        ty,
                        EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er,
                        EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er,
                    ),
                };
                let inputs = [first, node.args[node.args.len() - 1]]
                    .map(|it| Arg::Read(self.pieces(it)[0].view(View::Xmm)));
                let result = self.make(View::Xmm, code, &inputs);
                [self.spread_first(ty, result)][..].into()
            }
            Float::Sqrt => self.unary(SQUARE_ROOT, first, None),
            Float::Round(rounding) => {
                let codes = [
                    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
                    EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
                ];
                let direction = match rounding {
                    Rounding::NearestEven => 0,
                    Rounding::Down => 1,
                    Rounding::Up => 2,
                    Rounding::Zero => 3,
                };
                self.unary(codes, first, Some(direction))
            }
            _ => return None,
        })
    }

    /// Emits an operation with embedded rounding, which needs all its operands in registers.
    fn directed(&mut self, value: Value, op: Directed, rounding: Rounding) -> Pieces {
        let node = &self.source[value];
        let operands: Vec<_> = node.args.iter().map(|&arg| self.pieces(arg)).collect();
        let codes = match op {
            Directed::Add => binary_codes(Lanewise::Float(Float::Add)),
            Directed::Sub => binary_codes(Lanewise::Float(Float::Sub)),
            Directed::Mul => binary_codes(Lanewise::Float(Float::Mul)),
            Directed::Div => binary_codes(Lanewise::Float(Float::Div)),
            Directed::Fma | Directed::Sqrt => None,
        };
        let piece = |at: usize| {
            let inputs: Vec<_> = operands.iter().map(|pieces| Arg::Read(pieces[at])).collect();
            let result = if op == Directed::Fma {
                let code = by_width(
                    node.ty,
                    EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
                );
                self.update(Role::Maskable(node.ty), code, operands[0][at], &inputs[1..])
            } else {
                self.lanewise(node.ty, codes.unwrap_or(SQUARE_ROOT), &inputs)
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

    /// Emits a fused multiply-add. It overwrites one operand, so the form is chosen to overwrite
    /// one that is likely to be dead.
    fn multiply_add(&mut self, value: Value) -> Pieces {
        let source = self.source;
        let ty = self.source[value].ty;
        let [mut a, mut b, c] = [0, 1, 2].map(|at| source[value].args[at]);
        let mut negated = false;
        for factor in [&mut a, &mut b] {
            if let Some([positive]) = source
                .operands(*factor, Lanewise::Float(Float::Neg))
                .filter(|_| self.may_absorb(*factor))
            {
                *factor = positive;
                negated = !negated;
            }
        }
        let is_constant = |value: Value| self.constants.lanes(value).is_some();
        let dies = |value: Value| self.may_absorb(value) && source.unsplat(value) == value;
        let in_memory = |value: Value| is_constant(value) || self.is_in_memory(value);
        let swaps = !in_memory(b) && (in_memory(a) || (dies(b) && !dies(a)));
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let keeps_addend = !dies(c) && source[c].op != Op::Phi && (dies(a) || is_constant(c));
        let ([narrow, wide], [overwritten, middle, last]) = match (keeps_addend, negated) {
            (true, false) => (
                [
                    EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
                [a, b, c],
            ),
            (true, true) => (
                [
                    EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
                [a, b, c],
            ),
            (false, false) => (
                [
                    EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
                [c, a, b],
            ),
            (false, true) => (
                [
                    EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
                [c, a, b],
            ),
        };
        self.ternary(ty, by_width(ty, narrow, wide), [overwritten, middle, last], None)
    }

    fn ternary(&mut self, ty: Ty, code: Code, [a, b, c]: [Value; 3], table: Option<u8>) -> Pieces {
        let a = self.pieces(a);
        let b = self.pieces(b);
        let c = self.sources(c);
        let piece = |at: usize| {
            let result = self.update(Role::Maskable(ty), code, a[at], &[Arg::Read(b[at]), c[at]]);
            self.last().args.extend(table.map(Arg::byte));
            result
        };
        (0..a.len()).map(piece).collect()
    }

    /// Fuses `op(inner, other)` into one `vpternlog`, if `inner` is bitwise logic too.
    fn three_way_logic(&mut self, op: Lanewise, inner: Value, other: Value) -> Option<Pieces> {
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
        Some(self.ternary(node.ty, code, order.map(|at| inputs[at]), Some(table)))
    }

    fn shift_lanes(&mut self, op: Lanewise, value: Value, amount: Value) -> Pieces {
        let ty = self.source[value].ty;
        let node = &self.source[amount];
        if let Some(amount) = self.source.constant(amount) {
            return self.unary(shift_codes(op), value, Some(amount as u32 % ty.bits()));
        }
        let mut amounts = self.pieces(amount);
        if node.facts.max >= ty.bits().into() {
            amounts =
                self.with_constant(Lanewise::And, Ty::I32, &amounts, u64::from(ty.bits()) - 1);
        }
        if ty == Ty::I64 {
            amounts = self.widen(EVEX_Vpmovzxdq_zmm_k1z_ymmm256, &amounts, node.vector);
        }
        let pieces = self.pieces(value);
        let amounts = anywhere(&amounts);
        self.binary(op, ty, &pieces, &amounts)
    }

    /// A 64-bit product whose factors both have 32 bits.
    fn widening_product(&mut self, a: Value, b: Value) -> Option<Pieces> {
        let source = self.source;
        let fits = |factor: Value, signed: bool| match signed {
            true => {
                source[source.unsplat(factor)].op == Op::Lanewise(Lanewise::Extend { signed })
                    || source[factor].facts.max <= i32::MAX as u64
                    || source
                        .constant(factor)
                        .is_some_and(|bits| i32::try_from(bits as i64).is_ok())
            }
            false => source[factor].facts.max <= u32::MAX.into(),
        };
        let signed =
            [false, true].into_iter().find(|&signed| fits(a, signed) && fits(b, signed))?;
        let a = self.pieces(a);
        let b = self.sources(b);
        Some(self.binary_by([widening_product_code(signed); 2], Ty::I64, &a, &b))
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
        (0..a.len() as i32)
            .map(|at| self.in_register(Ty::I64, Arg::Memory(dividends.plus(at * PIECE_BYTES))))
            .collect()
    }

    /// Copies a vector to one of the frame's scratch areas, where it can be read lane by lane.
    pub fn spill(&mut self, pieces: &[Reg], area: usize) -> Address {
        let start = Address::new(Base::Frame, frame::SCRATCH[area]);
        for (at, &piece) in (0..).zip(pieces) {
            self.push(
                Role::Effect,
                EVEX_Vmovdqa32_zmmm512_k1z_zmm,
                &[Arg::Memory(start.plus(at * PIECE_BYTES)), Arg::Read(piece)],
            );
        }
        start
    }
}

pub fn anywhere(pieces: &[Reg]) -> smallvec::SmallVec<[Arg; 4]> {
    pieces.iter().copied().map(Arg::Anywhere).collect()
}
