//! `simplify-cfg`: skips empty basic blocks and merges chains, until a round removes no block.

use ptxrun_analysis::hooks::Action;

use crate::pipeline::{Context, Remarks};
use crate::routine::{Routine, Terminator};

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    loop {
        let blocks = routine.blocks.len();
        skip_empty_blocks(routine, context.remarks);
        routine.remove_unreachable();
        merge_chains(routine, context.remarks);
        routine.remove_unreachable();
        if routine.blocks.len() == blocks {
            return;
        }
    }
}

/// Redirects each edge to a block that only jumps on. Successors are visited first, so one step is
/// enough to pass a whole chain of such blocks.
fn skip_empty_blocks(routine: &mut Routine, remarks: Remarks<'_>) {
    for at in routine.cfg().reverse_postorder().into_iter().rev() {
        let mut terminator = routine.blocks[at].terminator.clone();
        let span = routine.blocks[at].origin.span;
        for target in terminator.targets_mut() {
            let block = &routine.blocks[*target];
            if let (Terminator::Jump(next), []) = (&block.terminator, &block.ops[..])
                && next != target
            {
                *target = *next;
                remarks.emit(Action::Replaced, span, || "a jump to a jump by one jump".into());
            }
        }
        if terminator.fold_trivial_branch() {
            remarks.emit(Action::Removed, span, || "a branch whose two ways are the same".into());
        }
        routine.blocks[at].terminator = terminator;
    }
}

/// Merges a basic block into its only predecessor, if that ends in a jump.
fn merge_chains(routine: &mut Routine, remarks: Remarks<'_>) {
    let in_degrees = routine.in_degrees();
    for at in routine.cfg().reverse_postorder() {
        while let Terminator::Jump(next) = routine.blocks[at].terminator
            && in_degrees[next] == 1
        {
            let mut tail = std::mem::take(&mut routine.blocks[next]);
            let block = &mut routine.blocks[at];
            remarks.emit(Action::Removed, block.origin.span, || {
                "a jump to a block with no other entry".into()
            });
            block.ops.append(&mut tail.ops);
            block.terminator = tail.terminator;
            block.origin = tail.origin;
        }
    }
}
