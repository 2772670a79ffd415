//! Lays the basic blocks out as nested ifs and loops, and finds where threads must test the guard
//! variable.
//!
//! Every construct falls through to what follows it. The walk carries the *open* edges, whose
//! source has been placed and whose new target has not, with the blocks that they are bound for. A
//! node gets a test only if some open edge is bound elsewhere. The walk keeps its own stack of
//! tasks, since nests can be too deep for recursion.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, swap, take};
use std::ops::Range;

use ptxrun_analysis::BlockId;

use super::nesting::Nesting;
use crate::routine::{Routine, Terminator};

/// The changes that structure a routine.
#[derive(Default)]
pub struct Plan {
    /// The new order of all basic blocks, including the added ones.
    pub order: Vec<BlockId>,
    /// The new targets of each basic block. A test goes to its first target if it passes.
    pub targets: Vec<Vec<BlockId>>,
    /// For each edge of a jump or branch, the value that its block must give the guard variable, if
    /// a test will read it.
    pub assignments: Vec<[Option<usize>; 2]>,
    /// The basic blocks to add, which are numbered after the routine's own.
    pub added: Vec<Added>,
}

/// A basic block that the plan adds.
pub enum Added {
    Test(Test),
    /// Sets the guard variable on an edge of a switch, which has too many to do that itself.
    Case {
        switch: BlockId,
        number: usize,
    },
}

/// A basic block that branches on the guard variable.
pub struct Test {
    /// The values of the guard variable for which the test passes.
    pub numbers: Range<usize>,
    /// The basic block that the test leads to, or its loop's first header.
    pub block: BlockId,
    /// The same as `block` if the test is for one basic block, and `None` if it is for a loop.
    pub guarded_block: Option<BlockId>,
    /// Whether the test is at the bottom of a loop, and decides on another round.
    pub repeats: bool,
}

/// An edge, as its source and an index into that block's targets.
type Edge = (BlockId, usize);

/// The edges that fall through to whatever is placed next.
#[derive(Default)]
struct OpenEdges {
    /// The edges, each with the number of its destination, unless the guard variable holds that
    /// already.
    edges: Vec<(Edge, Option<usize>)>,
    /// The numbers of all basic blocks that a thread on these edges may be bound for.
    destinations: BTreeSet<usize>,
}

impl OpenEdges {
    /// Adds the other edges. The smaller collection moves into the larger, so that deep nests do
    /// not take quadratic time.
    fn merge(&mut self, mut other: Self) {
        if self.edges.len() < other.edges.len() {
            swap(&mut self.edges, &mut other.edges);
        }
        if self.destinations.len() < other.destinations.len() {
            swap(&mut self.destinations, &mut other.destinations);
        }
        self.edges.extend(other.edges);
        self.destinations.extend(other.destinations);
    }

    /// Returns whether every destination is among `numbers`.
    fn is_bound_for(&self, numbers: &Range<usize>) -> bool {
        [self.destinations.first(), self.destinations.last()]
            .into_iter()
            .flatten()
            .all(|it| numbers.contains(it))
    }
}

/// A step that the walk has yet to take.
enum Task {
    /// Places a node, and all that it dominates.
    Enter(BlockId),
    /// Enters a node from these edges alone.
    Arm(OpenEdges, BlockId),
    /// Adds edges that were set aside to the open ones.
    Merge(OpenEdges),
    /// Closes loop number `index`, whose first basic block is at position `start` in the order.
    Repeat { index: usize, start: usize },
}

/// The state of laying one routine out.
struct Walk<'a> {
    routine: &'a Routine,
    nesting: &'a Nesting,
    plan: Plan,
    /// The edges that are open at the current point.
    flow: OpenEdges,
    tasks: Vec<Task>,
    /// Each loop's edge from [`Nesting::plain_exits`], which is set aside until the loop is closed.
    exits: Vec<OpenEdges>,
}

impl Plan {
    pub fn new(routine: &Routine) -> Self {
        let nesting = &Nesting::new(&routine.cfg());
        let plan = Self {
            targets: routine
                .blocks
                .iter()
                .map(|block| block.terminator.targets().to_vec())
                .collect(),
            assignments: vec![[None; 2]; routine.blocks.len()],
            ..Self::default()
        };
        let exits = nesting.bodies.iter().map(|_| OpenEdges::default()).collect();
        let mut walk = Walk {
            routine,
            nesting,
            plan,
            flow: OpenEdges::default(),
            tasks: vec![Task::Enter(BlockId::ENTRY)],
            exits,
        };
        while let Some(task) = walk.tasks.pop() {
            match task {
                Task::Enter(node) => walk.enter(node),
                Task::Arm(flow, node) => {
                    walk.tasks.push(Task::Merge(replace(&mut walk.flow, flow)));
                    walk.enter(node);
                }
                Task::Merge(flow) => walk.flow.merge(flow),
                Task::Repeat { index, start } => walk.repeat(index, start),
            }
        }
        walk.plan
    }

    fn add(&mut self, added: Added, targets: Vec<BlockId>) -> BlockId {
        self.added.push(added);
        self.targets.push(targets);
        BlockId::new(self.targets.len() - 1)
    }

    fn is_case(&self, block: BlockId) -> bool {
        block
            .index()
            .checked_sub(self.assignments.len())
            .is_some_and(|at| matches!(self.added[at], Added::Case { .. }))
    }
}

impl Walk<'_> {
    fn enter(&mut self, node: BlockId) {
        let nesting = self.nesting;
        if let Some(others) = self.select(node, false) {
            self.tasks.push(Task::Merge(others));
        }
        self.tasks.extend(nesting.followers[node].iter().rev().map(|&node| Task::Enter(node)));
        match nesting.as_loop(node) {
            Some(index) => {
                self.tasks.push(Task::Repeat { index, start: self.plan.order.len() });
                self.tasks
                    .extend(nesting.bodies[index].iter().rev().map(|&node| Task::Enter(node)));
            }
            None => self.place(node),
        }
    }

    /// Keeps open only the edges that are bound for the node. If that takes a test, it adds one,
    /// and returns the edge on which the test fails.
    fn select(&mut self, node: BlockId, repeats: bool) -> Option<OpenEdges> {
        let numbers = self.nesting.entries(node);
        if self.flow.is_bound_for(&numbers) {
            return None;
        }
        let block = self.nesting.first_block(node);
        let guarded_block = (node == block).then_some(block);
        let test = self.plan.add(
            Added::Test(Test { numbers: numbers.clone(), block, guarded_block, repeats }),
            vec![BlockId::INVALID; 2],
        );
        let mut others = self.connect(test, true);
        let selected = others.extract_if(numbers, |_| true).collect();
        self.plan.order.push(test);
        self.flow = OpenEdges { edges: vec![((test, 0), None)], destinations: selected };
        Some(OpenEdges { edges: vec![((test, 1), None)], destinations: others })
    }

    /// Points the open edges at `to`, and returns their destinations. If `to` is a test, each edge
    /// must also set the guard variable.
    fn connect(&mut self, to: BlockId, is_test: bool) -> BTreeSet<usize> {
        let flow = take(&mut self.flow);
        let mut cases = BTreeMap::new();
        for ((from, slot), number) in flow.edges {
            self.plan.targets[from][slot] = to;
            let Some(number) = number.filter(|_| is_test) else { continue };
            if let Terminator::Switch(..) = self.routine.blocks[from].terminator {
                let add = || self.plan.add(Added::Case { switch: from, number }, vec![to]);
                self.plan.targets[from][slot] = *cases.entry((from, number)).or_insert_with(add);
            } else {
                self.plan.assignments[from][slot] = Some(number);
            }
        }
        self.plan.order.extend(cases.into_values());
        flow.destinations
    }

    /// Appends a basic block to the order, opens its edges, and schedules its arms.
    fn place(&mut self, block: BlockId) {
        self.connect(block, false);
        self.plan.order.push(block);
        let mut arms: BTreeMap<BlockId, OpenEdges> = BTreeMap::new();
        for (slot, &to) in self.plan.targets[block].iter().enumerate() {
            let flow = match (self.nesting.plain_exits[block], self.nesting.arm(block, to)) {
                (Some((index, exit)), _) if exit == to => &mut self.exits[index],
                (_, Some(node)) => arms.entry(node).or_default(),
                _ => &mut self.flow,
            };
            flow.edges.push(((block, slot), Some(self.nesting.numbers[to])));
            flow.destinations.insert(self.nesting.numbers[to]);
        }
        self.tasks.extend(arms.into_iter().rev().map(|(node, flow)| Task::Arm(flow, node)));
    }

    /// Closes a loop: the edges that are bound for its headers go back to its top, and the others
    /// stay open.
    fn repeat(&mut self, index: usize, start: usize) {
        let leaving = self.select(self.nesting.node_of_loop(index), true);
        let cases =
            self.plan.order[start..].iter().take_while(|&&block| self.plan.is_case(block)).count();
        let top = self.plan.order[start + cases];
        self.connect(top, top.index() >= self.nesting.blocks);
        self.flow = leaving.unwrap_or_else(|| take(&mut self.exits[index]));
    }
}
