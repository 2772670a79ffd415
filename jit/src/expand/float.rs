//! Floating-point arithmetic and comparison.

use ptxrun_machine::compute::{Comparison, FloatClass, FloatMode, FloatOp, Rounding, Type};

use super::{approximate, rounding};
use crate::ir::{Args, Builder, Float, Lanewise, Ty, Value};

pub const CANONICAL_NAN: u64 = 0x7fff_ffff;
const EXPONENT: u64 = 0x7f80_0000;
const TWICE_LEAST_NORMAL: f32 = 2.0 * f32::MIN_POSITIVE;

pub fn constant(b: &mut Builder, ty: Ty, value: f64) -> Value {
    b.bits(ty, if ty == Ty::I32 { (value as f32).to_bits().into() } else { value.to_bits() })
}

pub fn known(b: &Builder, value: Value) -> Option<f64> {
    let bits = b.constant(value)?;
    Some(if b[value].ty == Ty::I32 {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits)
    })
}

/// Emits an operation whose second operand is a constant.
pub fn with(b: &mut Builder, op: Float, x: Value, y: f64) -> Value {
    let y = constant(b, b[x].ty, y);
    b.float(op, &[x, y])
}

pub fn sign_of(b: &mut Builder, value: Value) -> Value {
    b.and(value, 1 << (b[value].ty.bits() - 1))
}

/// Gives an `f32` NaN the bits that a GPU's arithmetic does.
pub fn canonical(b: &mut Builder, value: Value) -> Value {
    let is_nan = b.float(Float::Unordered, &[value, value]);
    let nan = b.bits(Ty::I32, CANONICAL_NAN);
    b.select(is_nan, nan, value)
}

/// Turns a subnormal `f32` into a zero of its sign.
pub fn flush(b: &mut Builder, value: Value) -> Value {
    let flushed_already = || {
        let [tiny, zero, original] = b.operands(value, Lanewise::Select)?;
        let (exponent, _) =
            b.with_constant(tiny, Lanewise::Equal).filter(|&(_, bits)| bits == 0)?;
        let masks = [exponent, zero].map(|masked| b.with_constant(masked, Lanewise::And));
        Some(masks == [Some((original, EXPONENT)), Some((original, 1 << 31))])
    };
    if flushed_already() == Some(true) || is_flushed_product(b, value) == Some(true) {
        return value;
    }
    let exponent = b.and(value, EXPONENT as i64);
    let tiny = b.equal(exponent, 0);
    let zero = sign_of(b, value);
    b.select(tiny, zero, value)
}

/// Flushes a product or quotient whose exact value is subnormal. It is judged by its double, as in
/// `machine`.
fn flush_by_double(b: &mut Builder, value: Value, doubled: Value) -> Value {
    let magnitude = b.float(Float::Abs, &[doubled]);
    let tiny = with(b, Float::Less, magnitude, TWICE_LEAST_NORMAL.into());
    let zero = sign_of(b, value);
    b.select(tiny, zero, value)
}

fn is_flushed_product(b: &Builder, value: Value) -> Option<bool> {
    let float = Lanewise::Float;
    let [tiny, zero, product] = b.operands(value, Lanewise::Select)?;
    let (magnitude, limit) = b.with_constant(tiny, float(Float::Less))?;
    let [doubled] = b.operands(magnitude, float(Float::Abs))?;
    let [x, y] = b.operands(product, float(Float::Mul))?;
    let [twice, factor] = b.operands(doubled, float(Float::Mul))?;
    Some(
        (limit, factor, b.operands(twice, float(Float::Add))?)
            == (TWICE_LEAST_NORMAL.to_bits().into(), y, [x, x])
            && b.with_constant(zero, Lanewise::And)? == (product, 1 << 31),
    )
}

/// Applies `.ftz` and `.sat` to a result.
pub fn finish(b: &mut Builder, value: Value, mode: FloatMode) -> Value {
    let value = if mode.flush && b[value].ty == Ty::I32 { flush(b, value) } else { value };
    if !mode.saturate {
        return value;
    }
    let positive = with(b, Float::Greater, value, 0.0);
    with(b, Float::Lesser, positive, 1.0)
}

pub fn is_saturated(b: &Builder, value: Value) -> bool {
    let limit = |op, value, bound: f32| {
        b.with_constant(value, Lanewise::Float(op))
            .filter(|&(_, bits)| bits == bound.to_bits().into())
    };
    limit(Float::Lesser, value, 1.0)
        .is_some_and(|(inner, _)| limit(Float::Greater, inner, 0.0).is_some())
}

/// Expands an operation on `f32` or `f64`.
pub fn expand(
    b: &mut Builder,
    op: FloatOp,
    ty: Type,
    mode: FloatMode,
    args: &[Value],
) -> Option<Value> {
    use FloatOp::*;
    if ty == Type::F64 && (op == RcpApprox || (op == RsqrtApprox && mode.flush)) {
        return Some(approximate::on_upper_word(b, args[0], op == RsqrtApprox));
    }
    if ty == Type::F64 && mode.flush {
        return None;
    }
    // Two to the power of a subnormal is 1, whether or not that is flushed.
    let flushes_operands = mode.flush && op != Ex2Approx;
    let mut args: Args =
        args.iter().map(|&arg| if flushes_operands { flush(b, arg) } else { arg }).collect();
    let op = if op == Rcp && mode.rounding != Rounding::NearestEven {
        args.insert(0, constant(b, b[args[0]].ty, 1.0));
        Div
    } else {
        op
    };
    let mut value = unmodified(b, op, mode, &args)?;
    if mode.flush && matches!(op, Mul | Div | DivFull | DivApprox) {
        let twice = b.float(Float::Add, &[args[0], args[0]]);
        let doubled = unmodified(b, op, mode, &[twice, args[1]])?;
        value = flush_by_double(b, value, doubled);
    }
    let flush = mode.flush && matches!(op, Add | Sub | Fma | Rcp | RcpApprox);
    Some(finish(b, value, FloatMode { flush, ..mode }))
}

/// The rounded result, before `.ftz` and `.sat` apply to it.
pub fn unmodified(b: &mut Builder, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<Value> {
    use FloatOp::*;
    let x = args[0];
    let y = args[args.len().min(2) - 1];
    let one = constant(b, b[x].ty, 1.0);
    Some(match op {
        _ if mode.rounding != Rounding::NearestEven => {
            rounding::directed(b, op, mode.rounding, args)?
        }
        Add => b.float(Float::Add, args),
        Sub => b.float(Float::Sub, args),
        Mul => b.float(Float::Mul, args),
        Fma => b.float(Float::Fma, args),
        Div | DivFull => b.float(Float::Div, args),
        DivApprox => {
            // A GPU multiplies by a reciprocal that it flushes.
            let magnitude = b.float(Float::Abs, &[y]);
            let limit = constant(b, Ty::I32, 2f64.powi(126));
            let vanishes = b.float(Float::Less, &[limit, magnitude]);
            let sign = sign_of(b, y);
            let infinite = b.or(sign, EXPONENT as i64);
            let divisor = b.select(vanishes, infinite, y);
            b.float(Float::Div, &[x, divisor])
        }
        Rcp | RcpApprox => b.float(Float::Div, &[one, x]),
        Sqrt | SqrtApprox => b.float(Float::Sqrt, args),
        RsqrtApprox => {
            let root = b.float(Float::Sqrt, args);
            b.float(Float::Div, &[one, root])
        }
        SinApprox => approximate::sine(b, x, false),
        CosApprox => approximate::sine(b, x, true),
        Lg2Approx => approximate::log2(b, x),
        Ex2Approx => approximate::exp2(b, x, mode.flush),
        TanhApprox => approximate::tanh(b, x),
        Abs | Neg => {
            let value = b.float(if op == Abs { Float::Abs } else { Float::Neg }, args);
            if b[x].ty == Ty::I32 {
                return Some(value);
            }
            // An `f64` NaN keeps its sign.
            let is_nan = b.float(Float::Unordered, &[x, x]);
            b.select(is_nan, x, value)
        }
        Copysign => {
            let sign = sign_of(b, x);
            let magnitude = b.and(y, (b[y].ty.mask() >> 1) as i64);
            b.xor(sign, magnitude)
        }
        Min { propagate_nan, xorsign_abs } | Max { propagate_nan, xorsign_abs } => {
            let host = if matches!(op, Min { .. }) { Float::Lesser } else { Float::Greater };
            let mut value =
                if xorsign_abs { signed_extremum(b, host, x, y) } else { extremum(b, host, x, y) };
            if propagate_nan {
                let is_nan = b.float(Float::Unordered, &[x, y]);
                let nan = b.bits(b[x].ty, b[x].ty.mask() >> 1);
                value = b.select(is_nan, nan, value);
            }
            value
        }
        Test(class) => classify(b, class, x),
    })
}

/// The extremum of the magnitudes, with the sign of the product.
fn signed_extremum(b: &mut Builder, op: Float, x: Value, y: Value) -> Value {
    let signs = b.xor(x, y);
    let [x, y] = [x, y].map(|value| b.float(Float::Abs, &[value]));
    let sign = sign_of(b, signs);
    let magnitude = extremum(b, op, x, y);
    b.xor(magnitude, sign)
}

/// Emits `min` or `max`, in which NaN loses to a number, and -0 is less than +0.
fn extremum(b: &mut Builder, op: Float, x: Value, y: Value) -> Value {
    // The host's operation gives its second operand for NaN and for a tie.
    let wins_ties = |bound: f64| bound != 0.0 || bound.is_sign_negative() == (op == Float::Lesser);
    for (other, bound) in [(x, y), (y, x)] {
        if known(b, bound).is_some_and(|bound| !bound.is_nan() && wins_ties(bound)) {
            return b.float(op, &[other, bound]);
        }
    }
    let forward = b.float(op, &[x, y]);
    let backward = b.float(op, &[y, x]);
    let both = if op == Float::Lesser { Lanewise::Or } else { Lanewise::And };
    let ordered = b.lanewise(both, &[forward, backward]);
    let x_missing = b.float(Float::Unordered, &[x, x]);
    let y_missing = b.float(Float::Unordered, &[y, y]);
    let unless_y_missing = b.select(y_missing, x, ordered);
    b.select(x_missing, y, unless_y_missing)
}

fn classify(b: &mut Builder, class: FloatClass, x: Value) -> Value {
    let magnitude = b.float(Float::Abs, &[x]);
    match class {
        FloatClass::Finite => with(b, Float::Less, magnitude, f64::INFINITY),
        FloatClass::Infinite => with(b, Float::Equal, magnitude, f64::INFINITY),
        FloatClass::Number => b.float(Float::Equal, &[x, x]),
        FloatClass::NotANumber => b.float(Float::Unordered, &[x, x]),
        FloatClass::Subnormal => {
            let least =
                if b[x].ty == Ty::I32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
            let small = with(b, Float::Less, magnitude, least);
            let non_zero = b.non_zero(magnitude);
            b.and(small, non_zero)
        }
        FloatClass::Normal => {
            let [finite, subnormal] =
                [FloatClass::Finite, FloatClass::Subnormal].map(|it| classify(b, it, x));
            b.xor(finite, subnormal)
        }
    }
}

pub fn compare(b: &mut Builder, comparison: Comparison, x: Value, y: Value) -> Value {
    use Comparison::*;
    let ordered = match comparison {
        Eq | Neu => b.float(Float::Equal, &[x, y]),
        Lt | Geu => b.float(Float::Less, &[x, y]),
        Le | Gtu => b.float(Float::LessOrEqual, &[x, y]),
        Gt | Leu => b.float(Float::Less, &[y, x]),
        Ge | Ltu => b.float(Float::LessOrEqual, &[y, x]),
        Nan | Num => b.float(Float::Unordered, &[x, y]),
        Ne | Equ => {
            let less = b.float(Float::Less, &[x, y]);
            let greater = b.float(Float::Less, &[y, x]);
            b.or(less, greater)
        }
    };
    b.xor(ordered, i64::from(matches!(comparison, Neu | Geu | Gtu | Leu | Ltu | Num | Equ)))
}
