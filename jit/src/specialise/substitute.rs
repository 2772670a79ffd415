//! Puts what is known of a launch in place of the loads that read it.

use std::mem::offset_of;

use ptxrun_analysis::hooks::Action;

use super::Known;
use super::known::POINTER_ALIGNMENT;
use crate::abi::Context;
use crate::copy::rewrite;
use crate::ir::{Builder, Function, Op, Ty, Value};
use crate::pass_log::PassLog;

pub fn substitute(function: &Function, known: &Known, pass_log: PassLog) -> Function {
    let pass = pass_log.start("specialise");
    pass.remark(Action::Created, None, || {
        format!("code for launches with the grid {}", known.grid)
    });
    pass.finish(rewrite(function, |b, value| {
        let node = &function[value];
        let ty = function[value].ty;
        let Op::ReadOnly(layout) = node.op else { return None };
        let offset = layout.offset as usize;
        if function.field_offset(node.args[0]) == Some(offset_of!(Context, parameters.host)) {
            let constant =
                known.parameter(offset, layout.bytes.into()).map(|bits| b.bits(ty, bits));
            return constant.or_else(|| changing_pointer(b, known, offset, ty));
        }
        if let Some(index) = function.variable_index(value) {
            return Some(b.bits(ty, known.variables[index]));
        }
        let offset = function.field_offset(value)?;
        let axis_in = |array: usize| (0..3).find(|&axis| array + 4 * usize::from(axis) == offset);
        if let Some(axis) = axis_in(offset_of!(Context, grid_size)) {
            return Some(b.int(ty, known.grid.axis(axis).into()));
        }
        let blocks = known.grid.axis(axis_in(offset_of!(Context, block_index))?);
        let index = b.field(ty, offset);
        Some(b.at_most(index, blocks - 1))
    }))
}

/// Emits a pointer parameter that differs between launches. The clamp and the mask never change it.
/// They show its range and alignment to the analyses.
fn changing_pointer(b: &mut Builder, known: &Known, offset: usize, ty: Ty) -> Option<Value> {
    let range = known.pointer(offset).filter(|_| ty == Ty::I64)?;
    let pointer = b.parameter(offset as u32, 8);
    let distance = b.sub(pointer, *range.start() as i64);
    let distance = b.min_unsigned(distance, (range.end() - range.start()) as i64);
    let aligned = b.and(distance, -(POINTER_ALIGNMENT as i64));
    Some(b.add(aligned, *range.start() as i64))
}
