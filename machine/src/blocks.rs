//! The basic blocks of a function.

use std::ops::Range;

use ptxrun_analysis::Cfg;

use crate::program::{Function, Operation};

impl Operation {
    /// Where control can go other than to the next instruction, if this ends a basic block.
    pub fn jump_targets(&self) -> Option<&[u32]> {
        match self {
            Self::Branch { target } => Some(std::slice::from_ref(target)),
            Self::BranchTable { targets, .. } => Some(targets),
            Self::Return | Self::Exit | Self::Trap => Some(&[]),
            _ => None,
        }
    }

    pub fn jump_targets_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Branch { target } => std::slice::from_mut(target),
            Self::BranchTable { targets, .. } => targets,
            _ => &mut [],
        }
    }
}

impl Function {
    /// The ranges of the body's basic blocks, in order, and the edges between them. A guarded
    /// `Exit`, `Return` or `Trap` ends its block, whose one successor is the next.
    pub fn blocks(&self) -> (Vec<Range<u32>>, Cfg) {
        let end = self.body.len() as u32;
        let mut bounds = vec![0, end];
        for (pc, instruction) in (0..).zip(&self.body) {
            if let Some(targets) = instruction.operation.jump_targets() {
                bounds.push(pc + 1);
                bounds.extend(targets);
            }
        }
        bounds.sort_unstable();
        bounds.dedup();
        let blocks: Vec<_> = bounds.windows(2).map(|pair| pair[0]..pair[1]).collect();

        let mut edges = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            let last = &self.body[block.end as usize - 1];
            let targets = last.operation.jump_targets();
            let falls_through = (targets.is_none() || last.guard.is_some()) && block.end < end;
            let successors =
                targets.unwrap_or_default().iter().chain(falls_through.then_some(&block.end));
            edges.extend(successors.map(|pc| (index, bounds.partition_point(|bound| bound < pc))));
        }
        let cfg = Cfg::from_indices(blocks.len(), edges);
        (blocks, cfg)
    }
}
