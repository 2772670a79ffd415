//! Conversions between floats and integers, from those of signed words alone.

use ptxrun_machine::compute::Rounding;

use crate::ir::{Builder, Float, Lanewise, Ty, Value};

const TWO_TO_31: f64 = (1u64 << 31) as f64;
const TWO_TO_32: f64 = (1u64 << 32) as f64;

fn number(b: &mut Builder, ty: Ty, value: f64) -> Value {
    b.bits(ty, if ty == Ty::I64 { value.to_bits() } else { (value as f32).to_bits().into() })
}

fn convert(b: &mut Builder, op: Float, ty: Ty, x: Value) -> Value {
    b.typed(Lanewise::Float(op), ty, &[x])
}

/// Converts an integer to the nearest float. Its parts convert exactly, so only their sum rounds.
pub fn from_integer(b: &mut Builder, x: Value, signed: bool, to: Ty) -> Option<Value> {
    let float = |b: &mut Builder, x, signed| convert(b, Float::FromInteger { signed }, to, x);
    let facts = b[x].facts;
    let (high, low, unit) = match (b[x].ty, to) {
        (Ty::I32, _) if signed => return None,
        _ if facts.max <= i32::MAX as u64 => {
            let word = b.resize(x, Ty::I32, false);
            return Some(float(b, word, true));
        }
        (Ty::I32, Ty::I64) => {
            let centred = b.xor(x, 1 << 31);
            let terms = [float(b, centred, true), number(b, to, TWO_TO_31)];
            return Some(b.float(Float::Add, &terms));
        }
        (Ty::I32, _) => (b.shr(x, 16), b.and(x, 0xffff), 65536.0),
        (_, Ty::I64) => {
            (b.lanewise(Lanewise::High, &[x]), b.lanewise(Lanewise::Low, &[x]), TWO_TO_32)
        }
        _ => {
            let short = rounded_to_odd(b, x, signed);
            let double = convert(b, Float::FromInteger { signed }, Ty::I64, short);
            return Some(convert(b, Float::Resize, to, double));
        }
    };
    let operands = [float(b, high, signed), number(b, to, unit), float(b, low, false)];
    Some(b.float(Float::Fma, &operands))
}

/// Rounds an integer that `f64` cannot hold to one that it can, and that gives the same `f32`.
fn rounded_to_odd(b: &mut Builder, x: Value, signed: bool) -> Value {
    const LOST: i64 = 0x7ff;
    let lost = b.and(x, LOST);
    let sticky = b.add(lost, LOST);
    let marked = b.or(x, sticky);
    let rounded = b.and(marked, !LOST);
    let from_lowest = b.add(x, i64::from(signed) << 53);
    let beyond = b.shr(from_lowest, 53 + i64::from(signed));
    let fits = b.equal(beyond, 0);
    b.select(fits, x, rounded)
}

pub fn to_integer(b: &mut Builder, x: Value, signed: bool, to: Ty) -> Option<Value> {
    let from = b[x].ty;
    let word = |b: &mut Builder, x, signed| convert(b, Float::ToInteger { signed }, Ty::I32, x);
    match (to, from) {
        (Ty::I32, _) if signed => None,
        (Ty::I32, _) => {
            let [zero, middle] = [0.0, TWO_TO_31].map(|it| number(b, from, it));
            let x = b.float(Float::Greater, &[x, zero]);
            let is_large = b.float(Float::LessOrEqual, &[middle, x]);
            let excess = b.select(is_large, middle, zero);
            let rest = b.float(Float::Sub, &[x, excess]);
            let low_bits = word(b, rest, true);
            let top_bit = b.int(Ty::I32, 1 << 31);
            let top_bit = b.select(is_large, top_bit, 0);
            Some(b.or(low_bits, top_bit))
        }
        (_, Ty::I32) => {
            let double = convert(b, Float::Resize, Ty::I64, x);
            Some(convert(b, Float::ToInteger { signed }, to, double))
        }
        _ => {
            let range = TWO_TO_32 * TWO_TO_32;
            let lowest = if signed { -range / 2.0 } else { 0.0 };
            let [lowest, end, scale, unit] =
                [lowest, lowest + range, 1.0 / TWO_TO_32, -TWO_TO_32].map(|it| number(b, from, it));
            // This order keeps a NaN, whose words both become 0.
            let x = b.float(Float::Greater, &[lowest, x]);
            let whole = b.float(Float::Round(Rounding::Zero), &[x]);
            let scaled = b.float(Float::Mul, &[whole, scale]);
            let high = b.float(Float::Round(Rounding::Down), &[scaled]);
            let low = b.float(Float::Fma, &[high, unit, whole]);
            let words = [word(b, low, false), word(b, high, signed)];
            let joined = b.lanewise(Lanewise::Join, &words);
            let overflows = b.float(Float::LessOrEqual, &[end, x]);
            let largest = b.bits(to, u64::MAX >> u32::from(signed));
            Some(b.select(overflows, largest, joined))
        }
    }
}
