//! Single results, against values worked out from the PTX specification and against plain models.

use fastrand::Rng;
use ptxrun_machine::compute::Type::*;
use ptxrun_machine::compute::{
    Comparison, Compute, FloatClass, FloatMode, FloatOp, IntegerOp, PermuteMode, Rounding, Type,
    Width,
};

use crate::samples::{self, rounded};

const NAN: u64 = 0x7fff_ffff;
const NEAREST: FloatMode =
    FloatMode { rounding: Rounding::NearestEven, flush: false, saturate: false };
const FLUSH: FloatMode = FloatMode { flush: true, ..NEAREST };
const SATURATE: FloatMode = FloatMode { saturate: true, ..NEAREST };

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

fn word(value: i32) -> u64 {
    (value as u32).into()
}

#[track_caller]
fn check(op: Compute, operands: &[u64], expected: u64) {
    assert_eq!(op.operand_widths().len(), operands.len(), "operands of {op:?}");
    let actual =
        op.evaluate(std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0)));
    assert_eq!(actual, expected, "{op:?} of {operands:x?} gave {actual:#x}, not {expected:#x}");
}

#[test]
fn integer_arithmetic_agrees_with_unbounded_arithmetic() {
    use IntegerOp::*;
    let mut rng = Rng::with_seed(2);
    for ty in [U16, S16, U32, S32, U64, S64] {
        let bits = ty.width().bits();
        let mask = ty.width().mask();
        let number = |raw: u64| {
            i128::from(raw) - i128::from(ty.is_signed() && raw > mask >> 1) * (1 << bits)
        };
        for _ in 0..5000 {
            let raw = [(); 3].map(|()| samples::integer(&mut rng, ty.width()));
            let [a, b, c] = raw.map(number);
            let exact = |op, count, value: i128| {
                check(Compute::Integer(op, ty), &raw[..count], value as u64 & mask)
            };
            exact(Add, 2, a + b);
            exact(Sub, 2, a - b);
            exact(Neg, 1, -a);
            exact(Abs, 1, a.abs());
            exact(Min, 2, a.min(b));
            exact(Max, 2, a.max(b));
            exact(Sad, 3, (a - b).abs() + c);
            exact(MulLo, 2, a.wrapping_mul(b));
            exact(MulHi, 2, a.wrapping_mul(b) >> bits);
            exact(MadLo, 3, a.wrapping_mul(b).wrapping_add(c));
            exact(MadHi, 3, (a.wrapping_mul(b) >> bits) + c);
            exact(Div, 2, a.checked_div(b).unwrap_or(-1));
            exact(Rem, 2, a.checked_rem(b).unwrap_or(-1));

            let amount = raw[1] & 0xffff_ffff;
            let carry = raw[2] & 1;
            let with = |op, operands: &[u64], value: i128| {
                check(Compute::Integer(op, ty), operands, value as u64 & mask)
            };
            with(Shl, &[raw[0], amount], a << amount.min(64));
            with(Shr, &[raw[0], amount], a >> amount.min(64));
            let sum = i128::from(raw[0]) + i128::from(raw[1]) + i128::from(carry);
            with(AddWithCarry, &[raw[0], raw[1], carry], sum);
            with(CarryOut, &[raw[0], raw[1], carry], sum >> bits);
            if bits < 64 {
                let wide = u64::MAX >> (64 - 2 * bits);
                check(Compute::Integer(MulWide, ty), &raw[..2], (a * b) as u64 & wide);
                check(
                    Compute::Integer(MadWide, ty),
                    &[raw[0], raw[1], wide],
                    (a * b - 1) as u64 & wide,
                );
            }
            use Comparison::*;
            for (comparison, holds) in
                [(Eq, a == b), (Ne, a != b), (Lt, a < b), (Le, a <= b), (Gt, a > b), (Ge, a >= b)]
            {
                check(Compute::Compare { comparison, ty, flush: false }, &raw[..2], holds.into());
            }
        }
    }
}

#[test]
fn bit_fields_agree_with_a_model_of_single_bits() {
    let mut rng = Rng::with_seed(3);
    for ty in [U32, S32, U64, S64] {
        let bits = u64::from(ty.width().bits());
        let gather =
            |bit: &dyn Fn(u64) -> u64| (0..bits).map(|index| (bit(index) & 1) << index).sum();
        for _ in 0..5000 {
            let [a, b] = [(); 2].map(|()| rng.u64(..) & ty.width().mask());
            let [start, length] = [(); 2].map(|()| samples::integer(&mut rng, Width::B32));
            let wrap = if bits == 64 { 1 << 32 } else { 256 };
            let field = start % wrap..start % wrap + length % wrap;
            let extracted = gather(&|index| match field.start + index {
                at if field.contains(&at) && at < bits => a >> at,
                _ if ty.is_signed() && !field.is_empty() => a >> (field.end.min(bits) - 1),
                _ => 0,
            });
            check(Compute::Integer(IntegerOp::Bfe, ty), &[a, start, length], extracted);
            let inserted =
                gather(&|at| if field.contains(&at) { a >> (at - field.start) } else { b >> at });
            check(Compute::Integer(IntegerOp::Bfi, ty), &[a, b, start, length], inserted);
        }
    }
}

#[test]
fn other_integer_operations_give_worked_values() {
    use IntegerOp::*;
    let low = 0x3322_1100;
    let high = 0xf766_5544;
    let cases: &[(IntegerOp, Type, &[u64], u64)] = &[
        (AddSat, S32, &[0x7fff_ffff, 1], 0x7fff_ffff),
        (SubSat, S32, &[0x8000_0000, 1], 0x8000_0000),
        (MadHiSat, S32, &[0x4000_0000, 8, 0x7fff_fffe], 0x7fff_ffff),
        (Mul24Lo, U32, &[0xff00_0003, 0x0080_0000], 0x0180_0000),
        (Mul24Lo, S32, &[0x00ff_ffff, 5], word(-5)),
        (Mul24Hi, U32, &[0xff_ffff, 0xff_ffff], 0xffff_fe00),
        (Mul24Hi, S32, &[0x80_0000, 2], word(-256)),
        (Lop3(0x80), U32, &[0xf0, 0xcc, 0xaa], 0x80),
        (Lop3(0x1a), U32, &[0xf0, 0xcc, 0xaa], 0x1a),
        (Lop3(0x01), U32, &[0xf0, 0xcc, 0xaa], 0xffff_ff01),
        (Not, Pred, &[1], 0),
        (Not, U16, &[1], 0xfffe),
        (Xor, Pred, &[1, 0], 1),
        (FunnelLeft { clamp: false }, U32, &[low, high, 40], 0x6655_4433),
        (FunnelLeft { clamp: true }, U32, &[low, high, 40], low),
        (FunnelLeft { clamp: false }, U32, &[low, high, 32], high),
        (FunnelRight { clamp: false }, U32, &[low, high, 40], 0x4433_2211),
        (FunnelRight { clamp: true }, U32, &[low, high, 40], high),
        (Popc, U64, &[u64::MAX], 64),
        (Clz, U64, &[0], 64),
        (Clz, U32, &[0x100], 23),
        (Brev, U64, &[6], 0x6000_0000_0000_0000),
        (Bfind { shift_amount: false }, U32, &[0x8000_0000], 31),
        (Bfind { shift_amount: false }, S32, &[word(-5)], 2),
        (Bfind { shift_amount: true }, U64, &[0x10], 59),
        (Bfind { shift_amount: true }, S64, &[u64::MAX], 0xffff_ffff),
        (Bmsk { clamp: false }, U32, &[1, 2], 6),
        (Bmsk { clamp: false }, U32, &[36, 32], 0),
        (Bmsk { clamp: true }, U32, &[4, 33], 0xffff_fff0),
        (Bmsk { clamp: true }, U32, &[32, 1], 0),
        (Szext { clamp: false }, S32, &[0xf8, 36], word(-8)),
        (Szext { clamp: false }, S32, &[0xf8, 32], 0),
        (Szext { clamp: true }, U32, &[high, 33], high),
        (Szext { clamp: true }, U32, &[0xf8, 4], 8),
        (Fns, U32, &[0xaaaa_aaaa, 3, 1], 3),
        (Fns, U32, &[0xaaaa_aaaa, 2, word(-1)], 1),
        (Fns, U32, &[0xaaaa_aaaa, 2, 3], 7),
        (Fns, U32, &[0xaaaa_aaaa, 2, 0], 0xffff_ffff),
        (Fns, U32, &[0xaaaa_aaaa, 30, 2], 0xffff_ffff),
        (Prmt(PermuteMode::Generic), U32, &[low, high, 0xabcd_fb51], 0xff00_5511),
        (Prmt(PermuteMode::Forward4), U32, &[low, high, 6], 0x5544_3322),
        (Prmt(PermuteMode::Backward4), U32, &[low, high, 1], 0x66f7_0011),
        (Prmt(PermuteMode::Replicate8), U32, &[low, high, 2], 0x2222_2222),
        (Prmt(PermuteMode::EdgeClampLeft), U32, &[low, high, 1], 0x3322_1111),
        (Prmt(PermuteMode::EdgeClampRight), U32, &[low, high, 2], 0x2222_1100),
        (Prmt(PermuteMode::Replicate16), U32, &[low, high, 3], 0x3322_3322),
        (Dp4a { b_signed: false }, S32, &[0xff02_0304, 0xff01_0101, 10], word(-236)),
        (Dp4a { b_signed: true }, U32, &[0xff02_0304, 0xfe01_0101, 0], word(-501)),
        (Dp2a { b_signed: true, high: true }, S32, &[0xffff_0100, 0xfe03_7777, 1], 771),
        (Dp2a { b_signed: false, high: false }, U32, &[0xffff_0001, 0x7777_02ff, 0], 0x2_00fd),
    ];
    for &(op, ty, operands, expected) in cases {
        check(Compute::Integer(op, ty), operands, expected);
    }
    assert_eq!([Popc, Clz].map(|op| Compute::Integer(op, U64).result_width()), [Width::B32; 2]);
    check(Compute::Pack(Width::B16), &[0x1100, 0x3322], low);
    check(
        Compute::Unpack { whole: Width::B64, part: Width::B16, index: 2 },
        &[high << 32 | low],
        0x5544,
    );
    check(Compute::Select(Width::Pred), &[0, 1, 0], 1);
    check(Compute::Select(Width::B64), &[u64::MAX, 1, 1], u64::MAX);
}

#[test]
fn float_modifiers_and_special_values() {
    use FloatOp::*;
    let min = |propagate_nan, xorsign_abs| Min { propagate_nan, xorsign_abs };
    let max = |propagate_nan, xorsign_abs| Max { propagate_nan, xorsign_abs };
    let tiny = 1e-40;
    let nan = f32::NAN;
    let infinity = f32::INFINITY;
    let cases: &[(FloatOp, FloatMode, &[f32], f32)] = &[
        (Add, NEAREST, &[tiny, 0.0], tiny),
        (Add, FLUSH, &[tiny, f32::MIN_POSITIVE], f32::MIN_POSITIVE),
        (Mul, FLUSH, &[-0.5, f32::MIN_POSITIVE], -0.0),
        (Add, FloatMode { rounding: Rounding::Up, ..FLUSH }, &[1.0, tiny], 1.0),
        (Add, SATURATE, &[0.75, 0.5], 1.0),
        (Add, SATURATE, &[-0.0, -0.0], 0.0),
        (Fma, SATURATE, &[infinity, 0.0, 1.0], 0.0),
        (Neg, FLUSH, &[tiny], -0.0),
        (Abs, NEAREST, &[-tiny], tiny),
        (Copysign, NEAREST, &[-1.0, 3.0], -3.0),
        (min(false, false), NEAREST, &[0.0, -0.0], -0.0),
        (max(false, false), NEAREST, &[-0.0, 0.0], 0.0),
        (min(false, false), NEAREST, &[nan, 2.0], 2.0),
        (max(false, false), NEAREST, &[-2.0, nan], -2.0),
        (max(false, false), NEAREST, &[nan, nan], nan),
        (max(true, false), NEAREST, &[1.0, nan], nan),
        (max(false, true), NEAREST, &[-3.0, 2.0], -3.0),
        (min(false, true), NEAREST, &[-3.0, -2.0], 2.0),
        (DivApprox, NEAREST, &[3e38, -3e38], -0.0),
        (DivApprox, NEAREST, &[infinity, 3e38], nan),
        (DivFull, NEAREST, &[3e38, -3e38], -1.0),
        (RcpApprox, FLUSH, &[-tiny], -infinity),
        (SqrtApprox, NEAREST, &[-0.0], -0.0),
        (RsqrtApprox, NEAREST, &[-0.0], -infinity),
        (RsqrtApprox, NEAREST, &[-1.0], nan),
        (SinApprox, NEAREST, &[-0.0], -0.0),
        (SinApprox, NEAREST, &[infinity], nan),
        (CosApprox, NEAREST, &[-0.0], 1.0),
        (Lg2Approx, NEAREST, &[-0.0], -infinity),
        (Lg2Approx, FLUSH, &[tiny], -infinity),
        (Lg2Approx, NEAREST, &[infinity], infinity),
        (Lg2Approx, NEAREST, &[-1.0], nan),
        (Lg2Approx, NEAREST, &[1024.0], 10.0),
        (Ex2Approx, NEAREST, &[-infinity], 0.0),
        (Ex2Approx, NEAREST, &[-0.0], 1.0),
        (Ex2Approx, NEAREST, &[128.0], infinity),
        (Ex2Approx, NEAREST, &[nan], nan),
        (Ex2Approx, FLUSH, &[-127.0], 0.0),
        (TanhApprox, NEAREST, &[-infinity], -1.0),
        (TanhApprox, NEAREST, &[tiny], tiny),
    ];
    for &(op, mode, operands, expected) in cases {
        let operands: Vec<_> = operands.iter().copied().map(single).collect();
        check(
            Compute::Float(op, F32, mode),
            &operands,
            if expected.is_nan() { NAN } else { single(expected) },
        );
    }

    check(Compute::Float(RcpApprox, F64, FLUSH), &[0x4008_0000_1234_5678], 0x3fd5_5555_0000_0000);
    check(Compute::Float(RsqrtApprox, F64, FLUSH), &[(-1f64).to_bits()], 0x7fff_ffff_0000_0000);
    check(Compute::Float(RsqrtApprox, F64, NEAREST), &[1], 0x6180_0000_0000_0000);
    check(Compute::Float(Abs, F64, NEAREST), &[u64::MAX], u64::MAX);
    for (class, holds) in [
        (FloatClass::Finite, 0b00111),
        (FloatClass::Infinite, 0b01000),
        (FloatClass::Number, 0b01111),
        (FloatClass::NotANumber, 0b10000),
        (FloatClass::Normal, 0b00101),
        (FloatClass::Subnormal, 0b00010),
    ] {
        for (index, value) in [-0.0, tiny, 1.0, -infinity, nan].into_iter().enumerate() {
            check(Compute::Float(Test(class), F32, NEAREST), &[single(value)], holds >> index & 1);
        }
    }
}

#[test]
fn float_comparisons_cover_the_four_relations() {
    use Comparison::*;
    // From the left: unordered, greater, equal, less.
    let ordered = [
        (Eq, 0b0010),
        (Ne, 0b0101),
        (Lt, 0b0001),
        (Le, 0b0011),
        (Gt, 0b0100),
        (Ge, 0b0110),
        (Num, 0b0111),
    ];
    let unordered = [Equ, Neu, Ltu, Leu, Gtu, Geu]
        .into_iter()
        .zip(ordered)
        .map(|(op, (_, holds))| (op, holds | 8));
    for (comparison, holds) in ordered.into_iter().chain(unordered).chain([(Nan, 0b1000)]) {
        for (index, a) in [-1.0, -0.0, 1.0, f32::NAN].into_iter().enumerate() {
            check(
                Compute::Compare { comparison, ty: F32, flush: false },
                &[single(a), 0],
                holds >> index & 1,
            );
            check(
                Compute::Compare { comparison, ty: F32, flush: true },
                &[single(a), 1],
                holds >> index & 1,
            );
            let wide = f64::from(a).to_bits();
            check(
                Compute::Compare { comparison, ty: F64, flush: false },
                &[wide, 0],
                holds >> index & 1,
            );
        }
    }
}

#[test]
fn conversions_give_worked_values() {
    let [down, up, zero] = [Rounding::Down, Rounding::Up, Rounding::Zero].map(rounded);
    let double = f64::to_bits;
    for (to, from, mode, operand, expected) in [
        (S32, F32, NEAREST, single(2.5), 2),
        (S32, F32, NEAREST, single(-3.5), word(-4)),
        (S32, F32, down, single(-0.25), word(-1)),
        (S32, F32, up, 1, 1),
        (S32, F32, FloatMode { flush: true, ..up }, 1, 0),
        (S32, F32, zero, single(3e9), 0x7fff_ffff),
        (U32, F32, zero, single(3e9), 3_000_000_000),
        (U32, F32, zero, single(-3.0), 0),
        (S8, F32, zero, single(-300.0), 0x80),
        (U64, F64, up, double(1e30), u64::MAX),
        (S64, F32, zero, single(f32::NEG_INFINITY), 1 << 63),
        (S32, F32, zero, NAN, 0),
        (U16, F64, zero, double(f64::NAN), 0x8000),
        (U64, F32, zero, NAN, 1 << 63),
        (F32, U64, zero, u64::MAX, 0x5f7f_ffff),
        (F32, U64, NEAREST, 0x8000_0080_0000_0001, 0x5f00_0001),
        (F64, U64, down, u64::MAX, 0x43ef_ffff_ffff_ffff),
        (F32, S32, SATURATE, 7, single(1.0)),
        (F16, U32, zero, 100_000, 0x7bff),
        (F16, F64, NEAREST, double(1.0 + 0.5f64.powi(11) + 0.5f64.powi(50)), 0x3c01),
        (Bf16, F32, NEAREST, 0x3f81_8000, 0x3f82),
        (Bf16, F32, zero, 0x7f7f_ffff, 0x7f7f),
        (F64, F32, FLUSH, 0x8000_0001, 1 << 63),
        (F32, F64, FLUSH, double(1e-40), 0),
        (F32, F32, SATURATE, NAN, 0),
        (S64, S8, NEAREST, 0x80, -128i64 as u64),
        (U8, S32, NEAREST, word(-2), 0xfe),
        (U8, S32, SATURATE, word(-2), 0),
        (S16, U64, SATURATE, u64::MAX, 0x7fff),
        (S8, S16, SATURATE, 0xfe00, 0x80),
    ] {
        check(
            Compute::Convert { to, from, mode, integral: from.is_float() && !to.is_float() },
            &[operand],
            expected,
        );
    }
}
