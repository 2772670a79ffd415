//! The tree along which basic blocks are laid out: the dominator tree of an acyclic graph made from
//! the control-flow graph.
//!
//! That graph has an extra node for each loop, which leads to the loop's headers. Edges that enter
//! or leave the loop end or start at this node instead, and back edges are dropped.

use std::ops::Range;

use ptxrun_analysis::{BlockId, Cfg, Dominators, LoopForest};

/// The layout tree. Its *nodes* are the basic blocks and, numbered after them, the loops.
pub struct Nesting {
    /// The number of basic blocks, which is also the number of the first loop's node.
    pub blocks: usize,
    pub loops: LoopForest,
    /// The value of the guard variable that stands for each basic block. The headers of one loop
    /// are consecutive, so one range test finds them all.
    pub numbers: Vec<usize>,
    /// For each node, the block that alone leads to it. It is then an arm of that block's branch.
    pub owners: Vec<Option<BlockId>>,
    /// The other nodes that each node dominates, in topological order.
    pub followers: Vec<Vec<BlockId>>,
    /// The nodes at the top of each loop's body, in topological order.
    pub bodies: Vec<Vec<BlockId>>,
    /// For a basic block that has a loop's only exit edge, that loop and the edge's target. The
    /// loop must have one header, and every round must run the block. Such an edge needs no test.
    pub plain_exits: Vec<Option<(usize, BlockId)>>,
}

impl Nesting {
    /// Builds the tree. Every basic block must be reachable, and none may lead to the entry.
    pub fn new(cfg: &Cfg) -> Self {
        let blocks = cfg.block_count();
        let loops = LoopForest::new(cfg);
        let node_of_loop = |index| loop_node(blocks, index);
        let mut edges = Vec::new();
        let mut exits = vec![Vec::new(); loops.loops.len()];
        for (from, to) in cfg.edges() {
            let left: Vec<_> =
                loops.enclosing(from).take_while(|&index| !loops.contains(index, to)).collect();
            left.iter().for_each(|&index| exits[index].push((from, to)));
            if loops.repeated_by(from, to).is_none() {
                let source = left.last().map_or(from, |&index| node_of_loop(index));
                let entered = loops.entered_by(from, to);
                edges.push((source, entered.map_or(to, node_of_loop)));
            }
        }
        let mut numbers = vec![usize::MAX; blocks];
        for (index, current) in loops.loops.iter().enumerate() {
            edges.extend(current.headers.iter().map(|&header| (node_of_loop(index), header)));
        }
        let headers = loops.loops.iter().flat_map(|current| current.headers.iter().copied());
        let mut count = 0;
        for block in headers.chain(cfg.blocks()) {
            if numbers[block] == usize::MAX {
                numbers[block] = count;
                count += 1;
            }
        }

        let dominators = Dominators::of(cfg);
        let mut plain_exits = vec![None; blocks];
        for (index, current) in loops.loops.iter().enumerate() {
            if let (&[header], &[(from, to)]) = (&current.headers[..], &exits[index][..])
                && loops.innermost(from) == Some(index)
                && cfg
                    .predecessors(header)
                    .all(|latch| !loops.contains(index, latch) || dominators.dominates(from, latch))
            {
                plain_exits[from] = Some((index, to));
            }
        }

        let graph = Cfg::new(blocks + loops.loops.len(), edges);
        let mut nesting = Self {
            blocks,
            numbers,
            owners: vec![None; graph.block_count()],
            followers: vec![Vec::new(); graph.block_count()],
            bodies: vec![Vec::new(); loops.loops.len()],
            plain_exits,
            loops,
        };
        nesting.sort_children(&graph);
        nesting
    }

    /// Files each node under its immediate dominator: as part of a loop's body, as an arm, or as a
    /// follower.
    fn sort_children(&mut self, graph: &Cfg) {
        let dominators = Dominators::of(graph);
        for node in graph.reverse_postorder() {
            let Some(parent) = dominators.immediate(node) else { continue };
            match self.as_loop(parent) {
                Some(index) if self.loops.contains(index, self.first_block(node)) => {
                    self.bodies[index].push(node)
                }
                // The cases of a switch that enter one loop at different blocks would meet before
                // the others do.
                None if graph.predecessors(node).count() == 1 && self.entries(node).len() == 1 => {
                    self.owners[node] = Some(parent)
                }
                _ => self.followers[parent].push(node),
            }
        }
    }

    pub fn node_of_loop(&self, index: usize) -> BlockId {
        loop_node(self.blocks, index)
    }

    /// Returns the index of the loop that a node stands for, if it is no basic block.
    pub fn as_loop(&self, node: BlockId) -> Option<usize> {
        node.index().checked_sub(self.blocks)
    }

    /// Returns the node's basic block, or its loop's first header.
    pub fn first_block(&self, node: BlockId) -> BlockId {
        self.as_loop(node).map_or(node, |index| self.loops.loops[index].headers[0])
    }

    /// Returns the guard variable's values for the basic blocks at which a node is entered.
    pub fn entries(&self, node: BlockId) -> Range<usize> {
        let first = self.numbers[self.first_block(node)];
        first..first + self.as_loop(node).map_or(1, |index| self.loops.loops[index].headers.len())
    }

    /// Returns the node that an edge leads into, if that is an arm of `from`.
    pub fn arm(&self, from: BlockId, to: BlockId) -> Option<BlockId> {
        let entered = self.loops.entered_by(from, to);
        Some(entered.map_or(to, |index| self.node_of_loop(index)))
            .filter(|&node| self.owners[node] == Some(from))
    }
}

fn loop_node(blocks: usize, index: usize) -> BlockId {
    BlockId::new(blocks + index)
}
