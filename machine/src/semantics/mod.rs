//! The semantics of every [`Compute`].
//!
//! Each operation is written once, as a closure over the Rust types of its operands, and handed to
//! a [`Consumer`]. Evaluation of one value, the function over a whole warp, and the operand widths
//! all come from that closure.

mod approximate;
mod convert;
mod float;
mod format;
mod integer;
mod number;
mod rounding;
mod warp;

use smallvec::SmallVec;

pub(crate) use self::float::nearest_sum;
pub use self::format::Format;
use self::number::{Int, Lane};
pub use self::warp::WarpFunction;
use crate::compute::{Comparison, Compute, Width};

/// Receives the semantics of an operation. `FAST` marks one that is common and has no loop,
/// division of integers or call, and so is worth compiling to vector code.
trait Consumer: Sized {
    type Output;

    /// Receives a closure over one lane's operands. An operand that the operation lacks has type
    /// `()`.
    fn semantics<const FAST: bool, A: Lane, B: Lane, C: Lane, D: Lane, R: Lane>(
        self,
        semantics: impl Fn(A, B, C, D) -> R + Shareable,
    ) -> Self::Output;

    /// Logic on `arity` predicates, given as masks with a bit for each lane.
    fn logic(
        self,
        arity: usize,
        semantics: impl Fn(u32, u32, u32) -> u32 + Shareable,
    ) -> Self::Output;
}

trait Shareable: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Shareable for T {}

/// Hands a closure of up to four operands to a consumer, as in `give!(to, fast |a: T, b: T|
/// a.min(b))`. `fast if CONDITION,` makes it fast for some types only.
macro_rules! give {
    ($to:expr, fast if $condition:expr, $($closure:tt)*) => {
        if const { $condition } {
            give!($to, fast $($closure)*)
        } else {
            give!($to, slow $($closure)*)
        }
    };
    ($to:expr, fast |$($operand:ident: $ty:ty),*| $body:expr)
        => { give!(@ $to, true, $body, $($operand: $ty),*) };
    ($to:expr, slow |$($operand:ident: $ty:ty),*| $body:expr)
        => { give!(@ $to, false, $body, $($operand: $ty),*) };
    (@ $to:expr, $fast:expr, $body:expr, $a:tt: $A:ty, $b:tt: $B:ty, $c:tt: $C:ty, $d:tt: $D:ty)
        => {
        $to.semantics::<$fast, $A, $B, $C, $D, _>(#[inline(always)] move |$a, $b, $c, $d| $body)
    };
    (@ $to:expr, $fast:expr, $body:expr, $($operand:tt: $ty:ty),*) => {
        give!(@ $to, $fast, $body, $($operand: $ty,)* _: ())
    };
}

/// Evaluates `$body` with `$T` naming the unsigned type of a width.
macro_rules! with_unsigned {
    ($width:expr, $T:ident => $body:expr) => {
        $crate::semantics::with_type!($width, $T => $body;
            Width::Pred | Width::B8 => u8, Width::B16 => u16, Width::B32 => u32, Width::B64 => u64)
    };
}

/// Evaluates `$body` with `$T` naming the integer type for a `Type`.
macro_rules! with_integer {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::semantics::with_type!(($ty.width(), $ty.is_signed()), $T => $body;
            (Width::Pred | Width::B8, false) => u8, (Width::Pred | Width::B8, true) => i8,
            (Width::B16, false) => u16, (Width::B16, true) => i16,
            (Width::B32, false) => u32, (Width::B32, true) => i32,
            (Width::B64, false) => u64, (Width::B64, true) => i64)
    };
}

/// Evaluates `$body` with `$T` naming the floating-point type for a `Type`.
macro_rules! with_float {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::semantics::with_type!(($ty, $ty.width()), $T => $body;
            ($crate::compute::Type::Bf16, _) => half::bf16,
            (_, Width::B32) => f32, (_, Width::B64) => f64, _ => half::f16)
    };
}

macro_rules! with_type {
    ($key:expr, $T:ident => $body:expr; $($pattern:pat => $ty:ty),*) => {
        match $key {
            $($pattern => {
                type $T = $ty;
                $body
            })*
        }
    };
}

use {give, with_float, with_integer, with_type, with_unsigned};

impl Compute {
    /// The result for one thread. Operands that the operation lacks are ignored.
    pub fn evaluate(self, operands: [u64; 4]) -> u64 {
        self.describe(Evaluation(operands))
    }

    /// The operation over a whole warp, with its types and modifiers resolved.
    pub fn warp_function(self) -> WarpFunction {
        self.describe(warp::Builder)
    }

    pub fn result_width(self) -> Width {
        self.describe(Signature).0
    }

    pub fn operand_widths(self) -> SmallVec<[Width; 4]> {
        self.describe(Signature).1
    }

    fn describe<C: Consumer>(self, to: C) -> C::Output {
        match self {
            Self::Move(Width::Pred) => to.logic(1, |a, _, _| a),
            Self::Move(width) => with_unsigned!(width, T => give!(to, fast |a: T| a)),
            Self::Select(Width::Pred) => to.logic(3, |a, b, c| a & c | b & !c),
            Self::Select(width) => {
                with_unsigned!(width, T => {
                    give!(to, fast |a: T, b: T, c: bool| if c { a } else { b })
                })
            }
            Self::Pack(width) => with_unsigned!(width, T => pack::<T, C>(to)),
            Self::Unpack { whole, part, index } => {
                let shift = part.bits() * u32::from(index);
                with_unsigned!(whole, Whole => with_unsigned!(part, Part => {
                    give!(to, fast if size_of::<Part>() < size_of::<Whole>(),
                        |a: Whole| a.unbounded_shr(shift) as Part)
                }))
            }
            Self::Integer(op, ty) => integer::describe(op, ty, to),
            Self::Float(op, ty, mode) => {
                with_float!(ty, T => float::describe::<T, C>(op, mode, to))
            }
            Self::Compare { comparison, ty, flush } if ty.is_float() => {
                with_float!(ty, T => float::compare::<T, C>(comparison, flush, to))
            }
            Self::Compare { comparison, ty, .. } => {
                with_integer!(ty, T => compare::<T, C>(comparison, to))
            }
            Self::Convert { to: target, from, mode, integral } => {
                convert::describe(target, from, mode, integral, to)
            }
            Self::Encode(format) => format::encode(format, to),
            Self::Decode(format) => format::decode(format, to),
        }
    }
}

fn pack<T: Int, C: Consumer>(to: C) -> C::Output {
    give!(to, fast |low: T, high: T| {
        T::Wide::from_raw(low.raw() | high.raw().unbounded_shl(T::BITS))
    })
}

fn compare<T: Int, C: Consumer>(comparison: Comparison, to: C) -> C::Output {
    use Comparison::*;
    let negated = matches!(comparison, Ne | Neu | Ge | Geu | Le | Leu | Nan);
    match comparison {
        Eq | Equ | Ne | Neu => give!(to, fast if T::BITS > 8, |a: T, b: T| (a == b) != negated),
        Lt | Ltu | Ge | Geu => give!(to, fast if T::BITS > 8, |a: T, b: T| (a < b) != negated),
        Gt | Gtu | Le | Leu => give!(to, fast if T::BITS > 8, |a: T, b: T| (a > b) != negated),
        Num | Nan => give!(to, slow |_a: T, _b: T| !negated),
    }
}

struct Evaluation([u64; 4]);

impl Consumer for Evaluation {
    type Output = u64;

    fn semantics<const FAST: bool, A: Lane, B: Lane, C: Lane, D: Lane, R: Lane>(
        self,
        semantics: impl Fn(A, B, C, D) -> R + Shareable,
    ) -> u64 {
        let [a, b, c, d] = self.0;
        semantics(A::from_raw(a), B::from_raw(b), C::from_raw(c), D::from_raw(d)).raw()
    }

    fn logic(self, _: usize, semantics: impl Fn(u32, u32, u32) -> u32 + Shareable) -> u64 {
        let [a, b, c, _] = self.0;
        u64::from(semantics(a as u32, b as u32, c as u32) & 1)
    }
}

struct Signature;

impl Consumer for Signature {
    type Output = (Width, SmallVec<[Width; 4]>);

    fn semantics<const FAST: bool, A: Lane, B: Lane, C: Lane, D: Lane, R: Lane>(
        self,
        _: impl Fn(A, B, C, D) -> R + Shareable,
    ) -> Self::Output {
        signature(R::WIDTH, [A::WIDTH, B::WIDTH, C::WIDTH, D::WIDTH])
    }

    fn logic(self, arity: usize, _: impl Fn(u32, u32, u32) -> u32 + Shareable) -> Self::Output {
        (Width::Pred, SmallVec::from_elem(Width::Pred, arity))
    }
}

#[inline(never)]
fn signature(result: Option<Width>, operands: [Option<Width>; 4]) -> (Width, SmallVec<[Width; 4]>) {
    (result.unwrap_or(Width::Pred), operands.into_iter().flatten().collect())
}
