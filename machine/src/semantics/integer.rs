//! Integer arithmetic, logic and bit fields.

use super::number::{Int, Lane};
use super::{Consumer, give, with_integer, with_unsigned};
use crate::compute::{IntegerOp, Type, Width};

pub fn describe<C: Consumer>(op: IntegerOp, ty: Type, to: C) -> C::Output {
    use IntegerOp::*;
    let signed = ty.is_signed();
    // These macros define an operation for each width, or for each width and signedness.
    macro_rules! any_sign {
        ($($semantics:tt)*) => { with_unsigned!(ty.width(), T => give!(to, $($semantics)*)) };
    }
    macro_rules! by_sign {
        ($($semantics:tt)*) => { with_integer!(ty, T => give!(to, $($semantics)*)) };
    }

    match op {
        And if ty == Type::Pred => to.logic(2, |a, b, _| a & b),
        Or if ty == Type::Pred => to.logic(2, |a, b, _| a | b),
        Xor if ty == Type::Pred => to.logic(2, |a, b, _| a ^ b),
        Not if ty == Type::Pred => to.logic(1, |a, _, _| !a),
        And => any_sign!(fast |a: T, b: T| a & b),
        Or => any_sign!(fast |a: T, b: T| a | b),
        Xor => any_sign!(fast |a: T, b: T| a ^ b),
        Not => any_sign!(fast |a: T| !a),
        Lop3(table) => give!(to, fast |a: u32, b: u32, c: u32| lop3(table, a, b, c)),

        Add => any_sign!(fast |a: T, b: T| a.wrapping_add(b)),
        Sub => any_sign!(fast |a: T, b: T| a.wrapping_sub(b)),
        AddSat => by_sign!(slow |a: T, b: T| a.saturating_add(b)),
        SubSat => by_sign!(slow |a: T, b: T| a.saturating_sub(b)),
        AddWithCarry => {
            any_sign!(fast |a: T, b: T, c: bool| a.wrapping_add(b).wrapping_add(c.into()))
        }
        CarryOut => any_sign!(fast |a: T, b: T, c: bool| (a > !b) | c & (a == !b)),
        Neg => any_sign!(fast |a: T| a.wrapping_neg()),
        Abs => {
            by_sign!(fast if T::BITS > 8,
                |a: T| if Int::is_negative(a) { a.wrapping_neg() } else { a })
        }
        Min => by_sign!(fast if T::BITS > 8, |a: T, b: T| a.min(b)),
        Max => by_sign!(fast if T::BITS > 8, |a: T, b: T| a.max(b)),
        Sad => by_sign!(fast if T::BITS == 32, |a: T, b: T, c: T| a.max(b).sub(a.min(b)).add(c)),

        MulLo => any_sign!(fast |a: T, b: T| a.wrapping_mul(b)),
        MadLo => any_sign!(fast |a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
        MulHi => by_sign!(fast if T::BITS == 32, |a: T, b: T| mul_hi(a, b)),
        MadHi => by_sign!(fast if T::BITS == 32, |a: T, b: T, c: T| mul_hi(a, b).wrapping_add(c)),
        MadHiSat => by_sign!(slow |a: T, b: T, c: T| mul_hi(a, b).saturating_add(c)),
        MulWide => {
            by_sign!(fast if matches!(T::BITS, 16 | 32),
                |a: T, b: T| Int::widen(a).mul(Int::widen(b)))
        }
        MadWide => by_sign!(fast if T::BITS == 32, |a: T, b: T, c: <T as Int>::Wide| {
            Int::widen(a).mul(Int::widen(b)).add(c)
        }),
        Mul24Lo => give!(to, fast |a: u32, b: u32| {
            field(a, 0, 24, signed).wrapping_mul(field(b, 0, 24, signed)) as u32
        }),
        Mul24Hi => give!(to, slow |a: u32, b: u32| {
            ((i64::from(field(a, 0, 24, signed)) * i64::from(field(b, 0, 24, signed))) >> 16) as u32
        }),
        Div => by_sign!(fast if T::BITS == 32, |a: T, b: T| divide(a, b).0),
        Rem => by_sign!(fast if T::BITS == 32, |a: T, b: T| divide(a, b).1),
        Dp4a { b_signed } => give!(to, fast |a: u32, b: u32, c: u32| {
            let term = |at| field(a, at, 8, signed) * field(b, at, 8, b_signed);
            c.wrapping_add_signed(term(0) + term(8) + term(16) + term(24))
        }),
        Dp2a { b_signed, high } => give!(to, slow |a: u32, b: u32, c: u32| {
            let b = if high { b >> 16 } else { b };
            let term = |index: u32| {
                field(a, 16 * index, 16, signed) * field(b, 8 * index, 8, b_signed)
            };
            c.wrapping_add_signed(term(0) + term(1))
        }),

        Shl => any_sign!(fast |a: T, amount: u32| a.shl(amount)),
        Shr => by_sign!(fast if T::BITS > 8, |a: T, amount: u32| a.shr(amount)),
        FunnelLeft { clamp } => give!(to, fast |low: u32, high: u32, amount: u32| {
            let amount = limit(amount, clamp);
            high.shl(amount) | low.shr(32 - amount)
        }),
        FunnelRight { clamp } => give!(to, fast |low: u32, high: u32, amount: u32| {
            let amount = limit(amount, clamp);
            high.shl(32 - amount) | low.shr(amount)
        }),

        Popc => any_sign!(fast if T::BITS >= 32, |a: T| a.count_ones()),
        Clz => any_sign!(fast if T::BITS >= 32, |a: T| a.leading_zeros()),
        Brev => any_sign!(fast if T::BITS == 32, |a: T| a.reverse_bits()),
        Bfind { shift_amount } => by_sign!(slow |a: T| {
            match if Int::is_negative(a) { !a } else { a }.leading_zeros() {
                T::BITS => u32::MAX,
                zeros if shift_amount => zeros,
                zeros => T::BITS - 1 - zeros,
            }
        }),
        Bfe => by_sign!(fast if T::BITS == 32, |a: T, start: u32, length: u32| {
            extract(a, field_count::<T>(start), field_count::<T>(length))
        }),
        Bfi => any_sign!(fast if T::BITS == 32, |a: T, b: T, start: u32, length: u32| {
            let start = field_count::<T>(start);
            let length = field_count::<T>(length);
            let mask = (!T::MAX.shl(length)).shl(start);
            a.shl(start) & mask | b & !mask
        }),
        Bmsk { clamp } => give!(to, slow |start: u32, length: u32| {
            (!u32::MAX.shl(limit(length, clamp))).shl(limit(start, clamp))
        }),
        Szext { clamp } => by_sign!(slow |a: T, length: u32| extract(a, 0, limit(length, clamp))),
        Fns => give!(to, slow |mask: u32, base: u32, offset: i32| nth_set_bit(mask, base, offset)),
        Prmt(mode) => match mode.selectors() {
            None => give!(to, fast |a: u32, b: u32, c: u32| permute(a, b, c)),
            Some(table) => {
                give!(to, slow |a: u32, b: u32, c: u32| permute(a, b, table[c as usize % 4]))
            }
        },
    }
}

#[inline(always)]
fn lop3(table: u8, a: u32, b: u32, c: u32) -> u32 {
    let entry = |index: u8| u32::from(table >> index & 1).wrapping_neg();
    let choose = |by: u32, clear: u32, set: u32| clear & !by | set & by;
    let pair = |index| choose(c, entry(index), entry(index + 1));
    choose(a, choose(b, pair(0), pair(2)), choose(b, pair(4), pair(6)))
}

#[inline(always)]
fn mul_hi<T: Int>(a: T, b: T) -> T {
    if T::BITS < 64 {
        T::from_raw(a.extend().wrapping_mul(b.extend()) >> (T::BITS % 64))
    } else {
        T::from_raw((a.exact().wrapping_mul(b.exact()) >> 64) as u64)
    }
}

/// The quotient and the remainder, which are all ones if the divisor is zero.
#[inline(always)]
fn divide<T: Int>(a: T, b: T) -> (T, T) {
    let ones = T::from_raw(u64::MAX);
    if T::BITS == 64 {
        return a.div_rem(b).unwrap_or((ones, ones));
    }
    // Vector units divide only floats, and `f64` is exact enough. The sum leaves an integer in the
    // low bits.
    let quotient = T::from_raw(((a.to_f64() / b.to_f64()).trunc() + (3u64 << 51) as f64).raw());
    if b.raw() == 0 { (ones, ones) } else { (quotient, a.sub(quotient.mul(b))) }
}

/// A bit count that is clamped to 32, or wraps there.
#[inline(always)]
fn limit(amount: u32, clamp: bool) -> u32 {
    if clamp { amount.min(32) } else { amount % 32 }
}

/// The position or length in `bfe` and `bfi`. A GPU cuts it to a byte, except in the 64-bit forms.
#[inline(always)]
fn field_count<T: Int>(count: u32) -> u32 {
    if T::BITS == 64 { count } else { count & 0xff }
}

/// A field of fewer than 32 bits, extended.
#[inline(always)]
fn field(word: u32, start: u32, length: u32, signed: bool) -> i32 {
    let sign = i32::from(signed) << (length - 1);
    ((word >> start & ((1 << length) - 1)) as i32 ^ sign) - sign
}

#[inline(always)]
fn extract<T: Int>(a: T, start: u32, length: u32) -> T {
    let above = T::BITS.saturating_sub(length);
    a.shr(start).shl(above).shr(above)
}

fn nth_set_bit(mask: u32, base: u32, offset: i32) -> u32 {
    let is_set = |position: &u32| mask.shr(*position) & 1 != 0;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        ..0 => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

#[inline(always)]
fn permute(a: u32, b: u32, selectors: u32) -> u32 {
    let byte = |index: u32| {
        let selector = selectors >> (4 * index);
        let byte = if selector & 4 == 0 { a } else { b } >> (8 * (selector & 3)) & 0xff;
        (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
    };
    byte(0) | byte(1) | byte(2) | byte(3)
}
