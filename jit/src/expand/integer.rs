//! Integer arithmetic, logic and bit fields.

use ptxrun_machine::compute::{Comparison, IntegerOp, Type, Width};

use super::bits::{
    choose_bits, extract, field, find_top_bit, limit, mask, permute, shift_left, shift_right,
};
use super::{cut, extend, resize};
use crate::ir::{Builder, Lanewise, Ty, Value};

pub fn expand(b: &mut Builder, op: IntegerOp, ty: Type, args: &[Value]) -> Option<Value> {
    use IntegerOp::*;
    let [x, y, z, w] = std::array::from_fn(|index| args[index.min(args.len() - 1)]);
    let signed = ty.is_signed();
    let width = ty.width();
    let kind = b[x].ty;
    let narrow = matches!(width, Width::B8 | Width::B16);
    // These are the bits of a position or a length that `bfe` and `bfi` read.
    let count_bits = if width == Width::B64 { -1 } else { 0xff };
    let by_sign = |b: &mut Builder, op: Lanewise| {
        let operands = [extend(b, x, ty), extend(b, y, ty)];
        b.lanewise(op, &operands)
    };
    let value = match op {
        Add => b.add(x, y),
        Sub => b.sub(x, y),
        MulLo => b.mul(x, y),
        And => return Some(b.and(x, y)),
        Or => return Some(b.or(x, y)),
        Xor => return Some(b.xor(x, y)),
        Not => b.not(x),
        Neg => negate(b, x),
        Abs => {
            let value = extend(b, x, ty);
            let negated = negate(b, value);
            b.max_signed(value, negated)
        }
        Min => by_sign(b, Lanewise::Min { signed }),
        Max => by_sign(b, Lanewise::Max { signed }),
        Sad => {
            let larger = by_sign(b, Lanewise::Max { signed });
            let smaller = by_sign(b, Lanewise::Min { signed });
            let distance = b.sub(larger, smaller);
            b.add(distance, z)
        }
        MulHi if narrow => {
            let product = by_sign(b, Lanewise::Mul);
            b.shr(product, i64::from(width.bits()))
        }
        MulHi => b.lanewise(Lanewise::MulHigh { signed }, &[x, y]),
        MulWide if width == Width::B16 => return Some(by_sign(b, Lanewise::Mul)),
        MulWide if width == Width::B32 => {
            let x = b.resize(x, Ty::I64, signed);
            let y = b.resize(y, Ty::I64, signed);
            return Some(b.mul(x, y));
        }
        MadLo | MadHi => {
            let product = expand(b, if op == MadLo { MulLo } else { MulHi }, ty, &[x, y])?;
            b.add(product, z)
        }
        MadWide => {
            let product = expand(b, MulWide, ty, &[x, y])?;
            return Some(b.add(product, z));
        }
        AddSat | SubSat if ty == Type::S32 => saturating_sum(b, x, y, op == SubSat),
        MadHiSat if ty == Type::S32 => {
            let product = expand(b, MulHi, ty, &[x, y])?;
            saturating_sum(b, product, z, false)
        }
        Mul24Lo => {
            let x = field(b, x, 0, 24, signed);
            let y = field(b, y, 0, 24, signed);
            b.mul(x, y)
        }
        Mul24Hi => {
            let raised = [x, y].map(|factor| b.shl(factor, 8));
            b.lanewise(Lanewise::MulHigh { signed }, &raised)
        }
        AddWithCarry => {
            let sum = b.add(x, y);
            let carry = b.number(kind, z);
            b.add(sum, carry)
        }
        CarryOut if !narrow => {
            let room = b.not(y);
            let exceeds = b.below(room, x);
            let fills = b.equal(x, room);
            let tips_over = b.and(fills, z);
            return Some(b.or(exceeds, tips_over));
        }
        Div | Rem => {
            let x = extend(b, x, ty);
            let y = extend(b, y, ty);
            divide(b, x, y, signed, op == Rem)
        }
        Shl => shift_left(b, x, y),
        Shr => {
            let value = extend(b, x, ty);
            shift_right(b, value, y, signed)
        }
        FunnelLeft { clamp } | FunnelRight { clamp } => {
            let amount = limit(b, z, clamp);
            let full = b.int(Ty::I32, 32);
            let rest = b.sub(full, amount);
            let (left, right) =
                if matches!(op, FunnelLeft { .. }) { (amount, rest) } else { (rest, amount) };
            if x == y {
                return Some(b.rotate_left(x, left));
            }
            let high = shift_left(b, y, left);
            let low = shift_right(b, x, right, false);
            b.or(high, low)
        }
        Popc | Clz if !narrow => {
            let count = b.lanewise(
                if op == Popc { Lanewise::CountOnes } else { Lanewise::LeadingZeros },
                &[x],
            );
            return Some(b.resize(count, Ty::I32, false));
        }
        Brev if !narrow => b.lanewise(Lanewise::ReverseBits, &[x]),
        Bfind { shift_amount } if !narrow => return Some(find_top_bit(b, x, signed, shift_amount)),
        Bfe if !narrow => {
            let start = b.and(y, count_bits);
            let length = b.and(z, count_bits);
            extract(b, x, start, length, signed)
        }
        Bfi if !narrow => {
            let start = b.and(z, count_bits);
            let length = b.and(w, count_bits);
            let mask = mask(b, kind, start, length);
            let moved = shift_left(b, x, start);
            choose_bits(b, mask, moved, y)
        }
        Lop3(table) => {
            let entries: [_; 8] =
                std::array::from_fn(|index| b.int(kind, -i64::from(table >> index & 1)));
            let pairs: [_; 4] =
                std::array::from_fn(|i| choose_bits(b, z, entries[2 * i + 1], entries[2 * i]));
            let halves: [_; 2] =
                std::array::from_fn(|i| choose_bits(b, y, pairs[2 * i + 1], pairs[2 * i]));
            choose_bits(b, x, halves[1], halves[0])
        }
        Bmsk { clamp } if width == Width::B32 => {
            let start = limit(b, x, clamp);
            let length = limit(b, y, clamp);
            mask(b, kind, start, length)
        }
        Szext { clamp } if !narrow => {
            let length = limit(b, y, clamp);
            field(b, x, 0, length, signed)
        }
        Prmt(mode) => permute(b, mode, [x, y], z),
        Dp4a { b_signed } | Dp2a { b_signed, .. } => {
            let (terms, first) =
                if let Dp2a { high, .. } = op { (2, 2 * i64::from(high)) } else { (4, 0) };
            (0..terms).fold(z, |sum, term| {
                let x = field(b, x, 32 / terms * term, 32 / terms, signed);
                let y = field(b, y, 8 * (first + term), 8, b_signed);
                let product = b.mul(x, y);
                b.add(sum, product)
            })
        }
        _ => return None,
    };
    Some(cut(b, value, width))
}

pub fn compare(b: &mut Builder, comparison: Comparison, ty: Type, args: &[Value]) -> Option<Value> {
    use Comparison::*;
    let less = Lanewise::Less { signed: ty.is_signed() };
    let (op, swapped, negated) = match comparison {
        Eq | Ne => (Lanewise::Equal, false, comparison == Ne),
        Lt | Ge if ty != Type::Pred => (less, false, comparison == Ge),
        Gt | Le if ty != Type::Pred => (less, true, comparison == Le),
        _ => return None,
    };
    let widened = ty.width().max(Width::B32);
    let mut operands = [args[0], args[1]];
    if op == less {
        operands = operands.map(|operand| resize(b, operand, ty, widened));
    }
    if swapped {
        operands.reverse();
    }
    let holds = b.lanewise(op, &operands);
    Some(b.xor(holds, i64::from(negated)))
}

fn negate(b: &mut Builder, value: Value) -> Value {
    let zero = b.int(b[value].ty, 0);
    b.sub(zero, value)
}

fn saturating_sum(b: &mut Builder, x: Value, y: Value, subtract: bool) -> Value {
    let (wrapped, addend) = if subtract { (b.sub(x, y), b.not(y)) } else { (b.add(x, y), y) };
    // A sum has overflowed if its sign differs from those of both terms.
    let first = b.xor(wrapped, x);
    let second = b.xor(wrapped, addend);
    let both = b.and(first, second);
    let sign = b.shr_signed(x, 31);
    let overflows = b.less(both, 0);
    let bound = b.xor(sign, i64::from(i32::MAX));
    b.select(overflows, bound, wrapped)
}

fn divide(b: &mut Builder, x: Value, y: Value, signed: bool, remainder: bool) -> Value {
    let zero = b.int(b[x].ty, 0);
    let ones = b.int(b[x].ty, -1);
    let quotient = b.lanewise(Lanewise::Div { signed }, &[x, y]);
    let multiple = b.mul(quotient, y);
    let (usual, by_minus_one) =
        if remainder { (b.sub(x, multiple), zero) } else { (quotient, negate(b, x)) };
    let is_zero = b.equal(y, zero);
    let is_minus_one = b.equal(y, ones);
    let result = if signed { b.select(is_minus_one, by_minus_one, usual) } else { usual };
    b.select(is_zero, ones, result)
}
