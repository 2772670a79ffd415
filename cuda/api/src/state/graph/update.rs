//! Which parameters a node of an executable graph may be given in place of those that it has.

use ptxrun_runtime::{Device, Fill, MemoryKind};

use super::content::Content;
use super::instantiate::Step;
use crate::state::action::Action;
use crate::types::graph::{
    ATTRIBUTES_CHANGED, FUNCTION_CHANGED, PARAMETERS_CHANGED, Refusal, TYPE_CHANGED,
};

/// Checks one pair of partners in an update of a whole graph.
pub fn check_step(old: &Step, new: &Step) -> Result<(), Refusal> {
    check(old.device, &old.node, &new.node).map_err(|reason| Refusal::at(new.id, reason))
}

/// Checks that a node may take the new content. An error is the reason that `cudaGraphExecUpdate`
/// gives.
pub fn check(device: &Device, old: &Content, new: &Content) -> Result<(), u32> {
    let require = |condition: bool, reason| if condition { Ok(()) } else { Err(reason) };
    require(old.kind() == new.kind(), TYPE_CHANGED)?;
    match (old, new) {
        (Content::Action(Action::Kernel(old), _), Content::Action(Action::Kernel(new), _)) => {
            let starts_to_nest =
                old.kernel.needs_queue() == Ok(false) && new.kernel.needs_queue() == Ok(true);
            require(
                old.kernel.device() == new.kernel.device() && !starts_to_nest,
                FUNCTION_CHANGED,
            )?;
            require(
                old.configuration.cooperative == new.configuration.cooperative,
                ATTRIBUTES_CHANGED,
            )
        }
        (Content::Action(Action::Copy(old), _), Content::Action(Action::Copy(new), _)) => {
            let ends = [(old.transfer.to, new.transfer.to), (old.transfer.from, new.transfer.from)];
            let stay =
                ends.iter().all(|(old, new)| are_in_one_place(device, old.address, new.address));
            require(stay, PARAMETERS_CHANGED)
        }
        (Content::Action(Action::Fill(old), _), Content::Action(Action::Fill(new), _)) => {
            let stays = are_in_one_place(device, old.to.address, new.to.address);
            require(stays && rows(old) == rows(new), PARAMETERS_CHANGED)
        }
        (Content::Conditional(old), Content::Conditional(new)) => require(
            (old.kind, old.bodies.len()) == (new.kind, new.bodies.len()),
            PARAMETERS_CHANGED,
        ),
        _ => Ok(()),
    }
}

/// The further rules of the calls that change a single node: a copy has one row before and after,
/// and a batch keeps its kinds of operation.
pub fn suits_one_node(old: &Content, new: &Content) -> bool {
    match (old, new) {
        (Content::Action(Action::Copy(old), _), Content::Action(Action::Copy(new), _)) => {
            [old, new].iter().all(|copy| matches!(copy.transfer.extent, [(1..), 1, 1]))
        }
        (Content::Action(Action::Values(old), _), Content::Action(Action::Values(new), _)) => {
            old.iter().map(|it| it.kind).eq(new.iter().map(|it| it.kind))
        }
        _ => true,
    }
}

/// The shape of a fill of several rows, which is fixed. A fill of one row may change its length.
fn rows(fill: &Fill) -> Option<([u64; 3], u64, u64)> {
    (fill.extent[1] * fill.extent[2] > 1)
        .then(|| (fill.extent, fill.to.row_pitch, fill.element.size()))
}

/// Whether both addresses are in the host's memory, or both in one device's. Memory that is
/// pageable or managed, or that has been freed since, may count as either.
fn are_in_one_place(device: &Device, old: u64, new: u64) -> bool {
    let place = |address| {
        let found = device.memory().find(address)?;
        match found.kind {
            MemoryKind::Managed | MemoryKind::ManagedVariable | MemoryKind::Mapped => None,
            kind => Some((!kind.is_visible_to_host()).then_some(found.device)),
        }
    };
    place(old).zip(place(new)).is_none_or(|(old, new)| old == new)
}
