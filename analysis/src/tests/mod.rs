mod structure;

use smallvec::smallvec;

use crate::uniformity::{Definition, Rule, Shape, Uniformity};
use crate::{BlockId, Cfg, Dominators, Liveness, RegionKind, RegionTree, Schedule, Step};

fn id(index: usize) -> BlockId {
    BlockId::new(index)
}

fn graph(edges: &[(usize, usize)]) -> Cfg {
    Cfg::from_indices(
        edges.iter().map(|&(a, b)| a.max(b) + 1).max().unwrap(),
        edges.iter().copied(),
    )
}

fn describe(tree: &RegionTree, region: usize) -> String {
    let children: Vec<_> =
        tree.regions[region].children.iter().map(|&child| describe(tree, child)).collect();
    match tree.regions[region].kind {
        RegionKind::Block(block) => block.to_string(),
        kind => {
            format!("{}({})", format!("{kind:?}").split('(').next().unwrap(), children.join(" "))
        }
    }
}

#[track_caller]
fn check_tree(edges: &[(usize, usize)], expected: &str) {
    let tree = RegionTree::new(&graph(edges));
    assert_eq!(describe(&tree, tree.root), expected);
}

#[test]
fn each_pattern_is_recognised() {
    check_tree(&[(0, 1), (1, 2)], "Sequence(0 1 2)");
    check_tree(&[(0, 1), (0, 2), (1, 2)], "Sequence(IfThen(0 1) 2)");
    check_tree(&[(0, 1), (0, 2), (1, 3), (2, 3)], "Sequence(IfThenElse(0 1 2) 3)");
    check_tree(&[(0, 1), (0, 2), (0, 3), (1, 3), (2, 3)], "Sequence(Switch(0 1 2) 3)");
    check_tree(&[(0, 1), (1, 1), (1, 2)], "Sequence(0 SelfLoop(1) 2)");
    check_tree(&[(0, 1), (1, 2), (2, 1), (1, 3)], "Sequence(0 WhileLoop(Sequence(1 2)) 3)");
    check_tree(
        &[(0, 1), (1, 2), (2, 1), (1, 3), (2, 3)],
        "Sequence(0 NaturalLoop(Sequence(1 2)) 3)",
    );
    check_tree(&[(0, 1), (0, 3), (1, 2), (1, 3), (2, 4), (3, 4)], "Sequence(Proper(0 1 2 3) 4)");
    check_tree(&[(0, 1), (0, 2), (1, 2), (2, 1), (2, 3)], "Sequence(0 Improper(1 2) 3)");
}

fn random_graph(seed: u64) -> Cfg {
    let mut rng = fastrand::Rng::with_seed(seed);
    let blocks = rng.usize(2..if seed.is_multiple_of(8) { 40 } else { 14 });
    let mut edges = Vec::new();
    for from in 0..blocks - 1 {
        for _ in 0..[0, 1, 1, 2, 2, 2, 2, 3][rng.usize(..8)] {
            edges.push((
                from,
                if rng.u8(..4) == 0 { rng.usize(..blocks) } else { rng.usize(from + 1..blocks) },
            ));
        }
    }
    Cfg::from_indices(blocks, edges)
}

#[test]
fn dominators_match_their_definition() {
    for cfg in (0..10_000).map(random_graph) {
        let dominators = Dominators::of(&cfg);
        let post = Dominators::post(&cfg);
        let blocks = cfg.block_count();
        let exits = || cfg.blocks().filter(|&block| cfg.successors(block).next().is_none());
        let ends = cfg.reaching(exits());
        for a in cfg.blocks() {
            let without = Cfg::new(blocks, cfg.edges().filter(|&(from, to)| from != a && to != a));
            let reachable = without.reverse_postorder();
            let still_ends = without.reaching(exits());
            for b in cfg.reverse_postorder() {
                assert_eq!(dominators.dominates(a, b), a == b || !reachable.contains(&b));
                assert_eq!(post.dominates(a, b), ends[b] && (a == b || !still_ends[b]));
            }
        }
    }
}

#[test]
fn leaves_are_topological_and_keep_dominated_blocks_together() {
    for cfg in (0..10_000).map(random_graph) {
        let tree = RegionTree::new(&cfg);
        let schedule = Schedule::new(&cfg, &tree, |_| true);
        let dominators = Dominators::of(&cfg);
        let reachable = cfg.reverse_postorder();
        assert_eq!(schedule.steps.len(), reachable.len() + tree.loops.loops.len());
        for &a in &reachable {
            assert_eq!(schedule.steps[schedule.position(a)], Step::Block(a));
            for to in cfg.successors(a).filter(|&to| tree.loops.repeated_by(a, to).is_none()) {
                assert!(schedule.position(a) < schedule.position(to));
            }
            for &b in reachable
                .iter()
                .filter(|&&b| dominators.dominates(a, b) && tree.loops.within_loops_of(b, a))
            {
                let between = |&&c: &&BlockId| {
                    (schedule.position(a)..schedule.position(b)).contains(&schedule.position(c))
                };
                assert!(
                    reachable.iter().filter(between).all(|&c| dominators.dominates(a, c)),
                    "{cfg:?}"
                );
            }
        }
    }
}

/// Lanes take random edges, all the same one at a uniform branch. None may be anywhere unforeseen.
#[test]
fn a_schedule_loses_no_lane() {
    for seed in 0..5000 {
        let cfg = random_graph(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let divergent: Vec<_> = (0..cfg.block_count()).map(|_| rng.bool()).collect();
        let schedule = Schedule::new(&cfg, &RegionTree::new(&cfg), |block| divergent[block]);
        let mut lanes = vec![BlockId::ENTRY; 6];
        let mut position = schedule.position(BlockId::ENTRY);
        for _ in 0..100 {
            let foreseen = [position].into_iter().chain(schedule.waiting(position).iter().copied());
            let foreseen: Vec<_> = foreseen.flat_map(|at| schedule.blocks_at(at)).collect();
            assert!(
                schedule.runs(position) && lanes.iter().all(|lane| foreseen.contains(lane)),
                "seed {seed}"
            );
            let next = match schedule.steps[position] {
                _ if !schedule.blocks_at(position).any(|block| lanes.contains(&block)) => {
                    schedule.skip(position)
                }
                Step::Repeat(index) => Some(schedule.repeat(index)),
                Step::Block(block) => {
                    let mut targets: Vec<_> = cfg.successors(block).collect();
                    if !divergent[block] {
                        targets = rng.choice(targets).into_iter().collect();
                    }
                    let go = |&lane: &BlockId| {
                        if lane == block { rng.choice(&targets).copied() } else { Some(lane) }
                    };
                    lanes = lanes.iter().filter_map(go).collect();
                    schedule.branch(block, targets)
                }
            };
            let Some(next) = next else {
                assert!(lanes.is_empty(), "seed {seed}");
                break;
            };
            position = next.to;
        }
    }
}

#[test]
fn a_value_lives_from_its_writes_to_its_reads() {
    let cfg = graph(&[(0, 1), (1, 2), (2, 1), (1, 3)]);
    let liveness = Liveness::new(&cfg, vec![(7, id(2)), (8, id(3))], |value, block| {
        matches!((value, block.index()), (7, 0) | (8, 1))
    });
    let live: Vec<_> = cfg.blocks().map(|block| liveness.live_in(block).to_vec()).collect();
    assert_eq!(live, [vec![], vec![7], vec![7], vec![8]]);
}

#[test]
fn a_counter_is_uniform_inside_a_divergent_loop_and_varies_after_it() {
    let cfg = graph(&[(0, 1), (1, 1), (1, 2)]);
    let affine = |stride, alignment| Shape::Affine { stride, alignment };
    let rules = [
        (0, Rule::Given(affine(1, 5)), affine(1, 5)),
        (0, Rule::Given(Shape::UNIFORM), Shape::UNIFORM),
        (1, Rule::Merge(smallvec![(id(0), 1), (id(1), 3)]), Shape::UNIFORM),
        (1, Rule::Sum(2, 1), Shape::UNIFORM),
        (1, Rule::Less(0, 3), Shape::Varying),
        (2, Rule::Merge(smallvec![(id(1), 3)]), Shape::Varying),
        (2, Rule::ShiftedRight(0, 5), Shape::UNIFORM),
        (2, Rule::ShiftedRight(0, 4), Shape::Varying),
        (2, Rule::Masked(0, 31), affine(1, 5)),
        (2, Rule::Scaled(0, 4), affine(4, 7)),
        (2, Rule::Sum(0, 1), affine(1, 0)),
        (2, Rule::Widened(0), affine(1, 5)),
        (2, Rule::Widened(10), Shape::Varying),
    ];
    let define = |(value, (block, rule, _)): (usize, &(usize, Rule, Shape))| Definition {
        value,
        block: id(*block),
        bits: 32,
        rule: rule.clone(),
    };
    let definitions: Vec<_> = rules.iter().enumerate().map(define).collect();
    let uniformity = Uniformity::new(
        &cfg,
        &RegionTree::new(&cfg),
        &definitions,
        |b| (b == id(1)).then_some(4),
        32,
    );
    for (value, (_, rule, expected)) in rules.iter().enumerate() {
        assert_eq!(uniformity.shape(value), *expected, "{rule:?}");
    }
}

/// Each block merges the values of its predecessors, and branches on that or on a value of its own.
#[test]
fn uniformity_agrees_with_a_schedule_made_afresh() {
    for seed in 0..10_000 {
        let cfg = random_graph(seed);
        let tree = RegionTree::new(&cfg);
        let blocks = cfg.block_count();
        let mut rng = fastrand::Rng::with_seed(seed);
        let sources = |block| cfg.predecessors(block).filter(|&from| tree.leaf(from).is_some());
        let mut definitions = Vec::new();
        for &block in &tree.leaves {
            let own = if rng.u8(..6) == 0 { Shape::Varying } else { Shape::UNIFORM };
            let merged = match block {
                BlockId::ENTRY => Rule::Given(Shape::UNIFORM),
                _ => Rule::Merge(sources(block).map(|from| (from, from.index())).collect()),
            };
            let rules = [(block.index(), merged), (blocks + block.index(), Rule::Given(own))];
            definitions.extend(rules.map(|(value, rule)| Definition {
                value,
                block,
                bits: 32,
                rule,
            }));
        }
        let conditions: Vec<_> = (0..blocks).map(|block| block + blocks * rng.usize(..2)).collect();
        let uniformity =
            Uniformity::new(&cfg, &tree, &definitions, |block| Some(conditions[block]), 32);
        let varies = |value| !uniformity.shape(value).is_uniform();
        let afresh = Schedule::new(&cfg, &tree, |block| varies(conditions[block]));
        for position in 0..afresh.steps.len() {
            assert_eq!(
                uniformity.schedule.waiting(position),
                afresh.waiting(position),
                "seed {seed}"
            );
        }
        for &block in &tree.leaves[1..] {
            let must_vary =
                sources(block).any(|from| varies(from.index()) || afresh.joins_others(from, block));
            assert_eq!(varies(block.index()), must_vary, "seed {seed}");
        }
    }
}
