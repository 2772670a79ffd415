//! The order in which a group of lanes runs a region tree under masks.
//!
//! Steps are the tree's leaves from left to right, with one more at the end of each loop. Lanes
//! wait at the step that they branched to, and the earliest step that may have lanes runs next. A
//! uniform branch thus stays a branch, and a divergent one visits each of its targets. This is
//! partial linearisation (Moll and Hack, 2018), extended to divergent and irreducible loops.

use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::sets::{Set, Sets};
use crate::sweeps::Sweeps;
use crate::{BlockId, Cfg, RegionKind, RegionTree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Block(BlockId),
    /// The end of this loop: lanes that took a back edge wait here for the rest of the iteration.
    Repeat(usize),
}

/// The positions of some steps, in ascending order.
type Positions = SmallVec<[usize; 4]>;

/// A move to the step at position `to`, while other lanes may wait at the positions in `waiting`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub to: usize,
    pub waiting: Positions,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub steps: Vec<Step>,
    block_position: Vec<usize>,
    repeat_position: Vec<usize>,
    /// For each loop, the positions of its headers.
    headers: Vec<Positions>,
    /// For each block, the loop that it heads.
    heads: Vec<Option<usize>>,
    /// For each step that can run, where other lanes may be waiting while it does.
    waiting: Vec<Option<Set>>,
    sets: Sets,
    /// The sets of `waiting` as lists, each made when it is first asked for.
    listed: Vec<OnceLock<Positions>>,
}

/// How the lanes of a step go on.
enum Route {
    /// The lanes go straight to this position, past any lanes that wait.
    Direct(usize),
    /// The lanes wait at these positions, and the earliest of all waiting lanes run next.
    Wait(Positions),
}

impl Schedule {
    pub fn new(cfg: &Cfg, tree: &RegionTree, diverges: impl Fn(BlockId) -> bool) -> Self {
        let mut schedule = Self::ordered(cfg, tree);
        let start = schedule.position(BlockId::ENTRY);
        schedule.waiting[start] = Some(Set::default());
        let mut work = Sweeps::new(schedule.steps.len());
        work.push(start);
        schedule.settle(cfg, diverges, &mut work, |_| ());
        schedule
    }

    /// Follows the steps in `work`, and all that this affects. Branches may have come to diverge
    /// since the last time, but not the reverse. `visit` gets each block where other lanes may wait
    /// in new places.
    pub(crate) fn settle(
        &mut self,
        cfg: &Cfg,
        diverges: impl Fn(BlockId) -> bool,
        work: &mut Sweeps,
        mut visit: impl FnMut(BlockId),
    ) {
        let mut routes = SmallVec::<[Route; 4]>::new();
        while let Some(position) = work.pop() {
            if !self.runs(position) {
                continue;
            }
            self.listed[position].take();
            routes.push(Route::Wait(Positions::new()));
            match self.steps[position] {
                Step::Repeat(index) => routes.push(Route::Wait(self.headers[index].clone())),
                Step::Block(block) => {
                    visit(block);
                    if diverges(block) {
                        routes.push(self.route(block, cfg.successors(block)));
                    } else {
                        routes.extend(cfg.successors(block).map(|to| self.route(block, [to])));
                    }
                }
            }
            routes
                .drain(..)
                .filter_map(|route| self.follow(position, route))
                .for_each(|to| work.push(to));
        }
    }

    /// Returns the step that the route leads to, if that learns anything new.
    fn follow(&mut self, position: usize, route: Route) -> Option<usize> {
        let (to, waiting) = match route {
            Route::Direct(to) => (to, self.set(position)),
            Route::Wait(stops) => {
                let all = self.sets.with(self.set(position), &stops);
                self.sets.split_first(all)?
            }
        };
        let merged = Some(self.sets.union(self.set(to), waiting));
        (std::mem::replace(&mut self.waiting[to], merged) != merged).then_some(to)
    }

    fn set(&self, position: usize) -> Set {
        self.waiting[position].unwrap_or_default()
    }

    fn ordered(cfg: &Cfg, tree: &RegionTree) -> Self {
        let mut steps = Vec::new();
        let mut block_position = vec![usize::MAX; cfg.block_count()];
        let mut repeat_position = vec![0; tree.loops.loops.len()];
        let mut stack = vec![(tree.root, false)];
        while let Some((region, finished)) = stack.pop() {
            let kind = tree.regions[region].kind;
            match (kind, kind.loop_index()) {
                (RegionKind::Block(block), _) => {
                    block_position[block] = steps.len();
                    steps.push(Step::Block(block));
                }
                (_, Some(index)) if finished => {
                    repeat_position[index] = steps.len();
                    steps.push(Step::Repeat(index));
                }
                (_, index) => {
                    stack.extend(index.map(|_| (region, true)));
                    stack.extend(
                        tree.regions[region].children.iter().rev().map(|&child| (child, false)),
                    );
                }
            }
        }
        let mut heads = vec![None; cfg.block_count()];
        let mut headers = Vec::new();
        for (index, current) in tree.loops.loops.iter().enumerate() {
            current.headers.iter().for_each(|&header| heads[header] = Some(index));
            headers.push(union(&[], current.headers.iter().map(|&header| block_position[header])));
        }
        let waiting = vec![None; steps.len()];
        let listed = vec![OnceLock::new(); steps.len()];
        Self {
            waiting,
            listed,
            sets: Sets::default(),
            steps,
            block_position,
            repeat_position,
            headers,
            heads,
        }
    }

    pub fn position(&self, block: BlockId) -> usize {
        self.block_position[block]
    }

    pub fn runs(&self, position: usize) -> bool {
        self.waiting[position].is_some()
    }

    /// Returns the positions at which other lanes may wait while this step runs. If there are none,
    /// the step has all lanes that have not ended.
    pub fn waiting(&self, position: usize) -> &[usize] {
        self.listed[position].get_or_init(|| self.sets.iter(self.set(position)).collect())
    }

    /// The blocks that lanes at this position will run next.
    pub fn blocks_at(&self, position: usize) -> impl Iterator<Item = BlockId> + '_ {
        let positions = match self.steps[position] {
            Step::Block(_) => SmallVec::from_slice(&[position]),
            Step::Repeat(index) => self.headers[index].clone(),
        };
        positions.into_iter().filter_map(|position| match self.steps[position] {
            Step::Block(block) => Some(block),
            Step::Repeat(_) => None,
        })
    }

    /// The blocks that other lanes may be waiting to run while `block` runs.
    pub fn blocks_waiting(&self, block: BlockId) -> impl Iterator<Item = BlockId> + '_ {
        self.waiting(self.position(block)).iter().flat_map(|&position| self.blocks_at(position))
    }

    /// Whether lanes that take this edge may find others already waiting at its end.
    pub fn joins_others(&self, from: BlockId, to: BlockId) -> bool {
        let waiting = self.set(self.position(from));
        let repeat = self.heads[to].map(|index| self.repeat_position[index]);
        [Some(self.position(to)), repeat]
            .into_iter()
            .flatten()
            .any(|at| self.sets.contains(waiting, at))
    }

    /// Returns the transfer that follows when the lanes of `block` go on to `targets`, or `None` if
    /// no lane is left.
    pub fn branch(
        &self,
        block: BlockId,
        targets: impl IntoIterator<Item = BlockId>,
    ) -> Option<Transfer> {
        let waiting = self.waiting(self.position(block));
        match self.route(block, targets) {
            Route::Direct(to) => Some(Transfer { to, waiting: waiting.into() }),
            Route::Wait(stops) => earliest(union(waiting, stops)),
        }
    }

    fn route(&self, block: BlockId, targets: impl IntoIterator<Item = BlockId>) -> Route {
        let position = self.position(block);
        let targets: SmallVec<[BlockId; 4]> = targets.into_iter().collect();
        let stop = |to: BlockId| match self.heads[to] {
            Some(index) if self.position(to) <= position => self.repeat_position[index],
            _ => self.position(to),
        };
        // With no other lane inside the loop, a back edge needs no stop at the loop's end.
        if let [to] = targets[..]
            && self.sets.iter(self.set(position)).next().is_none_or(|first| stop(to) < first)
        {
            return Route::Direct(self.position(to));
        }
        Route::Wait(union(&[], targets.into_iter().map(stop)))
    }

    /// What follows when the step at `position` has no lanes, or they all end there.
    pub fn skip(&self, position: usize) -> Option<Transfer> {
        earliest(self.waiting(position).into())
    }

    /// What follows at the end of a loop when some lane took a back edge.
    pub fn repeat(&self, index: usize) -> Transfer {
        let mut waiting =
            union(self.waiting(self.repeat_position[index]), self.headers[index].iter().copied());
        Transfer { to: waiting.remove(0), waiting }
    }
}

fn union(a: &[usize], b: impl IntoIterator<Item = usize>) -> Positions {
    let mut all: Positions = a.iter().copied().chain(b).collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn earliest(mut waiting: Positions) -> Option<Transfer> {
    (!waiting.is_empty()).then(|| Transfer { to: waiting.remove(0), waiting })
}
