//! Division of integers, which vector units lack, and which is slow for scalars.

use ptxrun_machine::compute::Rounding;

use crate::ir::{Builder, Float, Lanewise, Op, Ty, Value};

/// Builds a quotient from other operations. That of 64 bits, or of scalars that both change,
/// is left to the back end unless the divisor is constant.
pub fn quotient(b: &mut Builder, x: Value, divisor: Value, signed: bool) -> Option<Value> {
    by_constant(b, x, divisor, signed).or_else(|| match (b[x].ty, b[x].vector, b[divisor].vector) {
        (Ty::I32, vector, false)
            if vector || (is_invariant(b, divisor, 0) && !is_invariant(b, x, 0)) =>
        {
            Some(by_uniform(b, x, divisor, signed))
        }
        (Ty::I32, _, true) => Some(by_floats(b, x, divisor, signed)),
        _ => None,
    })
}

/// Multiplies by a reciprocal that is rounded up (Granlund and Montgomery, 1994).
fn by_constant(b: &mut Builder, x: Value, divisor: Value, signed: bool) -> Option<Value> {
    let ty = b[x].ty;
    let divisor = b.constant(divisor).filter(|&divisor| ty.signed(divisor) > 1)?;
    let log = divisor.next_power_of_two().ilog2();
    let reciprocal =
        |precision: u32| ((1u128 << (precision + log)) / u128::from(divisor) + 1) as u64;
    let high_product = |b: &mut Builder, precision: u32| {
        let factor = b.bits(ty, reciprocal(precision));
        b.lanewise(Lanewise::MulHigh { signed }, &[x, factor])
    };
    let shift = i64::from(log) - 1;
    Some(if signed {
        let high = high_product(b, ty.bits() - 1);
        let sum = b.add(high, x);
        let sign = b.shr_signed(x, i64::from(ty.bits()) - 1);
        let rounded_down = b.shr_signed(sum, shift);
        b.sub(rounded_down, sign)
    } else if b[x].facts.is_non_negative() {
        let high = high_product(b, ty.bits() - 1);
        b.shr(high, shift)
    } else {
        // The reciprocal needs one bit more than a word has, so the sum is halved before it can
        // overflow.
        let high = high_product(b, ty.bits());
        let rest = b.sub(x, high);
        let half = b.shr(rest, 1);
        let mean = b.add(half, high);
        b.shr(mean, shift)
    })
}

/// Multiplies by a reciprocal that is worked out at run time, outside the loops if it can be.
fn by_uniform(b: &mut Builder, x: Value, divisor: Value, signed: bool) -> Value {
    let mut sign = b.int(Ty::I32, 0);
    let [dividend, divisor] = [x, divisor].map(|it| {
        let negative = if signed { b.shr_signed(it, 31) } else { b.int(Ty::I32, 0) };
        sign = b.xor(sign, negative);
        negate_if(b, it, negative)
    });
    // For a dividend up to 2^31, no sum overflows, and a divisor beyond that is no different.
    let is_short = signed || b[x].facts.is_non_negative();
    let divisor = b.min_unsigned(divisor, if is_short { 1 << 31 } else { -1 });
    let one = b.int(Ty::I32, 1);
    let divisor = b.lanewise(Lanewise::Max { signed: false }, &[divisor, one]);
    let below = b.sub(divisor, 1);
    let zeros = b.lanewise(Lanewise::LeadingZeros, &[below]);
    let bits = b.int(Ty::I32, 32);
    let log = b.sub(bits, zeros);

    let wide = b.resize(divisor, Ty::I64, false);
    let unit = b.int(Ty::I64, 1);
    let power = b.shl(unit, log);
    let excess = b.sub(power, wide);
    let scaled = b.shl(excess, 32);
    let fraction = b.lanewise(Lanewise::Div { signed: false }, &[scaled, wide]);
    let fraction = b.resize(fraction, Ty::I32, false);
    let reciprocal = b.add(fraction, 1);

    let high = b.lanewise(Lanewise::MulHigh { signed: false }, &[dividend, reciprocal]);
    let first_shift = b.min_unsigned(log, i64::from(!is_short));
    let sum = if is_short {
        b.add(dividend, high)
    } else {
        let rest = b.sub(dividend, high);
        let half = b.shr(rest, first_shift);
        b.add(half, high)
    };
    let shift = b.sub(log, first_shift);
    let shift = b.min_unsigned(shift, 31);
    let magnitude = b.shr(sum, shift);
    negate_if(b, magnitude, sign)
}

/// Negates a word if the mask is all ones.
fn negate_if(b: &mut Builder, x: Value, mask: Value) -> Value {
    let flipped = b.xor(x, mask);
    b.sub(flipped, mask)
}

/// Divides words by way of `f64`, which is exact enough.
fn by_floats(b: &mut Builder, x: Value, divisor: Value, signed: bool) -> Value {
    /// Adding this to a whole number of at most 32 bits leaves it in the low word.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let one = b.int(Ty::I32, 1);
    let divisor = b.lanewise(Lanewise::Max { signed: false }, &[divisor, one]);
    let doubles = [x, divisor]
        .map(|it| b.typed(Lanewise::Float(Float::FromInteger { signed }), Ty::I64, &[it]));
    let exact = b.float(Float::Div, &doubles);
    let whole = b.float(Float::Round(Rounding::Zero), &[exact]);
    let rounder = b.bits(Ty::I64, ROUNDER.to_bits());
    let sum = b.float(Float::Add, &[whole, rounder]);
    b.resize(sum, Ty::I32, false)
}

/// Whether a scalar follows from the parameters and the block's index alone.
fn is_invariant(b: &Builder, value: Value, depth: u32) -> bool {
    let node = &b[value];
    matches!(node.op, Op::Const(_) | Op::ReadOnly(_))
        || (node.op.is_pure()
            && depth < 5
            && node.args.iter().all(|&arg| is_invariant(b, arg, depth + 1)))
}
