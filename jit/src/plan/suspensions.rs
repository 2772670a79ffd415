//! Inserts the general tier's suspensions. A thread may be suspended at a collective that lacks a
//! member, at the back edge of a polling loop, and at a *join*, where lanes that one of those has
//! separated should reconverge.

use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Step};
use ptxrun_machine::polling::Spin;
use ptxrun_machine::program::Collective;

use super::shapes::{Flow, Group, Shapes};
use super::tier::{WARP_LANES, has_collective};
use crate::copy::Copier;
use crate::ir::{
    Builder, Function, Lanewise, Location, Op, Slot, Terminator, ThreadOp, Ty, Value, Variable,
    Wait,
};
use crate::pass_log::PassLog;

/// A loop that spins on plain loads lets other threads run after this many iterations.
const PLAIN_ITERATIONS: i64 = 1 << 10;

/// Returns, for each loop, how it or a loop inside it may wait for another thread, and where.
pub fn spins(function: &Function, flow: &Flow) -> Vec<Option<(Spin, Option<Location>)>> {
    let loops = &flow.tree.loops;
    let mut spins = vec![None; loops.loops.len()];
    for node in function.values().map(|value| &function[value]) {
        let Op::Thread(ThreadOp::Spin(spin)) = node.op else { continue };
        for index in loops.enclosing(node.block) {
            if spins[index].is_none_or(|(known, _)| known < spin) {
                spins[index] = Some((spin, node.origin));
            }
        }
    }
    spins
}

/// Inserts the suspensions. `polling` says for each loop how it polls.
pub fn add_suspensions(
    function: &Function,
    flow: &Flow,
    polling: &[Option<Spin>],
    pass_log: PassLog,
) -> Function {
    let pass = pass_log.start("add-suspensions");
    let loops = &flow.tree.loops;
    let shapes = Shapes::new(function, flow, Group::Vector(WARP_LANES));
    let schedule = shapes.schedule();
    let mut joins = vec![false; schedule.steps.len()];
    for (position, step) in schedule.steps.iter().enumerate() {
        let suspends = match *step {
            Step::Block(block) => {
                has_collective(function, block)
                    || matches!(function.blocks[block].terminator, Terminator::Suspend(..))
                    || loops.innermost(block).is_some_and(|index| polling[index].is_some())
            }
            Step::Repeat(index) => polling[index].is_some(),
        };
        if suspends || joins[position] {
            schedule.waiting(position).iter().for_each(|&waiting| joins[waiting] = true);
        }
    }

    let mut copier = Copier::whole(function);
    // All back edges to a header pass one block, so that their lanes suspend at one point.
    let mut latches = vec![None; function.blocks.len()];
    let mut counter = |spin: &Option<Spin>| {
        (*spin == Some(Spin::Plain)).then(|| copier.builder.variable(Ty::I32, false))
    };
    let iterations: Vec<_> = polling.iter().map(&mut counter).collect();
    for (position, step) in schedule.steps.iter().enumerate() {
        let Step::Repeat(index) = *step else { continue };
        for &header in loops.loops[index]
            .headers
            .iter()
            .filter(|_| polling[index].is_some() || joins[position])
        {
            let latch = copier.builder.new_block();
            let target = copier.block(header);
            copier.builder.block = latch;
            match (polling[index], iterations[index]) {
                (_, Some(iterations)) => poll_if_long(&mut copier.builder, iterations),
                (Some(_), None) => copier.builder.suspend(Wait::Poll, &[]),
                (None, None) => join(&mut copier.builder),
            }
            copier.builder.terminate(Terminator::Jump(target));
            latches[header] = Some(latch);
        }
    }
    for (index, block) in BlockId::enumerate(&function.blocks) {
        copier.begin(index);
        let only_exits = block.nodes.is_empty() && matches!(block.terminator, Terminator::Exit);
        if joins[schedule.position(index)] && !only_exits {
            join(&mut copier.builder);
        }
        // A matrix instruction faults unless all lanes run it, so none is missing after one.
        let mut is_whole = false;
        for &value in &block.nodes {
            is_whole |= matches!(function[value].op, Op::Thread(ThreadOp::Matrix(..)));
            if let Op::Thread(ThreadOp::Collective(op, location)) = function[value].op
                && !is_whole
            {
                let args = copier.operands(value);
                copier.builder.origin = Some(location);
                let result = collective(&mut copier.builder, op, location, &args);
                copier.define(value, result);
            } else {
                copier.copy(value);
            }
        }
        for entered in block
            .terminator
            .targets()
            .iter()
            .filter_map(|&to| iterations[loops.entered_by(index, to)?])
        {
            let zero = copier.builder.int(Ty::I32, 0);
            copier.builder.set(entered, zero);
        }
        copier.finish(index, |to| latches[to].filter(|_| loops.repeated_by(index, to).is_some()));
    }
    for block in &copier.builder.blocks {
        let reason = match block.terminator {
            Terminator::Suspend(Wait::Collective(..), _) => "for the members of a collective",
            Terminator::Suspend(Wait::Poll, _) => "in a loop that polls",
            Terminator::Suspend(Wait::Join, _) => "where parted lanes meet",
            _ => continue,
        };
        let origin = block.nodes.iter().find_map(|&value| copier.builder[value].origin);
        pass.remark(Action::Created, origin, || format!("a place to wait {reason}"));
    }
    pass.finish(copier.builder)
}

/// Emits a join: if some lanes of the warp are suspended, the others are too, so that the scheduler
/// can bring them together.
fn join(b: &mut Builder) {
    let together = b.node(Op::Thread(ThreadOp::WarpTogether), Ty::Bool, false, &[]);
    let parted = b.not(together);
    let after = b.new_block();
    b.require(parted, after);
    b.suspend(Wait::Join, &[]);
    b.enter(after);
}

/// Emits a suspension that is taken after many iterations. Until then the loop is an ordinary one,
/// whose lanes must not count as stuck, or the others would stop waiting for them.
fn poll_if_long(b: &mut Builder, iterations: Variable) {
    join(b);
    let earlier = b.get(iterations);
    let count = b.add(earlier, 1);
    b.set(iterations, count);
    let is_short = b.below(count, PLAIN_ITERATIONS);
    let is_long = b.not(is_short);
    let after = b.new_block();
    b.require(is_long, after);
    b.suspend(Wait::Poll, &[]);
    let zero = b.int(Ty::I32, 0);
    b.set(iterations, zero);
    b.enter(after);
}

/// Runs the collective in line if its members are all here, and else has the scheduler gather them.
fn collective(b: &mut Builder, op: Collective, location: Location, args: &[Value]) -> Value {
    let result = b.variable(Ty::I32, false);
    let present = b.node(Op::Thread(ThreadOp::MembersPresent), Ty::Bool, false, &args[..1]);
    let gather = b.new_block();
    let after = b.new_block();
    b.require(present, gather);
    let value = b.node(Op::Thread(ThreadOp::Collective(op, location)), Ty::I32, false, args);
    b.set(result, value);
    b.terminate(Terminator::Jump(after));

    b.block = gather;
    let zero = b.int(Ty::I32, 0);
    let [first, second] = [1, 2].map(|index| args.get(index).copied().unwrap_or(zero));
    let first = if b[first].ty == Ty::Bool { b.number(Ty::I32, first) } else { first };
    let (low, high) = match b[first].ty {
        Ty::I64 => (b.lanewise(Lanewise::Low, &[first]), b.lanewise(Lanewise::High, &[first])),
        _ => (first, zero),
    };
    b.suspend(Wait::Collective(op, location), &[args[0], low, high, second]);
    let value = b.restore(Slot::message(0), Ty::I32);
    b.set(result, value);
    b.enter(after);
    b.get(result)
}
