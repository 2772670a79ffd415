//! Several modules as one, as a linker would join them.
//!
//! The units are parsed into one [`Module`], each with names of its own. Then every use of a shared name is
//! pointed at the definition that wins, and the others become declarations that nothing uses.

mod debug;
mod symbols;

use std::ops::Range;

use crate::parse::{PieceStart, parse_into};
use crate::{Error, Module, Span};

/// Reads and links the modules that lie in these ranges of `text`. Every span refers to `text`.
///
/// A name that no module defines stays declared. A private name that is taken gets a numbered suffix. The
/// result has the newest version and target words, and the oldest architecture, which promises the most.
pub fn parse_linked(text: &str, units: &[Range<usize>]) -> Result<Module, Error> {
    link(text, units, None)
}

/// With `piece_starts`, the modules are only skimmed.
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
