//! Gives a loop such as `for (i = tid; i < n; i += step)` a copy for the iterations after which all
//! lanes go on. That copy needs no masks and no blending. The loop itself runs what is left.

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use rustc_hash::FxHashMap;

use super::guess::is_index;
use crate::copy::Copier;
use crate::ir::{Function, Op, Terminator, ThreadOp, Ty};
use crate::pass_log::PassLog;
use crate::plan::{Flow, Routine, Shapes};
use crate::specialise::Budget;

/// The budget for all loops, beyond a quarter of the function.
const BUDGET: Budget = Budget { general: 200, specialised: 600 };

/// An innermost loop that is left only at its latch.
struct Peeled {
    blocks: Vec<BlockId>,
    latch: BlockId,
}

pub fn peel_full_iterations(
    routine: &Routine,
    function: &Function,
    flow: &Flow,
    shapes: &Shapes,
    pass_log: PassLog,
) -> Option<Function> {
    let chosen = choose(
        function,
        flow,
        shapes,
        BUDGET.nodes(routine.known.as_ref()) + function.nodes.len() / 4,
    );
    if chosen.is_empty() {
        return None;
    }
    let pass = pass_log.start("peel-full-iterations");
    let mut copier = Copier::whole(function);
    let mut is_copied = vec![false; function.blocks.len()];
    for header in function.block_ids() {
        let Some(&Peeled { ref blocks, latch }) = chosen.get(&header) else {
            if !is_copied[header] {
                copier.body(header);
                copier.finish(header, |_| None);
            }
            continue;
        };
        let Terminator::Branch(condition, targets) = function.blocks[latch].terminator else {
            continue;
        };
        pass.remark(Action::Created, function[condition].origin, || {
            "a copy of the loop with no masks".into()
        });
        let [full, rest] = [copier.block(header), copier.builder.new_block()];
        for &block in blocks {
            copier.body(block);
            if block == latch {
                let goes_on = copier.read(condition);
                let b = &mut copier.builder;
                let goes_on = b.xor(goes_on, i64::from(targets[0] != header));
                let all = b.node(Op::Thread(ThreadOp::InAllLanes), Ty::Bool, false, &[goes_on]);
                let [again, partial] = [(); 2].map(|()| b.new_block());
                b.terminate(Terminator::Branch(all, [again, partial]));
                b.block = again;
                copier.finish(block, |_| Some(full));
                copier.builder.block = partial;
            }
            copier.finish(block, |to| (to == header).then_some(rest));
        }
        copier.repeat(blocks, rest);
        for &block in blocks {
            copier.body(block);
            copier.finish(block, |_| None);
            is_copied[block] = true;
        }
    }
    Some(pass.finish(copier.builder))
}

fn choose(
    function: &Function,
    flow: &Flow,
    shapes: &Shapes,
    mut room: usize,
) -> FxHashMap<BlockId, Peeled> {
    let loops = &flow.tree.loops;
    let candidate = |index: usize| {
        let [header] = loops.loops[index].headers[..] else { return None };
        let mut blocks = loops.blocks(index).to_vec();
        blocks.sort_unstable();
        let latch = blocks[blocks.len() - 1];
        let stays = |&block: &BlockId| {
            let mut targets = flow.cfg.successors(block);
            loops.innermost(block) == Some(index)
                && (block == latch || targets.all(|to| to != header && loops.contains(index, to)))
        };
        let condition = function.blocks[latch].terminator.condition()?;
        let suits = blocks.iter().all(stays)
            && flow.cfg.successors(latch).any(|to| !loops.contains(index, to))
            && !shapes.is_uniform(condition)
            && is_index(function, shapes, condition);
        let nodes = blocks.iter().map(|&block| function.blocks[block].nodes.len()).sum();
        room = room.checked_sub(nodes).filter(|_| suits)?;
        Some((header, Peeled { blocks, latch }))
    };
    (0..loops.loops.len()).filter_map(candidate).collect()
}
