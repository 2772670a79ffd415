//! Linearises control flow, by walking the region tree in the order of its schedule.
//!
//! A uniform branch stays a branch. A divergent one becomes a pair of masks, and both sides run in
//! turn. Each block has a variable that collects the lanes on their way to it, and a block with no
//! lanes is skipped with all that it dominates. The schedule says statically where lanes may be
//! waiting, so a block with none waiting elsewhere runs with no mask at all.

use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Dominators, Schedule, Step, Transfer};
use rustc_hash::FxHashMap;

use super::Vectoriser;
use crate::ir::{Op, Slot, Terminator, ThreadOp, Ty, Value, Variable, VectorOp};

/// A block with at most this many vector operations costs less to run than to test and skip.
const MAX_UNSKIPPED_VECTORS: usize = 6;

/// The state of the walk over one schedule.
struct Walk<'a> {
    schedule: &'a Schedule,
    dominators: Dominators,
    /// The generated block at which each step starts.
    starts: Vec<BlockId>,
    /// For each step, whether some path into it may bring no lane.
    may_be_empty: Vec<bool>,
    /// For each block, the mask of the lanes that wait to run it.
    waiting_lanes: Vec<Variable>,
    /// For each block already emitted, its mask, and whether the mask is known to have a lane.
    masks: Vec<Option<(Value, bool)>>,
    phis: FxHashMap<Value, Variable>,
    /// Whether some lanes have ended while others go on, which only an endless loop allows. No mask
    /// can be taken to be full after that.
    some_ended: bool,
    done: BlockId,
    /// For each block, the earliest resume point at which lanes that go on from it may be
    /// suspended.
    earliest_points: Vec<u64>,
}

impl Vectoriser<'_> {
    /// Emits the code of the whole segment for one vector.
    pub(super) fn walk_regions(&mut self) {
        let source = self.source;
        let schedule = self.shapes.schedule();
        let phis = source.values().filter(|&value| source[value].op == Op::Phi);
        let mut walk = Walk {
            schedule,
            dominators: Dominators::of(&self.flow.cfg),
            starts: schedule.steps.iter().map(|_| self.b.new_block()).collect(),
            may_be_empty: vec![false; schedule.steps.len()],
            waiting_lanes: source.blocks.iter().map(|_| self.b.variable(Ty::Bool, true)).collect(),
            masks: vec![None; source.blocks.len()],
            phis: phis
                .map(|phi| (phi, self.b.variable(source[phi].ty, self.shapes.varies(phi))))
                .collect(),
            some_ended: false,
            done: self.b.new_block(),
            earliest_points: self.earliest_points(),
        };
        for current in self.flow.tree.loops.loops.iter().filter(|current| current.headers.len() > 1)
        {
            current
                .headers
                .iter()
                .for_each(|&header| walk.may_be_empty[schedule.position(header)] = true);
        }
        self.b.terminate(Terminator::Jump(walk.starts[0]));
        for position in (0..schedule.steps.len()).filter(|&position| schedule.runs(position)) {
            self.b.block = walk.starts[position];
            match schedule.steps[position] {
                Step::Block(block) => self.block(&mut walk, block),
                Step::Repeat(index) => self.repeat(&mut walk, position, index),
            }
        }
        self.b.block = walk.done;
    }

    /// Emits one source block under its mask, and sends its lanes on.
    fn block(&mut self, walk: &mut Walk, block: BlockId) {
        let schedule = walk.schedule;
        let position = walk.schedule.position(block);
        let alone = schedule.waiting(position).is_empty();
        let (mask, mut has_lanes) = match alone && !walk.some_ended {
            true => (self.b.int(Ty::Bool, 1), true),
            false => self.same_lanes_as_dominator(walk, block).unwrap_or_else(|| {
                (self.b.get(walk.waiting_lanes[block]), !walk.may_be_empty[position])
            }),
        };
        let none = self.b.int(Ty::Bool, 0);
        self.b.set(walk.waiting_lanes[block], none);
        if !has_lanes && !self.may_run_without_lanes(block) {
            self.skip_unless_any(walk, position, mask);
            has_lanes = true;
        }
        self.mask = mask;
        walk.masks[block] = Some((mask, has_lanes));

        self.block = block;
        self.guesses.clear();
        self.group_loads(block);
        self.group_stores(block);
        let nodes = &self.source.blocks[block].nodes;
        let (body, saves) =
            nodes.split_at(nodes.iter().position(|&it| self.saves_row(it)).unwrap_or(nodes.len()));
        for &value in body {
            match walk.phis.get(&value) {
                Some(&variable) => self.values[value.index()] = Some(self.b.get(variable)),
                None => self.translate(value),
            }
            if self.source[value].op == Op::Thread(ThreadOp::WarpTogether) {
                self.await_lanes_behind(walk, block, value);
            }
        }
        self.translate_saves(saves);

        match self.source.blocks[block].terminator {
            Terminator::Branch(condition, targets) if self.shapes.is_uniform(condition) => {
                self.bound_thread_loop(block, condition);
                let edges = targets.map(|_| self.b.new_block());
                if self.source[condition].op == Op::Thread(ThreadOp::InAllLanes) {
                    self.require_all(self.kept(condition), edges[1]);
                    self.b.terminate(Terminator::Jump(edges[0]));
                } else {
                    self.b.terminate(Terminator::Branch(self.kept(condition), edges));
                }
                for (edge, to) in edges.into_iter().zip(targets) {
                    self.b.block = edge;
                    self.follow(walk, block, &[(to, mask)], has_lanes);
                }
            }
            Terminator::Branch(condition, [yes, no]) => {
                self.bound_thread_loop(block, condition);
                self.pass.remark(Action::Lowered, self.source[condition].origin, || {
                    let cause = self.shapes.divergence_cause(self.source, condition);
                    format!(
                        "a branch to masks, because it depends on {}",
                        self.pass.pass_log.name(cause)
                    )
                });
                let holds = self.lanes(condition);
                let fails = self.b.not(holds);
                let edges = [(yes, self.b.and(mask, holds)), (no, self.b.and(mask, fails))];
                self.follow(walk, block, &edges, false);
            }
            Terminator::Jump(to) => self.follow(walk, block, &[(to, mask)], has_lanes),
            _ => {
                walk.some_ended |= !alone;
                self.follow(walk, block, &[], false);
            }
        }
    }

    fn earliest_points(&self) -> Vec<u64> {
        let source = self.source;
        let schedule = self.shapes.schedule();
        let mut earliest = vec![u64::MAX; source.blocks.len()];
        for step in schedule.steps.iter().rev() {
            let Step::Block(block) = *step else { continue };
            let nodes = source.blocks[block].nodes.iter().map(|&value| &source[value]);
            let own = nodes.filter(|node| node.op == Op::Thread(ThreadOp::Save(Slot::OUTCOME)));
            let own = own.map(|node| source[node.args[0]].facts.min);
            let later = self.flow.cfg.successors(block).map(|to| earliest[to]);
            earliest[block] = own.chain(later).min().unwrap_or(u64::MAX);
        }
        earliest
    }

    /// Makes the test at a join fail while other lanes are still on their way to an earlier
    /// suspension.
    ///
    /// A segment has no edge from a suspension to the join that follows it, so the schedule may put
    /// the join first. Lanes that are about to be suspended have then recorded nothing yet, and the
    /// warp would seem to be together without them.
    fn await_lanes_behind(&mut self, walk: &Walk, block: BlockId, together: Value) {
        let Some(point) =
            self.source[together].args.first().and_then(|&it| self.source.constant(it))
        else {
            return;
        };
        let schedule = walk.schedule;
        let is_behind = |&other: &BlockId| {
            walk.earliest_points[other] < point
                && schedule.position(other) > schedule.position(block)
        };
        for other in schedule.blocks_waiting(block).filter(is_behind) {
            let lanes = self.b.get(walk.waiting_lanes[other]);
            let any = self.b.across(VectorOp::Any, lanes);
            let so_far = self.kept(together);
            let none = self.b.not(any);
            self.values[together.index()] = Some(self.b.and(so_far, none));
        }
    }

    /// Returns the mask of a dominator, if every lane that ran it must reach this block. That saves
    /// computing the union of the incoming masks, and keeps a full mask constant after an `if`.
    fn same_lanes_as_dominator(&self, walk: &Walk, block: BlockId) -> Option<(Value, bool)> {
        const MAX_DOMINATORS: usize = 3;
        let schedule = walk.schedule;
        let cfg = &self.flow.cfg;
        let end = walk.schedule.position(block);
        if cfg.predecessors(block).any(|from| schedule.position(from) >= end) {
            return None;
        }
        let above = std::iter::successors(walk.dominators.immediate(block), |&b| {
            walk.dominators.immediate(b)
        });
        above.take(MAX_DOMINATORS).find_map(|dominator| {
            let start = schedule.position(dominator);
            let stays_between = |step: &Step| match *step {
                Step::Block(from) => {
                    let mut targets =
                        cfg.successors(from).map(|to| schedule.position(to)).peekable();
                    targets.peek().is_some() && targets.all(|to| start < to && to <= end)
                }
                Step::Repeat(_) => true,
            };
            let same_loop =
                self.flow.tree.loops.innermost(dominator) == self.flow.tree.loops.innermost(block);
            (same_loop && schedule.steps[start..end].iter().all(stays_between))
                .then_some(walk.masks[dominator]?)
        })
    }

    /// Whether a block is both harmless and cheap with an empty mask, so that it needs no test.
    fn may_run_without_lanes(&self, block: BlockId) -> bool {
        let source = self.source;
        let loops = &self.flow.tree.loops;
        let nodes = &source.blocks[block].nodes;
        let terminator = &source.blocks[block].terminator;
        let harmless = |&value: &Value| match source[value].op {
            Op::Thread(ThreadOp::Compute(_)) => false,
            op => op == Op::Phi || op.is_pure(),
        };
        // A scalar phi has no mask to keep the value that it got along another edge.
        let harmless_edge = |&to: &BlockId| {
            loops.repeated_by(block, to).is_none()
                && source.phis(to).all(|phi| self.shapes.varies(phi))
        };
        let only_leads_on = match *terminator {
            Terminator::Jump(_) => true,
            Terminator::Branch(condition, _) => !self.shapes.is_uniform(condition),
            _ => false,
        };
        only_leads_on
            && nodes.iter().all(harmless)
            && terminator.targets().iter().all(harmless_edge)
            && self
                .flow
                .cfg
                .predecessors(block)
                .all(|from| loops.repeated_by(from, block).is_none())
            && nodes.iter().filter(|&&value| self.shapes.varies(value)).count()
                <= MAX_UNSKIPPED_VECTORS
    }

    /// Emits the back edge of a loop, which is taken while any lane waits at a header.
    fn repeat(&mut self, walk: &mut Walk, position: usize, index: usize) {
        let headers = &self.flow.tree.loops.loops[index].headers;
        if !walk.schedule.waiting(position).is_empty() {
            let any = headers.iter().fold(self.b.int(Ty::Bool, 0), |any, &header| {
                let lanes = self.b.get(walk.waiting_lanes[header]);
                self.b.or(any, lanes)
            });
            self.skip_unless_any(walk, position, any);
        }
        self.transfer(walk, position, Some(walk.schedule.repeat(index)), headers);
    }

    fn skip_unless_any(&mut self, walk: &mut Walk, position: usize, mask: Value) {
        let any = self.b.across(VectorOp::Any, mask);
        let skip = self.b.new_block();
        let run = self.b.new_block();
        self.b.terminate(Terminator::Branch(any, [run, skip]));
        self.b.block = skip;
        let transfer = walk.schedule.skip(position);
        transfer.iter().for_each(|transfer| walk.may_be_empty[transfer.to] = true);
        self.transfer(walk, position, transfer, &[]);
        self.b.block = run;
    }

    /// Adds each mask's lanes to those that wait at its edge's target, sets the target's phis for
    /// them, and goes on to the next step.
    fn follow(
        &mut self,
        walk: &mut Walk,
        block: BlockId,
        edges: &[(BlockId, Value)],
        has_lanes: bool,
    ) {
        let schedule = walk.schedule;
        for &(to, lanes) in edges {
            let occupied = schedule.blocks_waiting(block).any(|waiting| waiting == to);
            let earlier = if occupied { self.b.get(walk.waiting_lanes[to]) } else { lanes };
            let all = self.b.or(earlier, lanes);
            self.b.set(walk.waiting_lanes[to], all);
            for (phi, input) in self.source.edge_inputs(block, to) {
                let mut value =
                    if self.shapes.varies(phi) { self.lanes(input) } else { self.kept(input) };
                if occupied {
                    let earlier = self.b.get(walk.phis[&phi]);
                    // The block's whole mask serves, and saves an operation. Lanes that take the
                    // other edge get a wrong value here, but it is overwritten when they come to
                    // this target.
                    value = self.b.select(self.mask, value, earlier);
                }
                self.b.set(walk.phis[&phi], value);
            }
        }
        let targets: Vec<_> = edges.iter().map(|&(to, _)| to).collect();
        let transfer = schedule.branch(block, targets.iter().copied());
        if let Some(Transfer { to, .. }) = transfer {
            walk.may_be_empty[to] |= !has_lanes || to != schedule.position(targets[0]);
        }
        self.transfer(walk, schedule.position(block), transfer, &targets);
    }

    /// Jumps to a step of the schedule.
    ///
    /// Another path into that step may have lanes waiting at blocks where this path has none. Those
    /// masks are cleared here, except for the blocks that this path has just `filled`, so that no
    /// stale mask survives from an earlier iteration.
    fn transfer(
        &mut self,
        walk: &Walk,
        position: usize,
        transfer: Option<Transfer>,
        filled: &[BlockId],
    ) {
        let Some(Transfer { to, .. }) = transfer else {
            return self.b.terminate(Terminator::Jump(walk.done));
        };
        let schedule = walk.schedule;
        let waiting_at =
            |at: usize| schedule.waiting(at).iter().flat_map(|&other| schedule.blocks_at(other));
        let known: Vec<_> = waiting_at(position).collect();
        for block in schedule.blocks_at(to).chain(waiting_at(to)) {
            if !known.contains(&block) && !filled.contains(&block) {
                let phis =
                    self.source.phis(block).map(|phi| (walk.phis[&phi], self.source[phi].ty));
                for (variable, ty) in phis.chain([(walk.waiting_lanes[block], Ty::Bool)]) {
                    let zero = self.b.int(ty, 0);
                    self.b.set(variable, zero);
                }
            }
        }
        self.b.terminate(Terminator::Jump(walk.starts[to]));
    }
}
