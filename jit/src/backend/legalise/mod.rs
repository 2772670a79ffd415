//! The operations that a back end lacks, built from those that it has.

mod convert;
mod divide;
mod half;
mod integer;

use super::values::narrow_factors;
use crate::ir::{Builder, Float, Lanewise, Ty, Value};

fn is_vector(b: &Builder, args: &[Value]) -> bool {
    args.iter().any(|&arg| b[arg].vector)
}

pub fn for_cranelift(b: &mut Builder, op: Lanewise, _: Ty, args: &[Value]) -> Option<Value> {
    match op {
        Lanewise::Float(Float::FromHalf) => Some(half::from_half(b, args[0])),
        Lanewise::Float(Float::ToHalf) => Some(half::to_half(b, args[0])),
        Lanewise::Div { signed } => divide::quotient(b, args[0], args[1], signed),
        _ => None,
    }
}

pub fn for_avx512(b: &mut Builder, op: Lanewise, ty: Ty, args: &[Value]) -> Option<Value> {
    let x = args[0];
    Some(match op {
        Lanewise::ReverseBits => integer::reverse_bits(b, x),
        Lanewise::Div { signed } => divide::quotient(b, x, args[1], signed)?,
        _ if !is_vector(b, args) => return None,
        Lanewise::CountOnes => integer::count_ones(b, x),
        Lanewise::TrailingZeros => integer::trailing_zeros(b, x),
        Lanewise::MulHigh { signed } if ty == Ty::I64 => {
            integer::high_product(b, x, args[1], signed)
        }
        _ => return None,
    })
}

pub fn for_avx2(b: &mut Builder, op: Lanewise, ty: Ty, args: &[Value]) -> Option<Value> {
    let [x, y] = [args[0], args[args.len() - 1]];
    let is_wide = ty == Ty::I64;
    Some(match op {
        // A scalar float is held in a vector register, so its conversions are lacking too.
        Lanewise::Float(Float::FromInteger { signed }) => convert::from_integer(b, x, signed, ty)?,
        Lanewise::Float(Float::ToInteger { signed }) => convert::to_integer(b, x, signed, ty)?,
        _ if !is_vector(b, args) => return for_avx512(b, op, ty, args),
        Lanewise::Less { signed: false } => {
            let [x, y] = [x, y].map(|it| b.xor(it, 1 << (b[it].ty.bits() - 1)));
            b.less(x, y)
        }
        Lanewise::Min { signed } | Lanewise::Max { signed } if is_wide => {
            let is_less = b.lanewise(Lanewise::Less { signed }, &[x, y]);
            if op == (Lanewise::Min { signed }) {
                b.select(is_less, x, y)
            } else {
                b.select(is_less, y, x)
            }
        }
        Lanewise::Mul if is_wide && narrow_factors(b, [x, y]).is_none() => {
            integer::low_product(b, x, y)
        }
        Lanewise::Shr { signed: true } if is_wide => integer::shift_with_sign(b, x, y),
        // A rotation by whole bytes is a shuffle.
        Lanewise::RotateLeft if b.constant(y).is_none_or(|amount| amount % 8 != 0) => {
            integer::rotate(b, x, y)
        }
        Lanewise::LeadingZeros => integer::leading_zeros(b, x),
        _ => return for_avx512(b, op, ty, args),
    })
}
