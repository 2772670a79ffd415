//! Directed rounding: a result is rounded to nearest, then moved one step if its error is on the
//! wrong side.

use ptxrun_machine::compute::{FloatOp, Rounding};

use super::float::{constant, is_saturated, known, with};
use crate::ir::{Builder, Float, Lanewise, Ty, Value};

/// A result that was rounded to nearest, with the direction of its error.
pub struct Nearest {
    pub bits: Value,
    pub negative: Value,
    /// A float with the sign of the exact value minus `bits`. NaN counts as zero.
    pub error: Value,
}

impl Nearest {
    pub fn new(b: &mut Builder, bits: Value, error: Value) -> Self {
        Self { bits, negative: b.less(bits, 0), error }
    }

    /// Rounds an `f64` to an `f32`.
    pub fn single(b: &mut Builder, exact: Value) -> Self {
        let bits = resize(b, exact, Ty::I32);
        let widened = resize(b, bits, Ty::I64);
        let error = b.float(Float::Sub, &[exact, widened]);
        Self::new(b, bits, error)
    }

    pub fn round(self, b: &mut Builder, rounding: Rounding) -> Value {
        let ty = b[self.bits].ty;
        let zero = constant(b, b[self.error].ty, 0.0);
        let one = b.int(ty, 1);
        let minus_one = b.int(ty, -1);
        let too_low = b.float(Float::Less, &[zero, self.error]);
        let too_high = b.float(Float::Less, &[self.error, zero]);
        let (moves, step) = match rounding {
            Rounding::NearestEven => return self.bits,
            Rounding::Zero => (b.select(self.negative, too_low, too_high), minus_one),
            Rounding::Up => (too_low, b.select(self.negative, minus_one, one)),
            Rounding::Down => (too_high, b.select(self.negative, one, minus_one)),
        };
        let step = b.select(moves, step, 0);
        b.add(self.bits, step)
    }

    /// Rounds to odd: an inexact `f32` gets a last bit of 1. It then rounds to a narrower type as
    /// the exact value would.
    pub fn to_odd(&self, b: &mut Builder) -> Value {
        let size = b.float(Float::Abs, &[self.error]);
        let zero = constant(b, b[self.error].ty, 0.0);
        let inexact = b.float(Float::Less, &[zero, size]);
        let upper = if b[self.error].ty == Ty::I64 {
            b.lanewise(Lanewise::High, &[self.error])
        } else {
            self.error
        };
        let signs = b.xor(upper, self.bits);
        let step = b.shr_signed(signs, 31);
        let truncated = b.add(self.bits, step);
        let odd = b.or(truncated, 1);
        b.select(inexact, odd, self.bits)
    }
}

/// Converts between `f32` and `f64`, to nearest.
pub fn resize(b: &mut Builder, value: Value, to: Ty) -> Value {
    if b[value].ty == to { value } else { b.typed(Lanewise::Float(Float::Resize), to, &[value]) }
}

/// Emits the rounding error of `sum = x + y`, by Knuth's TwoSum.
pub fn error_of_sum(b: &mut Builder, sum: Value, x: Value, y: Value) -> Value {
    let y_part = b.float(Float::Sub, &[sum, x]);
    let x_part = b.float(Float::Sub, &[sum, y_part]);
    let lost = [b.float(Float::Sub, &[x, x_part]), b.float(Float::Sub, &[y, y_part])];
    b.float(Float::Add, &lost)
}

/// Expands any operation on `f32` with directed rounding, and sums of `f64`.
pub fn directed(b: &mut Builder, op: FloatOp, rounding: Rounding, args: &[Value]) -> Option<Value> {
    let ty = b[args[0]].ty;
    match (op, args) {
        (FloatOp::Add, &[x, z]) => Some(sum(b, rounding, x, None, z)),
        (FloatOp::Sub, &[x, z]) => {
            let z = b.float(Float::Neg, &[z]);
            Some(sum(b, rounding, x, None, z))
        }
        _ if ty == Ty::I64 => None,
        (FloatOp::Fma, &[x, y, z]) => Some(
            near_addend(b, rounding, [x, y, z]).unwrap_or_else(|| sum(b, rounding, x, Some(y), z)),
        ),
        _ => {
            // In `f64` a product is exact, and an inexact quotient or root never looks like an
            // `f32`.
            let ops = [
                (FloatOp::Mul, Float::Mul),
                (FloatOp::Div, Float::Div),
                (FloatOp::Sqrt, Float::Sqrt),
            ];
            let (_, host) = ops.into_iter().find(|&(known, _)| known == op)?;
            let wide: Vec<_> = args.iter().map(|&arg| resize(b, arg, Ty::I64)).collect();
            let exact = b.float(host, &wide);
            Some(Nearest::single(b, exact).round(b, rounding))
        }
    }
}

/// Expands the `fma.rm` that every `expf` has. Its result is so near `z` that their difference, and
/// so the error, is exact.
fn near_addend(b: &mut Builder, rounding: Rounding, [x, y, z]: [Value; 3]) -> Option<Value> {
    let factor = known(b, y)?;
    let addend = known(b, z)?;
    let applies = is_saturated(b, x) && 1.0 <= factor && 2.0 * factor <= addend && addend < 1e30;
    (rounding == Rounding::Down && applies).then(|| {
        let nearest = b.float(Float::Fma, &[x, y, z]);
        let rest = b.float(Float::Sub, &[z, nearest]);
        let error = b.float(Float::Fma, &[x, y, rest]);
        let too_high = with(b, Float::Less, error, 0.0);
        let minus_one = b.int(Ty::I32, -1);
        let step = b.select(too_high, minus_one, 0);
        b.add(nearest, step)
    })
}

/// Emits `x + z`, or `x * y + z` in `f32`.
fn sum(b: &mut Builder, rounding: Rounding, x: Value, y: Option<Value>, z: Value) -> Value {
    if rounding == Rounding::Down {
        // Rounding the negation up also gives an exact zero its sign.
        let [x, z] = [x, z].map(|value| b.float(Float::Neg, &[value]));
        let negation = sum(b, Rounding::Up, x, y, z);
        return b.float(Float::Neg, &[negation]);
    }
    let nearest = if let Some(y) = y {
        let [x, y, z] = [x, y, z].map(|value| resize(b, value, Ty::I64));
        let product = b.float(Float::Mul, &[x, y]);
        let wide = b.float(Float::Add, &[product, z]);
        let lost = error_of_sum(b, wide, product, z);
        let single = Nearest::single(b, wide);
        Nearest { error: b.float(Float::Add, &[single.error, lost]), ..single }
    } else {
        // This is Dekker's sum, whose error keeps its sign when the sum overflows.
        let sizes = [x, z].map(|value| b.float(Float::Abs, &[value]));
        let swapped = b.float(Float::Less, &sizes);
        let large = b.select(swapped, z, x);
        let small = b.select(swapped, x, z);
        let bits = b.float(Float::Add, &[x, z]);
        let taken = b.float(Float::Sub, &[bits, large]);
        let error = b.float(Float::Sub, &[small, taken]);
        Nearest::new(b, bits, error)
    };
    nearest.round(b, rounding)
}
