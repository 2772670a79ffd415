//! Rounding, against the host's own instructions run under each rounding mode.

use fastrand::Rng;
use ptxrun_machine::compute::{Compute, FloatMode, FloatOp, Type};

use crate::samples::{self, ROUNDINGS, rounded};

/// Runs instructions on `{a}`, `{b}` and `{c}`, which stays as it is, under a mode, numbered as in
/// MXCSR, and returns `{a}`.
macro_rules! host {
    ($($instruction:literal),*) => {
        |mode: u32, [mut a, b, c]: [u64; 3]| {
            let controls = [0x1f80 | mode << 13, 0x1f80];
            // SAFETY: the test has detected the instructions. They touch only the registers that
            // are named, and the default rounding mode is back by the end.
            unsafe {
                std::arch::asm!(
                    "ldmxcsr [{controls}]", $($instruction,)* "ldmxcsr [{controls} + 4] /* {b} {c} */",
                    controls = in(reg) &controls, a = inout(xmm_reg) a, b = inout(xmm_reg) b => _,
 c = in(xmm_reg) c,
                    out("rax") _,
                );
            }
            a
        }
    };
}

fn is_nan(ty: Type, bits: u64) -> bool {
    match ty {
        Type::F16 => half::f16::from_bits(bits as u16).is_nan(),
        Type::F32 => f32::from_bits(bits as u32).is_nan(),
        _ => f64::from_bits(bits).is_nan(),
    }
}

fn check(
    op: impl Fn(usize) -> Compute,
    source: Type,
    target: Type,
    host: fn(u32, [u64; 3]) -> u64,
) {
    assert!(
        is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c"),
        "the oracle needs FMA and F16C"
    );
    let mut rng = Rng::with_seed(1);
    let sample = if source.is_float() { samples::float } else { samples::integer };
    for case in 0..60_000 {
        let [a, b, mut c] = [(); 3].map(|()| sample(&mut rng, source.width()));
        // A sum that nearly cancels the product is the hard case of `fma`.
        if case % 4 == 0 && source.is_float() {
            let product =
                Compute::Float(FloatOp::Mul, source, Default::default()).evaluate([a, b, 0, 0]);
            c = product ^ 1 << (source.width().bits() - 1) ^ rng.u64(..2);
        }
        for mode in 0..ROUNDINGS.len() {
            let expected = host(mode as u32, [a, b, c]) & target.width().mask();
            let actual = op(mode).evaluate([a, b, c, 0]);
            let agree = match target {
                _ if !is_nan(target, expected) => actual == expected,
                Type::F64 => is_nan(target, actual),
                _ => actual == target.width().mask() >> 1,
            };
            assert!(
                agree,
                "{:?} of {a:#x}, {b:#x}, {c:#x} gave {actual:#x}, not {expected:#x}",
                op(mode)
            );
        }
    }
}

#[test]
fn arithmetic_rounds_as_the_host_does() {
    let both = |op, single, double| {
        for (ty, host) in [(Type::F32, single), (Type::F64, double)] {
            check(|mode| Compute::Float(op, ty, rounded(ROUNDINGS[mode])), ty, ty, host);
        }
    };
    both(FloatOp::Add, host!("addss {a}, {b}"), host!("addsd {a}, {b}"));
    both(FloatOp::Sub, host!("subss {a}, {b}"), host!("subsd {a}, {b}"));
    both(FloatOp::Mul, host!("mulss {a}, {b}"), host!("mulsd {a}, {b}"));
    both(FloatOp::Div, host!("divss {a}, {b}"), host!("divsd {a}, {b}"));
    both(FloatOp::Sqrt, host!("sqrtss {a}, {a}"), host!("sqrtsd {a}, {a}"));
    both(FloatOp::Fma, host!("vfmadd213ss {a}, {b}, {c}"), host!("vfmadd213sd {a}, {b}, {c}"));
    both(
        FloatOp::Rcp,
        host!("mov eax, 1", "cvtsi2ss {b}, eax", "vdivss {a}, {b}, {a}"),
        host!("mov eax, 1", "cvtsi2sd {b}, eax", "vdivsd {a}, {b}, {a}"),
    );
}

/// Like a GPU, the host flushes what is subnormal after rounding to the full precision.
#[test]
fn products_and_quotients_flush_as_the_host_does() {
    const FLUSH_TO_ZERO: u32 = 4;
    let flushes = |op, host: fn(u32, [u64; 3]) -> u64, first: u32, second: u32| {
        for (mode, rounding) in (0..).zip(ROUNDINGS) {
            let op = Compute::Float(op, Type::F32, FloatMode { flush: true, ..rounded(rounding) });
            for case in 0..512 {
                let [a, b] = [(first + case % 16) | case >> 8 << 31, second + case / 16 % 16 - 8]
                    .map(u64::from);
                let expected = host(mode | FLUSH_TO_ZERO, [a, b, 0]) & 0xffff_ffff;
                assert_eq!(op.evaluate([a, b, 0, 0]), expected, "{op:?} of {a:#x}, {b:#x}");
            }
        }
    };
    let least = f32::MIN_POSITIVE.to_bits();
    flushes(FloatOp::Mul, host!("mulss {a}, {b}"), least, 1f32.to_bits());
    flushes(FloatOp::Div, host!("divss {a}, {b}"), 2 * least - 8, 2f32.to_bits());
    let reciprocal = host!("mov eax, 1", "cvtsi2ss {b}, eax", "vdivss {a}, {b}, {a}");
    flushes(FloatOp::Rcp, reciprocal, f32::MIN_POSITIVE.recip().to_bits() - 8, 8);
}

#[test]
fn conversions_round_as_the_host_does() {
    let convert = |to, from, host| {
        let op = |mode| Compute::Convert {
            to,
            from,
            mode: rounded(ROUNDINGS[mode]),
            integral: to == from,
        };
        check(op, from, to, host);
    };
    convert(Type::F32, Type::F64, host!("cvtsd2ss {a}, {a}"));
    convert(Type::F64, Type::F32, host!("cvtss2sd {a}, {a}"));
    convert(Type::F16, Type::F32, host!("vcvtps2ph {a}, {a}, 4"));
    convert(Type::F32, Type::F16, host!("vcvtph2ps {a}, {a}"));
    convert(Type::F32, Type::F32, host!("roundss {a}, {a}, 4"));
    convert(Type::F64, Type::F64, host!("roundsd {a}, {a}, 4"));
    convert(Type::F32, Type::S32, host!("movq rax, {a}", "cvtsi2ss {a}, eax"));
    convert(Type::F32, Type::U32, host!("movq rax, {a}", "cvtsi2ss {a}, rax"));
    convert(Type::F32, Type::S64, host!("movq rax, {a}", "cvtsi2ss {a}, rax"));
    convert(Type::F64, Type::S64, host!("movq rax, {a}", "cvtsi2sd {a}, rax"));
}
