//! Operations on the bits of integers, and products of 64 bits.

use crate::ir::{Builder, Float, Lanewise, Ty, Value};

/// Splits each field of `2 * bits` bits into its upper and its lower half, both at the field's low
/// end.
fn halves_of_fields(b: &mut Builder, x: Value, bits: i64) -> (Value, Value) {
    let lower = (u64::MAX / ((1 << bits) + 1)) as i64;
    let shifted = b.shr(x, bits);
    (b.and(shifted, lower), b.and(x, lower))
}

pub fn reverse_bits(b: &mut Builder, x: Value) -> Value {
    (0..b[x].ty.bits().ilog2()).fold(x, |x, step| {
        let (high, low) = halves_of_fields(b, x, 1 << step);
        let low = b.shl(low, 1 << step);
        b.or(high, low)
    })
}

pub fn count_ones(b: &mut Builder, x: Value) -> Value {
    (0..b[x].ty.bits().ilog2()).fold(x, |x, step| {
        let (high, low) = halves_of_fields(b, x, 1 << step);
        b.add(high, low)
    })
}

pub fn trailing_zeros(b: &mut Builder, x: Value) -> Value {
    let ty = b[x].ty;
    let lower = b.sub(x, 1);
    let inverse = b.not(x);
    let bits = b.int(ty, ty.bits().into());
    let trailing = b.and(lower, inverse);
    let others = b.lanewise(Lanewise::LeadingZeros, &[trailing]);
    b.sub(bits, others)
}

/// Reads the count from the exponent of a float.
pub fn leading_zeros(b: &mut Builder, x: Value) -> Value {
    if b[x].ty == Ty::I64 {
        let words = [Lanewise::High, Lanewise::Low].map(|word| b.lanewise(word, &[x]));
        let [high, low] = words.map(|word| b.lanewise(Lanewise::LeadingZeros, &[word]));
        let goes_on = b.equal(words[0], 0);
        let low = b.select(goes_on, low, 0);
        let count = b.add(high, low);
        return b.resize(count, Ty::I64, false);
    }
    // With a zero soon after the first one, the conversion cannot round up to the next power of two.
    let shifted = b.shr(x, 8);
    let kept = b.not(shifted);
    let thinned = b.and(x, kept);
    let float = b.typed(Lanewise::Float(Float::FromInteger { signed: true }), Ty::I32, &[thinned]);
    let exponent = b.shr(float, 23);
    let highest = b.int(Ty::I32, 127 + 31);
    let count = b.sub(highest, exponent);
    let count = b.max_signed(count, 0);
    b.min_unsigned(count, 32)
}

pub fn rotate(b: &mut Builder, x: Value, amount: Value) -> Value {
    let zero = b.int(Ty::I32, 0);
    let opposite = b.sub(zero, amount);
    let [left, right] = [b.shl(x, amount), b.shr(x, opposite)];
    b.or(left, right)
}

pub fn shift_with_sign(b: &mut Builder, x: Value, amount: Value) -> Value {
    let sign = b.int(Ty::I64, i64::MIN);
    let [shifted, sign] = [x, sign].map(|it| b.shr(it, amount));
    let flipped = b.xor(shifted, sign);
    b.sub(flipped, sign)
}

pub fn low_product(b: &mut Builder, x: Value, y: Value) -> Value {
    let [(x_high, x_low), (y_high, y_low)] = [x, y].map(|factor| halves_of_fields(b, factor, 32));
    let [low, first, second] =
        [(x_low, y_low), (x_high, y_low), (x_low, y_high)].map(|(x, y)| b.mul(x, y));
    let middle = b.add(first, second);
    let middle = b.shl(middle, 32);
    b.add(low, middle)
}

/// Emits the high half of a 64-bit product, by long multiplication in base 2^32.
pub fn high_product(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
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
