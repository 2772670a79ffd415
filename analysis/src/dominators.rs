//! Dominator and post-dominator trees.

use std::ops::{Index, IndexMut, Range};

use crate::cfg::Search;
use crate::{BlockId, Cfg};

/// A dominator tree. Block `a` dominates block `b` if every path from the entry to `b` passes
/// through `a`. Unreachable blocks are not in the tree.
#[derive(Clone, Debug)]
pub struct Dominators {
    parent: Vec<Option<BlockId>>,
    preorder: Vec<BlockId>,
    /// The part of `preorder` that each block dominates; empty for a block outside the tree.
    subtree: Vec<Range<usize>>,
}

impl Dominators {
    /// Computes the dominators of a graph.
    pub fn of(cfg: &Cfg) -> Self {
        let search = cfg.search();
        Self::from_parents(immediate_dominators(cfg, &search), &search.reverse_postorder)
    }

    /// Computes post-dominators, with every block that has no successor leading to one imaginary
    /// exit. A block that reaches no exit has no post-dominator.
    pub fn post(cfg: &Cfg) -> Self {
        // The imaginary exit is the entry of the reversed graph, so each block moves up by one.
        let unshifted = |block: BlockId| block.index().checked_sub(1).map(BlockId::new);
        let exits = cfg.blocks().filter(|&block| cfg.successors(block).next().is_none());
        let reversed = cfg.edges().map(|(from, to)| (to.next(), from.next()));
        let to_exits = exits.map(|exit| (BlockId::ENTRY, exit.next()));
        let shifted = Self::of(&Cfg::new(cfg.block_count() + 1, reversed.chain(to_exits)));
        let parent = shifted.parent[1..].iter().map(|parent| parent.and_then(unshifted)).collect();
        let order: Vec<_> = shifted.preorder.iter().copied().filter_map(unshifted).collect();
        Self::from_parents(parent, &order)
    }

    /// Builds the tree. `order` lists its blocks with parents first, and siblings keep that order
    /// in the preorder.
    fn from_parents(parent: Vec<Option<BlockId>>, order: &[BlockId]) -> Self {
        let mut size = vec![1; parent.len()];
        for &block in order.iter().rev() {
            if let Some(parent) = parent[block] {
                size[parent] += size[block];
            }
        }
        let mut subtree = vec![0..0; parent.len()];
        let mut preorder = vec![BlockId::INVALID; order.len()];
        let mut next_child = vec![0; parent.len()];
        let mut next_root = 0;
        for &block in order {
            let cursor = parent[block].map_or(&mut next_root, |parent| &mut next_child[parent]);
            let start = std::mem::replace(cursor, *cursor + size[block]);
            subtree[block] = start..start + size[block];
            next_child[block] = start + 1;
            preorder[start] = block;
        }
        Self { parent, preorder, subtree }
    }

    /// Returns the immediate dominator: the closest block, other than this one, that dominates it.
    /// The entry has none, and nor has an unreachable block.
    pub fn immediate(&self, block: BlockId) -> Option<BlockId> {
        self.parent[block]
    }

    /// Whether `a` dominates `b`. Every block in the tree dominates itself.
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        !self.subtree[b].is_empty() && self.subtree[a].contains(&self.subtree[b].start)
    }

    /// Returns the nearest common dominator of two blocks.
    pub fn common(&self, a: BlockId, b: BlockId) -> Option<BlockId> {
        // Along a chain of blocks, the earlier one is the answer itself.
        let (a, b) = if self.subtree[a].start <= self.subtree[b].start { (a, b) } else { (b, a) };
        std::iter::successors(Some(a), |&block| self.parent[block])
            .find(|&block| self.dominates(block, b))
    }

    /// The blocks of the tree, each directly followed by those that it dominates. For the
    /// dominators of an acyclic graph, this is also a topological order.
    pub fn preorder(&self) -> &[BlockId] {
        &self.preorder
    }

    /// The part of the preorder that a block dominates. It is empty for a block outside the tree.
    pub fn subtree(&self, block: BlockId) -> Range<usize> {
        self.subtree[block].clone()
    }

    /// Returns the dominance frontier of each block (Cooper, Harvey and Kennedy, figure 5).
    pub fn frontiers(&self, cfg: &Cfg) -> Vec<Vec<BlockId>> {
        let mut frontiers = vec![Vec::new(); cfg.block_count()];
        for &join in &self.preorder {
            for from in cfg.predecessors(join).filter(|&from| !self.subtree[from].is_empty()) {
                let chain = std::iter::successors(Some(from), |&block| self.parent[block]);
                for block in chain.take_while(|&block| Some(block) != self.parent[join]) {
                    if frontiers[block].last() == Some(&join) {
                        break;
                    }
                    frontiers[block].push(join);
                }
            }
        }
        frontiers
    }
}

/// Lengauer and Tarjan's algorithm with path compression, which takes O(edges log blocks) on any
/// graph.
fn immediate_dominators(cfg: &Cfg, search: &Search) -> Vec<Option<BlockId>> {
    let start = |(own, &(_, parent)): (usize, &(BlockId, usize))| Vertex {
        ancestor: parent as u32,
        semidominator: own as u32,
        best: own as u32,
        ..Vertex::default()
    };
    let mut forest = Forest {
        vertices: search.preorder.iter().enumerate().map(start).collect(),
        path: Vec::new(),
    };
    for (own, &(block, parent)) in search.preorder.iter().enumerate().skip(1).rev() {
        let mut semidominator = parent as u32;
        for from in cfg.predecessors(block).filter_map(|from| search.number[from]) {
            let best = forest.best_above(from, own + 1);
            semidominator = semidominator.min(forest[best].semidominator);
        }
        let next_in_bucket = std::mem::replace(&mut forest[semidominator].bucket, own as u32);
        forest.vertices[own] = Vertex { semidominator, next_in_bucket, ..forest.vertices[own] };

        let mut waiting = std::mem::take(&mut forest.vertices[parent].bucket);
        while waiting != 0 {
            let best = forest.best_above(waiting, own);
            let is_bypassed = forest[best].semidominator < parent as u32;
            forest[waiting].dominator = if is_bypassed { best } else { parent as u32 };
            waiting = forest[waiting].next_in_bucket;
        }
    }
    let mut parents = vec![None; cfg.block_count()];
    for (own, &(block, _)) in (0..).zip(&search.preorder).skip(1) {
        if forest[own].dominator != forest[own].semidominator {
            let stand_in = forest[own].dominator;
            forest[own].dominator = forest[stand_in].dominator;
        }
        parents[block] = Some(search.preorder[forest[own].dominator as usize].0);
    }
    parents
}

/// A vertex in Lengauer and Tarjan's algorithm. Each field is a preorder number.
#[derive(Clone, Copy, Default)]
struct Vertex {
    ancestor: u32,
    semidominator: u32,
    /// The vertex with the least semidominator from here up to just below `ancestor`.
    best: u32,
    dominator: u32,
    /// A list of the vertices that this one semidominates. The root is in no list, so 0 ends it.
    bucket: u32,
    next_in_bucket: u32,
}

struct Forest {
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

impl Forest {
    /// The vertex with the least semidominator among this one and its ancestors from `first_linked`
    /// on.
    fn best_above(&mut self, vertex: u32, first_linked: usize) -> u32 {
        let mut top = vertex;
        while self[top].ancestor as usize >= first_linked {
            self.path.push(top);
            top = self[top].ancestor;
        }
        while let Some(below) = self.path.pop() {
            let Vertex { ancestor, best, .. } = self[top];
            if self[best].semidominator < self[self[below].best].semidominator {
                self[below].best = best;
            }
            self[below].ancestor = ancestor;
            top = below;
        }
        self[vertex].best
    }
}

impl Index<u32> for Forest {
    type Output = Vertex;

    fn index(&self, number: u32) -> &Vertex {
        &self.vertices[number as usize]
    }
}

impl IndexMut<u32> for Forest {
    fn index_mut(&mut self, number: u32) -> &mut Vertex {
        &mut self.vertices[number as usize]
    }
}
