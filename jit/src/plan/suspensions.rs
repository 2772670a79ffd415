//! Adds the general tier's suspensions: at collectives that lack a member, at the back edges of polling
//! loops, and where lanes that one of those parted should meet again.

use ptxrun_analysis::Step;
use ptxrun_analysis::hooks::Action;
use ptxrun_machine::program::Collective;

use super::shapes::{Flow, Group, Shapes};
use super::tier::{WARP_LANES, has_collective};
use crate::ir::{Builder, Copier, End, Function, Lanewise, Location, Op, Slot, ThreadOp, Ty, Value, Wait};
use crate::journal::Journal;

/// `polling` tells which loops poll.
pub fn add_suspensions(function: &Function, flow: &Flow, polling: &[bool], journal: Journal) -> Function {
    let pass = journal.start("add-suspensions");
    let loops = &flow.tree.loops;
    let shapes = Shapes::new(function, flow, Group::Vector(WARP_LANES));
    let schedule = shapes.schedule();
    let mut joins = vec![false; schedule.steps.len()];
    for (position, step) in schedule.steps.iter().enumerate() {
        let suspends = match *step {
            Step::Block(block) => {
                has_collective(function, block)
                    || matches!(function.blocks[block].end, End::Suspend(..))
                    || loops.innermost(block).is_some_and(|index| polling[index])
            }
            Step::Repeat(index) => polling[index],
        };
        if suspends || joins[position] {
            schedule.waiting(position).iter().for_each(|&waiting| joins[waiting] = true);
        }
    }

    let mut copier = Copier::whole(function);
    // All back edges to a header pass one block, so that their lanes suspend at one point.
    let mut latches = vec![None; function.blocks.len()];
    for (position, step) in schedule.steps.iter().enumerate() {
        let Step::Repeat(index) = *step else { continue };
        for &header in loops.loops[index].headers.iter().filter(|_| polling[index] || joins[position]) {
            let (latch, target) = (copier.builder.new_block(), copier.block(header));
            copier.builder.block = latch;
            if polling[index] {
                copier.builder.suspend(Wait::Poll, &[])
            } else {
                join(&mut copier.builder)
            }
            copier.builder.end(End::Jump(target));
            latches[header] = Some(latch);
        }
    }
    for (index, block) in function.blocks.iter().enumerate() {
        copier.begin(index);
        let only_exits = block.nodes.is_empty() && matches!(block.end, End::Exit);
        if joins[schedule.position(index)] && !only_exits {
            join(&mut copier.builder);
        }
        for &value in &block.nodes {
            if let Op::Thread(ThreadOp::Collective(op, location)) = function[value].op {
                let args = copier.operands(value);
                copier.builder.origin = Some(location);
                let result = collective(&mut copier.builder, op, location, &args);
                copier.define(value, result);
            } else {
                copier.copy(value);
            }
        }
        copier.finish(index, |to| latches[to].filter(|_| loops.repeated_by(index, to).is_some()));
    }
    for block in &copier.builder.blocks {
        let reason = match block.end {
            End::Suspend(Wait::Collective(..), _) => "for the members of a collective",
            End::Suspend(Wait::Poll, _) => "in a loop that polls",
            End::Suspend(Wait::Join, _) => "where parted lanes meet",
            _ => continue,
        };
        let origin = block.nodes.iter().find_map(|&value| copier.builder[value].origin);
        pass.remark(Action::Created, origin, || format!("a place to wait {reason}"));
    }
    pass.finish(copier.builder)
}

fn join(b: &mut Builder) {
    let together = b.node(Op::Thread(ThreadOp::WarpTogether), Ty::Bool, false, &[]);
    let (parted, after) = (b.not(together), b.new_block());
    b.require(parted, after);
    b.suspend(Wait::Join, &[]);
    b.enter(after);
}

/// Runs the collective in line if its members are all here, and else has the scheduler gather them.
fn collective(b: &mut Builder, op: Collective, location: Location, args: &[Value]) -> Value {
    let result = b.variable(Ty::I32, false);
    let present = b.node(Op::Thread(ThreadOp::MembersPresent), Ty::Bool, false, &args[..1]);
    let (gather, after) = (b.new_block(), b.new_block());
    b.require(present, gather);
    let value = b.node(Op::Thread(ThreadOp::Collective(op, location)), Ty::I32, false, args);
    b.set(result, value);
    b.end(End::Jump(after));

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
