//! Loop-closed SSA form (LCSSA): every value that leaves a loop passes through a phi at the exit,
//! where lanes that leave early keep their copy of it.

use std::collections::BTreeMap;

use ptxrun_analysis::{BlockId, Dominators, Liveness};

use super::shapes::Flow;
use crate::ir::{Function, Op, Terminator, Value};

pub fn form_lcssa(function: &mut Function, Flow { cfg, tree }: &Flow) {
    let loops = &tree.loops;
    let escapes = |function: &Function, value: Value, block: BlockId| {
        !loops.within_loops_of(block, function[value].block) && function.constant(value).is_none()
    };
    let escaping = function.uses().filter(|&(value, block)| escapes(function, value, block));
    let reads: Vec<_> = escaping.map(|(value, block)| (value.index(), block)).collect();
    if reads.is_empty() {
        return;
    }
    let mut values: Vec<_> = reads.iter().map(|&(value, _)| Value(value as u32)).collect();
    values.sort_unstable();
    values.dedup();
    let liveness = Liveness::new(cfg, reads, |value, block| function.nodes[value].block == block);
    let dominators = Dominators::of(cfg);
    let frontiers = dominators.frontiers(cfg);
    let exits_of = |index: usize| {
        let targets = loops.blocks(index).iter().flat_map(|&block| cfg.successors(block));
        targets.filter(|&to| !loops.contains(index, to)).collect::<Vec<_>>()
    };
    let exits: Vec<_> = (0..loops.loops.len()).map(exits_of).collect();

    let old_values: Vec<_> = function.values().collect();
    let mut phis = BTreeMap::new();
    for value in values {
        let ty = function[value].ty;
        let mut work: Vec<_> =
            loops.enclosing(function[value].block).flat_map(|index| exits[index].clone()).collect();
        while let Some(block) = work.pop() {
            if liveness.live_in(block).binary_search(&value.index()).is_ok()
                && !phis.contains_key(&(value, block))
            {
                let phi = function.add_node(Op::Phi, ty, false, &[], block);
                function.blocks[block].nodes.insert(0, phi);
                phis.insert((value, block), phi);
                work.extend(&frontiers[block]);
            }
        }
    }

    let reaching = |function: &Function, value: Value, block: BlockId| {
        if !escapes(function, value, block) {
            return value;
        }
        let mut above = std::iter::successors(Some(block), |&block| dominators.immediate(block));
        above.find_map(|block| phis.get(&(value, block)).copied()).unwrap_or(value)
    };
    for (&(value, block), &phi) in &phis {
        let inputs = function.blocks[block]
            .sources
            .iter()
            .map(|&from| reaching(function, value, from))
            .collect();
        function.nodes[phi.index()].args = inputs;
    }
    for user in old_values {
        let args =
            function.reads(user).map(|(value, block)| reaching(function, value, block)).collect();
        function.nodes[user.index()].args = args;
    }
    for block in function.block_ids() {
        if let Terminator::Branch(condition, targets) = function.blocks[block].terminator {
            function.blocks[block].terminator =
                Terminator::Branch(reaching(function, condition, block), targets);
        }
    }
    function.refresh_facts();
}
