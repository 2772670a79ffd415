//! Loops, regions and their boundaries, against their definitions.

use std::collections::BTreeSet;

use super::{graph, id, random_graph};
use crate::{BlockId, Boundary, Cfg, Dominators, Edge, LoopForest, RegionKind, RegionTree};

type Blocks = BTreeSet<BlockId>;

fn random_graphs() -> impl Iterator<Item = Cfg> {
    (0..10_000).map(random_graph)
}

/// Adds the headers, blocks and depth of each loop among `blocks`, by Steensgaard's definition.
fn naive_loops(
    cfg: &Cfg,
    blocks: &Blocks,
    depth: usize,
    found: &mut BTreeSet<(Blocks, Blocks, usize)>,
) {
    let reachable = cfg.reverse_postorder();
    let within = cfg.edges().filter(|(from, to)| blocks.contains(from) && blocks.contains(to));
    let within = Cfg::new(cfg.block_count(), within);
    let reaches: Vec<_> = cfg.blocks().map(|to| within.reaching(within.predecessors(to))).collect();
    for &block in blocks {
        let members: Blocks =
            blocks.iter().copied().filter(|&b| reaches[b][block] && reaches[block][b]).collect();
        let is_outside = |from| reachable.contains(&from) && !members.contains(&from);
        let is_header = |&b: &BlockId| b == BlockId::ENTRY || cfg.predecessors(b).any(is_outside);
        let headers: Blocks = members.iter().copied().filter(is_header).collect();
        if members.first() == Some(&block) {
            naive_loops(cfg, &(&members - &headers), depth + 1, found);
            found.insert((headers, members, depth));
        }
    }
}

#[test]
fn loops_match_their_definition() {
    for cfg in random_graphs() {
        let forest = LoopForest::new(&cfg);
        let mut expected = BTreeSet::new();
        naive_loops(&cfg, &cfg.reverse_postorder().into_iter().collect(), 1, &mut expected);
        assert_eq!(forest.loops.len(), expected.len(), "{cfg:?}");
        for (index, current) in forest.loops.iter().enumerate() {
            let blocks: Blocks = forest.blocks(index).iter().copied().collect();
            for block in cfg.blocks() {
                assert_eq!(forest.contains(index, block), blocks.contains(&block));
                assert_eq!(
                    forest.enclosing(block).any(|outer| outer == index),
                    blocks.contains(&block)
                );
            }
            assert!(current.parent < Some(index));
            assert!(
                expected.contains(&(
                    current.headers.iter().copied().collect(),
                    blocks,
                    current.depth
                )),
                "{cfg:?}"
            );
        }
    }
}

#[test]
fn each_block_is_in_one_leaf_and_each_region_in_the_tree() {
    for cfg in random_graphs() {
        let tree = RegionTree::new(&cfg);
        let mut visited = 0;
        let mut leaves = Vec::new();
        let mut stack = vec![tree.root];
        while let Some(region) = stack.pop() {
            assert_eq!(region, visited);
            visited += 1;
            let children = &tree.regions[region].children;
            assert!(children.iter().all(|&child| tree.regions[child].parent == Some(region)));
            let mut blocks: Vec<_> =
                children.iter().flat_map(|&child| tree.blocks(child)).copied().collect();
            if let RegionKind::Block(block) = tree.regions[region].kind {
                assert_eq!(tree.leaf(block), Some(region));
                leaves.push(block);
                blocks.push(block);
            }
            assert_eq!(tree.blocks(region), blocks);
            stack.extend(children.iter().rev());
        }
        assert_eq!((visited, &leaves), (tree.regions.len(), &tree.leaves));
        let mut reachable = cfg.reverse_postorder();
        reachable.sort_unstable();
        leaves.sort_unstable();
        assert_eq!(leaves, reachable);
    }
}

/// A region, seen through all the edges of its graph.
struct Seen<'a> {
    tree: &'a RegionTree,
    edges: &'a [Edge],
    region: usize,
}

impl Seen<'_> {
    fn edges(&self, wanted: impl Fn(BlockId, BlockId) -> bool) -> Vec<Edge> {
        self.edges.iter().copied().filter(|&(from, to)| wanted(from, to)).collect()
    }

    fn has(&self, block: BlockId) -> bool {
        self.tree.blocks(self.region).contains(&block)
    }

    fn ancestors(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(self.tree.regions[self.region].parent, |&above| {
            self.tree.regions[above].parent
        })
    }

    /// The region of the loop around this one that an edge repeats.
    fn repeated(&self, from: BlockId, to: BlockId) -> Option<usize> {
        let index = self.tree.loops.repeated_by(from, to)?;
        self.ancestors().find(|&above| self.tree.regions[above].kind.loop_index() == Some(index))
    }

    fn leaving(&self) -> Vec<Edge> {
        self.edges(|from, to| {
            self.has(from) && (!self.has(to) || self.repeated(from, to).is_some())
        })
    }

    /// Where it goes within the body of the loop around it. A whole loop is one place, named by its
    /// first header.
    fn onward(&self) -> Blocks {
        let tree = self.tree;
        let loops = &self.tree.loops;
        let body = self.ancestors().find(|&above| tree.regions[above].kind.loop_index().is_some());
        let stays = |&(from, to): &Edge| {
            tree.contains(body.unwrap_or(tree.root), to) && self.repeated(from, to).is_none()
        };
        self.leaving().into_iter().filter(stays).map(|(_, to)| self.place(loops, to)).collect()
    }

    fn place(&self, loops: &LoopForest, block: BlockId) -> BlockId {
        loops.headed_by(block).map_or(block, |index| loops.loops[index].headers[0])
    }

    fn boundary(&self) -> Boundary {
        let tree = self.tree;
        let current = &tree.regions[self.region];
        let siblings = current.parent.map_or(&[][..], |parent| &tree.regions[parent].children);
        let leads = |a: usize, b: usize| {
            let connects = |from, to| tree.contains(a, from) && tree.contains(b, to);
            a != b
                && !self
                    .edges(|from, to| {
                        connects(from, to) && tree.loops.repeated_by(from, to).is_none()
                    })
                    .is_empty()
        };
        let soonest =
            self.leaving().into_iter().min_by_key(|&(from, to)| match self.repeated(from, to) {
                Some(above) => (tree.regions[above].leaves.end, usize::MAX - above - 1, to),
                None => (tree.position(to).unwrap(), usize::MAX, to),
            });
        let exit = soonest.map(|(_, to)| to);
        let index = current.kind.loop_index();
        Boundary {
            predecessors: siblings
                .iter()
                .copied()
                .filter(|&other| leads(other, self.region))
                .collect(),
            successors: siblings
                .iter()
                .copied()
                .filter(|&other| leads(self.region, other))
                .collect(),
            exit,
            side_exits: self
                .leaving()
                .into_iter()
                .filter(|edge| Some(edge.1) != exit && !current.children.is_empty())
                .collect(),
            side_entries: self
                .edges(|from, to| !self.has(from) && self.has(to) && to != tree.entry(self.region)),
            back_edges: self
                .edges(|from, to| index.is_some() && tree.loops.repeated_by(from, to) == index),
            loop_exits: self.edges(|from, to| index.is_some() && self.has(from) && !self.has(to)),
        }
    }

    fn fits_its_kind(&self, boundaries: &[Boundary]) -> bool {
        let tree = self.tree;
        let own = &boundaries[self.region];
        let children = &tree.regions[self.region].children[..];
        let onward = |region: usize| Seen { region, ..*self }.onward();
        let is_conditional = |arms: usize, ways: &dyn Fn(usize) -> bool| {
            let only_from_head = |&arm: &usize| {
                boundaries[arm].predecessors == [children[0]]
                    && boundaries[arm].successors.is_empty()
            };
            children.len() == arms + 1
                && ways(onward(children[0]).len())
                && children[1..].iter().all(only_from_head)
                && self.onward().len() <= 1
        };
        let is_loop = |index: usize, headers: usize| {
            let blocks = tree.loops.blocks(index);
            blocks.len() == tree.blocks(self.region).len()
                && blocks.iter().all(|&block| self.has(block))
                && tree.loops.loops[index].headers.len().min(2) == headers
                && tree.loops.headed_by(tree.entry(self.region)) == Some(index)
                && own.side_entries.is_empty() == (headers == 1)
                && !own.back_edges.is_empty()
        };
        let only_header_leaves = !own.loop_exits.is_empty()
            && own.loop_exits.iter().all(|edge| edge.0 == tree.entry(self.region));
        let is_single = tree.blocks(self.region).len() == 1;
        match tree.regions[self.region].kind {
            RegionKind::Block(_) => children.is_empty(),
            RegionKind::Sequence => {
                let follows = |pair: &[usize]| {
                    onward(pair[0]).len() == 1 && boundaries[pair[1]].predecessors == [pair[0]]
                };
                let is_flat =
                    children.iter().all(|&child| tree.regions[child].kind != RegionKind::Sequence);
                children.len() > 1 && children.windows(2).all(follows) && is_flat
            }
            RegionKind::IfThen => is_conditional(1, &|ways| ways == 2),
            RegionKind::IfThenElse => is_conditional(2, &|ways| ways == 2),
            RegionKind::Switch => {
                is_conditional(children.len() - 1, &|ways| ways > 2 && ways <= children.len())
            }
            RegionKind::Proper => {
                let is_led_to = |&child: &usize| !boundaries[child].predecessors.is_empty();
                let is_closed = |&(_, to): &Edge| tree.contains(children[0], to);
                children[1..].iter().all(is_led_to)
                    && own.side_entries.iter().all(is_closed)
                    && self.onward().len() <= 1
                    && !is_conditional(children.len() - 1, &|_| true)
            }
            RegionKind::SelfLoop(index) => is_loop(index, 1) && is_single,
            RegionKind::WhileLoop(index) => is_loop(index, 1) && !is_single && only_header_leaves,
            RegionKind::NaturalLoop(index) => {
                is_loop(index, 1) && !is_single && !only_header_leaves
            }
            RegionKind::Improper(index) => is_loop(index, 2),
        }
    }
}

#[test]
fn each_region_has_the_boundary_and_the_shape_of_its_kind() {
    let mut kinds = BTreeSet::new();
    for cfg in random_graphs() {
        let tree = RegionTree::new(&cfg);
        let boundaries = tree.boundaries(&cfg);
        let mut edges: Vec<_> =
            cfg.edges().filter(|&(from, _)| tree.leaf(from).is_some()).collect();
        edges.sort_unstable();
        for (region, boundary) in boundaries.iter().enumerate() {
            let seen = Seen { tree: &tree, edges: &edges, region };
            assert_eq!(*boundary, seen.boundary(), "region {region} of {edges:?}");
            assert!(seen.fits_its_kind(&boundaries), "region {region} of {edges:?}");
            kinds.insert(tree.regions[region].kind.name());
        }
    }
    assert_eq!(kinds.len(), 10);
}

#[test]
fn the_order_of_edges_makes_no_difference() {
    let analysed = |cfg: &Cfg| {
        let tree = RegionTree::new(cfg);
        format!("{:?}", (tree.boundaries(cfg), tree, Dominators::post(cfg)))
    };
    for (seed, cfg) in (0..).zip(random_graphs()) {
        let mut edges: Vec<_> = cfg.edges().collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut edges);
        assert_eq!(analysed(&cfg), analysed(&Cfg::new(cfg.block_count(), edges)));
    }
}

#[test]
fn a_break_leaves_from_the_side() {
    // do { if (1) { if (2) break; 3 } } while (4)
    let cfg = graph(&[(0, 1), (1, 2), (1, 4), (2, 3), (2, 5), (3, 4), (4, 1), (4, 5)]);
    let tree = RegionTree::new(&cfg);
    let boundaries = tree.boundaries(&cfg);
    let of = |name| {
        &boundaries[tree.regions.iter().position(|region| region.kind.name() == name).unwrap()]
    };
    assert_eq!(
        (of("if-then").exit, &of("if-then").side_exits[..]),
        (Some(id(4)), &[(id(2), id(5))][..])
    );
    assert_eq!(of("natural-loop").back_edges, [(id(4), id(1))]);
    assert_eq!(of("natural-loop").loop_exits, [(id(2), id(5)), (id(4), id(5))]);
}

/// A test's thread has a small stack.
#[test]
fn deep_nests_overflow_no_stack() {
    const BLOCKS: usize = 100_000;
    let chain = || (0..BLOCKS).map(|block| (block, block + 1));
    let pairs = || (1..BLOCKS / 2).map(|block| (block, BLOCKS - block));
    for (name, edges) in [
        ("if-then", pairs().collect::<Vec<_>>()),
        ("natural-loop", pairs().map(|(first, last)| (last, first)).collect()),
    ] {
        let cfg = Cfg::from_indices(BLOCKS + 1, chain().chain(edges));
        let tree = RegionTree::new(&cfg);
        assert_eq!(
            tree.regions.iter().filter(|region| region.kind.name() == name).count(),
            BLOCKS / 2 - 1
        );
        assert!(tree.boundaries(&cfg)[tree.root].exit.is_none());
        assert!(Dominators::post(&cfg).dominates(id(BLOCKS), BlockId::ENTRY));
    }
}
