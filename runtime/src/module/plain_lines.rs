//! Recognises a line of PTX without splitting it into words, which takes several times as long.
//!
//! A plain line is one instruction whose operands are only registers and numbers. Two that differ
//! only in the digits of their operands have the same form.

use std::hash::BuildHasher;

use ptx_parser::outline::{Word, words};
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The operands of a plain line take at most this many bytes. Longer ones are rare, and a fixed
/// length lets the compiler vectorise the masking.
const OPERAND_BYTES: usize = 64;

/// A set of the forms of plain lines.
#[derive(Default)]
pub struct PlainLines(FxHashSet<u64>);

/// Splits a text into its lines.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

fn mnemonic_and_operands(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_ascii_start();
    Some(line.split_at(memchr::memchr2(b' ', b'\t', line.as_bytes())?))
}

impl PlainLines {
    /// Hashes a line with every digit of its operands as 0, so that `mov.u32 %r1, 7;` and `mov.u32
    /// %r2, 9;` have one key.
    pub fn key(line: &str) -> Option<u64> {
        let (mnemonic, operands) = mnemonic_and_operands(line)?;
        let mut padded = [0; OPERAND_BYTES];
        padded.get_mut(..operands.len())?.copy_from_slice(operands.as_bytes());
        let masked = padded.map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        Some(FxBuildHasher.hash_one((mnemonic, masked)))
    }

    pub fn contains(&self, key: u64) -> bool {
        self.0.contains(&key)
    }

    pub fn add_if_plain(&mut self, key: u64, line: &str) {
        let Some((mnemonic, operands)) = mnemonic_and_operands(line) else { return };
        if mnemonic.starts_with(|first: char| first.is_ascii_lowercase())
            && words(operands).last() == Some(Word::Sign(b';'))
            && !words(operands).any(|word| matches!(word, Word::Name(_) | Word::Dotted(_)))
        {
            self.0.insert(key);
        }
    }
}
