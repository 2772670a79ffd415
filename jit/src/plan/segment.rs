//! Cuts out a *segment*: the code from one resume point to the suspensions that follow it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::uniformity::Shape;
use rustc_hash::FxHashMap;

use super::{Outcome, Routine, Tier, WARP_LANES};
use crate::abi::Context;
use crate::copy::{Copier, copy_node};
use crate::ir::{Args, Function, Home, Op, Slot, Terminator, ThreadOp, Ty, Value, Wait};
use crate::pass_log::PassLog;

/// In a routine with more nodes than this, a segment ends at the next join once it has its share.
/// Otherwise each segment would hold most of the routine, and take seconds to compile.
const LARGE_ROUTINE_NODES: usize = 10_000;
const SEGMENT_SHARE_NODES: usize = 300;

/// Identifies a segment of a routine.
#[derive(Clone, Copy)]
pub struct Start {
    pub point: usize,
    /// Whether this is the general tier's version for a full warp. Most code then needs no masks,
    /// and most suspensions fold away. The saved values must have their likely shapes.
    pub whole_warp: bool,
}

impl Start {
    /// Names the version of a segment that runs any set of lanes.
    pub fn at(point: usize) -> Self {
        Self { point, whole_warp: false }
    }
}

impl Routine {
    /// Returns the segment as a function with one exit and no suspension. It restores the values
    /// that it needs, and saves those that later segments need.
    pub fn segment(&self, Start { point, whole_warp }: Start, pass_log: PassLog) -> Function {
        let pass = pass_log.start("cut");
        pass.remark(Action::Created, self.points[point].wait.and_then(Wait::location), || {
            format!("segment {point}")
        });
        let function = &self.function;
        let mut copier = Copier::new(function);
        let b = &mut copier.builder;
        let last = b.new_block();
        let alive = b.variable(Ty::Bool, false);
        let threads = self.shape.volume() as u32;
        let runs = match self.tier {
            Tier::General if whole_warp => b.int(Ty::Bool, 1),
            Tier::General => b.restore(Slot::ACTIVE, Ty::Bool),
            Tier::Fast { retires: true } if point > 0 => b.restore(Slot::ALIVE, Ty::Bool),
            _ if self.strips().is_some_and(|strips| strips.has_ragged_end(self.lanes)) => {
                let index = b.thread_index(0..threads);
                let end = b.field(Ty::I32, offset_of!(Context, end_thread));
                b.less(index, end)
            }
            Tier::Fast { .. } if threads.is_multiple_of(self.lanes) => b.int(Ty::Bool, 1),
            Tier::Fast { .. } => {
                let index = b.thread_index(0..threads.next_multiple_of(WARP_LANES));
                b.below(index, i64::from(threads))
            }
        };
        b.require(runs, last);

        let mut restored = FxHashMap::default();
        for (value, offset, shape) in self.likely_shapes(point).filter(|_| whole_warp) {
            // Only the first lane of the row is read.
            let slot = Slot { home: Home::Vector(shape), offset };
            copier.builder.origin = function.origin(value);
            restored.insert(value, copier.builder.restore(slot, function[value].ty));
        }
        for &value in &self.storage.live[point] {
            let copy = self.restore(&mut copier, &mut restored, value);
            copier.make_variable(value);
            copier.define(value, copy);
        }
        let start = copier.block(self.points[point].block);
        copier.builder.terminate(Terminator::Jump(start));

        let blocks = self.blocks_after(point);
        if blocks.values().any(Option::is_some) {
            pass.remark(Action::Declined, None, || {
                "to go on past a join, because the code is too large".into()
            });
        }
        for (block, only_target) in blocks {
            self.copy_body(&mut copier, block);
            copier.builder.origin = None;
            let outcome = match function.blocks[block].terminator {
                Terminator::Suspend(_, resume) => {
                    let next = self.point_at[&resume];
                    let saved = self.storage.live[next]
                        .iter()
                        .filter_map(|value| Some((*value, *self.storage.slots.get(value)?)));
                    let saved: Vec<_> =
                        saved.map(|(value, slot)| (slot, copier.read(value))).collect();
                    saved.into_iter().for_each(|(slot, value)| copier.builder.save(slot, value));
                    Outcome::Suspended(next)
                }
                Terminator::Return => Outcome::Returned,
                Terminator::Exit => Outcome::Exited,
                Terminator::Jump(_) | Terminator::Branch(..) => {
                    let only_target = only_target.map(|target| copier.block(target));
                    copier.finish(block, |_| only_target);
                    continue;
                }
            };
            let b = &mut copier.builder;
            if outcome != Outcome::Exited {
                let code = b.bits(Ty::I32, outcome.code().into());
                let zero = b.int(Ty::I32, 0);
                let yes = b.int(Ty::Bool, 1);
                if self.tier == Tier::General {
                    b.save(Slot::OUTCOME, code);
                }
                b.save(Slot::STATUS, if self.tier == Tier::General { zero } else { code });
                b.set(alive, yes);
            }
            b.terminate(Terminator::Jump(last));
        }

        let mut b = copier.builder;
        b.block = last;
        if self.tier == (Tier::Fast { retires: true }) {
            let alive = b.get(alive);
            b.save(Slot::ALIVE, alive);
        }
        pass.finish(b)
    }

    /// Lists the saved values that are likely to be affine at a point, with the offsets of their rows.
    pub fn likely_shapes(&self, point: usize) -> impl Iterator<Item = (Value, u32, Shape)> {
        self.storage.live[point].iter().filter_map(|value| {
            let shape = *self.storage.likely_shapes.get(value)?;
            Some((*value, self.storage.slots[value].offset, shape))
        })
    }

    /// Copies a block, and gives the test of a join its resume point. That number was not yet known
    /// when the join was inserted.
    fn copy_body(&self, copier: &mut Copier, block: BlockId) {
        let blocks = &self.function.blocks;
        let join = self.parted_target(&blocks[block].terminator).and_then(|parted| {
            match blocks[parted].terminator {
                Terminator::Suspend(Wait::Join, resume) => Some(self.point_at[&resume]),
                _ => None,
            }
        });
        copier.begin(block);
        for &value in &blocks[block].nodes {
            match join.filter(|_| blocks[block].terminator.condition() == Some(value)) {
                Some(point) => {
                    let point = copier.builder.int(Ty::I32, point as i64);
                    let together =
                        copier.builder.node(self.function[value].op, Ty::Bool, false, &[point]);
                    copier.define(value, together);
                }
                None => copier.copy(value),
            }
        }
    }

    /// Loads a value from its slot, or recomputes it. Only small expressions are recomputed, which
    /// bounds the recursion.
    fn restore(
        &self,
        copier: &mut Copier,
        restored: &mut FxHashMap<Value, Value>,
        value: Value,
    ) -> Value {
        if let Some(&copy) = restored.get(&value) {
            return copy;
        }
        let node = &self.function[value];
        let copy = match self.storage.slots.get(&value) {
            Some(&slot) => {
                copier.builder.origin = self.function.origin(value);
                copier.builder.restore(slot, node.ty)
            }
            None => {
                let args: Args =
                    node.args.iter().map(|&arg| self.restore(copier, restored, arg)).collect();
                copy_node(&mut copier.builder, node, &args)
            }
        };
        restored.insert(value, copy);
        copy
    }

    /// Returns the blocks of a segment in reverse postorder. If the segment is cut short at a
    /// block, that block comes with the one target that its branch keeps.
    fn blocks_after(&self, point: usize) -> BTreeMap<BlockId, Option<BlockId>> {
        let mut found = BTreeMap::new();
        let mut nodes = 0;
        let is_large = self.function.nodes.len() > LARGE_ROUTINE_NODES;
        // The earliest block is taken first, so that the share goes to the loops around the start.
        let mut work = BTreeSet::from([self.points[point].block]);
        while let Some(index) = work.pop_first() {
            let block = &self.function.blocks[index];
            nodes += block.nodes.len();
            let only_target = self
                .parted_target(&block.terminator)
                .filter(|_| is_large && nodes > SEGMENT_SHARE_NODES);
            found.insert(index, only_target);
            let targets = match block.terminator {
                Terminator::Suspend(..) => &[],
                _ if only_target.is_some() => only_target.as_slice(),
                _ => block.terminator.targets(),
            };
            work.extend(targets.iter().filter(|target| !found.contains_key(target)));
        }
        found
    }

    /// If this is the branch of a join, returns the target that suspends a diverged warp.
    /// Suspending a converged warp there is right too, only slower.
    fn parted_target(&self, terminator: &Terminator) -> Option<BlockId> {
        let &Terminator::Branch(condition, [_, parted]) = terminator else { return None };
        (self.function[condition].op == Op::Thread(ThreadOp::WarpTogether)).then_some(parted)
    }
}
