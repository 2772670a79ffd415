//! What both back ends want to know about values before they lower them.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::ir::{Float, Function, Lanewise, Op, Value, VectorOp, fold};

/// The lanes of every value that is constant. A scalar has the same bits in each.
pub struct Constants(Vec<Option<Rc<[u64]>>>);

impl Constants {
    pub fn new(function: &Function, lanes: usize) -> Self {
        let mut constants = Self(vec![None; function.nodes.len()]);
        for value in function.values() {
            constants.0[value.index()] = constants.evaluate(function, value, lanes);
        }
        constants
    }

    fn evaluate(&self, function: &Function, value: Value, lanes: usize) -> Option<Rc<[u64]>> {
        let node = &function[value];
        match node.op {
            Op::Const(bits) => Some(std::iter::repeat_n(bits, lanes).collect()),
            Op::Vector(VectorOp::Splat) => self.lanes(node.args[0]),
            Op::Vector(VectorOp::Steps(stride)) => Some(
                (0..lanes as i64)
                    .map(|lane| lane.wrapping_mul(stride) as u64 & node.ty.mask())
                    .collect(),
            ),
            Op::Vector(
                op @ (VectorOp::Any | VectorOp::All | VectorOp::Bits | VectorOp::FirstLane),
            ) => {
                let all = self.lanes(node.args[0])?;
                let bits = match op {
                    VectorOp::Any => all.contains(&1).into(),
                    VectorOp::All => (!all.contains(&0)).into(),
                    VectorOp::Bits => all.iter().rfold(0, |bits, &lane| bits << 1 | lane),
                    _ => all[0],
                };
                Some(std::iter::repeat_n(bits, lanes).collect())
            }
            Op::Lanewise(op) => {
                let operands: SmallVec<[_; 3]> =
                    node.args.iter().map(|&arg| self.lanes(arg)).collect::<Option<_>>()?;
                let lane = |lane: usize| {
                    let operands: SmallVec<[u64; 3]> =
                        operands.iter().map(|lanes| lanes[lane]).collect();
                    fold(op, function[node.args[0]].ty, node.ty, &operands)
                };
                (0..lanes).map(lane).collect()
            }
            _ => None,
        }
    }

    pub fn lanes(&self, value: Value) -> Option<Rc<[u64]>> {
        self.0[value.index()].clone()
    }

    pub fn scalar(&self, value: Value) -> Option<u64> {
        Some(self.0[value.index()].as_ref()?[0])
    }
}

/// The values that float operations make or use, directly or through moves.
pub fn float_values(function: &Function) -> Vec<bool> {
    let mut floats = vec![false; function.nodes.len()];
    for value in function.values().rev() {
        let node = &function[value];
        let (result, operands) = match node.op {
            Op::Lanewise(Lanewise::Float(Float::FromInteger { .. })) => (true, false),
            Op::Lanewise(Lanewise::Float(Float::ToInteger { .. })) => (false, true),
            Op::Lanewise(Lanewise::Float(_)) => (true, true),
            Op::Phi | Op::Vector(VectorOp::Splat) => (floats[value.index()], floats[value.index()]),
            _ => continue,
        };
        floats[value.index()] = result;
        node.args.iter().for_each(|arg| floats[arg.index()] |= operands);
    }
    floats
}

/// If both factors of a 64-bit product have 32 bits, tells whether those are signed.
pub fn narrow_factors(function: &Function, factors: [Value; 2]) -> Option<bool> {
    let fits = |factor: Value, signed: bool| {
        let facts = function[factor].facts;
        match signed {
            true => i32::try_from(facts.low).is_ok() && i32::try_from(facts.high).is_ok(),
            false => u32::try_from(facts.max).is_ok(),
        }
    };
    [false, true].into_iter().find(|&signed| factors.iter().all(|&it| fits(it, signed)))
}
