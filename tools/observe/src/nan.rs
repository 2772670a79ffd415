//! Finds the lanes in which an instruction is about to make a NaN from operands that are not.

use ptxrun_emulator::Step;
use ptxrun_machine::compute::{Compute, FloatOp, Type};
use ptxrun_machine::lanes_of;
use ptxrun_machine::program::Operation;
use ptxrun_machine::row::lanes_where;

/// The operands from which one lane makes a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Birth {
    ty: Type,
    operands: [u64; 4],
    count: usize,
}

/// Returns the bits of positive infinity in a type of floats.
fn infinity(ty: Type) -> u64 {
    match ty {
        Type::F16 => 0x7c00,
        Type::Bf16 => 0x7f80,
        Type::F64 => f64::INFINITY.to_bits(),
        _ => f32::INFINITY.to_bits().into(),
    }
}

fn magnitude(ty: Type, bits: u64) -> u64 {
    bits & ty.width().mask() >> 1
}

pub fn is_nan(ty: Type, bits: u64) -> bool {
    ty.is_float() && magnitude(ty, bits) > infinity(ty)
}

/// Iterates over the lanes that make a NaN.
pub fn births_of_nans(step: &Step) -> impl Iterator<Item = (usize, Birth)> {
    let candidates = match step.instruction.operation {
        Operation::Compute { op: op @ Compute::Float(float, ty, _), ref operands, .. } => {
            // Evaluating is slow. Sums and products need an infinity to make a NaN, and the others
            // that, a zero or a negative number.
            let is_sum = matches!(float, FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Fma);
            let lanes = operands.iter().fold(0, |lanes, &operand| {
                let values = step.values(operand);
                lanes
                    | lanes_where(|lane| {
                        let size = magnitude(ty, values[lane]);
                        (size == infinity(ty))
                            | (!is_sum & ((size != values[lane]) | (size <= infinity(ty) >> 8)))
                    })
            });
            Some((op, ty, operands, lanes & step.executing))
        }
        _ => None,
    };
    candidates.into_iter().flat_map(move |(op, ty, sources, lanes)| {
        lanes_of(lanes).filter_map(move |lane| {
            let operands =
                std::array::from_fn(|at| sources.get(at).map_or(0, |&it| step.value(it, lane)));
            let is_new =
                is_nan(ty, op.evaluate(operands)) && !operands.iter().any(|&it| is_nan(ty, it));
            is_new.then_some((lane, Birth { ty, operands, count: sources.len() }))
        })
    })
}

/// Lists the operands, as in `inf and -inf`.
impl std::fmt::Display for Birth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (index, &bits) in self.operands[..self.count].iter().enumerate() {
            f.write_str(match index {
                0 => "",
                _ if index + 1 == self.count => " and ",
                _ => ", ",
            })?;
            match self.ty {
                Type::F16 => write!(f, "{:?}", half::f16::from_bits(bits as u16)),
                Type::Bf16 => write!(f, "{:?}", half::bf16::from_bits(bits as u16)),
                Type::F64 => write!(f, "{:?}", f64::from_bits(bits)),
                _ => write!(f, "{:?}", f32::from_bits(bits as u32)),
            }?;
        }
        Ok(())
    }
}
