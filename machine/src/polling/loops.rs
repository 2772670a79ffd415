//! Tells whether a loop may wait for another thread.

use std::ops::Range;

use ptxrun_analysis::{BlockId, Cfg, Dominators, LoopForest};
use rustc_hash::FxHashSet;

use super::effects::{Effects, Reach};
use super::slice::{Frame, Variable, Variables, Writers, memory_read_by};
use super::{Poll, Spin};
use crate::compute::{Compute, IntegerOp};
use crate::program::{BarrierOp, Function, Instruction, Operation, Service};

/// How many variables or tests of a loop are followed, since each takes a search through it.
const MAX_SEARCHES: usize = 32;

pub struct Wait {
    pub spin: Spin,
    pub is_beyond_block: bool,
    /// The instructions by which a plain spin shows itself.
    pub watched: Vec<(u32, Poll)>,
}

/// A function with its control flow.
pub struct Body<'a> {
    function: &'a Function,
    blocks: &'a [Range<u32>],
    cfg: &'a Cfg,
    forest: &'a LoopForest,
    dominators: Dominators,
    /// Where each block is in the reverse postorder.
    ranks: Vec<usize>,
    frame: Frame,
    callees: &'a [Effects],
}

struct Loop<'a> {
    body: &'a Body<'a>,
    index: usize,
    /// The loop's instructions, in the order of one iteration.
    instructions: Vec<u32>,
    latches: Vec<BlockId>,
    writers: Writers,
}

impl<'a> Body<'a> {
    pub fn new(
        function: &'a Function,
        blocks: &'a [Range<u32>],
        cfg: &'a Cfg,
        forest: &'a LoopForest,
        dominators: Dominators,
        callees: &'a [Effects],
    ) -> Self {
        let mut ranks = vec![0; blocks.len()];
        cfg.reverse_postorder()
            .into_iter()
            .enumerate()
            .for_each(|(rank, block)| ranks[block] = rank);
        Self {
            function,
            blocks,
            cfg,
            forest,
            dominators,
            ranks,
            frame: Frame::of(function),
            callees,
        }
    }

    pub fn wait(&self, index: usize) -> Option<Wait> {
        let mut blocks = self.forest.blocks(index).to_vec();
        blocks.sort_unstable_by_key(|&block| self.ranks[block]);
        let instructions: Vec<_> =
            blocks.iter().flat_map(|&block| self.blocks[block].clone()).collect();
        let effects = self.effects(instructions.iter().copied());
        if effects.ordered.max(effects.plain) == Reach::Thread {
            return None;
        }
        let repeats = |&block: &BlockId| {
            self.cfg.successors(block).any(|to| self.forest.repeated_by(block, to) == Some(index))
        };
        let current = Loop {
            body: self,
            index,
            latches: blocks.into_iter().filter(repeats).collect(),
            writers: Writers::new(self.function, &self.frame, &instructions),
            instructions,
        };
        let ordered = current.ordered_reach(effects);
        let plain = current.plain_wait();
        match plain {
            _ if ordered == Reach::Thread => plain,
            _ => Some(Wait {
                spin: Spin::Ordered,
                is_beyond_block: ordered == Reach::Device
                    || plain.is_some_and(|it| it.is_beyond_block),
                watched: Vec::new(),
            }),
        }
    }

    fn at(&self, pc: u32) -> &'a Instruction {
        &self.function.body[pc as usize]
    }

    fn block_of(&self, pc: u32) -> BlockId {
        BlockId::new(self.blocks.partition_point(|block| block.end <= pc))
    }

    fn effects(&self, instructions: impl IntoIterator<Item = u32>) -> Effects {
        let each = instructions.into_iter().map(|pc| match &self.at(pc).operation {
            Operation::Load { access, .. } if self.frame.slot(access).is_some() => {
                Effects::default()
            }
            operation => Effects::of(operation, self.callees),
        });
        each.fold(Effects::default(), Effects::and)
    }

    /// What decides whether the instruction runs, or where it leads. A guarded computation is only
    /// a choice.
    fn conditions(&self, pc: u32) -> Variables {
        let Instruction { guard, operation, .. } = self.at(pc);
        match operation {
            Operation::Compute { .. } => Variables::new(),
            Operation::BranchTable { .. } => self.frame.inputs(self.at(pc)),
            _ => guard.iter().map(|guard| Variable::Register(guard.predicate)).collect(),
        }
    }

    fn fails(&self, block: BlockId) -> bool {
        self.blocks[block].clone().map(|pc| self.at(pc)).any(|instruction| {
            instruction.guard.is_none()
                && matches!(
                    instruction.operation,
                    Operation::Trap | Operation::Service { service: Service::AssertFail, .. }
                )
        })
    }
}

impl Loop<'_> {
    fn conditions(&self) -> impl Iterator<Item = Variable> {
        self.instructions.iter().flat_map(|&pc| self.body.conditions(pc))
    }

    /// The branches that leave the loop. One that gives up with a fault is no end that a thread
    /// waits for.
    fn exits(&self) -> impl Iterator<Item = u32> {
        let Body { forest, cfg, blocks, .. } = self.body;
        forest.blocks(self.index).iter().filter_map(|&block| {
            let last = blocks[block].end - 1;
            let leaves =
                matches!(self.body.at(last).operation, Operation::Exit | Operation::Return)
                    || cfg
                        .successors(block)
                        .any(|to| !forest.contains(self.index, to) && !self.body.fails(to));
            leaves.then_some(last)
        })
    }

    /// The calls whose callee may end the thread.
    fn exiting_calls(&self) -> impl Iterator<Item = u32> {
        self.instructions.iter().copied().filter(|&pc| {
            matches!(self.body.at(pc).operation, Operation::Call { .. })
                && self.body.effects([pc]).exits
        })
    }

    /// How far the volatile, atomic and fenced reads reach that some branch depends on.
    fn ordered_reach(&self, all: Effects) -> Reach {
        if all.ordered == Reach::Thread && !all.fences {
            return Reach::Thread;
        }
        let inputs = |pc: u32| {
            let instruction = self.body.at(pc);
            self.body
                .frame
                .inputs(instruction)
                .into_iter()
                .chain(memory_read_by(&instruction.operation))
                .collect()
        };
        let mut slice = self.writers.slice(self.conditions(), inputs);
        slice.extend(self.exiting_calls());
        // A loop with no end may be serving the host.
        let steering = if self.exits().next().is_none() { all } else { self.body.effects(slice) };
        steering.ordered.max(if all.fences { steering.plain } else { Reach::Thread })
    }

    /// Finds a wait on plain loads: they decide the loop's end, and nothing is sure to bring that
    /// nearer.
    fn plain_wait(&self) -> Option<Wait> {
        let body = self.body;
        let inputs = |pc: u32| body.frame.inputs(body.at(pc));
        let mut slice = self.writers.slice(self.exits().flat_map(|pc| body.conditions(pc)), inputs);
        slice.extend(self.exiting_calls());
        // A loop that tests a flag waits for it, even if a counter would end the wait at last.
        let tests_flag = self.tests_flag(&slice);
        // Two variables that advance alternately, as in a merge or a binary search, do so as surely
        // as one counter.
        if !tests_flag
            && self.carried(&slice).filter(|&it| self.feeds_itself(it, |_| true)).nth(1).is_some()
        {
            return None;
        }
        if slice.iter().any(|&pc| !self.always_runs(pc)) {
            slice.extend(self.writers.slice(self.conditions(), inputs));
        }
        let reach = body.effects(slice.iter().copied()).plain;
        // The other warps run at a barrier anyway.
        let is_barrier = |&pc: &u32| {
            let meets = matches!(
                body.at(pc).operation,
                Operation::Barrier {
                    op: BarrierOp::Sync | BarrierOp::Count | BarrierOp::All | BarrierOp::Any,
                    threads: None,
                    ..
                }
            );
            meets && self.always_runs(pc)
        };
        let may_keep = self.may_keep_values();
        let advances = self.carried(&slice).any(|it| {
            self.feeds_itself(it, |pc| self.is_steady(pc))
                && !self.feeds_itself(it, |pc| may_keep.contains(&pc))
        });
        if reach == Reach::Thread
            || (reach == Reach::Block && self.instructions.iter().any(is_barrier))
            || (advances && !tests_flag)
        {
            return None;
        }
        let watched = self.watched(&slice, advances);
        Some(Wait { spin: Spin::Plain, is_beyond_block: reach == Reach::Device, watched })
    }

    /// Whether one of these instructions compares what the loop loads from the same place in each
    /// iteration.
    fn tests_flag(&self, slice: &FxHashSet<u32>) -> bool {
        let body = self.body;
        let is_test = |&&pc: &&u32| {
            matches!(body.at(pc).operation, Operation::Compute { op: Compute::Compare { .. }, .. })
                && slice.contains(&pc)
        };
        self.instructions.iter().filter(is_test).take(MAX_SEARCHES).any(|&test| {
            let inputs = |pc: u32| body.frame.inputs(body.at(pc));
            let mut sources = self.writers.slice(inputs(test), inputs);
            sources.insert(test);
            body.effects(sources.iter().copied()).plain != Reach::Thread
                && sources
                    .iter()
                    .all(|&pc| body.forest.innermost(body.block_of(pc)) == Some(self.index))
                && !self.carried(&sources).any(|it| self.feeds_itself(it, |_| true))
        })
    }

    /// Returns the instructions to watch at run time. If the loop advances, or a callee may, loads
    /// that repeat prove nothing, and only the iterations are counted.
    fn watched(&self, slice: &FxHashSet<u32>, advances: bool) -> Vec<(u32, Poll)> {
        let body = self.body;
        let counts_laps = advances
            || self
                .instructions
                .iter()
                .any(|&pc| matches!(body.at(pc).operation, Operation::Call { .. }));
        let verdict = |pc: u32| match body.at(pc).operation {
            Operation::Branch { target } if counts_laps && target <= pc => Some(Poll::Possible),
            Operation::Load { .. } if !counts_laps && slice.contains(&pc) => {
                (body.effects([pc]).plain != Reach::Thread).then_some(Poll::Likely)
            }
            _ => None,
        };
        self.instructions.iter().filter_map(|&pc| Some((pc, verdict(pc)?))).collect()
    }

    /// Returns the variables that these instructions take from the previous iteration.
    fn carried(&self, slice: &FxHashSet<u32>) -> impl Iterator<Item = Variable> {
        let mut known = FxHashSet::default();
        let mut carried = Vec::new();
        for &pc in self.instructions.iter().filter(|pc| slice.contains(pc)) {
            let instruction = self.body.at(pc);
            let inputs = self.body.frame.inputs(instruction).into_iter();
            carried
                .extend(inputs.filter(|&it| !self.writers.of(it).is_empty() && known.insert(it)));
            known.extend(self.body.frame.outputs(instruction));
        }
        carried.into_iter().take(MAX_SEARCHES)
    }

    /// Whether a variable is made from its own earlier value, through variables whose writers all
    /// `count`.
    fn feeds_itself(&self, variable: Variable, counts: impl Fn(u32) -> bool) -> bool {
        let passes = |it: Variable| self.writers.of(it).iter().all(|&pc| counts(pc));
        let inputs = |pc: u32| -> Variables {
            self.body.frame.inputs(self.body.at(pc)).into_iter().filter(|&it| passes(it)).collect()
        };
        passes(variable)
            && self
                .writers
                .slice([variable], inputs)
                .iter()
                .any(|&pc| inputs(pc).contains(&variable))
    }

    /// Returns the instructions that may leave a value unchanged: moves, and sums with a loaded
    /// step that may be zero, as in `i += flags[i] != 0`.
    fn may_keep_values(&self) -> FxHashSet<u32> {
        let body = self.body;
        let mut loaded = FxHashSet::default();
        let mut found = FxHashSet::default();
        for &pc in &self.instructions {
            let instruction = body.at(pc);
            let takes_loaded = body.frame.inputs(instruction).iter().any(|it| loaded.contains(it));
            let may_keep = match &instruction.operation {
                Operation::Compute {
                    op: Compute::Integer(IntegerOp::Add | IntegerOp::Sub, _),
                    ..
                } => takes_loaded,
                Operation::Compute { op, .. } => matches!(op, Compute::Move(_)),
                Operation::Load { access, .. } | Operation::Store { access, .. } => {
                    body.frame.slot(access).is_some()
                }
                _ => false,
            };
            found.extend(may_keep.then_some(pc));
            if takes_loaded || body.effects([pc]).plain != Reach::Thread {
                loaded.extend(body.frame.outputs(instruction));
            }
        }
        found
    }

    fn always_runs(&self, pc: u32) -> bool {
        let block = self.body.block_of(pc);
        self.body.at(pc).guard.is_none()
            && self.latches.iter().all(|&latch| self.body.dominators.dominates(block, latch))
    }

    /// Whether each iteration runs the instruction, and it neither keeps an old value nor wraps
    /// round to one.
    fn is_steady(&self, pc: u32) -> bool {
        use IntegerOp::{And, Lop3, Max, Min, Or, Rem, Xor};
        self.always_runs(pc)
            && !matches!(
                self.body.at(pc).operation,
                Operation::Compute {
                    op: Compute::Select(_)
                        | Compute::Integer(Rem | And | Or | Xor | Lop3(_) | Min | Max, _),
                    ..
                }
            )
    }
}
