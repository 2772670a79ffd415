//! The edges between regions. They are derived on demand, in time that grows with the size of the
//! answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::{BlockId, Cfg, RegionKind, RegionTree};

/// An edge of the control-flow graph, as its source and its target.
pub type Edge = (BlockId, BlockId);

/// How a region is connected to the rest of the graph. Each list is in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Boundary {
    /// The sibling regions that branch to this one, except by back edges.
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    /// The block at which control goes on after the region: the earliest of those that it branches
    /// to. A back edge leaves all regions within its loop, and its header counts as the end of the
    /// loop's body.
    pub exit: Option<BlockId>,
    /// The edges that leave the region for a block other than `exit`. A basic block has none.
    pub side_exits: Vec<Edge>,
    /// The edges that enter the region at a block other than its entry.
    pub side_entries: Vec<Edge>,
    /// If it is a loop, the edges from within to its headers.
    pub back_edges: Vec<Edge>,
    /// If it is a loop, all the edges that leave it.
    pub loop_exits: Vec<Edge>,
}

/// The target of an edge, with a key that sorts targets in the order of the leaves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stop {
    position: usize,
    /// For a back edge, the region of the loop that ends before `position`. Inner loops sort first.
    repeats: Reverse<Option<usize>>,
    block: BlockId,
}

/// The sources of the edges that leave a region.
type Leaving = BTreeMap<Stop, Vec<BlockId>>;

impl RegionTree {
    /// Returns the boundary of each region. `cfg` must be the graph that the tree was made from.
    pub fn boundaries(&self, cfg: &Cfg) -> Vec<Boundary> {
        let mut loop_regions = vec![0; self.loops.loops.len()];
        for (region, current) in self.regions.iter().enumerate() {
            if let Some(index) = current.kind.loop_index() {
                loop_regions[index] = region;
            }
        }
        let mut boundaries = vec![Boundary::default(); self.regions.len()];
        // In reverse preorder, the edges that leave a region's children are on top of the stack
        // when the region is reached.
        let mut stack: Vec<Leaving> = Vec::new();
        for (region, current) in self.regions.iter().enumerate().rev() {
            let mut leaving = stack
                .drain(stack.len() - current.children.len()..)
                .reduce(merge)
                .unwrap_or_default();
            if let RegionKind::Block(from) = current.kind {
                leaving.extend(
                    cfg.successors(from).map(|to| (self.stop(from, to, &loop_regions), vec![from])),
                );
            }
            let end = Stop {
                position: current.leaves.end,
                repeats: Reverse(Some(region)),
                block: BlockId::INVALID,
            };
            while let Some(inside) = leaving.first_entry().filter(|first| *first.key() <= end) {
                let (stop, sources) = inside.remove_entry();
                for from in sources {
                    self.connect(&mut boundaries, region, from, stop);
                }
            }
            let edges_after = |skipped| {
                let stops = leaving.iter().skip(skipped);
                stops
                    .flat_map(|(stop, sources)| sources.iter().map(|&from| (from, stop.block)))
                    .collect()
            };
            let boundary = &mut boundaries[region];
            boundary.exit = leaving.keys().next().map(|stop| stop.block);
            if !current.children.is_empty() {
                boundary.side_exits = edges_after(1);
            }
            if current.kind.loop_index().is_some() {
                boundary.loop_exits = edges_after(0);
            }
            stack.push(leaving);
        }
        boundaries.iter_mut().for_each(Boundary::sort);
        boundaries
    }

    fn stop(&self, from: BlockId, block: BlockId, loop_regions: &[usize]) -> Stop {
        let repeated = self.loops.repeated_by(from, block).map(|index| loop_regions[index]);
        let position =
            repeated.map(|region| self.regions[region].leaves.end).or(self.position(block));
        Stop {
            position: position.expect("a reachable block leads to such"),
            repeats: Reverse(repeated),
            block,
        }
    }

    /// Records an edge in the smallest region that it does not leave.
    fn connect(&self, boundaries: &mut [Boundary], region: usize, from: BlockId, stop: Stop) {
        let edge = (from, stop.block);
        if stop.repeats.0.is_some() {
            return boundaries[region].back_edges.push(edge);
        }
        let [source, mut target] = [from, stop.block].map(|block| self.child_around(region, block));
        boundaries[source].successors.push(target);
        boundaries[target].predecessors.push(source);
        while self.entry(target) != stop.block {
            boundaries[target].side_entries.push(edge);
            target = self.child_around(target, stop.block);
        }
    }

    fn child_around(&self, region: usize, block: BlockId) -> usize {
        let children = &self.regions[region].children;
        let position = self.position(block);
        children
            [children.partition_point(|&child| Some(self.regions[child].leaves.end) <= position)]
    }
}

impl Boundary {
    fn sort(&mut self) {
        for regions in [&mut self.predecessors, &mut self.successors] {
            regions.sort_unstable();
            regions.dedup();
        }
        for edges in [
            &mut self.side_exits,
            &mut self.side_entries,
            &mut self.back_edges,
            &mut self.loop_exits,
        ] {
            edges.sort_unstable();
        }
    }
}

/// Merges the smaller set into the larger, so that no edge is moved often.
fn merge(a: Leaving, b: Leaving) -> Leaving {
    let (mut larger, smaller) = if a.len() < b.len() { (b, a) } else { (a, b) };
    for (stop, mut sources) in smaller {
        let known = larger.entry(stop).or_default();
        if known.len() < sources.len() {
            std::mem::swap(known, &mut sources);
        }
        known.append(&mut sources);
    }
    larger
}
