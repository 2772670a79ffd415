//! A fast, approximate tokeniser, which finds the names in PTX text without parsing it.

use crate::parse::is_name_byte;

/// A token of PTX text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word<'a> {
    /// An opcode, a label, or the name of a function or a variable.
    Name(&'a str),
    /// A name that starts with `%`, as those of registers usually do.
    Register(&'a str),
    /// A directive or a run of modifiers, with its dots.
    Dotted(&'a str),
    Number(&'a str),
    /// Any other byte that is not white space.
    Sign(u8),
}

/// Returns the tokens of `text`, without white space and line comments. It also finds tokens in
/// strings and block comments, which can only make an excerpt larger than it need be.
#[inline]
pub fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    // A `//` in a string starts no comment, so the rest of a line with a quotation mark is read
    // whole.
    let mut may_be_quoted = false;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            let first = *bytes.get(at)?;
            at += 1;
            let mut take = |belongs: fn(u8) -> bool| {
                at +=
                    bytes[at..].iter().position(|&byte| !belongs(byte)).unwrap_or(bytes.len() - at);
                &text[start..at]
            };
            return Some(match first {
                b' ' | b'\t' => continue,
                b'\n' | b'\r' => {
                    may_be_quoted = false;
                    continue;
                }
                b'%' => Word::Register(take(is_name_byte)),
                b'.' => {
                    Word::Dotted(take(|byte| is_name_byte(byte) || byte == b'.' || byte == b':'))
                }
                b'0'..=b'9' => Word::Number(take(is_name_byte)),
                _ if is_name_byte(first) => Word::Name(take(is_name_byte)),
                b'/' if bytes.get(at) == Some(&b'/') && !may_be_quoted => {
                    let length =
                        memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at);
                    // The `//` may be inside a block comment that ends on this line, before code.
                    if memchr::memchr(b'*', &bytes[at..at + length]).is_none() {
                        at += length;
                    }
                    continue;
                }
                _ => {
                    may_be_quoted |= first == b'"';
                    Word::Sign(first)
                }
            });
        }
    })
}
