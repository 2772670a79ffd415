//! Integer operations in general registers, and tests that set the flags.

use iced_x86::Code::{self, *};
use iced_x86::OpKind;

use crate::backend::x64::inst::{Address, Arg, Base, Condition, Reg, Role, View, by_width};
use crate::backend::x64::inst::{RAX, RDX};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Float, Lanewise, Op, Ty, Value, VectorOp};

/// The encodings of an instruction for 32 and for 64 bits: with a register, with a byte constant,
/// and with a longer one.
type Forms = [[Code; 2]; 3];

const AND: Forms = [
    [And_r32_rm32, And_r64_rm64],
    [And_rm32_imm8, And_rm64_imm8],
    [And_rm32_imm32, And_rm64_imm32],
];
const OR: Forms =
    [[Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm8, Or_rm64_imm8], [Or_rm32_imm32, Or_rm64_imm32]];
const XOR: Forms = [
    [Xor_r32_rm32, Xor_r64_rm64],
    [Xor_rm32_imm8, Xor_rm64_imm8],
    [Xor_rm32_imm32, Xor_rm64_imm32],
];
const SUB: Forms = [
    [Sub_r32_rm32, Sub_r64_rm64],
    [Sub_rm32_imm8, Sub_rm64_imm8],
    [Sub_rm32_imm32, Sub_rm64_imm32],
];
const CMP: Forms = [
    [Cmp_r32_rm32, Cmp_r64_rm64],
    [Cmp_rm32_imm8, Cmp_rm64_imm8],
    [Cmp_rm32_imm32, Cmp_rm64_imm32],
];

fn immediate(ty: Ty, constant: i32) -> Arg {
    Arg::Immediate(by_width(ty, OpKind::Immediate32, OpKind::Immediate32to64), constant.into())
}

fn less(signed: bool) -> Condition {
    if signed { Condition::Less } else { Condition::Below }
}

impl Lowering<'_> {
    /// Returns the encoding that suits a second operand, and that operand.
    fn form_for(&mut self, forms: Forms, value: Value) -> (Code, Arg) {
        let ty = self.source[value].ty;
        let ([narrow, wide], operand) = match self.small_constant(value) {
            Some(byte @ -128..=127) => (
                forms[1],
                Arg::Immediate(
                    by_width(ty, OpKind::Immediate8to32, OpKind::Immediate8to64),
                    byte.into(),
                ),
            ),
            Some(constant) => (forms[2], immediate(ty, constant)),
            None => (forms[0], Arg::Anywhere(self.scalar(value))),
        };
        (by_width(ty, narrow, wide), operand)
    }

    pub fn scalar_operation(&mut self, value: Value, op: Lanewise) -> Reg {
        use Lanewise::*;
        let node = &self.source[value];
        let ty = node.ty;
        let view = View::scalar(node.ty);
        let first = node.args[0];
        let second = node.args[node.args.len() - 1];
        match op {
            Add => {
                let sum = self.sum(first, second);
                return self.make(view, by_width(ty, Lea_r32_m, Lea_r64_m), &[Arg::Memory(sum)]);
            }
            Select => {
                let yes = self.scalar(node.args[1]);
                let no = self.scalar(second);
                let holds = self.test(first);
                return self.choose(holds, yes, no);
            }
            _ => {}
        }
        let a = self.scalar(first);
        let unary = |this: &mut Self, narrow, wide| {
            this.make(view, by_width(ty, narrow, wide), &[Arg::Anywhere(a)])
        };
        match op {
            And | Or | Xor | Sub => {
                let forms = match op {
                    And => AND,
                    Or => OR,
                    Xor => XOR,
                    _ => SUB,
                };
                let (code, operand) = self.form_for(forms, second);
                self.update(Role::Pure, code, a, &[operand])
            }
            Mul => match self.small_constant(second) {
                Some(factor) => {
                    let code = by_width(ty, Imul_r32_rm32_imm32, Imul_r64_rm64_imm32);
                    self.make(view, code, &[Arg::Anywhere(a), immediate(ty, factor)])
                }
                None => {
                    let b = self.scalar(second);
                    self.update(
                        Role::Pure,
                        by_width(ty, Imul_r32_rm32, Imul_r64_rm64),
                        a,
                        &[Arg::Anywhere(b)],
                    )
                }
            },
            MulHigh { signed } => {
                let code = if signed {
                    by_width(ty, Imul_rm32, Imul_rm64)
                } else {
                    by_width(ty, Mul_rm32, Mul_rm64)
                };
                let b = self.scalar(second);
                let [low, high] = [(); 2].map(|()| self.new_register(view));
                self.push(
                    Role::Pure,
                    code,
                    &[
                        Arg::Read(b),
                        Arg::ReadIn(a, RAX),
                        Arg::WriteIn(low, RAX),
                        Arg::WriteIn(high, RDX),
                    ],
                );
                high
            }
            Div { signed } => {
                let b = self.scalar(second);
                self.quotient(ty, a, b, signed)
            }
            Min { signed } | Max { signed } => {
                let b = self.scalar(second);
                self.push(
                    Role::SetsFlags,
                    by_width(ty, Cmp_r32_rm32, Cmp_r64_rm64),
                    &[Arg::Read(a), Arg::Read(b)],
                );
                if matches!(op, Min { .. }) {
                    self.choose(less(signed), a, b)
                } else {
                    self.choose(less(signed), b, a)
                }
            }
            Shl | Shr { .. } | RotateLeft => match self.constants.scalar(second) {
                Some(amount) => self.shift_by(op, ty, a, amount as u32),
                None => self.shift(op, ty, a, second),
            },
            CountOnes => unary(self, Popcnt_r32_rm32, Popcnt_r64_rm64),
            LeadingZeros => unary(self, Lzcnt_r32_rm32, Lzcnt_r64_rm64),
            TrailingZeros => unary(self, Tzcnt_r32_rm32, Tzcnt_r64_rm64),
            Extend { signed: true } => self.make(view, Movsxd_r64_rm32, &[Arg::Anywhere(a)]),
            Extend { signed: false } => a.view(view),
            Low => self.make(view, Mov_r32_rm32, &[Arg::Anywhere(a.view(view))]),
            High => self.shift_by(Shr { signed: false }, Ty::I64, a, 32).view(view),
            Join => {
                let high = self.scalar(second).view(view);
                let high = self.shift_by(Shl, ty, high, 32);
                self.update(Role::Pure, Or_r64_rm64, high, &[Arg::Anywhere(a.view(view))])
            }
            Add | Select | Equal | Less { .. } | Bounded { .. } | Float(_) | ReverseBits => {
                unreachable!("{op:?} is lowered elsewhere")
            }
        }
    }

    /// Returns `a + b` as an address, for `lea`. Only its low half counts for 32-bit values.
    pub fn sum(&mut self, a: Value, b: Value) -> Address {
        let wide = |this: &mut Self, value: Value| this.scalar(value).view(View::Quad);
        if let Some(offset) = self.small_constant(b) {
            return Address::new(Base::Register(wide(self, a)), offset);
        }
        let scaled = |term: Value| {
            let (index, amount) = self.source.with_constant(term, Lanewise::Shl)?;
            (amount <= 3 && self.source[term].block == self.block).then_some((index, 1 << amount))
        };
        let (base, (index, scale)) =
            scaled(b).map(|it| (a, it)).or(scaled(a).map(|it| (b, it))).unwrap_or((a, (b, 1)));
        Address::new(Base::Register(wide(self, base)), 0).indexed(wide(self, index), scale)
    }

    pub fn choose(&mut self, holds: Condition, yes: Reg, no: Reg) -> Reg {
        let yes = Arg::Anywhere(yes.view(View::Quad));
        self.update(Role::ReadsFlags, holds.conditional_move(), no.view(View::Quad), &[yes])
            .view(no.view)
    }

    pub fn shift_by(&mut self, op: Lanewise, ty: Ty, a: Reg, amount: u32) -> Reg {
        let code = match op {
            Lanewise::Shl => by_width(ty, Shl_rm32_imm8, Shl_rm64_imm8),
            Lanewise::Shr { signed: true } => by_width(ty, Sar_rm32_imm8, Sar_rm64_imm8),
            Lanewise::Shr { signed: false } => by_width(ty, Shr_rm32_imm8, Shr_rm64_imm8),
            _ => {
                let code = by_width(ty, VEX_Rorx_r32_rm32_imm8, VEX_Rorx_r64_rm64_imm8);
                return self.make(
                    a.view,
                    code,
                    &[Arg::Anywhere(a), Arg::byte(amount.wrapping_neg() % ty.bits())],
                );
            }
        };
        self.update(Role::Pure, code, a, &[Arg::byte(amount % ty.bits())])
    }

    fn shift(&mut self, op: Lanewise, ty: Ty, a: Reg, amount: Value) -> Reg {
        let amount = self.scalar(amount).view(a.view);
        let shift = |this: &mut Self, narrow, wide, amount| {
            this.make(a.view, by_width(ty, narrow, wide), &[Arg::Anywhere(a), Arg::Read(amount)])
        };
        match op {
            Lanewise::Shl => shift(self, VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64, amount),
            Lanewise::Shr { signed: true } => {
                shift(self, VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64, amount)
            }
            Lanewise::Shr { signed: false } => {
                shift(self, VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64, amount)
            }
            _ => {
                let opposite =
                    self.update(Role::Pure, Neg_rm32, amount.view(View::Word), &[]).view(a.view);
                let left = shift(self, VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64, amount);
                let right = shift(self, VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64, opposite);
                self.update(
                    Role::Pure,
                    by_width(ty, Or_r32_rm32, Or_r64_rm64),
                    left,
                    &[Arg::Read(right)],
                )
            }
        }
    }

    /// Emits a division. The divisors that would trap, 0 and -1, are replaced by 1.
    pub fn quotient(&mut self, ty: Ty, a: Reg, b: Reg, signed: bool) -> Reg {
        let one = self.number(ty, 1);
        let next = Address::new(Base::Register(b.view(View::Quad)), signed.into());
        let next = self.make(a.view, by_width(ty, Lea_r32_m, Lea_r64_m), &[Arg::Memory(next)]);
        let limit = immediate(ty, 1 + i32::from(signed));
        self.push(
            Role::SetsFlags,
            by_width(ty, Cmp_rm32_imm32, Cmp_rm64_imm32),
            &[Arg::Read(next), limit],
        );
        let divisor = self.choose(Condition::Below, one, b);
        let (code, above) = match signed {
            true => (
                by_width(ty, Idiv_rm32, Idiv_rm64),
                self.shift_by(Lanewise::Shr { signed }, ty, a, ty.bits() - 1),
            ),
            false => (by_width(ty, Div_rm32, Div_rm64), self.number(ty, 0)),
        };
        let [quotient, rest] = [(); 2].map(|()| self.new_register(a.view));
        let inputs = [Arg::ReadIn(a, RAX), Arg::ReadIn(above, RDX)];
        let outputs = [Arg::WriteIn(quotient, RAX), Arg::WriteIn(rest, RDX)];
        self.push(
            Role::Pure,
            code,
            &[Arg::Read(divisor), inputs[0], inputs[1], outputs[0], outputs[1]],
        );
        quotient
    }

    /// Whether a scalar `Bool` comes from an instruction that sets the flags.
    pub fn is_test(&self, value: Value) -> bool {
        matches!(
            self.source[value].op,
            Op::Lanewise(Lanewise::Equal | Lanewise::Less { .. })
                | Op::Lanewise(Lanewise::Float(
                    Float::Equal | Float::Less | Float::LessOrEqual | Float::Unordered
                ))
                | Op::Vector(VectorOp::Any | VectorOp::All | VectorOp::AllBelow)
        )
    }

    /// Emits the outcome of a test as 0 or 1.
    pub fn truth(&mut self, value: Value) -> Reg {
        let holds = self.test(value);
        let zero = self.number(Ty::I32, 0);
        self.update(Role::ReadsFlags, holds.set(), zero.view(View::Byte), &[]).view(View::Word)
    }

    /// Sets the flags by a scalar `Bool`, and tells how to read them.
    pub fn test(&mut self, value: Value) -> Condition {
        let node = &self.source[value];
        let at_hand = node.block == self.block && self.constants.scalar(value).is_none();
        if let Some(opposite) = self.source.complement(value).filter(|_| at_hand) {
            return self.test(opposite).opposite();
        }
        match node.op {
            Op::Lanewise(op @ (Lanewise::Equal | Lanewise::Less { .. })) if at_hand => {
                let a = self.scalar(node.args[0]);
                let (code, b) = self.form_for(CMP, node.args[1]);
                self.push(Role::SetsFlags, code, &[Arg::Read(a), b]);
                if let Lanewise::Less { signed } = op { less(signed) } else { Condition::Equal }
            }
            _ if at_hand && self.is_test(value) => self.test_lanes(value),
            _ => {
                let truth = self.scalar(value);
                let zero = Arg::Immediate(OpKind::Immediate8to32, 0);
                self.push(Role::SetsFlags, Cmp_rm32_imm8, &[Arg::Anywhere(truth), zero]);
                Condition::NotEqual
            }
        }
    }
}
