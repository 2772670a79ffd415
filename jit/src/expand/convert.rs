//! Expands `cvt`.

use ptxrun_machine::compute::{Compute, FloatMode, Rounding, Type, Width};

use super::float::{canonical, finish};
use super::rounding::{self, Nearest};
use super::{cut, extend, half, resize, ty_of};
use crate::ir::{Builder, Float, Lanewise, Ty, Value};

pub fn expand(
    b: &mut Builder,
    to: Type,
    from: Type,
    mode: FloatMode,
    integral: bool,
    x: Value,
) -> Option<Value> {
    if !to.is_float() && !from.is_float() {
        let x = if mode.saturate { clamp(b, x, from, to) } else { x };
        return Some(resize(b, x, from, to.width()));
    }
    // A GPU ignores `.ftz` on the way to `f16`.
    let x = half::operand(b, x, from, mode.flush && from == Type::F32 && to != Type::F16);
    if !to.is_float() {
        return Some(to_integer(b, to, from, mode, x));
    }
    let x = if mode.flush && (to, from) == (Type::F64, Type::F32) { canonical(b, x) } else { x };
    // From here on `exact` is an `f32` or an `f64` that rounds as the source does.
    let exact = match from.is_float() {
        true if integral => b.float(Float::Round(mode.rounding), &[x]),
        true => x,
        false => from_integer(b, to, from, mode.rounding, x)?,
    };
    let value = match (to, b[exact].ty) {
        (Type::F64, _) => rounding::resize(b, exact, Ty::I64),
        (_, Ty::I32) => exact,
        (Type::F32, _) => Nearest::single(b, exact).round(b, mode.rounding),
        _ => Nearest::single(b, exact).to_odd(b),
    };
    let value = finish(b, value, FloatMode { flush: mode.flush && to == Type::F32, ..mode });
    Some(if to.width() == Width::B16 { half::narrow(b, value, to, mode.rounding) } else { value })
}

/// Limits an integer of type `from` to the range of `to`.
fn clamp(b: &mut Builder, x: Value, from: Type, to: Type) -> Value {
    let largest = |ty: Type| ty.width().mask() >> u32::from(ty.is_signed());
    let mut value = extend(b, x, from);
    if from.is_signed() && (!to.is_signed() || to.width() < from.width()) {
        value = b.max_signed(value, if to.is_signed() { !largest(to) as i64 } else { 0 });
    }
    if largest(to) < largest(from) {
        let limit = b.bits(b[x].ty, largest(to));
        value = b.lanewise(Lanewise::Min { signed: from.is_signed() }, &[value, limit]);
    }
    cut(b, value, from.width())
}

fn from_integer(
    b: &mut Builder,
    to: Type,
    from: Type,
    rounding: Rounding,
    x: Value,
) -> Option<Value> {
    let ty = match (to, from.width()) {
        (Type::F32 | Type::F64, _) if rounding == Rounding::NearestEven => ty_of(to.width()),
        // An integer that `f32` cannot hold is beyond the range of `f16`.
        (Type::F16, _) | (_, Width::B8 | Width::B16) => Ty::I32,
        (_, Width::B32) => Ty::I64,
        _ => return None,
    };
    let x = extend(b, x, from);
    let signed = from.is_signed() || from.width() < Width::B32 || b[x].facts.is_non_negative();
    Some(b.typed(Lanewise::Float(Float::FromInteger { signed }), ty, &[x]))
}

fn to_integer(b: &mut Builder, to: Type, from: Type, mode: FloatMode, x: Value) -> Value {
    let whole = if mode.rounding == Rounding::Zero {
        x
    } else {
        b.float(Float::Round(mode.rounding), &[x])
    };
    let ty = ty_of(to.width());
    let narrow = to.width() < Width::B32;
    let mut value = b.typed(
        Lanewise::Float(Float::ToInteger { signed: to.is_signed() || narrow }),
        ty,
        &[whole],
    );
    if narrow {
        let max = (to.width().mask() >> u32::from(to.is_signed())) as i64;
        value = b.min_signed(value, max);
        value = b.max_signed(value, if to.is_signed() { !max } else { 0 });
        value = cut(b, value, to.width());
    }
    let nan = from.width().mask() >> 1;
    match (Compute::Convert { to, from, mode, integral: true }).evaluate([nan, 0, 0, 0]) {
        0 => value,
        for_nan => {
            let is_nan = b.float(Float::Unordered, &[x, x]);
            let for_nan = b.bits(ty, for_nan);
            b.select(is_nan, for_nan, value)
        }
    }
}
