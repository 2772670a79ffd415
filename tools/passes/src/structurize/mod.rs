//! `structurize`: rewrites control flow so that each loop has one entry and one exit, and branches
//! nest.
//!
//! A short basic block is copied to each predecessor (tail duplication) where that saves a test.
//! All else goes through one *guard variable*, `%next`, which holds the number of the block that
//! the thread runs next. That adds at most one instruction for each edge and a few for each block,
//! and copies nothing. For example, `if (a || b) X; else Y;` has two edges to `X`, and becomes:
//!
//! ```text
//! if (a) next = X; else if (b) next = X; else { Y; next = END; }
//! if (next == X) X;
//! ```
//!
//! `nesting` finds the tree along which the blocks are laid out, `plan` decides on the tests, and
//! this module edits the routine.

mod nesting;
mod plan;

use ptx_parser::{Guard, Modifier, Opcode, Operand, Register, Type};
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, LoopForest};

use self::plan::{Added, Plan, Test};
use crate::pipeline::{Context, Remarks};
use crate::routine::{Block, Op, Routine, Terminator, constant, instruction};

/// The copies of one block add at most this many instructions.
const MAX_COPIED_INSTRUCTIONS: usize = 8;
/// All copies together add at most the function's number of instructions divided by this.
const INSTRUCTIONS_FOR_EACH_COPIED: usize = 4;

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let original = routine.blocks.clone();
    unify_returns(routine);
    let mut plan = Plan::new(routine);
    let is_returned_from_once =
        original.iter().filter(|block| block.terminator == Terminator::Return).count() < 2;
    // Code that is structured already stays exactly as it was.
    if plan.added.is_empty() && is_returned_from_once {
        routine.blocks = original;
        return;
    }
    if copy_short_blocks(routine, &plan, context.remarks) {
        plan = Plan::new(routine);
    }
    let order = apply(routine, plan, context);
    routine.reorder_blocks(&order);
    forget_uniform_calls(routine);
}

/// Gives the routine a single return, and folds its trivial branches.
fn unify_returns(routine: &mut Routine) {
    let returns: Vec<_> = routine
        .block_ids()
        .filter(|&at| routine.blocks[at].terminator == Terminator::Return)
        .collect();
    if let [_, .., last] = returns[..] {
        let only = routine.add_block(Block::empty(Terminator::Return, routine.blocks[last].origin));
        returns.into_iter().for_each(|at| routine.blocks[at].terminator = Terminator::Jump(only));
    }
    routine.blocks.iter_mut().for_each(|block| _ = block.terminator.fold_trivial_branch());
}

/// Gives each predecessor its own copy of a short basic block that the plan puts under a test.
/// Returns whether it copied any, which makes the plan stale.
fn copy_short_blocks(routine: &mut Routine, plan: &Plan, remarks: Remarks<'_>) -> bool {
    let cfg = routine.cfg();
    let loops = LoopForest::new(&cfg);
    let mut budget = routine.ops().count() / INSTRUCTIONS_FOR_EACH_COPIED;
    let mut is_copied = vec![false; routine.blocks.len()];
    for added in &plan.added {
        let Added::Test(Test { guarded_block: Some(at), .. }) = *added else { continue };
        let block = routine.blocks[at].clone();
        let sources = cfg.predecessors(at).collect::<Vec<_>>();
        // The copy of a branch or of a loop's exit would need guards of its own.
        let Terminator::Jump(next) = block.terminator else { continue };
        let is_plain =
            |&from: &BlockId| loops.innermost(from) == loops.innermost(at) && !is_copied[from];
        if sources.len() < 2 || is_copied[next] || !sources.iter().all(is_plain) {
            continue;
        }
        let decline = |reason| {
            remarks.emit(Action::Declined, block.span(), || {
                format!("to copy a block, because {reason}")
            })
        };
        let growth = (sources.len() - 1) * block.ops.len();
        if let Some(op) = block.ops.iter().find(|op| op.is_convergent()) {
            decline(format!("it holds {}", op.name()));
        } else if growth > MAX_COPIED_INSTRUCTIONS.min(budget) {
            decline(format!("that would add {growth} instructions"));
        } else {
            for &from in &sources[1..] {
                let copy = routine.add_block(block.clone());
                let targets = routine.blocks[from].terminator.targets_mut();
                targets.iter_mut().filter(|to| **to == at).for_each(|to| *to = copy);
                remarks.emit(Action::Created, block.span(), || {
                    "a copy of a block with several entries".into()
                });
            }
            budget -= growth;
            is_copied[at] = true;
        }
    }
    is_copied.contains(&true)
}

/// Adds the plan's assignments and basic blocks to the routine, redirects the edges, and returns
/// the new order of the blocks.
fn apply(routine: &mut Routine, plan: Plan, context: &mut Context<'_>) -> Vec<BlockId> {
    let module = &mut *context.module;
    let next = routine.new_register(module, "%next", Type::U32);
    for (at, block) in BlockId::enumerate(&mut routine.blocks) {
        let number = |slot: usize| {
            plan.assignments[at][slot].map(|number| constant(number as u64, Type::U32))
        };
        let set = match (&block.terminator, number(0), number(1)) {
            (&Terminator::Branch(guard, _), Some(a), Some(b)) => {
                let [a, b] = if guard.negated { [b, a] } else { [a, b] };
                Some(instruction(
                    "selp.u32",
                    [Operand::Register(next), a, b, Operand::Register(guard.predicate)],
                ))
            }
            // A thread that goes the other way sets the variable again before any test.
            (_, a, b) => {
                a.or(b).map(|number| instruction("mov.u32", [Operand::Register(next), number]))
            }
        };
        block.ops.extend(set.map(|set| Op::new(set, block.origin)));
        block.terminator.targets_mut().copy_from_slice(&plan.targets[at]);
        block.terminator.fold_trivial_branch();
    }
    let is_next = routine.new_register(module, "%is_next", Type::Pred);
    for added in &plan.added {
        let targets = &plan.targets[routine.next_block_id()];
        let block = match *added {
            Added::Test(ref test) => {
                let block = test_block(routine, test, [next, is_next], [targets[0], targets[1]]);
                let purpose = if test.repeats { "a loop one exit" } else { "a block one entry" };
                context.remarks.emit(Action::Created, block.span(), || {
                    format!("a guard that gives {purpose}")
                });
                block
            }
            Added::Case { switch, number } => {
                let origin = routine.blocks[switch].origin;
                let set = instruction(
                    "mov.u32",
                    [Operand::Register(next), constant(number as u64, Type::U32)],
                );
                Block {
                    ops: vec![Op::new(set, origin)],
                    ..Block::empty(Terminator::Jump(targets[0]), origin)
                }
            }
        };
        routine.add_block(block);
    }
    plan.order
}

/// Makes the basic block that compares the guard variable `next`, with its result in `is_next`.
fn test_block(
    routine: &Routine,
    test: &Test,
    [next, is_next]: [Register; 2],
    targets: [BlockId; 2],
) -> Block {
    let protected = &routine.blocks[test.block];
    let origin = protected.ops.first().map_or(protected.origin, |op| op.origin);
    let [next, result] = [next, is_next].map(Operand::Register);
    let [first, last] =
        [test.numbers.start, test.numbers.end - 1].map(|number| constant(number as u64, Type::U32));
    let compares = if first == last {
        vec![instruction("setp.eq.u32", [result, next, first])]
    } else {
        let above = instruction("setp.ge.u32", [result.clone(), next.clone(), first]);
        vec![above, instruction("setp.le.and.u32", [result.clone(), next, last, result])]
    };
    let terminator = Terminator::Branch(Guard { predicate: is_next, negated: false }, targets);
    Block {
        ops: compares.into_iter().map(|compare| Op::new(compare, origin)).collect(),
        ..Block::empty(terminator, origin)
    }
}

/// Removes `.uni` from guarded and indirect calls. Threads that ran apart may now run together, and
/// differ in a call's guard or target.
fn forget_uniform_calls(routine: &mut Routine) {
    for call in
        routine.blocks.iter_mut().flat_map(|block| &mut block.ops).filter_map(Op::instruction_mut)
    {
        if call.mnemonic.opcode() == Opcode::Call
            && (call.guard.is_some() || call.operands.len() > 3)
        {
            call.mnemonic.modifiers.retain(|modifier| *modifier != Modifier::Uni);
        }
    }
}
