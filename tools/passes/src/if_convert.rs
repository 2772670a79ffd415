//! `if-convert`: turns the arms of an if-then or if-then-else into guarded instructions. Basic
//! blocks are visited in postorder, so inner branches go first.

use ptx_parser::{Guard, Module, Operand, Type};
use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;

use crate::effects::uses_parameter_space;
use crate::pipeline::Context;
use crate::routine::{Op, Routine, Terminator, instruction};

/// The length of the longest arm that is converted. Every thread steps through both arms
/// afterwards.
const MAX_ARM_INSTRUCTIONS: usize = 8;

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let mut in_degrees = routine.in_degrees();
    for head in routine.cfg().reverse_postorder().into_iter().rev() {
        let Terminator::Branch(guard, targets) = routine.blocks[head].terminator else { continue };
        let span = routine.blocks[head].origin.span;
        let decline = |reason: &str| {
            context.remarks.emit(Action::Declined, span, || format!("a branch, because {reason}"))
        };
        let [(then, join), (otherwise, other_join)] =
            targets.map(|target| arm(routine, &in_degrees, target));
        if join != other_join {
            decline("it is not a plain if-then or if-then-else");
            continue;
        }
        let arms = [(then, guard), (otherwise, Guard { negated: !guard.negated, ..guard })];
        if let Some(reason) =
            arms.iter().find_map(|(blocks, _)| obstacle(routine, context.module, blocks, guard))
        {
            decline(&reason);
            continue;
        }
        for (blocks, guard) in arms {
            for block in blocks {
                for op in std::mem::take(&mut routine.blocks[block]).ops {
                    append_guarded(routine, context.module, head, op, guard);
                }
            }
        }
        routine.blocks[head].terminator = Terminator::Jump(join);
        in_degrees[join] -= 1;
        context.remarks.emit(Action::Replaced, span, || "a branch by guarded instructions".into());
    }
    routine.remove_unreachable();
}

/// Returns the chain of basic blocks that only the edge to `at` leads to, and the block after them.
/// The chain is empty if other edges lead to `at`.
fn arm(routine: &Routine, in_degrees: &[usize], mut at: BlockId) -> (Vec<BlockId>, BlockId) {
    let mut blocks = Vec::new();
    while let (1, &Terminator::Jump(next)) = (in_degrees[at], &routine.blocks[at].terminator) {
        blocks.push(std::mem::replace(&mut at, next));
    }
    (blocks, at)
}

/// Returns why an arm cannot be converted, if it cannot.
fn obstacle(routine: &Routine, module: &Module, arm: &[BlockId], guard: Guard) -> Option<String> {
    let mut ops = arm.iter().flat_map(|&block| &routine.blocks[block].ops);
    if ops.clone().nth(MAX_ARM_INSTRUCTIONS).is_some() {
        return Some(format!("an arm has more than {MAX_ARM_INSTRUCTIONS} instructions"));
    }
    ops.find_map(|op| {
        // PTX forbids a guard on the passing of arguments and results.
        let can_be_guarded = op.instruction().is_some_and(|instruction| {
            !uses_parameter_space(instruction) || routine.is_repeatable(module, instruction)
        });
        if op.is_convergent() || !can_be_guarded {
            return Some(format!("{} must stay under a branch", op.name()));
        }
        op.access()
            .writes
            .contains(&guard.predicate.into())
            .then(|| format!("{} changes its condition", op.name()))
    })
}

/// Appends `op` to a basic block under `guard`. If it has a guard already, the two are combined in
/// a new predicate.
fn append_guarded(
    routine: &mut Routine,
    module: &mut Module,
    block: BlockId,
    mut op: Op,
    mut guard: Guard,
) {
    if let Some(own) = op.guard() {
        let both = routine.new_register(module, "%both", Type::Pred);
        let truth = |Guard { predicate, negated }| {
            if negated { Operand::Not(predicate) } else { Operand::Register(predicate) }
        };
        let and = instruction("and.pred", [Operand::Register(both), truth(guard), truth(own)]);
        routine.blocks[block].ops.push(Op::new(and, op.origin));
        guard = Guard { predicate: both, negated: false };
    }
    if let Some(instruction) = op.instruction_mut() {
        instruction.guard = Some(guard);
    }
    routine.blocks[block].ops.push(op);
}
