//! Finds the source lines that a statement was compiled from.

use ptx_parser::{Body, Location, LocationId};

/// Returns a source location, and then each call at which the compiler inlined it. It skips those
/// with line 0, which stands for no position.
pub fn inline_chain(body: &Body, innermost: Option<LocationId>) -> impl Iterator<Item = &Location> {
    let ids = std::iter::successors(innermost, |&id| Some(body[id].inlined.as_ref()?.at));
    ids.map(|id| &body[id]).filter(|location| location.position.line != 0)
}
