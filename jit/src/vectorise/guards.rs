//! Optimises guards such as `if (i < n)` and `if (tid < stride)`.
//!
//! Such a test has the same outcome in all lanes of nearly every vector. So the thread loop can end
//! at the first vector that fails it, or vectors that pass it whole can run a copy of the code with
//! no masks.

use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;

use super::Vectoriser;
use crate::abi::Context;
use crate::copy::{Copier, copy_node};
use crate::ir::{Args, Builder, Function, Lanewise, Op, Terminator, ThreadOp, Ty, Value, VectorOp};
use crate::pass_log::PassLog;
use crate::plan::{Flow, Group, Routine, Shapes, Tier, is_work};
use crate::specialise::Budget;

/// Copying the guarded code doubles its compile time.
const BUDGET: Budget = Budget { general: 160, specialised: 400 };
/// The most guards that are tested together.
const MAX_GUARDS: usize = 8;

/// Finds the branches that can end the thread loop: once a vector's first lane is past the limit,
/// no later thread has any work.
pub fn loop_bounds(routine: &Routine, function: &Function, flow: &Flow) -> Vec<BlockId> {
    let is_candidate = |block: BlockId| {
        function.blocks[block].terminator.condition().and_then(|c| rising_test(function, c))
    };
    if !routine.has_thread_loop()
        || routine.strips().is_some()
        || function.block_ids().all(|block| is_candidate(block).is_none())
    {
        return Vec::new();
    }
    let shapes = Shapes::new(function, flow, Group::Block);
    let works = |block: &BlockId| {
        function.blocks[*block].nodes.iter().any(|&value| is_work(function[value].op))
    };
    let leads_to_work = flow.cfg.reaching(function.block_ids().filter(works));
    // A block is clean if every thread reaches it by the same path and has had no effect yet. Only
    // then is it safe not to start the later threads at all.
    let mut clean = vec![false; function.blocks.len()];
    let mut bounds = Vec::new();
    for (index, block) in BlockId::enumerate(&function.blocks) {
        let alike = |from: BlockId| {
            function.blocks[from].terminator.condition().is_none_or(|c| shapes.is_uniform(c))
        };
        clean[index] =
            !works(&index) && flow.cfg.predecessors(index).all(|from| clean[from] && alike(from));
        if let (Terminator::Branch(_, [_, otherwise]), Some([_, limit])) =
            (&block.terminator, is_candidate(index))
            && clean[index]
            && !leads_to_work[*otherwise]
            && shapes.is_uniform(limit)
        {
            bounds.push(index);
        }
    }
    bounds
}

/// Matches `x < limit` or `x == limit`, where `x` never decreases from one thread to the next.
fn rising_test(function: &Function, condition: Value) -> Option<[Value; 2]> {
    let Op::Lanewise(op @ (Lanewise::Less { .. } | Lanewise::Equal)) = function[condition].op
    else {
        return None;
    };
    let operands: [_; 2] = function.operands(condition, op)?;
    let mut x = operands[0];
    loop {
        let Op::Lanewise(step) = function[x].op else {
            return matches!(function[x].op, Op::Thread(ThreadOp::Index { .. }))
                .then_some(operands);
        };
        let (inner, constant) = function.with_constant(x, step)?;
        // The limits keep `x` far from wrapping, which would break the order.
        let keeps_order = match step {
            Lanewise::Add | Lanewise::Mul => constant < 1 << 10,
            Lanewise::Shl => constant < 10,
            Lanewise::Shr { .. } => true,
            _ => false,
        };
        x = Some(inner).filter(|&inner| keeps_order && function[inner].facts.max < 1 << 20)?;
    }
}

/// A branch whose larger side is worth copying for full vectors.
pub struct Guard {
    pub block: BlockId,
    condition: Value,
    /// The index of the branch's target that has the work. `body` is that target.
    side: usize,
    body: BlockId,
    /// The blocks that can be reached from `body`.
    rest: Vec<BlockId>,
    /// The conditions of later guards that can be tested with this one, and the outcomes that lead
    /// to more work.
    later: Vec<(Value, bool)>,
}

/// Returns the first divergent branch if most vectors will pass it whole. An error holds the
/// condition, and the reason why a copy would gain nothing.
pub fn separable_guard(
    routine: &Routine,
    function: &Function,
    flow: &Flow,
    shapes: &Shapes,
) -> Result<Option<Guard>, (Value, &'static str)> {
    let divergent = |block: BlockId| match function.blocks[block].terminator {
        Terminator::Branch(condition, targets) if !shapes.is_uniform(condition) => {
            Some((block, condition, targets))
        }
        _ => None,
    };
    let first = function.block_ids().find_map(divergent).filter(|_| routine.tier != Tier::General);
    let Some((block, condition, targets)) = first else { return Ok(None) };
    let after = |start: BlockId| {
        let mut reached = vec![false; function.blocks.len()];
        let mut work = vec![start];
        while let Some(block) = work.pop() {
            if !std::mem::replace(&mut reached[block], true) {
                work.extend(flow.cfg.successors(block));
            }
        }
        function.block_ids().filter(|&block| reached[block]).collect::<Vec<_>>()
    };
    let size = |blocks: &[BlockId]| {
        blocks.iter().map(|&block| function.blocks[block].nodes.len()).sum::<usize>()
    };
    let [yes, no] = targets.map(after);
    let (side, rest) = if size(&yes) > size(&no) { (0, yes) } else { (1, no) };
    let reason = if flow.tree.loops.depth(block) > 0 {
        "it is in a loop"
    } else if !compares_ranges(function, shapes, condition, 0) {
        "it is not a test of the thread index against a bound"
    } else if size(&rest) > BUDGET.nodes(routine.known.as_ref()) {
        "the code under it is too large"
    } else if !loop_bounds(routine, function, flow).is_empty() {
        "the thread loop ends early instead"
    } else {
        let is_edge = |&(_, condition, _): &_| {
            (compares_ranges(function, shapes, condition, 0)
                || function[condition].op == Op::Lanewise(Lanewise::Equal))
                && reads_block_index(function, condition, 0)
                    .is_some_and(|it| it || routine.strips().is_some())
        };
        let outcome = |(_, condition, targets): (_, _, [BlockId; 2])| {
            let [yes, no] = targets.map(after);
            (
                condition,
                size(&yes) > size(&no) && function[condition].op != Op::Lanewise(Lanewise::Equal),
            )
        };
        let later = rest
            .iter()
            .copied()
            .filter_map(divergent)
            .filter(is_edge)
            .take(MAX_GUARDS)
            .map(outcome)
            .collect();
        return Ok(Some(Guard { block, condition, side, body: targets[side], rest, later }));
    };
    Err((condition, reason))
}

/// Copies the code under the first guard, for the vectors in which every lane passes it.
pub fn separate_full_vectors(
    routine: &Routine,
    function: &Function,
    flow: &Flow,
    shapes: &Shapes,
    pass_log: PassLog,
) -> Option<Function> {
    let pass = pass_log.start("separate-full-vectors");
    let found =
        separable_guard(routine, function, flow, shapes).unwrap_or_else(|(condition, reason)| {
            pass.remark(Action::Declined, function[condition].origin, || {
                format!("to copy the code under a guard, because {reason}")
            });
            None
        });
    let Some(Guard { block: guard, condition, side, body, rest, later }) = found else {
        pass.end(function);
        return None;
    };
    pass.remark(Action::Created, function[condition].origin, || {
        "a copy of the guarded code with no masks".into()
    });
    let mut copier = Copier::whole(function);
    let full = copier.builder.new_block();
    let last = copier.builder.new_block();
    let finish = |copier: &mut Copier, block: BlockId| match function.blocks[block].terminator {
        Terminator::Exit => copier.builder.terminate(Terminator::Jump(last)),
        _ => copier.finish(block, |_| None),
    };
    for block in function.block_ids() {
        copier.body(block);
        if block == guard {
            let condition = copier.read(condition);
            let b = &mut copier.builder;
            let passes =
                later.iter().fold(b.xor(condition, side as i64), |all, &(condition, holds)| {
                    let condition = recompute(b, function, condition);
                    let passes = b.xor(condition, i64::from(!holds));
                    b.and(all, passes)
                });
            let all = b.node(Op::Thread(ThreadOp::InAllLanes), Ty::Bool, false, &[passes]);
            let partial = b.not(all);
            b.require(partial, full);
        }
        finish(&mut copier, block);
    }
    copier.start_again();
    let start = copier.block(body);
    copier.builder.block = full;
    let settle = |copier: &mut Copier, condition: Value, holds: bool| {
        let outcome = copier.builder.bits(Ty::Bool, holds.into());
        copier.define(condition, outcome);
    };
    later.iter().for_each(|&(condition, holds)| settle(&mut copier, condition, holds));
    copier.finish(guard, |_| Some(start));
    for block in rest {
        copier.begin(block);
        for &value in &function.blocks[block].nodes {
            match later.iter().find(|it| it.0 == value) {
                Some(&(_, holds)) => settle(&mut copier, value, holds),
                None => copier.copy(value),
            }
        }
        finish(&mut copier, block);
    }
    Some(pass.finish(copier.builder))
}

/// For a short formula of indices and parameters, tells whether it has the block's index. A test of
/// such a one is at the edge of the grid, and not of each block.
fn reads_block_index(function: &Function, value: Value, depth: u32) -> Option<bool> {
    let node = &function[value];
    let offsets = offset_of!(Context, block_index)..offset_of!(Context, grid_size);
    let is_index = function.field_offset(value).is_some_and(|offset| offsets.contains(&offset));
    let is_plain = matches!(node.op, Op::Thread(ThreadOp::Index { .. }))
        || (node.op.is_pure() && !matches!(node.op, Op::Thread(_)));
    let in_operands = |any, &arg| Some(reads_block_index(function, arg, depth + 1)? || any);
    (is_plain && depth < 10).then(|| node.args.iter().try_fold(is_index, in_operands))?
}

fn recompute(b: &mut Builder, function: &Function, value: Value) -> Value {
    let args: Args = function[value].args.iter().map(|&arg| recompute(b, function, arg)).collect();
    copy_node(b, &function[value], &args)
}

/// Whether a condition only compares affine values with bounds, so that it changes at few lanes.
fn compares_ranges(function: &Function, shapes: &Shapes, condition: Value, depth: u32) -> bool {
    let node = &function[condition];
    shapes.is_uniform(condition)
        || match node.op {
            Op::Lanewise(Lanewise::Less { .. }) => node.args.iter().all(|&arg| !shapes.varies(arg)),
            Op::Lanewise(Lanewise::And | Lanewise::Or | Lanewise::Xor) => {
                depth < 8
                    && node
                        .args
                        .iter()
                        .all(|&arg| compares_ranges(function, shapes, arg, depth + 1))
            }
            _ => false,
        }
}

impl Vectoriser<'_> {
    /// If this branch bounds the thread loop, notes whether any later vector can pass it.
    pub(super) fn bound_thread_loop(&mut self, block: BlockId, condition: Value) {
        let Some([x, limit]) =
            rising_test(self.source, condition).filter(|_| self.bounds.contains(&block))
        else {
            return;
        };
        let [x, limit] =
            [x, limit].map(|value| self.b.across(VectorOp::FirstLane, self.kept(value)));
        let more = match self.source[condition].op {
            Op::Lanewise(less @ Lanewise::Less { .. }) => self.b.lanewise(less, &[x, limit]),
            _ => {
                let past = self.b.below(limit, x);
                self.b.not(past)
            }
        };
        self.b.set(self.more_threads, more);
        self.pass.remark(Action::Lowered, self.source[condition].origin, || {
            "a guard to a bound of the thread loop".into()
        });
    }

    /// Emits a scalar test that implies that `condition == wanted` in every lane. It may be false
    /// when in doubt, since the masked code is always right.
    pub(super) fn in_all_lanes(&mut self, condition: Value, wanted: bool) -> Value {
        let node = &self.source[condition];
        if let Some(opposite) = self.source.complement(condition) {
            return self.in_all_lanes(opposite, !wanted);
        }
        let strides: Option<Vec<_>> =
            node.args.iter().map(|&arg| self.shapes.of(arg).stride()).collect();
        match (node.op, strides) {
            _ if self.shapes.is_uniform(condition) => {
                self.b.xor(self.kept(condition), i64::from(!wanted))
            }
            (Op::Lanewise(op @ (Lanewise::And | Lanewise::Or)), _) => {
                let [a, b] = [0, 1].map(|index| self.in_all_lanes(node.args[index], wanted));
                if (op == Lanewise::And) == wanted { self.b.and(a, b) } else { self.b.or(a, b) }
            }
            // Two affine values that do not wrap are in order in every lane if they are at the end
            // where they are closest.
            (Op::Lanewise(less @ Lanewise::Less { signed }), Some(strides))
                if self.source[node.args[0]].ty != Ty::Bool =>
            {
                let last_lane = i64::from(self.routine.lanes) - 1;
                let firsts = [0, 1].map(|at| self.kept(node.args[at]));
                let lasts =
                    [0, 1].map(|at| self.b.add(firsts[at], strides[at].wrapping_mul(last_lane)));
                let closing = i128::from(strides[0]) > i128::from(strides[1]);
                let holds = self.b.lanewise(less, if closing == wanted { &lasts } else { &firsts });
                let holds = self.b.xor(holds, i64::from(!wanted));
                node.args.iter().fold(holds, |all, &arg| {
                    let steady = self.does_not_wrap(arg, signed, self.whole_vector());
                    self.b.and(all, steady)
                })
            }
            _ if let Some(guess) = self.guess(condition, 0) => {
                let holds = self.b.xor(guess.first, i64::from(!wanted));
                self.b.and(guess.holds, holds)
            }
            _ => {
                let holds = self.lanes(condition);
                let holds = self.b.xor(holds, i64::from(!wanted));
                self.b.across(VectorOp::All, holds)
            }
        }
    }
}
