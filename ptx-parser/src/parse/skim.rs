//! Skimming: reading a module's declarations without its bodies, and noting where each one starts.

use memchr::memmem::Finder;

use super::lex::is_name_byte;
use super::{Parser, Result};
use crate::{Body, Item, Symbol};

/// What a body may declare on behalf of the whole module, so that skipping the body would lose it.
const MODULE_WIDE: [&str; 4] = [".global", ".const", ".tex", ".file"];

/// The start of a piece of text that can be kept or left out by itself. It reaches to the next cut.
pub(crate) struct PieceStart {
    pub at: usize,
    /// What the piece declares. A piece that declares nothing, such as the header, is always kept.
    pub names: Vec<String>,
    /// Whether other modules can see these names.
    pub has_linkage: bool,
}

impl PieceStart {
    pub fn unnamed(at: usize) -> Self {
        Self { at, names: Vec::new(), has_linkage: false }
    }
}

impl Parser<'_> {
    /// Starts a piece here, if the module is being skimmed.
    pub fn start_piece(&mut self, at: usize, name: Option<&str>) {
        if let Some(piece_starts) = &mut self.piece_starts {
            piece_starts.push(PieceStart {
                names: name.map(String::from).into_iter().collect(),
                ..PieceStart::unnamed(at)
            });
        }
    }

    /// Gives the latest piece the names that the items from `first_item` on declare.
    pub fn name_piece(&mut self, first_item: usize) {
        let Some(cut) = self.piece_starts.as_mut().and_then(|piece_starts| piece_starts.last_mut())
        else {
            return;
        };
        for symbol in self.module.items[first_item..].iter().filter_map(Item::symbol) {
            cut.names.push(self.module.symbol_name(symbol).into());
            cut.has_linkage |= match symbol {
                Symbol::Variable(id) => self.module[id].linkage.is_some(),
                Symbol::Function(id) => self.module[id].linkage.is_some(),
            };
        }
    }

    /// Moves over all that follows a body's opening brace, and gives an empty body in its place.
    pub fn skip_body(&mut self) -> Result<Body> {
        let start = self.at;
        let rest = &self.text.as_bytes()[start..];
        match body_length(rest) {
            Some(length) if !declares_for_module(&rest[..length]) => {
                self.advance(length);
                Ok(Body::default())
            }
            _ => self.fail(start, "this body cannot be skipped"),
        }
    }
}

/// The length of a body up to and with the brace that closes it.
fn body_length(text: &[u8]) -> Option<usize> {
    let after = |from: usize, end: &[u8]| {
        Some(from + memchr::memmem::find(&text[from..], end)? + end.len())
    };
    let mut depth = 1usize;
    let mut at = 0;
    while depth > 0 {
        let found = at + memchr::memchr3(b'{', b'}', b'/', text.get(at..)?)?;
        if let Some(quote) = memchr::memchr(b'"', &text[at..found]) {
            at = string_end(text, at + quote)?;
            continue;
        }
        at = found + 1;
        match (text[found], text.get(at)) {
            (b'{', _) => depth += 1,
            (b'}', _) => depth -= 1,
            (_, Some(b'/')) => at += memchr::memchr2(b'\n', b'\r', &text[at..])?,
            (_, Some(b'*')) => at = after(at + 1, b"*/")?,
            _ => {}
        }
    }
    Some(at)
}

fn string_end(text: &[u8], opening_quote: usize) -> Option<usize> {
    let mut at = opening_quote + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// It errs towards yes, which only costs the time of a whole parse.
fn declares_for_module(body: &[u8]) -> bool {
    // In `ld.global` the word is a modifier, and follows an opcode.
    let is_directive = |at: usize| {
        let is_joined = |byte: &&u8| is_name_byte(**byte) || matches!(byte, b'.' | b':');
        let first = body[..at].iter().rev().take_while(is_joined).last();
        first.is_none_or(|&first| first == b'.') || body[at - 1] == b':'
    };
    MODULE_WIDE.iter().any(|word| Finder::new(word).find_iter(body).any(is_directive))
}
