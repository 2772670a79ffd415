//! The loop nesting forest, for irreducible graphs too.
//!
//! The loops are Steensgaard's: a loop is a strongly connected component, its headers are the
//! blocks that are entered from outside, and its inner loops are what is still cyclic without the
//! edges to those headers. To follow that definition would visit each block once for every loop
//! around it. Instead the dominator tree gives the headers, and walks back from the latches gather
//! the bodies, inner loops first.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{BlockId, Cfg, Dominators};

type Blocks = SmallVec<[BlockId; 2]>;

#[derive(Clone, Debug, Default)]
pub struct Loop {
    pub parent: Option<usize>,
    /// The nesting depth, which is 1 for an outermost loop.
    pub depth: usize,
    /// The blocks at which the loop is entered, in ascending order. An irreducible loop has
    /// several. A block heads at most one loop.
    pub headers: Blocks,
    /// The loop's part of `LoopForest::blocks`.
    blocks: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct LoopForest {
    /// All loops, each after its parent.
    pub loops: Vec<Loop>,
    innermost: Vec<Option<usize>>,
    /// The blocks that are in loops, with those of each loop together.
    blocks: Vec<BlockId>,
    /// The index in `blocks` of each block that is in a loop.
    position: Vec<usize>,
}

impl LoopForest {
    pub fn new(cfg: &Cfg) -> Self {
        Self::with_dominators(cfg, &Dominators::of(cfg))
    }

    pub(crate) fn with_dominators(cfg: &Cfg, dominators: &Dominators) -> Self {
        let seeds = seeds(cfg, dominators);
        let mut loops = vec![Loop::default(); seeds.len()];
        let mut innermost = vec![None; cfg.block_count()];
        // A union-find that leads from each loop to the largest one so far around it.
        let mut around: Vec<_> = (0..seeds.len()).collect();
        let mut work = Vec::new();
        for (index, Seed { headers, latches }) in seeds.into_iter().enumerate().rev() {
            headers.iter().for_each(|&header| innermost[header] = Some(index));
            loops[index].headers = headers;
            work.extend(latches);
            while let Some(block) = work.pop() {
                let entries = match innermost[block].map(|inner| find(&mut around, inner)) {
                    Some(inner) if inner == index => continue,
                    Some(inner) => {
                        around[inner] = index;
                        loops[inner].parent = Some(index);
                        &loops[inner].headers[..]
                    }
                    None => {
                        innermost[block] = Some(index);
                        &[block]
                    }
                };
                let sources = entries.iter().flat_map(|&entry| cfg.predecessors(entry));
                work.extend(sources.filter(|&from| dominators.dominates(BlockId::ENTRY, from)));
            }
        }
        Self::laid_out(loops, innermost)
    }

    /// Gives each loop its depth, and its range: its own blocks, then those of each inner loop.
    fn laid_out(mut loops: Vec<Loop>, innermost: Vec<Option<usize>>) -> Self {
        let mut own = vec![0; loops.len()];
        innermost.iter().flatten().for_each(|&index| own[index] += 1);
        let mut size = own.clone();
        for (index, current) in loops.iter().enumerate().rev() {
            if let Some(parent) = current.parent {
                size[parent] += size[index];
            }
        }
        let mut next_child = vec![0; loops.len()];
        let mut next_root = 0;
        for index in 0..loops.len() {
            let parent = loops[index].parent;
            let cursor = parent.map_or(&mut next_root, |parent| &mut next_child[parent]);
            let start = std::mem::replace(cursor, *cursor + size[index]);
            next_child[index] = start + own[index];
            loops[index].blocks = start..start + size[index];
            loops[index].depth = parent.map_or(1, |parent| loops[parent].depth + 1);
        }
        let mut blocks = vec![BlockId::INVALID; next_root];
        let mut position = vec![usize::MAX; innermost.len()];
        for block in BlockId::all(innermost.len()).rev() {
            if let Some(index) = innermost[block] {
                own[index] -= 1;
                position[block] = loops[index].blocks.start + own[index];
                blocks[position[block]] = block;
            }
        }
        Self { loops, innermost, blocks, position }
    }

    pub fn innermost(&self, block: BlockId) -> Option<usize> {
        self.innermost[block]
    }

    /// The loops around a block, innermost first.
    pub fn enclosing(&self, block: BlockId) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.innermost[block], |&inner| self.loops[inner].parent)
    }

    pub fn depth(&self, block: BlockId) -> usize {
        self.innermost[block].map_or(0, |inner| self.loops[inner].depth)
    }

    /// A loop's own blocks, ascending, and then those of each inner loop in the same way.
    pub fn blocks(&self, index: usize) -> &[BlockId] {
        &self.blocks[self.loops[index].blocks.clone()]
    }

    /// The blocks of each outermost loop in turn.
    pub(crate) fn blocks_in_loops(&self) -> &[BlockId] {
        &self.blocks
    }

    pub fn contains(&self, index: usize, block: BlockId) -> bool {
        self.loops[index].blocks.contains(&self.position[block])
    }

    /// Whether `block` is inside every loop that `reference` is in.
    pub fn within_loops_of(&self, block: BlockId, reference: BlockId) -> bool {
        self.innermost[reference].is_none_or(|inner| self.contains(inner, block))
    }

    pub fn headed_by(&self, block: BlockId) -> Option<usize> {
        self.innermost[block]
            .filter(|&inner| self.loops[inner].headers.binary_search(&block).is_ok())
    }

    /// The loop that this edge repeats, if it leads from inside a loop to one of its headers.
    pub fn repeated_by(&self, from: BlockId, to: BlockId) -> Option<usize> {
        self.headed_by(to).filter(|&inner| self.contains(inner, from))
    }

    /// The loop that this edge enters. There is at most one, since a header is in no inner loop.
    pub fn entered_by(&self, from: BlockId, to: BlockId) -> Option<usize> {
        self.innermost[to].filter(|&inner| !self.contains(inner, from))
    }
}

fn find(around: &mut [usize], mut index: usize) -> usize {
    while around[index] != index {
        around[index] = around[around[index]];
        index = around[index];
    }
    index
}

/// A loop whose body is not yet known.
struct Seed {
    headers: Blocks,
    /// The sources of its back edges.
    latches: Blocks,
}

/// Finds the headers and latches of all loops. Each loop comes before those within it.
fn seeds(cfg: &Cfg, dominators: &Dominators) -> Vec<Seed> {
    let mut natural = Vec::new();
    let mut is_reducible = true;
    for &block in dominators.preorder() {
        let below = dominators.subtree(block);
        let mut latches = Blocks::new();
        for from in cfg.predecessors(block) {
            is_reducible &= dominators.subtree(from).start < below.end;
            latches.extend(dominators.dominates(block, from).then_some(from));
        }
        if !latches.is_empty() {
            natural.push(Seed { headers: smallvec![block], latches });
        }
    }
    if is_reducible {
        return natural;
    }
    let mut seeds = irreducible_seeds(cfg, dominators);
    let mut is_taken = vec![false; cfg.block_count()];
    seeds.iter().flat_map(|seed| &seed.headers).for_each(|&header| is_taken[header] = true);
    seeds.extend(natural.into_iter().filter(|seed| !is_taken[seed.headers[0]]));
    seeds.sort_by_key(|seed| {
        dominators.immediate(seed.headers[0]).map(|above| dominators.subtree(above).start)
    });
    seeds
}

/// The headers of a loop are siblings in the dominator tree. So the loops with several are found in
/// the graph where each edge starts at its target's parent or at the sibling that dominates its
/// source (Tarjan's derived graph). No other loop is a cycle there. Blocks are named by their
/// places in the preorder.
fn irreducible_seeds(cfg: &Cfg, dominators: &Dominators) -> Vec<Seed> {
    let order = dominators.preorder();
    let derived = derived_graph(cfg, dominators);
    let mut seeds = Vec::new();
    let mut bodies = vec![derived.blocks().collect::<Vec<_>>()];
    while let Some(body) = bodies.pop() {
        let inside = |place: BlockId| body.binary_search(&place).ok();
        let edges = body.iter().enumerate().flat_map(|(from, &place)| {
            derived.successors(place).filter_map(inside).map(move |to| (from, to))
        });
        for component in Cfg::from_indices(body.len(), edges)
            .components()
            .filter(|component| component.len() > 1)
        {
            let mut members: Vec<_> = component.into_iter().map(|node| body[node]).collect();
            members.sort_unstable();
            let is_entered = |&&place: &&BlockId| {
                derived.predecessors(place).any(|from| members.binary_search(&from).is_err())
            };
            let (entered, rest): (Vec<BlockId>, _) = members.iter().partition(is_entered);
            let mut headers: Blocks = entered.into_iter().map(|place| order[place]).collect();
            headers.sort_unstable();
            let is_below_member = |&block: &BlockId| {
                let earlier = &members[..members
                    .partition_point(|place| place.index() <= dominators.subtree(block).start)];
                earlier.last().is_some_and(|&place| dominators.dominates(order[place], block))
            };
            let latches = headers
                .iter()
                .flat_map(|&header| cfg.predecessors(header))
                .filter(is_below_member)
                .collect();
            seeds.push(Seed { headers, latches });
            bodies.push(rest);
        }
    }
    seeds
}

fn derived_graph(cfg: &Cfg, dominators: &Dominators) -> Cfg {
    let order = dominators.preorder();
    let mut edges = Vec::new();
    // The places of the current block's dominators, from the entry down.
    let mut path: Vec<usize> = Vec::new();
    for (place, &block) in order.iter().enumerate() {
        while path.pop_if(|above| !dominators.dominates(order[*above], block)).is_some() {}
        path.push(place);
        for to in cfg.successors(block) {
            let Some(parent) = dominators.immediate(to) else { continue };
            let sibling = path.partition_point(|&above| above <= dominators.subtree(parent).start);
            edges.push((path.get(sibling).copied().unwrap_or(place), dominators.subtree(to).start));
        }
    }
    Cfg::from_indices(order.len(), edges)
}
