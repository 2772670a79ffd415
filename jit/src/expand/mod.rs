//! Expands PTX's operations into the IR's. An operation with no expansion calls its semantics in
//! `machine`.

mod approximate;
mod bits;
mod convert;
mod float;
mod format;
mod half;
mod integer;
mod rounding;

use ptxrun_machine::compute::{Compute, Type, Width};
use ptxrun_machine::space::Space;

use crate::ir::{Access, Builder, Home, Lanewise, Op, Slot, ThreadOp, Ty, Value};

pub use float::{CANONICAL_NAN, canonical, flush};

/// Returns the type that holds a register. One narrower than 32 bits is an `I32` that is zero above
/// its width.
pub fn ty_of(width: Width) -> Ty {
    match width {
        Width::Pred => Ty::Bool,
        Width::B64 => Ty::I64,
        _ => Ty::I32,
    }
}

/// Builds a thread's operation, in a better form if what is known of the operands allows one.
pub fn thread_op(b: &mut Builder, op: ThreadOp, ty: Ty, args: &[Value]) -> Value {
    let better = match op {
        ThreadOp::Compute(op) => compute(b, op, ty, args),
        ThreadOp::Load(access, element) => fixed_parameter(b, access, element, args[0]),
        ThreadOp::Save(slot) if slot.home != Home::Transfer => {
            // A whole warp may have restored only the first lane of an affine row.
            let is_same = |source: Slot| match (source.home, slot.home) {
                (Home::Vector(_), Home::Thread) => source.offset == slot.offset,
                _ => source == slot,
            };
            Some(args[0]).filter(|&value| {
                matches!(b[value].op, Op::Thread(ThreadOp::Restore(source)) if is_same(source))
            })
        }
        _ => None,
    };
    better.unwrap_or_else(|| b.node(Op::Thread(op), ty, false, args))
}

fn fixed_parameter(b: &mut Builder, access: Access, element: u8, address: Value) -> Option<Value> {
    let address = b.constant(address)?;
    let bytes = u64::from(access.bytes);
    let valid = access.space == Space::Param
        && address.is_multiple_of(bytes)
        && address + bytes <= access.known_space_bytes.into();
    valid.then(|| b.parameter(address as u32 + u32::from(element), access.element_bytes))
}

pub fn compute(b: &mut Builder, op: Compute, result: Ty, args: &[Value]) -> Option<Value> {
    let mut constants = [0; 4];
    // The code for an approximation has other last bits than its semantics, and a result must not
    // depend on whether a version knows the operands.
    let may_fold = !matches!(op, Compute::Float(op, ..) if op.is_approximate());
    if may_fold
        && args
            .iter()
            .zip(&mut constants)
            .all(|(&arg, slot)| b.constant(arg).map(|bits| *slot = bits).is_some())
    {
        return Some(b.bits(result, op.evaluate(constants)));
    }
    match op {
        Compute::Move(_) => Some(args[0]),
        Compute::Select(_) => Some(b.select(args[2], args[0], args[1])),
        Compute::Pack(Width::B32) => Some(b.lanewise(Lanewise::Join, args)),
        Compute::Pack(half) => {
            let high = b.shl(args[1], i64::from(half.bits()));
            Some(b.or(args[0], high))
        }
        Compute::Unpack { whole, part, index } => {
            let start = part.bits() * u32::from(index);
            let half = if start < 32 { Lanewise::Low } else { Lanewise::High };
            let word = if whole == Width::B64 { b.lanewise(half, args) } else { args[0] };
            Some(packed_part(b, word, part, start % 32).unwrap_or_else(|| {
                let shifted = b.shr(word, i64::from(start % 32));
                cut(b, shifted, part)
            }))
        }
        Compute::Integer(op, ty) => integer::expand(b, op, ty, args),
        Compute::Float(op, ty @ (Type::F16 | Type::Bf16), mode) => {
            half::expand(b, op, ty, mode, args)
        }
        Compute::Float(op, ty, mode) => float::expand(b, op, ty, mode, args),
        Compute::Compare { comparison, ty, flush } if ty.is_float() => {
            let [x, y] = [args[0], args[1]].map(|arg| half::operand(b, arg, ty, flush));
            Some(float::compare(b, comparison, x, y))
        }
        Compute::Compare { comparison, ty, .. } => integer::compare(b, comparison, ty, args),
        Compute::Convert { to, from, mode, integral } => {
            convert::expand(b, to, from, mode, integral, args[0])
        }
        Compute::Encode(format) => Some(format::encode(b, format, args[0])),
        Compute::Decode(format) => Some(format::decode(b, format, args[0])),
    }
}

/// Returns one half of a pair that was just packed, so that a chain of packed operations never
/// repacks.
fn packed_part(b: &Builder, word: Value, part: Width, start: u32) -> Option<Value> {
    let [first, second] = b.operands(word, Lanewise::Add)?;
    [(first, second), (second, first)].into_iter().find_map(|(low, raised)| {
        let (high, _) =
            b.with_constant(raised, Lanewise::Shl).filter(|&(_, by)| by == part.bits().into())?;
        let fits = [low, high].iter().all(|&half| b[half].facts.max <= part.mask());
        [low, high].get((start / part.bits()) as usize).copied().filter(|_| fits)
    })
}

/// Clears the bits above `width`.
pub fn cut(b: &mut Builder, value: Value, width: Width) -> Value {
    b.and(value, width.mask() as i64)
}

/// Fills the bits above a narrow signed value with its sign.
pub fn extend(b: &mut Builder, value: Value, ty: Type) -> Value {
    if !ty.is_signed() || ty.width() >= Width::B32 {
        return value;
    }
    let spare = i64::from(32 - ty.width().bits());
    let raised = b.shl(value, spare);
    b.shr_signed(raised, spare)
}

/// Converts an integer of type `from` to one of this width, without saturation.
pub fn resize(b: &mut Builder, value: Value, from: Type, to: Width) -> Value {
    let extended = if to > from.width() { extend(b, value, from) } else { value };
    let resized = b.resize(extended, ty_of(to), from.is_signed());
    cut(b, resized, to)
}
