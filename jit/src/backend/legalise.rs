//! The operations that a back end lacks, built from those that it has.

use crate::ir::{Builder, Float, Lanewise, Ty, Value};

pub fn for_cranelift(b: &mut Builder, op: Lanewise, args: &[Value]) -> Option<Value> {
    match op {
        Lanewise::Float(Float::FromHalf) => Some(from_half(b, args[0])),
        Lanewise::Float(Float::ToHalf) => Some(to_half(b, args[0])),
        Lanewise::Div { signed } => quotient_by_constant(b, args[0], args[1], signed),
        _ => None,
    }
}

pub fn for_avx512(b: &mut Builder, op: Lanewise, args: &[Value]) -> Option<Value> {
    let x = args[0];
    let ty = b[args[0]].ty;
    let vector = args.iter().any(|&arg| b[arg].vector);
    Some(match op {
        Lanewise::ReverseBits => (0..ty.bits().ilog2()).fold(x, |x, step| {
            let (high, low) = halves_of_fields(b, x, 1 << step);
            let low = b.shl(low, 1 << step);
            b.or(high, low)
        }),
        Lanewise::CountOnes if vector => (0..ty.bits().ilog2()).fold(x, |x, step| {
            let (high, low) = halves_of_fields(b, x, 1 << step);
            b.add(high, low)
        }),
        Lanewise::TrailingZeros if vector => {
            let lower = b.sub(x, 1);
            let inverse = b.not(x);
            let bits = b.int(ty, ty.bits().into());
            let trailing = b.and(lower, inverse);
            let others = b.lanewise(Lanewise::LeadingZeros, &[trailing]);
            b.sub(bits, others)
        }
        Lanewise::MulHigh { signed } if vector && ty == Ty::I64 => {
            high_product(b, x, args[1], signed)
        }
        Lanewise::Div { signed } => quotient_by_constant(b, x, args[1], signed)?,
        _ => return None,
    })
}

/// Multiplies by a reciprocal that is rounded up (Granlund and Montgomery, 1994).
fn quotient_by_constant(b: &mut Builder, x: Value, divisor: Value, signed: bool) -> Option<Value> {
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

/// Splits each field of `2 * bits` bits into its upper and its lower half, both at the field's low
/// end.
fn halves_of_fields(b: &mut Builder, x: Value, bits: i64) -> (Value, Value) {
    let lower = (u64::MAX / ((1 << bits) + 1)) as i64;
    let shifted = b.shr(x, bits);
    (b.and(shifted, lower), b.and(x, lower))
}

/// Emits the high half of a 64-bit product, by long multiplication in base 2^32.
fn high_product(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    let [(x_high, x_low), (y_high, y_low)] = [x, y].map(|factor| halves_of_fields(b, factor, 32));
    let [low, first, second, high] =
        [(x_low, y_low), (x_high, y_low), (x_low, y_high), (x_high, y_high)]
            .map(|(x, y)| b.mul(x, y));
    let carry = b.shr(low, 32);
    let first = b.add(first, carry);
    let (first_carry, middle) = halves_of_fields(b, first, 32);
    let second = b.add(second, middle);
    let second_carry = b.shr(second, 32);
    let sum = b.add(high, first_carry);
    let unsigned = b.add(sum, second_carry);
    [(x, y), (y, x)].into_iter().filter(|_| signed).fold(unsigned, |product, (factor, other)| {
        let negative = b.shr_signed(factor, 63);
        let excess = b.and(negative, other);
        b.sub(product, excess)
    })
}

/// Adding this turns the exponent field of an `f16` into that of an `f32`.
const REBIAS: i64 = (127 - 15) << 23;
const SMALLEST_NORMAL_HALF: i64 = REBIAS + (1 << 23);
const INFINITY: i64 = 0xff << 23;

fn from_half(b: &mut Builder, half: Value) -> Value {
    let magnitude = b.and(half, 0x7fff);
    let sign = b.and(half, 0x8000);
    let subnormal = b.less(magnitude, 0x400);
    let finite = b.less(magnitude, 0x7c00);
    let rebias = b.int(Ty::I32, REBIAS);
    let smallest = b.int(Ty::I32, SMALLEST_NORMAL_HALF);
    let bias = b.select(finite, rebias, 2 * REBIAS);
    // A subnormal is given a leading one, which the subtraction takes away again.
    let bias = b.select(subnormal, smallest, bias);
    let excess = b.select(subnormal, smallest, 0);
    let aligned = b.shl(magnitude, 13);
    let sign = b.shl(sign, 16);
    let biased = b.add(aligned, bias);
    let magnitude = b.float(Float::Sub, &[biased, excess]);
    b.or(magnitude, sign)
}

fn to_half(b: &mut Builder, single: Value) -> Value {
    let magnitude = b.and(single, 0x7fff_ffff);
    let high = b.shr(single, 16);
    let kept = b.shr(magnitude, 13);
    let sign = b.and(high, 0x8000);
    let odd = b.and(kept, 1);
    let nudged = b.add(magnitude, 0xfff - REBIAS);
    let rounded = b.add(nudged, odd);
    let normal = b.shr(rounded, 13);
    let normal = b.min_signed(normal, 0x7c00);
    // The last place of 0.5 is that of a subnormal `f16`, so the addition rounds.
    let one_half = b.bits(Ty::I32, 0.5f32.to_bits().into());
    let sum = b.float(Float::Add, &[magnitude, one_half]);
    let subnormal = b.sub(sum, one_half);
    let is_small = b.less(magnitude, SMALLEST_NORMAL_HALF);
    let payload = b.and(kept, 0x3ff);
    let is_number = b.less(magnitude, INFINITY + 1);
    let number = b.select(is_small, subnormal, normal);
    let nan = b.or(payload, 0x7e00);
    let magnitude = b.select(is_number, number, nan);
    b.or(magnitude, sign)
}
