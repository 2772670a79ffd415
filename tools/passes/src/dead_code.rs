//! `dead-code`: removes computations whose results are unused.
//!
//! An instruction is dead if nothing that it writes is both live after it and needed by some
//! effect. Loads from memory stay, since one that nothing uses can still fault.

use ptx_parser::Module;
use ptxrun_analysis::hooks::Action;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::effects::{LivePlaces, Place};
use crate::pipeline::Context;
use crate::routine::{Op, Routine};

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    while sweep(routine, context) {}
}

fn is_removable(routine: &Routine, module: &Module, op: &Op) -> bool {
    op.instruction().is_some_and(|instruction| routine.is_repeatable(module, instruction))
}

/// Walks each basic block backwards and removes its dead instructions. Returns whether it removed
/// any.
fn sweep(routine: &mut Routine, context: &Context<'_>) -> bool {
    let module = &*context.module;
    let liveness = LivePlaces::new(routine, module);
    let useful = useful_places(routine, module);
    let size = routine.size();
    for at in routine.block_ids() {
        let later = routine.blocks[at]
            .terminator
            .targets()
            .iter()
            .flat_map(|&target| liveness.at_start(target));
        let mut live: FxHashSet<_> = later.chain(routine.terminator_reads(module, at)).collect();
        let mut kept = Vec::new();
        for op in std::mem::take(&mut routine.blocks[at].ops).into_iter().rev() {
            let access = op.access();
            let is_used =
                access.writes.iter().any(|place| live.contains(place) && useful.contains(place));
            if !is_used && is_removable(routine, module, &op) {
                context.remarks.emit(Action::Removed, op.origin.span, || {
                    format!("{}, which is unused", op.name())
                });
                continue;
            }
            access.kills.iter().for_each(|place| _ = live.remove(place));
            live.extend(access.reads);
            kept.push(op);
        }
        kept.reverse();
        routine.blocks[at].ops = kept;
    }
    routine.size() < size
}

/// Returns the places on which some effect or terminator depends, as the mark phase of
/// mark-and-sweep finds them. Liveness alone would keep a counter that only feeds itself.
fn useful_places(routine: &Routine, module: &Module) -> FxHashSet<Place> {
    let mut work: Vec<_> =
        routine.block_ids().flat_map(|at| routine.terminator_reads(module, at)).collect();
    let mut sources: FxHashMap<Place, Vec<Place>> = FxHashMap::default();
    for op in routine.ops() {
        let access = op.access();
        if is_removable(routine, module, op) {
            for &place in &access.writes {
                sources.entry(place).or_default().extend(&access.reads);
            }
        } else {
            work.extend(access.reads);
        }
    }
    let mut useful = FxHashSet::default();
    while let Some(place) = work.pop() {
        useful.insert(place);
        work.extend(sources.remove(&place).into_iter().flatten());
    }
    useful
}
