//! From statements to lines of the source that they were compiled from.

use ptx_parser::{Body, Location, LocationId};

/// A position in the source, then each call that the compiler inlined it at. Line 0 stands for no position.
pub fn inline_chain(body: &Body, innermost: Option<LocationId>) -> impl Iterator<Item = &Location> {
    let ids = std::iter::successors(innermost, |&id| Some(body[id].inlined.as_ref()?.at));
    ids.map(|id| &body[id]).filter(|location| location.position.line != 0)
}
