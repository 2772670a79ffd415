//! Links several modules, called units here, into one.
//!
//! The units are parsed into one [`Module`], each with a symbol table of its own. Then every use of
//! a name with linkage is redirected to its strongest definition, and the other definitions become
//! declarations that nothing uses.

mod debug;
mod symbols;

use std::ops::Range;

use crate::parse::{PieceStart, parse_into};
use crate::{Error, Module, Span};

/// Parses and links the modules that lie in these ranges of `text`. Every span refers to `text`.
///
/// A name that no module defines stays declared. A private name that is already taken gets a
/// numbered suffix. The result has the newest version and the newest target's words. Its
/// architecture is the oldest, since code for that may rely on the most, such as warps that run in
/// step.
pub fn parse_linked(text: &str, units: &[Range<usize>]) -> Result<Module, Error> {
    link(text, units, None)
}

/// Does the work of [`parse_linked`]. With `piece_starts`, the units are only skimmed: bodies are
/// skipped, and the start of each piece is added to that list.
pub(crate) fn link(
    text: &str,
    units: &[Range<usize>],
    mut piece_starts: Option<&mut Vec<PieceStart>>,
) -> Result<Module, Error> {
    let fail = |message: &str, at: usize| Error {
        message: message.into(),
        span: Span { start: at as u32, end: at as u32 },
    };
    let mut module = Module::default();
    let mut headers = Vec::new();
    for (number, unit) in units.iter().enumerate() {
        let up_to_end = text.get(unit.clone()).and(text.get(..unit.end));
        let up_to_end = up_to_end.ok_or_else(|| fail("a module lies outside the text", 0))?;
        let start = debug::UnitStart::of(&module);
        let address_size = module.address_size;
        module = parse_into(module, up_to_end, unit.start, piece_starts.as_deref_mut())?;
        if number > 0 && module.address_size != address_size {
            return Err(fail("modules with different address sizes cannot be linked", unit.start));
        }
        start.separate(&mut module, number);
        headers.push((module.version, module.target.clone()));
    }
    if units.len() == 1 {
        return Ok(module);
    }
    let targets = || headers.iter().map(|header| &header.1);
    let newest = targets().max_by_key(|target| target.architecture);
    module.target = newest.ok_or_else(|| fail("there is no module to link", 0))?.clone();
    module.target.architecture = targets().map(|target| target.architecture).min().unwrap_or(0);
    module.version = headers.iter().map(|header| header.0).max().unwrap_or_default();
    symbols::resolve(&mut module)?;
    symbols::rename_private(&mut module);
    Ok(module)
}
