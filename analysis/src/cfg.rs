//! The control-flow graph.

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::BlockId;

/// A control-flow graph. Blocks are numbered from 0, which is the entry. Parallel edges count once.
#[derive(Clone, Debug)]
pub struct Cfg {
    graph: DiGraph<(), ()>,
}

/// A depth-first search from the entry.
pub(crate) struct Search {
    /// The blocks in preorder, each with the preorder number of its parent.
    pub preorder: Vec<(BlockId, usize)>,
    /// Where each reachable block is in `preorder`.
    pub number: Vec<Option<u32>>,
    pub reverse_postorder: Vec<BlockId>,
}

impl Cfg {
    pub fn new(blocks: usize, edges: impl IntoIterator<Item = (BlockId, BlockId)>) -> Self {
        let mut edges: Vec<_> = edges.into_iter().collect();
        // petgraph lists the newest edge first, so this makes neighbours ascend.
        edges.sort_unstable_by(|a, b| b.cmp(a));
        edges.dedup();
        let mut graph = DiGraph::with_capacity(blocks, edges.len());
        for _ in 0..blocks {
            graph.add_node(());
        }
        for (from, to) in edges {
            graph.add_edge(node_of(from), node_of(to), ());
        }
        Self { graph }
    }

    /// Builds a graph from plain numbers. This suits one whose nodes only stand in for basic
    /// blocks, such as a call graph.
    pub fn from_indices(nodes: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self::new(nodes, edges.into_iter().map(|(from, to)| (BlockId::new(from), BlockId::new(to))))
    }

    /// Returns every basic block, reachable or not, in ascending order.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> + Clone + use<> {
        BlockId::all(self.block_count())
    }

    pub fn block_count(&self) -> usize {
        self.graph.node_count()
    }

    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> + '_ {
        self.neighbours(block, Direction::Outgoing)
    }

    pub fn predecessors(&self, block: BlockId) -> impl Iterator<Item = BlockId> + '_ {
        self.neighbours(block, Direction::Incoming)
    }

    fn neighbours(
        &self,
        block: BlockId,
        direction: Direction,
    ) -> impl Iterator<Item = BlockId> + '_ {
        self.graph.neighbors_directed(node_of(block), direction).map(block_of)
    }

    pub fn edges(&self) -> impl Iterator<Item = (BlockId, BlockId)> + '_ {
        self.graph.raw_edges().iter().map(|edge| (block_of(edge.source()), block_of(edge.target())))
    }

    /// The reachable blocks, each before its successors except along edges that close a cycle.
    pub fn reverse_postorder(&self) -> Vec<BlockId> {
        self.search().reverse_postorder
    }

    /// Searches depth first. The highest successor is taken first, so that the reverse postorder
    /// follows the block numbers where it can.
    pub(crate) fn search(&self) -> Search {
        enum Task {
            Enter { block: BlockId, parent: usize },
            Leave(BlockId),
        }
        let blocks = self.block_count();
        let mut number = vec![None; blocks];
        let mut preorder = Vec::with_capacity(blocks);
        let mut postorder = Vec::with_capacity(blocks);
        let mut tasks = vec![Task::Enter { block: BlockId::ENTRY, parent: 0 }];
        while let Some(task) = tasks.pop() {
            match task {
                Task::Enter { block, parent } if number[block].is_none() => {
                    let here = preorder.len();
                    number[block] = Some(here as u32);
                    preorder.push((block, parent));
                    tasks.push(Task::Leave(block));
                    let unseen = self.successors(block).filter(|&to| number[to].is_none());
                    tasks.extend(unseen.map(|block| Task::Enter { block, parent: here }));
                }
                Task::Enter { .. } => {}
                Task::Leave(block) => postorder.push(block),
            }
        }
        postorder.reverse();
        Search { preorder, number, reverse_postorder: postorder }
    }

    /// The strongly connected components.
    pub(crate) fn components(&self) -> impl Iterator<Item = Vec<BlockId>> {
        let components = petgraph::algo::kosaraju_scc(&self.graph).into_iter();
        components.map(|component| component.into_iter().map(block_of).collect())
    }

    /// For each block, whether it is one of `targets` or has a path to one.
    pub fn reaching(&self, targets: impl IntoIterator<Item = BlockId>) -> Vec<bool> {
        let mut reaches = vec![false; self.block_count()];
        let mut work: Vec<_> = targets.into_iter().collect();
        while let Some(block) = work.pop() {
            if !std::mem::replace(&mut reaches[block], true) {
                work.extend(self.predecessors(block));
            }
        }
        reaches
    }
}

fn node_of(block: BlockId) -> NodeIndex {
    NodeIndex::new(block.index())
}

fn block_of(node: NodeIndex) -> BlockId {
    BlockId::new(node.index())
}
