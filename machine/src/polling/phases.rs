//! Finds the loops that nothing but the phase of an `mbarrier` can end.
//!
//! From each test of a phase, the code is followed as it runs if the test fails. The loop qualifies
//! if every path leads back to the same test of the same barrier, and has no effect on the way. So a
//! wait with a back-off does, and one with a time limit does not.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::program::{AsyncRole, Instruction, Marker, Operand, Operation, Register};

/// A wait is short, so the search gives up after this many steps.
const MAX_STEPS: usize = 512;
/// An address that takes more steps than this to compute in the loop counts as changing.
const MAX_DEPTH: usize = 16;

/// Returns the instructions of all such loops in a function.
pub fn waits(body: &[Instruction]) -> Vec<u32> {
    let tests = body.iter().enumerate().filter_map(|(pc, it)| match it.operation {
        Operation::Mark(Marker::PhaseTest { difference, .. }) => {
            wait(body, pc, difference.register()?)
        }
        _ => None,
    });
    tests.flatten().map(|pc| pc as u32).collect()
}

fn wait(body: &[Instruction], test: usize, difference: Register) -> Option<FxHashSet<usize>> {
    let mut members = FxHashSet::from_iter([test]);
    let mut paths = vec![(test + 1, BTreeMap::from([(difference, 0)]))];
    for _ in 0..MAX_STEPS {
        let Some((pc, mut known)) = paths.pop() else {
            return awaits_the_same(body, test, &members).then_some(members);
        };
        if !members.insert(pc) && pc == test {
            continue;
        }
        let instruction @ Instruction { guard, operation, .. } = body.get(pc)?;
        let runs =
            guard.map_or(Some(true), |it| Some((*known.get(&it.predicate)? != 0) != it.negated));
        if runs != Some(true) {
            paths.push((pc + 1, known.clone()));
        }
        if runs == Some(false) {
            continue;
        }
        let value = |operand: &Operand| match *operand {
            Operand::Immediate(value) => Some(value),
            Operand::Register(register) => known.get(&register).copied(),
        };
        let (next, result) = match operation {
            Operation::Branch { target } => (*target as usize, None),
            Operation::Compute { op, result, operands } => {
                let [a, b, c, d] =
                    std::array::from_fn(|at| operands.get(at).map_or(Some(0), value));
                let all = || Some((*result, op.evaluate([a?, b?, c?, d?])));
                (pc + 1, all())
            }
            Operation::Load { access, .. }
                if access.role == AsyncRole::PhaseLoad && pc + 2 == test =>
            {
                (pc + 1, None)
            }
            Operation::Special { .. } | Operation::Sleep | Operation::Mark(_) => (pc + 1, None),
            _ => return None,
        };
        instruction.writes().iter().for_each(|register| _ = known.remove(register));
        known.extend(result);
        paths.push((next, known));
    }
    None
}

/// Whether each iteration tests the same barrier for the same phase. The decoder puts the load and
/// the comparison right before the test.
fn awaits_the_same(body: &[Instruction], test: usize, members: &FxHashSet<usize>) -> bool {
    let [load, comparison] = [2, 1].map(|distance| &body[test - distance]);
    let mut inputs = load.reads().into_iter().chain(comparison.reads());
    inputs.all(|it| load.writes().contains(&it) || is_invariant(body, members, it, MAX_DEPTH))
}

fn is_invariant(
    body: &[Instruction],
    members: &FxHashSet<usize>,
    register: Register,
    depth: usize,
) -> bool {
    let mut writers =
        members.iter().map(|&pc| &body[pc]).filter(|it| it.writes().contains(&register));
    match (writers.next(), writers.next()) {
        (None, _) => true,
        (Some(writer @ Instruction { operation: Operation::Compute { .. }, .. }), None)
            if depth > 0 =>
        {
            writer.reads().into_iter().all(|it| is_invariant(body, members, it, depth - 1))
        }
        _ => false,
    }
}
