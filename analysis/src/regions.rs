//! Structural analysis: any graph collapses into one tree of regions.
//!
//! Loops are found first, and each body is collapsed without its back edges and exits. A `break` or
//! `continue` thus leaves a region from the side instead of spoiling every pattern around it.

use std::ops::Range;

use crate::patterns::{Draft, collapse};
use crate::{BlockId, Cfg, Dominators, Loop, LoopForest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    Block(BlockId),
    Sequence,
    /// An `if` with one arm. In this kind and the next two, the first child ends in the branch, and
    /// the other children are its arms.
    IfThen,
    IfThenElse,
    Switch,
    /// An acyclic region with one entry that fits no other pattern.
    Proper,
    /// A loop of one block. Each kind of loop holds its index in the loop forest.
    SelfLoop(usize),
    /// A loop that is left only from its header.
    WhileLoop(usize),
    NaturalLoop(usize),
    /// A loop with several entries.
    Improper(usize),
}

impl RegionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Block(_) => "block",
            Self::Sequence => "sequence",
            Self::IfThen => "if-then",
            Self::IfThenElse => "if-then-else",
            Self::Switch => "switch",
            Self::Proper => "proper",
            Self::SelfLoop(_) => "self-loop",
            Self::WhileLoop(_) => "while-loop",
            Self::NaturalLoop(_) => "natural-loop",
            Self::Improper(_) => "improper",
        }
    }

    pub fn loop_index(self) -> Option<usize> {
        match self {
            Self::SelfLoop(index)
            | Self::WhileLoop(index)
            | Self::NaturalLoop(index)
            | Self::Improper(index) => Some(index),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Region {
    pub kind: RegionKind,
    pub parent: Option<usize>,
    /// The regions directly within this one, in topological order. Within a loop body, what a block
    /// dominates follows it directly.
    pub children: Vec<usize>,
    /// The region's blocks, as a part of [`RegionTree::leaves`].
    pub leaves: Range<usize>,
}

/// The tree of regions of one function. Each reachable block is in exactly one leaf.
/// [`RegionTree::boundaries`] says how regions are connected.
#[derive(Clone, Debug)]
pub struct RegionTree {
    /// All regions in preorder, so each is directly followed by those within it.
    pub regions: Vec<Region>,
    pub root: usize,
    pub loops: LoopForest,
    /// The reachable blocks, from left to right.
    pub leaves: Vec<BlockId>,
    leaf_of: Vec<Option<usize>>,
}

impl RegionTree {
    pub fn new(cfg: &Cfg) -> Self {
        let dominators = Dominators::of(cfg);
        let loops = LoopForest::with_dominators(cfg, &dominators);
        let mut bodies =
            Bodies::new(cfg, &loops, |block| dominators.dominates(BlockId::ENTRY, block));
        let mut top = 0;
        for (node, draft) in collapse(&bodies.graph, &mut bodies.drafts) {
            match bodies.owners[node.index() - 1] {
                Some(owner) => bodies.drafts[owner].children.push(draft),
                None => top = draft,
            }
        }
        let regions = Vec::with_capacity(bodies.drafts.len());
        let mut tree = Self {
            regions,
            root: 0,
            loops,
            leaves: Vec::new(),
            leaf_of: vec![None; cfg.block_count()],
        };
        tree.grow(&bodies.drafts, top);
        tree
    }

    /// Copies the drafts in preorder, with each sequence in a sequence dissolved.
    fn grow(&mut self, drafts: &[Draft], top: usize) {
        let mut stack = vec![(top, None::<usize>)];
        while let Some((draft, parent)) = stack.pop() {
            let Draft { kind, ref children } = drafts[draft];
            let dissolves = kind == RegionKind::Sequence
                && parent.is_some_and(|at| self.regions[at].kind == kind);
            let holder = if dissolves { parent } else { Some(self.add(kind, parent)) };
            stack.extend(children.iter().rev().map(|&child| (child, holder)));
        }
        for region in (0..self.regions.len()).rev() {
            if let Some(&last) = self.regions[region].children.last() {
                self.regions[region].leaves.end = self.regions[last].leaves.end;
            }
        }
    }

    fn add(&mut self, kind: RegionKind, parent: Option<usize>) -> usize {
        let region = self.regions.len();
        let start = self.leaves.len();
        if let RegionKind::Block(block) = kind {
            self.leaf_of[block] = Some(region);
            self.leaves.push(block);
        }
        if let Some(parent) = parent {
            self.regions[parent].children.push(region);
        }
        self.regions.push(Region {
            kind,
            parent,
            children: Vec::new(),
            leaves: start..self.leaves.len(),
        });
        region
    }

    pub fn blocks(&self, region: usize) -> &[BlockId] {
        &self.leaves[self.regions[region].leaves.clone()]
    }

    /// The region's first block. Only an irreducible loop at its start lets control enter
    /// elsewhere.
    pub fn entry(&self, region: usize) -> BlockId {
        self.blocks(region)[0]
    }

    /// The region of a reachable block.
    pub fn leaf(&self, block: BlockId) -> Option<usize> {
        self.leaf_of[block]
    }

    /// Where a reachable block is in `leaves`.
    pub fn position(&self, block: BlockId) -> Option<usize> {
        self.leaf_of[block].map(|leaf| self.regions[leaf].leaves.start)
    }

    pub fn contains(&self, region: usize, block: BlockId) -> bool {
        self.position(block).is_some_and(|position| self.regions[region].leaves.contains(&position))
    }
}

/// The function's body and the body of each loop, side by side in one acyclic graph. In each, an
/// inner loop is one node, and there are no back edges and no exits. Node 0 leads to every entry.
struct Bodies {
    graph: Cfg,
    /// A draft for each node but node 0.
    drafts: Vec<Draft>,
    /// For each draft, the draft of the loop whose body it is in.
    owners: Vec<Option<usize>>,
}

impl Bodies {
    fn new(cfg: &Cfg, loops: &LoopForest, is_reachable: impl Fn(BlockId) -> bool) -> Self {
        let reachable = || cfg.blocks().filter(|&block| is_reachable(block));
        let kinds = loop_kinds(cfg, loops);
        // Nodes are numbered by their first blocks, so that regions keep the order of the code
        // where they can.
        let mut block_node = vec![0; cfg.block_count()];
        let mut loop_node = vec![0; kinds.len()];
        let mut drafts = Vec::new();
        let mut owners = Vec::new();
        let mut add = |kind, owner| {
            drafts.push(Draft { kind, children: Vec::new() });
            owners.push(owner);
            drafts.len()
        };
        for block in reachable() {
            block_node[block] = add(RegionKind::Block(block), loops.innermost(block));
            for index in loops.enclosing(block) {
                if loop_node[index] != 0 {
                    break;
                }
                loop_node[index] = add(kinds[index], loops.loops[index].parent);
            }
        }
        owners.iter_mut().flatten().for_each(|owner| *owner = loop_node[*owner] - 1);

        let headers = loops.loops.iter().flat_map(|current| &current.headers);
        let mut edges: Vec<_> = headers.map(|&header| (0, block_node[header])).collect();
        let entry = BlockId::ENTRY;
        edges.push((0, loops.innermost(entry).map_or(block_node[entry], |index| loop_node[index])));
        // The loops around `from`, outermost first.
        let mut path = Vec::new();
        for from in reachable()
            .filter(|&block| loops.depth(block) == 0)
            .chain(loops.blocks_in_loops().iter().copied())
        {
            path.truncate(loops.depth(from).saturating_sub(1));
            path.extend(loops.innermost(from));
            for to in cfg.successors(from).filter(|&to| loops.repeated_by(from, to).is_none()) {
                let source = path
                    .get(shared_depth(loops, from, to))
                    .map_or(block_node[from], |&left| loop_node[left]);
                edges.push((
                    source,
                    loops.entered_by(from, to).map_or(block_node[to], |index| loop_node[index]),
                ));
            }
        }
        Self { graph: Cfg::from_indices(drafts.len() + 1, edges), drafts, owners }
    }
}

/// How many loops hold both ends of an edge.
fn shared_depth(loops: &LoopForest, from: BlockId, to: BlockId) -> usize {
    loops.depth(to) - usize::from(loops.entered_by(from, to).is_some())
}

fn loop_kinds(cfg: &Cfg, loops: &LoopForest) -> Vec<RegionKind> {
    // For each loop, the least depth that an edge falls to: from its headers, and from its other
    // blocks.
    let mut lowest = vec![[usize::MAX; 2]; loops.loops.len()];
    for &from in loops.blocks_in_loops() {
        let Some(index) = loops.innermost(from) else { continue };
        let lowest = &mut lowest[index][usize::from(loops.headed_by(from).is_none())];
        *lowest =
            cfg.successors(from).map(|to| shared_depth(loops, from, to)).fold(*lowest, usize::min);
    }
    for (index, current) in loops.loops.iter().enumerate().rev() {
        if let Some(parent) = current.parent {
            lowest[parent][1] = lowest[index].into_iter().fold(lowest[parent][1], usize::min);
        }
    }
    let kind =
        |(index, current): (usize, &Loop)| match lowest[index].map(|depth| depth < current.depth) {
            _ if current.headers.len() > 1 => RegionKind::Improper(index),
            _ if loops.blocks(index).len() == 1 => RegionKind::SelfLoop(index),
            [true, false] => RegionKind::WhileLoop(index),
            _ => RegionKind::NaturalLoop(index),
        };
    loops.loops.iter().enumerate().map(kind).collect()
}
