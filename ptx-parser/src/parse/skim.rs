//! Skimming: parses a module's declarations without its bodies, and records where each starts. An
//! [outline](crate::outline) is made from the result.

use std::ops::Range;

use memchr::memmem::Finder;

use super::lex::is_name_byte;
use super::{Parser, Result};
use crate::{Body, Item, Symbol};

/// The directives by which a body declares something for the whole module. A body that has one
/// cannot be skipped.
const MODULE_WIDE: [&str; 4] = [".global", ".const", ".tex", ".file"];

/// The start of a piece of text that can be kept or left out by itself. The piece ends where the
/// next one starts.
pub(crate) struct PieceStart {
    pub at: usize,
    /// The names that the piece declares. A piece that has none, such as the header, is always
    /// kept.
    pub names: Vec<String>,
    /// Whether other modules can see these names.
    pub has_linkage: bool,
    /// The text between the braces, if the piece defines a function.
    pub body: Option<Range<usize>>,
}

impl PieceStart {
    pub fn unnamed(at: usize) -> Self {
        Self { at, names: Vec::new(), has_linkage: false, body: None }
    }
}

impl Parser<'_> {
    /// Starts a piece at offset `at`, if the module is being skimmed.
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
        let Some(piece) =
            self.piece_starts.as_mut().and_then(|piece_starts| piece_starts.last_mut())
        else {
            return;
        };
        for symbol in self.module.items[first_item..].iter().filter_map(Item::symbol) {
            piece.names.push(self.module.symbol_name(symbol).into());
            piece.has_linkage |= match symbol {
                Symbol::Variable(id) => self.module[id].linkage.is_some(),
                Symbol::Function(id) => self.module[id].linkage.is_some(),
            };
        }
    }

    /// Skips a body from after its opening brace, and returns an empty body in its place.
    pub fn skip_body(&mut self) -> Result<Body> {
        let start = self.at;
        let rest = &self.text.as_bytes()[start..];
        match body_length(rest) {
            Some(length) if !declares_for_module(&rest[..length]) => {
                self.advance(length);
                if let Some(piece) = self.piece_starts.as_mut().and_then(|all| all.last_mut()) {
                    piece.body = Some(start..start + length - 1);
                }
                Ok(Body::default())
            }
            _ => self.fail(start, "this body cannot be skipped"),
        }
    }
}

/// Returns the length of a body, including its closing brace, or `None` if it does not end. Braces
/// in strings and comments do not count.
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

/// Returns the offset after a string's closing quote.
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

/// Returns whether the body may hold one of [`MODULE_WIDE`]. A false positive only costs the time
/// of a whole parse.
fn declares_for_module(body: &[u8]) -> bool {
    // In `ld.global` the word is a modifier, and follows an opcode.
    let is_directive = |at: usize| {
        let is_joined = |byte: &&u8| is_name_byte(**byte) || matches!(byte, b'.' | b':');
        let first = body[..at].iter().rev().take_while(is_joined).last();
        first.is_none_or(|&first| first == b'.') || body[at - 1] == b':'
    };
    MODULE_WIDE.iter().any(|word| Finder::new(word).find_iter(body).any(is_directive))
}
