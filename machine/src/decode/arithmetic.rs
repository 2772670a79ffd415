//! Integer and floating-point arithmetic, logic and bit fields.

use ptx_parser::{self as ptx, Modifier as M, Opcode};
use smallvec::smallvec;

use super::error::Refusal;
use super::function::{Decoded, Decoder};
use super::operand::{Operands, integer, machine_type, width};
use crate::compute::{
    Comparison, Compute, FloatClass, FloatMode, FloatOp, IntegerOp, OUT_OF_BOUNDS_NAN, PermuteMode,
    Rounding, Type,
};
use crate::program::Operand;

const ROUNDINGS: [(M, Rounding); 4] = [
    (M::Rn, Rounding::NearestEven),
    (M::Rz, Rounding::Zero),
    (M::Rm, Rounding::Down),
    (M::Rp, Rounding::Up),
];

/// Raises a float to a bound, and lets NaN through. With a bound of 0 it is `.relu`.
pub fn lower_bound(ty: Type) -> Compute {
    Compute::Float(
        FloatOp::Max { propagate_nan: true, xorsign_abs: false },
        ty,
        FloatMode::default(),
    )
}

fn is_contractible(mnemonic: &ptx::Mnemonic) -> bool {
    matches!(mnemonic.opcode(), Opcode::Mul | Opcode::Add | Opcode::Sub)
        && matches!(mnemonic.types[..], [ty] if ty.half().unwrap_or(ty).is_float())
        && !ROUNDINGS.iter().any(|&(modifier, _)| mnemonic.has(modifier))
}

impl Decoder<'_> {
    pub fn arithmetic(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let ty = instruction.mnemonic.types[0];
        let mut sources = self.sources(instruction)?;
        if is_contractible(&instruction.mnemonic) {
            self.contractible.insert(self.origin);
        }
        if let [ptx::Type::F32, narrow] = instruction.mnemonic.types[..] {
            // In mixed precision, all but the last source are narrow.
            let mode = FloatMode::default();
            let widen = Compute::Convert {
                to: Type::F32,
                from: machine_type(narrow),
                mode,
                integral: false,
            };
            for source in sources.iter_mut().rev().skip(1) {
                *source = self.value(widen, &[*source]);
            }
        }
        let Some(half) = ty.half() else {
            let (op, operands) =
                self.last_step(&instruction.mnemonic, machine_type(ty), sources)?;
            return self.write(&instruction.operands[0], op, &operands);
        };
        let mut halves = Operands::new();
        for index in 0..2 {
            let sources = sources.iter().map(|&source| self.half_of(source, ty, index)).collect();
            let (op, operands) =
                self.last_step(&instruction.mnemonic, machine_type(half), sources)?;
            halves.push(self.value(op, &operands));
        }
        self.write(&instruction.operands[0], Compute::Pack(width(half)), &halves)
    }

    /// One element of a packed pair, the low one first. Any other value is left whole.
    pub fn half_of(&mut self, value: Operand, ty: ptx::Type, index: u8) -> Operand {
        let Some(half) = ty.half() else { return value };
        self.value(Compute::Unpack { whole: width(ty), part: width(half), index }, &[value])
    }

    /// Emits all of a scalar operation but the step that gives its result.
    fn last_step(
        &mut self,
        mnemonic: &ptx::Mnemonic,
        ty: Type,
        mut operands: Operands,
    ) -> Decoded<(Compute, Operands)> {
        let op = if ty.is_float() {
            self.float(mnemonic.opcode(), ty, &mut operands)?
        } else {
            self.integer(mnemonic, ty, &mut operands)?
        };
        Ok((op, operands))
    }

    fn integer(
        &mut self,
        mnemonic: &ptx::Mnemonic,
        ty: Type,
        operands: &mut Operands,
    ) -> Decoded<Compute> {
        use IntegerOp::*;
        let b_signed = mnemonic.types.get(1).is_some_and(|ty| ty.is_signed());
        let op = match mnemonic.opcode() {
            Opcode::Add if self.take(M::Sat) => AddSat,
            Opcode::Add => Add,
            Opcode::Sub if self.take(M::Sat) => SubSat,
            Opcode::Sub => Sub,
            Opcode::Mul => self.choose(&[(M::Lo, MulLo), (M::Hi, MulHi), (M::Wide, MulWide)])?,
            Opcode::Mad if self.take(M::Sat) => self.choose(&[(M::Hi, MadHiSat)])?,
            Opcode::Mad => self.choose(&[(M::Lo, MadLo), (M::Hi, MadHi), (M::Wide, MadWide)])?,
            Opcode::Mul24 => self.choose(&[(M::Lo, Mul24Lo), (M::Hi, Mul24Hi)])?,
            Opcode::Mad24 => {
                let multiply = self.choose(&[(M::Lo, Mul24Lo), (M::Hi, Mul24Hi)])?;
                *operands = smallvec![
                    self.value(Compute::Integer(multiply, ty), &operands[..2]),
                    operands[2]
                ];
                if self.take(M::Sat) { AddSat } else { Add }
            }
            opcode @ (Opcode::Min | Opcode::Max) => {
                let op = if opcode == Opcode::Min { Min } else { Max };
                if self.take(M::Relu) {
                    *operands = smallvec![
                        self.value(Compute::Integer(op, ty), operands),
                        Operand::Immediate(0)
                    ];
                    Max
                } else {
                    op
                }
            }
            Opcode::Cnot => {
                let is_zero = self.compare_with_zero(Comparison::Eq, ty, operands[0]);
                *operands = smallvec![Operand::Immediate(1), Operand::Immediate(0), is_zero];
                return Ok(Compute::Select(ty.width()));
            }
            Opcode::Sad => Sad,
            Opcode::Div => Div,
            Opcode::Rem => Rem,
            Opcode::Abs => Abs,
            Opcode::Neg => Neg,
            Opcode::Dp4a => Dp4a { b_signed },
            Opcode::Dp2a => Dp2a { b_signed, high: self.choose(&[(M::Lo, false), (M::Hi, true)])? },
            Opcode::And => And,
            Opcode::Or => Or,
            Opcode::Xor => Xor,
            Opcode::Not => Not,
            Opcode::Shf => {
                let clamp = self.clamps()?;
                self.choose(&[(M::Left, FunnelLeft { clamp }), (M::Right, FunnelRight { clamp })])?
            }
            Opcode::Shl => Shl,
            Opcode::Shr => Shr,
            Opcode::Popc => Popc,
            Opcode::Clz => Clz,
            Opcode::Bfind => Bfind { shift_amount: self.take(M::ShiftAmount) },
            Opcode::Fns => Fns,
            Opcode::Brev => Brev,
            Opcode::Bfe => Bfe,
            Opcode::Bfi => Bfi,
            Opcode::Szext => Szext { clamp: self.clamps()? },
            Opcode::Bmsk => Bmsk { clamp: self.clamps()? },
            Opcode::Prmt => Prmt(self.permute_mode()),
            _ => return Err(Refusal::UnsupportedForm),
        };
        Ok(Compute::Integer(op, ty))
    }

    fn clamps(&mut self) -> Decoded<bool> {
        self.choose(&[(M::Clamp, true), (M::Wrap, false)])
    }

    fn permute_mode(&mut self) -> PermuteMode {
        let mode = self.take_one(&[
            (M::F4e, PermuteMode::Forward4),
            (M::B4e, PermuteMode::Backward4),
            (M::Rc8, PermuteMode::Replicate8),
            (M::Ecl, PermuteMode::EdgeClampLeft),
            (M::Ecr, PermuteMode::EdgeClampRight),
            (M::Rc16, PermuteMode::Replicate16),
        ]);
        mode.unwrap_or(PermuteMode::Generic)
    }

    pub fn float_mode(&mut self) -> FloatMode {
        let rounding = self.take_one(&ROUNDINGS).unwrap_or_default();
        FloatMode { rounding, flush: self.take(M::Ftz), saturate: self.take(M::Sat) }
    }

    fn float(&mut self, opcode: Opcode, ty: Type, operands: &mut Operands) -> Decoded<Compute> {
        use FloatOp::*;
        let mode = self.float_mode();
        let op = match (opcode, self.take(M::Approx)) {
            (Opcode::Add, false) => Add,
            (Opcode::Sub, false) => Sub,
            (Opcode::Mul, false) => Mul,
            (Opcode::Mad | Opcode::Fma, false) => Fma,
            (Opcode::Div, false) if self.take(M::Full) => DivFull,
            (Opcode::Div, false) => Div,
            (Opcode::Rcp, false) => Rcp,
            (Opcode::Sqrt, false) => Sqrt,
            (Opcode::Abs, false) => Abs,
            (Opcode::Neg, false) => Neg,
            (Opcode::Copysign, false) => Copysign,
            (Opcode::Min | Opcode::Max, false) => self.extremum(opcode, ty, mode, operands),
            (Opcode::Testp, false) => Test(self.choose(&[
                (M::Finite, FloatClass::Finite),
                (M::Infinite, FloatClass::Infinite),
                (M::Number, FloatClass::Number),
                (M::NotANumber, FloatClass::NotANumber),
                (M::Normal, FloatClass::Normal),
                (M::Subnormal, FloatClass::Subnormal),
            ])?),
            (Opcode::Div, true) => DivApprox,
            (Opcode::Rcp, true) => RcpApprox,
            (Opcode::Sqrt, true) => SqrtApprox,
            (Opcode::Rsqrt, true) => RsqrtApprox,
            (Opcode::Sin, true) => SinApprox,
            (Opcode::Cos, true) => CosApprox,
            (Opcode::Lg2, true) => Lg2Approx,
            (Opcode::Ex2, true) => Ex2Approx,
            (Opcode::Tanh, true) => TanhApprox,
            _ => return Err(Refusal::UnsupportedForm),
        };
        let mut step = Compute::Float(op, ty, mode);
        let out_of_bounds =
            self.take(M::Oob).then(|| self.is_out_of_bounds(operands[0], operands[1]));
        if self.take(M::Relu) {
            *operands = smallvec![self.value(step, operands), Operand::Immediate(0)];
            step = lower_bound(ty);
        }
        if let Some(out_of_bounds) = out_of_bounds {
            *operands = smallvec![Operand::Immediate(0), self.value(step, operands), out_of_bounds];
            step = Compute::Select(ty.width());
        }
        Ok(step)
    }

    fn is_out_of_bounds(&mut self, a: Operand, b: Operand) -> Operand {
        let equal = Compute::Compare { comparison: Comparison::Eq, ty: Type::U16, flush: false };
        let tests = [a, b].map(|factor| {
            self.value(equal, &[factor, Operand::Immediate(OUT_OF_BOUNDS_NAN.into())])
        });
        self.value(Compute::Integer(IntegerOp::Or, Type::Pred), &tests)
    }

    fn extremum(
        &mut self,
        opcode: Opcode,
        ty: Type,
        mode: FloatMode,
        operands: &mut Operands,
    ) -> FloatOp {
        let propagate_nan = self.take(M::NaN);
        let xorsign_abs = self.take(M::XorSign);
        let op = match opcode {
            Opcode::Min => FloatOp::Min { propagate_nan, xorsign_abs },
            _ => FloatOp::Max { propagate_nan, xorsign_abs },
        };
        if self.take(M::Abs) && !xorsign_abs {
            for operand in operands.iter_mut() {
                *operand = self.value(Compute::Float(FloatOp::Abs, ty, mode), &[*operand]);
            }
        }
        if let [a, b, c] = operands[..] {
            *operands = smallvec![self.value(Compute::Float(op, ty, mode), &[a, b]), c];
        }
        op
    }

    /// Decodes the instructions that use the carry flag. The flag is a carry even in a subtraction,
    /// as on a GPU: `a - b - borrow` is `a + !b + carry`.
    pub fn carry_chain(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let opcode = instruction.mnemonic.opcode();
        let ty = machine_type(instruction.mnemonic.types[0]);
        let unsigned = |op| Compute::Integer(op, integer(ty.width(), false));
        let sources = self.sources(instruction)?;
        let (a, b) = match opcode {
            Opcode::SubCc | Opcode::Subc => {
                (sources[0], self.value(unsigned(IntegerOp::Not), &sources[1..]))
            }
            Opcode::MadCc | Opcode::Madc => {
                let multiply =
                    self.choose(&[(M::Lo, IntegerOp::MulLo), (M::Hi, IntegerOp::MulHi)])?;
                (self.value(Compute::Integer(multiply, ty), &sources[..2]), sources[2])
            }
            _ => (sources[0], sources[1]),
        };
        let carry = self.carry();
        let incoming = match opcode {
            Opcode::Addc | Opcode::Subc | Opcode::Madc => Operand::Register(carry),
            _ => Operand::Immediate((opcode == Opcode::SubCc).into()),
        };
        let outgoing =
            self.take(M::Cc).then(|| self.value(unsigned(IntegerOp::CarryOut), &[a, b, incoming]));
        self.write(&instruction.operands[0], unsigned(IntegerOp::AddWithCarry), &[a, b, incoming])?;
        if let Some(outgoing) = outgoing {
            self.assign(carry, Compute::Move(Type::Pred.width()), &[outgoing]);
        }
        Ok(())
    }

    pub fn lop3(&mut self, instruction: &ptx::Instruction) -> Decoded {
        let table = match instruction.operands[4] {
            ptx::Operand::Immediate(ptx::Immediate::Integer(table @ 0..=255)) => table as u8,
            _ => return Err(Refusal::BadTruthTable),
        };
        let op = Compute::Integer(IntegerOp::Lop3(table), Type::U32);
        let sources = self.sources(instruction)?;
        match (self.combination(), instruction.operands[0].elements()) {
            (None, [d]) => self.write(d, op, &sources),
            (Some(combine), [d, p]) => {
                let bits = self.value(op, &sources[..3]);
                let any = self.compare_with_zero(Comparison::Ne, Type::U32, bits);
                self.write(p, combine, &[any, sources[3]])?;
                self.write(d, Compute::Move(Type::U32.width()), &[bits])
            }
            _ => Err(Refusal::UnpairedPredicateResult),
        }
    }
}
