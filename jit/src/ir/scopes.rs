//! Decides where value numbering may reuse a pure node. Sharing one between the arms of a branch
//! would compute it before the branch, and keep a register busy for nothing.

use ptxrun_analysis::{BlockId, Cfg, Dominators, LoopForest};

use super::{Op, Value};

/// Follows a rebuild through the blocks of the old function.
pub struct Scopes {
    pub block: BlockId,
    dominators: Dominators,
    loops: LoopForest,
    /// For each new node, the block that it was made in, and the depth of the loops that can change
    /// it.
    nodes: Vec<(BlockId, usize)>,
}

impl Scopes {
    pub fn new(cfg: &Cfg) -> Self {
        Self {
            block: BlockId::ENTRY,
            dominators: Dominators::of(cfg),
            loops: LoopForest::new(cfg),
            nodes: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, op: Op, args: &[Value]) {
        let depth = match op.is_pure() {
            true => args.iter().map(|arg| self.nodes[arg.index()].1).max().unwrap_or(0),
            false => self.loops.depth(self.block),
        };
        self.nodes.push((self.block, depth));
    }

    /// Whether a node has been computed on the way here, or will be before this loop.
    pub(super) fn offers(&self, value: Value) -> bool {
        let (block, depth) = self.nodes[value.index()];
        self.dominators.dominates(block, self.block) || depth < self.loops.depth(self.block)
    }
}
