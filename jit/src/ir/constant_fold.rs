//! The IR's integer operations on constants.

use super::{Lanewise, Ty};

/// Evaluates an operation on constants. `ty` is the type of the first operand. Float arithmetic is
/// left to `machine`, which folds whole instructions.
pub fn fold(op: Lanewise, ty: Ty, result: Ty, operands: &[u64]) -> Option<u64> {
    use Lanewise::*;
    let operand = |index: usize| operands.get(index).copied().unwrap_or(0);
    let a = operand(0);
    let b = operand(1);
    let bits = ty.bits();
    let wide = |value: u64, signed: bool| {
        if signed { i128::from(ty.signed(value)) } else { i128::from(value) }
    };
    let amount = b as u32 % bits;
    let value = match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        MulHigh { signed } => (wide(a, signed).wrapping_mul(wide(b, signed)) >> bits) as u64,
        Div { signed } => wide(a, signed).checked_div(wide(b, signed))? as u64,
        Min { signed } => wide(a, signed).min(wide(b, signed)) as u64,
        Max { signed } => wide(a, signed).max(wide(b, signed)) as u64,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << amount,
        Shr { signed } => (wide(a, signed) >> amount) as u64,
        RotateLeft => a << amount | a >> ((bits - amount) % bits),
        CountOnes => a.count_ones().into(),
        LeadingZeros => (a.leading_zeros() + bits - 64).into(),
        TrailingZeros => a.trailing_zeros().min(bits).into(),
        ReverseBits => a.reverse_bits() >> (64 - bits),
        Equal => (a == b).into(),
        Less { signed } => (wide(a, signed) < wide(b, signed)).into(),
        Select => operand(if a == 0 { 2 } else { 1 }),
        Extend { signed } => wide(a, signed) as u64,
        Low | Bounded { .. } => a,
        High => a >> 32,
        Join => a | b << 32,
        Float(super::Float::Unordered) if ty == Ty::I32 => {
            [a, b].iter().any(|&bits| f32::from_bits(bits as u32).is_nan()).into()
        }
        Float(_) => return None,
    };
    Some(value & result.mask())
}
