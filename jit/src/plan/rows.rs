//! Shapes within a row of the block. If rows are short, a vector holds several, and a value that
//! varies in the vector may still be affine in each row.

use super::shapes::{Flow, Group, Shapes};
use crate::ir::{Function, Op};

pub struct Rows {
    pub lanes: u32,
    pub shapes: Shapes,
    /// For each value, whether scalar code can compute its first lane in each row, even if that
    /// lane is idle.
    pub known: Vec<bool>,
}

impl Rows {
    pub fn new(function: &Function, flow: &Flow, in_vector: &Shapes, lanes: u32) -> Self {
        let shapes = Shapes::new(function, flow, Group::Row(lanes));
        Self { lanes, known: Self::known_values(function, in_vector, &shapes), shapes }
    }

    pub fn known_values(function: &Function, in_vector: &Shapes, in_row: &Shapes) -> Vec<bool> {
        /// This bounds the recursion that computes those first lanes.
        const MAX_DEPTH: u8 = 48;
        let mut depths = vec![MAX_DEPTH; function.nodes.len()];
        for value in function.values().filter(|&value| !in_row.varies(value)) {
            let node = &function[value];
            depths[value.index()] = match node.op {
                _ if !in_vector.varies(value) => 0,
                Op::Lanewise(_) => node
                    .args
                    .iter()
                    .map(|arg| depths[arg.index()] + 1)
                    .fold(0, u8::max)
                    .min(MAX_DEPTH),
                _ => MAX_DEPTH,
            };
        }
        depths.into_iter().map(|depth| depth < MAX_DEPTH).collect()
    }
}
