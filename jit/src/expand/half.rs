//! Operations on `f16` and `bf16`, which are computed in `f32`.

use ptxrun_machine::compute::{Compute, FloatMode, FloatOp, Rounding, Type, Width};

use super::rounding::{Nearest, error_of_sum};
use super::{cut, float};
use crate::ir::{Args, Builder, Float, Ty, Value};

const SIGN: i64 = 0x8000;
const NAN: i64 = 0x7fff;

/// Prepares an operand for the host's arithmetic: a half becomes an `f32`, and a subnormal is
/// flushed if `flushes`.
pub fn operand(b: &mut Builder, value: Value, ty: Type, flushes: bool) -> Value {
    let value = if flushes { flush(b, value, ty) } else { value };
    match (ty, b.constant(value)) {
        (Type::F16, Some(bits)) => {
            let widen = Compute::Convert {
                to: Type::F32,
                from: ty,
                mode: FloatMode::default(),
                integral: false,
            };
            b.bits(Ty::I32, widen.evaluate([bits, 0, 0, 0]))
        }
        (Type::F16, None) => b.float(Float::FromHalf, &[value]),
        (Type::Bf16, _) => b.shl(value, 16),
        _ => value,
    }
}

fn infinity(ty: Type) -> i64 {
    if ty == Type::F16 { 0x7c00 } else { 0x7f80 }
}

fn flush(b: &mut Builder, value: Value, ty: Type) -> Value {
    let exponent = match ty {
        Type::F16 | Type::Bf16 => b.and(value, infinity(ty)),
        Type::F32 => return float::flush(b, value),
        _ => return value,
    };
    let tiny = b.equal(exponent, 0);
    let zero = b.and(value, SIGN);
    b.select(tiny, zero, value)
}

/// Rounds an `f32` to a half. Its NaN is the canonical one, since `fma.oob` can tell one NaN from
/// another.
pub fn narrow(b: &mut Builder, value: Value, ty: Type, rounding: Rounding) -> Value {
    let bits = match (ty, rounding) {
        (Type::Bf16, Rounding::Zero) => b.shr(value, 16),
        (Type::Bf16, Rounding::NearestEven) => round_off(b, value, 16),
        (_, Rounding::NearestEven) => b.float(Float::ToHalf, &[value]),
        _ => {
            let bits = narrow(b, value, ty, Rounding::NearestEven);
            let widened = operand(b, bits, ty, false);
            let error = b.float(Float::Sub, &[value, widened]);
            Nearest { bits, negative: b.less(value, 0), error }.round(b, rounding)
        }
    };
    let is_nan = b.float(Float::Unordered, &[value, value]);
    let nan = b.int(Ty::I32, NAN);
    let bits = cut(b, bits, Width::B16);
    b.select(is_nan, nan, bits)
}

/// Narrows the result of an approximate function as a GPU does: toward zero, unless it overflows.
fn truncate(b: &mut Builder, value: Value, ty: Type) -> Value {
    let bits = narrow(b, value, ty, Rounding::Zero);
    if ty == Type::Bf16 {
        return bits;
    }
    let limit = float::constant(b, Ty::I32, 65536.0);
    let overflows = b.float(Float::LessOrEqual, &[limit, value]);
    let infinite = b.int(Ty::I32, infinity(ty));
    b.select(overflows, infinite, bits)
}

/// Shifts the low bits of a float out, rounding to nearest with ties to even.
pub fn round_off(b: &mut Builder, value: Value, bits: i64) -> Value {
    let kept = b.shr(value, bits);
    let odd = b.and(kept, 1);
    let biased = b.add(value, (1 << (bits - 1)) - 1);
    let sum = b.add(biased, odd);
    b.shr(sum, bits)
}

pub fn expand(
    b: &mut Builder,
    op: FloatOp,
    ty: Type,
    mode: FloatMode,
    args: &[Value],
) -> Option<Value> {
    if matches!(op, FloatOp::Abs | FloatOp::Neg) {
        let value = if mode.flush { flush(b, args[0], ty) } else { args[0] };
        let magnitude = b.and(value, SIGN - 1);
        let result = if op == FloatOp::Abs { magnitude } else { b.xor(value, SIGN) };
        let is_number = b.below(magnitude, infinity(ty) + 1);
        return Some(b.select(is_number, result, NAN));
    }
    if matches!(op, FloatOp::Test(_)) {
        return None;
    }
    let args: Args = args.iter().map(|&arg| operand(b, arg, ty, mode.flush)).collect();
    // An `f32` has more than twice the precision, so rounding twice can harm only `fma` to nearest.
    let mut wide = float::unmodified(b, op, FloatMode { flush: false, ..mode }, &args)?;
    if let (FloatOp::Fma, Rounding::NearestEven, &[x, y, z]) = (op, mode.rounding, &args[..]) {
        // The product is exact, unless it is too small to matter or so large that the sum is exact.
        let product = b.float(Float::Mul, &[x, y]);
        let error = error_of_sum(b, wide, product, z);
        wide = Nearest::new(b, wide, error).to_odd(b);
    }
    let wide = float::finish(b, wide, FloatMode { flush: false, ..mode });
    let value = if op.is_approximate() {
        truncate(b, wide, ty)
    } else {
        narrow(b, wide, ty, mode.rounding)
    };
    Some(if mode.flush { flush(b, value, ty) } else { value })
}
