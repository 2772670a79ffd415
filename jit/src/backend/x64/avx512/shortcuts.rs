//! PTX operations for which AVX-512 has better code than [`expand`](crate::expand) gives every back
//! end.

use ptxrun_machine::compute::{Compute, FloatMode, FloatOp, Rounding, Type};

use crate::expand::flush;
use crate::ir::{Args, Builder, Directed, Float, Function, Lanewise, Op, Value};

pub fn for_avx512(b: &mut Builder, op: Compute, args: &[Value]) -> Option<Value> {
    let Compute::Float(op, ty @ (Type::F32 | Type::F64), mode) = op else { return None };
    let only_rounds = mode
        == FloatMode {
            rounding: mode.rounding,
            flush: mode.flush && ty == Type::F32,
            ..FloatMode::default()
        };
    if !only_rounds || args.iter().all(|&arg| b.constant(arg).is_some()) {
        return None;
    }
    let flushed = |b: &mut Builder, value: Value| if mode.flush { flush(b, value) } else { value };
    let directed = match op {
        _ if mode.rounding == Rounding::NearestEven => return None,
        // Whether these are flushed depends on the exact result, which the rounded one does not
        // show.
        FloatOp::Mul | FloatOp::Div if mode.flush => return None,
        FloatOp::Add => Directed::Add,
        FloatOp::Sub => Directed::Sub,
        FloatOp::Mul => Directed::Mul,
        FloatOp::Fma => Directed::Fma,
        FloatOp::Div => Directed::Div,
        FloatOp::Sqrt => Directed::Sqrt,
        _ => return None,
    };
    let args: Args = args.iter().map(|&arg| flushed(b, arg)).collect();
    let result = b.float(Float::Directed(directed, mode.rounding), &args);
    Some(flushed(b, result))
}

pub fn are_taken_in(function: &Function) -> bool {
    function.values().any(|value| {
        let op = function[value].op;
        matches!(op, Op::Lanewise(Lanewise::Float(Float::Directed(..))))
    })
}
