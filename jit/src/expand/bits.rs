//! Shifts, bit fields and byte permutations.

use ptxrun_machine::compute::PermuteMode;

use crate::ir::{Builder, Lanewise, Operand, Ty, Value};

/// Clamps a bit count to 32, or wraps it there.
pub fn limit(b: &mut Builder, amount: Value, clamp: bool) -> Value {
    if clamp { b.min_unsigned(amount, 32) } else { b.and(amount, 31) }
}

/// Shifts left. PTX shifts everything out for a large amount, where the host would wrap the amount.
pub fn shift_left(b: &mut Builder, value: Value, amount: Value) -> Value {
    let in_range = b.below(amount, i64::from(b[value].ty.bits()));
    let shifted = b.shl(value, amount);
    b.select(in_range, shifted, 0)
}

pub fn shift_right(b: &mut Builder, value: Value, amount: Value, signed: bool) -> Value {
    let bits = i64::from(b[value].ty.bits());
    if signed {
        let amount = b.min_unsigned(amount, bits - 1);
        return b.shr_signed(value, amount);
    }
    let in_range = b.below(amount, bits);
    let shifted = b.shr(value, amount);
    b.select(in_range, shifted, 0)
}

pub fn field(
    b: &mut Builder,
    word: Value,
    start: impl Operand,
    length: impl Operand,
    signed: bool,
) -> Value {
    let start = start.value(b, Ty::I32);
    let length = length.value(b, Ty::I32);
    extract(b, word, start, length, signed)
}

pub fn extract(b: &mut Builder, value: Value, start: Value, length: Value, signed: bool) -> Value {
    let ty = b[value].ty;
    let bits = b.int(Ty::I32, ty.bits().into());
    let ones = b.int(ty, -1);
    let length = b.min_unsigned(length, bits);
    let lowered = shift_right(b, value, start, signed);
    let above = b.sub(bits, length);
    if signed {
        let raised = shift_left(b, lowered, above);
        shift_right(b, raised, above, true)
    } else {
        let mask = shift_right(b, ones, above, false);
        b.and(lowered, mask)
    }
}

pub fn choose_bits(b: &mut Builder, by: Value, set: Value, clear: Value) -> Value {
    if set == clear {
        return set;
    }
    let opposite = b.not(by);
    let set = b.and(by, set);
    let clear = b.and(opposite, clear);
    b.or(set, clear)
}

pub fn find_top_bit(b: &mut Builder, value: Value, signed: bool, shift_amount: bool) -> Value {
    let top = i64::from(b[value].ty.bits()) - 1;
    let sign = if signed { b.shr_signed(value, top) } else { b.int(b[value].ty, 0) };
    let magnitude = b.xor(value, sign);
    let zeros = b.lanewise(Lanewise::LeadingZeros, &[magnitude]);
    let zeros = b.resize(zeros, Ty::I32, false);
    let top = b.int(Ty::I32, top);
    let answer = if shift_amount { zeros } else { b.sub(top, zeros) };
    let found = b.non_zero(magnitude);
    b.select(found, answer, -1)
}

pub fn mask(b: &mut Builder, ty: Ty, start: Value, length: Value) -> Value {
    let ones = b.int(ty, -1);
    let above = shift_left(b, ones, length);
    let low = b.not(above);
    shift_left(b, low, start)
}

pub fn permute(
    b: &mut Builder,
    mode: PermuteMode,
    [low, high]: [Value; 2],
    control: Value,
) -> Value {
    let choose = |b: &mut Builder, by: Value, bit: i64, [clear, set]: [Value; 2]| {
        let bit = b.and(by, bit);
        let is_clear = b.equal(bit, 0);
        b.select(is_clear, clear, set)
    };
    let selectors = mode.selectors().map_or(control, |table| {
        let [first, second, third, fourth] = table.map(|entry| b.bits(Ty::I32, entry.into()));
        let halves = [[first, second], [third, fourth]].map(|pair| choose(b, control, 1, pair));
        choose(b, control, 2, halves)
    });
    (0..4).fold(b.int(Ty::I32, 0), |result, index| {
        let selector = b.shr(selectors, 4 * index);
        // The bytes are chosen by constant shifts and blends, since not every host can shift each
        // lane by its own amount.
        let mut word = choose(b, selector, 4, [low, high]);
        for bytes in [2, 1] {
            let lowered = b.shr(word, 8 * bytes);
            word = choose(b, selector, bytes, [word, lowered]);
        }
        let sign = field(b, word, 7, 1, true);
        let byte = choose(b, selector, 8, [word, sign]);
        let byte = b.and(byte, 0xff);
        let placed = b.shl(byte, 8 * index);
        b.or(result, placed)
    })
}
