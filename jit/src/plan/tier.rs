//! Chooses the tier: how a kernel's threads are run around its barriers and collectives.

use ptxrun_analysis::BlockId;
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::program::Order;
use ptxrun_machine::space::Space;
use serde::{Deserialize, Serialize};

use super::shapes::{Flow, Group, Shapes};
use crate::ir::{Function, Location, Node, Op, Terminator, ThreadOp, Wait};

pub const WARP_LANES: u32 = WARP_SIZE as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// All live threads reach each barrier together, so each phase is one loop over the block's
    /// threads. If `retires`, some threads may exit while others go on to a barrier.
    Fast { retires: bool },
    /// Each lane has its own resume point, and a scheduler runs the lanes of a warp that share one.
    General,
}

fn collectives_in(function: &Function, block: BlockId) -> impl Iterator<Item = &Node> {
    let nodes = function.blocks[block].nodes.iter().map(|&value| &function[value]);
    nodes.filter(|node| matches!(node.op, Op::Thread(ThreadOp::Collective(..))))
}

pub fn has_collective(function: &Function, block: BlockId) -> bool {
    collectives_in(function, block).next().is_some()
}

/// Tests whether a kernel can use the fast tier. It must be in LCSSA form, and have no polling
/// loop. An error says where and why the test fails.
pub fn fast_tier(
    function: &Function,
    flow: &Flow,
) -> Result<Tier, (Option<Location>, &'static str)> {
    let wait = |block: BlockId| match function.blocks[block].terminator {
        Terminator::Suspend(wait, _) => Some(wait),
        _ => None,
    };
    match function
        .block_ids()
        .filter_map(wait)
        .find(|wait| !matches!(wait, Wait::Block(..) | Wait::Warpgroup(_)))
    {
        Some(Wait::Call { location, .. }) => return Err((Some(location), "a call is not inlined")),
        Some(other) => {
            return Err((other.location(), "a barrier is not a plain one of the whole block"));
        }
        None => {}
    }
    let collectives: Vec<_> =
        function.block_ids().filter(|&block| has_collective(function, block)).collect();
    let barriers: Vec<_> = function.block_ids().filter(|&block| wait(block).is_some()).collect();
    let reaches_collective = flow.cfg.reaching(collectives.iter().copied());
    let reaches_barrier = flow.cfg.reaching(barriers.iter().copied());
    // A block is undisturbed if no thread that is elsewhere while it runs can still reach a
    // collective, or with `by_barriers` a barrier.
    let undisturbed = |shapes: &Shapes, block: BlockId, by_barriers: bool| {
        let meets =
            |other: BlockId| reaches_collective[other] || (by_barriers && reaches_barrier[other]);
        !shapes.schedule().blocks_waiting(block).any(meets)
    };
    if !collectives.is_empty() {
        let shapes = Shapes::new(function, flow, Group::Vector(WARP_LANES));
        // Lanes that a partial mask leaves out are free to go ahead to a barrier.
        let names_all = |block: BlockId| {
            collectives_in(function, block)
                .any(|node| function.constant(node.args[0]) == Some(u32::MAX.into()))
        };
        if let Some(&block) =
            collectives.iter().find(|&&block| !undisturbed(&shapes, block, names_all(block)))
        {
            let origin = collectives_in(function, block).find_map(|node| node.origin);
            return Err((origin, "the members of a collective may arrive apart"));
        }
    }
    if barriers.is_empty() {
        return Ok(Tier::Fast { retires: false });
    }
    let shapes = Shapes::new(function, flow, Group::Block);
    if let Some(&block) = barriers.iter().find(|&&block| !undisturbed(&shapes, block, true)) {
        return Err((wait(block).and_then(Wait::location), "threads may reach a barrier apart"));
    }
    // A load from one global address counts as uniform, but threads can see different values while
    // another block writes it. A branch on it may then let only some of them exit.
    let mut racy = vec![false; function.nodes.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for value in function.values() {
            let node = &function[value];
            let is_racy = node.args.iter().any(|arg| racy[arg.index()])
                || matches!(node.op, Op::Thread(ThreadOp::Load(access, _))
                    if matches!(access.space, Space::Global | Space::Generic));
            changed |= is_racy && !std::mem::replace(&mut racy[value.index()], true);
        }
    }
    let retires = function.block_ids().filter(|&block| reaches_barrier[block]).any(|block| {
        let Terminator::Branch(condition, [a, b]) = function.blocks[block].terminator else {
            return false;
        };
        let uniform = shapes.is_uniform(condition);
        let alone = shapes.schedule().blocks_waiting(block).next().is_none();
        (uniform && racy[condition.index()])
            || (reaches_barrier[a] != reaches_barrier[b] && !(uniform && alone))
    });
    Ok(Tier::Fast { retires })
}

/// Whether the function can observe that the lanes of a warp run in lockstep.
pub fn needs_lockstep(function: &Function) -> bool {
    function.values().any(|value| match function[value].op {
        Op::Thread(ThreadOp::Load(access, _) | ThreadOp::Store(access)) => {
            access.order == Order::Volatile
        }
        Op::Thread(op) => matches!(op, ThreadOp::Collective(..) | ThreadOp::ActiveMask),
        _ => false,
    })
}
