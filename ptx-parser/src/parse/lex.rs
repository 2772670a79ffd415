//! The lexer: recognisers for lexemes, and the parser's cursor, which always rests at the start of
//! a lexeme.
//!
//! The `eat` and `try_` methods consume a lexeme if it is next, and otherwise leave the cursor
//! where it is. The `expect` methods, and those that return a `Result`, fail if it is not next.

use nom::branch::alt;
use nom::bytes::complete::{
    tag, tag_no_case, take, take_till, take_until, take_while, take_while_m_n, take_while1,
};
use nom::character::complete::{char, digit0, digit1, hex_digit1, one_of};
use nom::combinator::{not, opt, recognize, verify};
use nom::multi::many0_count;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser as _};

use super::{Parser, Result};
use crate::{Error, Span};

type Lexed<'a, T> = IResult<&'a [u8], T, ()>;

/// Returns whether the byte can continue a name. `%` can only start one.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0u8;
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

pub fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'%')
}

fn name(input: &[u8]) -> Lexed<'_, &[u8]> {
    recognize((
        verify(take(1usize), |first: &[u8]| starts_name(first[0])),
        take_while(is_name_byte),
    ))
    .parse(input)
}

/// Recognises a directive or one modifier, but not a number such as `.5`.
fn dotted(input: &[u8]) -> Lexed<'_, &[u8]> {
    recognize((char('.'), not(digit1), take_while1(is_name_byte))).parse(input)
}

/// Recognises one or more suffixes with no space between them, such as `.shared::cta.b32`.
fn suffixes(input: &[u8]) -> Lexed<'_, &[u8]> {
    recognize((char('.'), take_while1(|byte| is_name_byte(byte) || byte == b'.' || byte == b':')))
        .parse(input)
}

fn comment(input: &[u8]) -> Lexed<'_, &[u8]> {
    alt((preceded(tag("//"), rest_of_line), delimited(tag("/*"), take_until("*/"), tag("*/"))))
        .parse(input)
}

fn rest_of_line(input: &[u8]) -> Lexed<'_, &[u8]> {
    take_till(|byte| byte == b'\n' || byte == b'\r').parse(input)
}

fn string(input: &[u8]) -> Lexed<'_, &[u8]> {
    let plain = take_while1(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
    let escape = preceded(char('\\'), take(1usize));
    recognize((char('"'), many0_count(alt((plain, escape))), char('"'))).parse(input)
}

/// The value of a literal or a constant expression.
#[derive(Clone, Copy)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    /// The bits of an `f32`, which only a `0f` literal gives.
    Single(u32),
    Double(f64),
}

/// Returns the value of the digits, or `None` if one is invalid or the value overflows.
fn digits(text: &[u8], radix: u32) -> Option<u64> {
    text.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

fn number(input: &[u8]) -> Lexed<'_, Number> {
    let hex = |count| {
        take_while_m_n(count, count, |byte: u8| byte.is_ascii_hexdigit()).map_opt(|t| digits(t, 16))
    };
    let single = preceded(tag_no_case("0f"), hex(8)).map(|bits| Number::Single(bits as u32));
    let double =
        preceded(tag_no_case("0d"), hex(16)).map(|bits| Number::Double(f64::from_bits(bits)));
    let exponent = || (one_of("eE"), opt(one_of("+-")), digit1);
    let decimal = alt((
        recognize((digit0, char('.'), digit0, opt(exponent()))),
        recognize((digit1, exponent())),
    ))
    .map_opt(|text| str::from_utf8(text).ok()?.parse().ok().map(Number::Double));
    let magnitude = alt((
        terminated(digit1, not(one_of(".eExXbBfFdD")))
            .map_opt(|text: &[u8]| digits(text, if text[0] == b'0' { 8 } else { 10 })),
        preceded(tag_no_case("0x"), hex_digit1).map_opt(|text| digits(text, 16)),
        preceded(tag_no_case("0b"), digit1).map_opt(|text| digits(text, 2)),
    ));
    let integer =
        (magnitude, opt(char('U'))).map(|(value, suffix)| match (i64::try_from(value), suffix) {
            (Ok(value), None) => Number::Signed(value),
            _ => Number::Unsigned(value),
        });
    terminated(alt((integer, single, double, decimal)), not(take_while1(is_name_byte))).parse(input)
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Returns the next byte, or 0 at the end.
    pub fn peek(&self) -> u8 {
        self.peek_ahead(0)
    }

    fn peek_ahead(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.at + distance).copied().unwrap_or(0)
    }

    pub fn at_end(&self) -> bool {
        self.at == self.text.len()
    }

    /// Consumes a lexeme of `length` bytes, and the white space and comments after it.
    pub fn advance(&mut self, length: usize) {
        self.at += length;
        self.last_end = self.at;
        loop {
            match self.peek() {
                b' ' | b'\t'..=b'\r' => self.at += 1,
                b'/' => match comment(self.rest()) {
                    Ok((rest, _)) => self.at = self.text.len() - rest.len(),
                    Err(_) => return,
                },
                _ => return,
            }
        }
    }

    fn lexeme(&mut self, lexer: impl Fn(&'a [u8]) -> Lexed<'a, &'a [u8]>) -> Option<&'a str> {
        let (_, bytes) = lexer(self.rest()).ok()?;
        let text = &self.text[self.at..self.at + bytes.len()];
        self.advance(bytes.len());
        Some(text)
    }

    pub fn eat(&mut self, symbol: u8) -> bool {
        let found = self.peek() == symbol;
        if found {
            self.advance(1);
        }
        found
    }

    pub fn eat_text(&mut self, text: &str) -> bool {
        let found = self.looks_at(text);
        if found {
            self.advance(text.len());
        }
        found
    }

    /// Returns whether `text` is next, without consuming it.
    pub fn looks_at(&self, text: &str) -> bool {
        self.rest().starts_with(text.as_bytes())
    }

    /// Consumes `word` if it is next, and is not just the start of a longer name or directive.
    pub fn eat_word(&mut self, word: &str) -> bool {
        !is_name_byte(self.peek_ahead(word.len())) && self.eat_text(word)
    }

    pub fn expect(&mut self, symbol: u8) -> Result<()> {
        if self.eat(symbol) {
            return Ok(());
        }
        let mut error = self.expected(&format!("`{}`", char::from(symbol)));
        if symbol == b';' {
            // The next lexeme is usually on another line, which is not the one to mend.
            error.span = self.span_from(self.last_end);
        }
        Err(error)
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    pub fn try_name(&mut self) -> Option<&'a str> {
        self.lexeme(name)
    }

    pub fn name(&mut self) -> Result<(&'a str, Span)> {
        let start = self.at;
        let name = self.try_name().ok_or_else(|| self.expected("a name"))?;
        Ok((name, self.span_from(start)))
    }

    /// Consumes a word that starts with a dot, and returns it with that dot.
    pub fn try_dotted(&mut self) -> Option<&'a str> {
        self.lexeme(dotted)
    }

    pub fn try_suffixes(&mut self) -> Option<&'a str> {
        self.lexeme(suffixes)
    }

    /// Consumes a dotted word if `read` accepts it. `read` gets the word without its dot.
    pub fn keyword<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (_, word) = dotted(self.rest()).ok()?;
        let value = read(&self.text[self.at + 1..self.at + word.len()])?;
        self.advance(word.len());
        Some(value)
    }

    /// Parses a string, and returns it without its quotes. Escapes stay as they are written.
    pub fn string(&mut self) -> Result<&'a str> {
        let quoted =
            self.lexeme(string).ok_or_else(|| self.expected("a string in double quotes"))?;
        Ok(&quoted[1..quoted.len() - 1])
    }

    /// Consumes the rest of the line.
    pub fn line(&mut self) -> &'a str {
        self.lexeme(rest_of_line).unwrap_or_default()
    }

    pub fn version_number(&mut self) -> Result<(u32, u32)> {
        let text = self.lexeme(|input| recognize((digit1, char('.'), digit1)).parse(input));
        let parts = text.and_then(|text| text.split_once('.'));
        let version =
            parts.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        version.ok_or_else(|| self.expected("a version such as 8.0"))
    }

    pub fn number(&mut self) -> Result<Number> {
        match number(self.rest()) {
            Ok((rest, value)) => {
                self.advance(self.rest().len() - rest.len());
                Ok(value)
            }
            Err(_) if self.peek().is_ascii_digit() => Err(Error {
                message: "this number is malformed or needs over 64 bits".into(),
                span: self.next_span(),
            }),
            Err(_) => Err(self.expected("a number")),
        }
    }

    /// Parses an integer literal that fits `T`.
    pub fn literal<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.at;
        let value = match self.number()? {
            Number::Signed(value) => value as u64,
            Number::Unsigned(value) => value,
            _ => return self.fail(start, "expected an integer"),
        };
        T::try_from(value).or_else(|_| self.fail(start, "this number is too large"))
    }

    /// Parses one or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Parses zero or more items with commas between them, and then the bracket `close`.
    pub fn list_until<T>(
        &mut self,
        close: u8,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.peek() == close { Vec::new() } else { self.separated(item)? };
        self.expect(close)?;
        Ok(items)
    }

    /// Returns the span from `start` to the end of the last lexeme that was consumed.
    pub fn span_from(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.last_end.max(start) as u32 }
    }

    /// Returns the span of the next word or character, for an error to point at.
    pub fn next_span(&self) -> Span {
        let first = self.text[self.at..].chars().next().map_or(0, char::len_utf8);
        let is_word = is_name_byte(self.peek()) || matches!(self.peek(), b'.' | b'%');
        let more = self.rest()[first..]
            .iter()
            .take(60)
            .take_while(|&&byte| is_word && is_name_byte(byte))
            .count();
        Span { start: self.at as u32, end: (self.at + first + more) as u32 }
    }

    /// Returns an error that covers all that was consumed since `start`.
    pub fn fail<T>(&self, start: usize, message: impl Into<String>) -> Result<T> {
        Err(Error { message: message.into(), span: self.span_from(start) })
    }

    /// Makes the error "expected `what`, found ..." for the next lexeme.
    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let span = self.next_span();
        if self.at_end() {
            let message = format!("expected {what}, found the end of the file");
            Error { message, span: self.span_from(self.last_end) }
        } else if self.looks_at("/*") {
            Error { message: "this comment is never closed".into(), span }
        } else {
            Error {
                message: format!(
                    "expected {what}, found `{}`",
                    self.text[span.range()].escape_debug()
                ),
                span,
            }
        }
    }
}
