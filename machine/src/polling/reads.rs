//! Finds the instructions by which a thread may wait for another.

use crate::program::{Function, Operand, Operation, Order, Register};
use crate::space::Space;

/// How an instruction may take part in waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    Never,
    /// The instruction orders memory, or passes what other threads wrote on to memory.
    Possible,
    /// The instruction sleeps, or reads what other threads write and a branch depends on it.
    Likely,
}

/// The registers whose values reach a branch, or might, and with `through_memory` those that are
/// stored.
fn influential(function: &Function, through_memory: bool) -> Vec<bool> {
    let mut sources = vec![Vec::new(); function.registers.len()];
    let mut pending: Vec<Register> = function.results.clone();
    let registers =
        |operands: &[Operand]| operands.iter().filter_map(|operand| operand.register()).collect();
    for instruction in &function.body {
        pending.extend(instruction.guard.map(|guard| guard.predicate));
        pending.extend::<Vec<_>>(match &instruction.operation {
            Operation::BranchTable { .. } | Operation::Call { .. } => instruction.reads().to_vec(),
            // Unoptimised code keeps its variables in memory.
            Operation::Store { access, values }
                if through_memory || access.order == Order::Weak =>
            {
                let maybe_local = matches!(access.space, Space::Local | Space::Generic);
                if through_memory || maybe_local { registers(values) } else { Vec::new() }
            }
            Operation::Atomic { operands, .. } if through_memory => registers(operands),
            _ => Vec::new(),
        });
        for result in instruction.writes() {
            sources[result.0 as usize].extend(instruction.reads());
        }
    }
    let mut reached = vec![false; sources.len()];
    while let Some(register) = pending.pop() {
        reached[register.0 as usize] = true;
        pending.append(&mut sources[register.0 as usize]);
    }
    reached
}

/// Returns how each instruction of a function may poll.
pub(super) fn classify(function: &Function) -> Vec<Poll> {
    let mut steering = None;
    let mut stored = None;
    let verdicts = function.body.iter().map(|instruction| {
        match instruction.operation {
            Operation::Sleep => return Poll::Likely,
            Operation::Fence { .. } => return Poll::Possible,
            Operation::Load { access, .. } if access.order != Order::Weak => {}
            Operation::Atomic { .. } => {}
            Operation::Service { service, .. } if service.polls() => {}
            Operation::Compute { .. }
            | Operation::Special { .. }
            | Operation::FrameAddress { .. }
            | Operation::Load { .. }
            | Operation::Store { .. }
            | Operation::Barrier { .. }
            | Operation::Collective { .. }
            | Operation::ActiveMask { .. }
            | Operation::Branch { .. }
            | Operation::BranchTable { .. }
            | Operation::Call { .. }
            | Operation::Service { .. }
            | Operation::Matrix { .. }
            | Operation::Mark(_)
            | Operation::Return
            | Operation::Exit
            | Operation::Trap => return Poll::Never,
        }
        let reaches =
            |set: &[bool]| instruction.writes().iter().any(|result| set[result.0 as usize]);
        if reaches(steering.get_or_insert_with(|| influential(function, false))) {
            Poll::Likely
        } else if reaches(stored.get_or_insert_with(|| influential(function, true))) {
            Poll::Possible
        } else {
            Poll::Never
        }
    });
    verdicts.collect()
}
