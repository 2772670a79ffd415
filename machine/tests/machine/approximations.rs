//! The approximate instructions, against a GPU's bits and the specification's bounds.

use std::f64::consts::PI;

use ptxrun_machine::compute::{Compute, FloatMode, FloatOp, Type};

fn operation(mnemonic: &str) -> Compute {
    let op = match mnemonic.split('.').next().unwrap() {
        "div" if mnemonic.contains("full") => FloatOp::DivFull,
        "div" => FloatOp::DivApprox,
        "rcp" => FloatOp::RcpApprox,
        "rsqrt" => FloatOp::RsqrtApprox,
        "sqrt" => FloatOp::SqrtApprox,
        "sin" => FloatOp::SinApprox,
        "cos" => FloatOp::CosApprox,
        "ex2" => FloatOp::Ex2Approx,
        "lg2" => FloatOp::Lg2Approx,
        "tanh" => FloatOp::TanhApprox,
        other => panic!("{other} is not an approximate instruction"),
    };
    let ty = if mnemonic.ends_with("f64") { Type::F64 } else { Type::F32 };
    Compute::Float(op, ty, FloatMode { flush: mnemonic.contains("ftz"), ..FloatMode::default() })
}

#[test]
fn recorded_bits() {
    let lines = include_str!("approximations.txt").lines().filter(|line| !line.starts_with('#'));
    let mut mnemonic = "";
    let mut differences = Vec::new();
    for entry in lines.flat_map(str::split_whitespace) {
        let Some((operands, recorded)) = entry.rsplit_once(':') else {
            mnemonic = entry;
            continue;
        };
        let number = |digits| u64::from_str_radix(digits, 16).unwrap();
        let mut operands = operands.split(':').map(number);
        let result = operation(mnemonic).evaluate([(); 4].map(|()| operands.next().unwrap_or(0)));
        if result != number(recorded) {
            differences.push(format!("{mnemonic} {entry} gave {result:x}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn specified_bounds() {
    for x in (0..=u32::MAX).step_by(8191).map(f32::from_bits).filter(|x| x.is_finite()) {
        let within = |op, exact: f64, bound: f64| {
            let bits = Compute::Float(op, Type::F32, FloatMode::default()).evaluate([
                x.to_bits().into(),
                0,
                0,
                0,
            ]);
            let result = f64::from(f32::from_bits(bits as u32));
            assert!(
                (result - exact).abs() <= bound,
                "{op:?} of {x:e} gave {result:e}, not {exact:e}"
            );
        };
        let x = f64::from(x);
        let two_to = f64::exp2;
        let sine_bound = match x.abs() / PI {
            ..=2.0 => two_to(-20.5),
            ..=100.0 => two_to(-14.7),
            _ => 2.0,
        };
        within(FloatOp::SinApprox, x.sin(), sine_bound);
        within(FloatOp::CosApprox, x.cos(), sine_bound);
        within(FloatOp::TanhApprox, x.tanh(), two_to(-11.0) * x.tanh().abs());
        if (-126.0..128.0).contains(&x) {
            within(FloatOp::Ex2Approx, x.exp2(), two_to(-22.0) * x.exp2());
        }
        if x > 0.0 {
            within(FloatOp::Lg2Approx, x.log2(), two_to(-22.0) * x.log2().abs().max(1.0));
            within(FloatOp::SqrtApprox, x.sqrt(), two_to(-23.0) * x.sqrt());
            within(FloatOp::RsqrtApprox, x.sqrt().recip(), two_to(-22.9) / x.sqrt());
        }
    }
}
