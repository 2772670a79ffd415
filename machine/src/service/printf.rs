//! Device `printf`. As in CUDA, the host's C library formats each conversion.

use std::ffi::{CString, c_char, c_int};

use super::Caller;
use crate::fault::FaultKind;

/// CUDA prints a conversion as it stands once this many arguments are used up.
const MAX_ARGUMENTS: i32 = 32;

/// The size of CUDA's whole output buffer. A field that would not fit in it is an error.
const MAX_FIELD: i64 = 1 << 20;

const NULL_FORMAT: i32 = -1;
const INTERNAL_ERROR: i32 = -2;

/// A width or a precision.
#[derive(Clone, Copy, PartialEq)]
enum Amount {
    Given(i64),
    /// The amount is `*`, and comes from an argument.
    FromArgument,
}

struct Conversion<'a> {
    flags: &'a [u8],
    width: Amount,
    precision: Option<Amount>,
    size: &'a [u8],
    letter: u8,
}

fn take_while<'a>(text: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let (taken, rest) =
        text.split_at(text.iter().take_while(|byte| allowed.contains(byte)).count());
    *text = rest;
    taken
}

fn take_byte(text: &mut &[u8], byte: u8) -> bool {
    text.strip_prefix(&[byte]).map(|rest| *text = rest).is_some()
}

fn take_amount(text: &mut &[u8]) -> Amount {
    if take_byte(text, b'*') {
        return Amount::FromArgument;
    }
    let append =
        |number: i64, digit: &u8| number.saturating_mul(10).saturating_add((digit - b'0').into());
    Amount::Given(take_while(text, b"0123456789").iter().fold(0, append))
}

impl<'a> Conversion<'a> {
    /// Parses what follows a `%`, and returns the rest of the text too.
    fn parse(mut text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let flags = take_while(&mut text, b"#0- +");
        let width = take_amount(&mut text);
        let precision = take_byte(&mut text, b'.').then(|| take_amount(&mut text));
        let size = take_while(&mut text, b"hlLzjt");
        let (&letter, rest) =
            text.split_first().filter(|(letter, _)| b"cdiouxXpeEfFgGaAs".contains(letter))?;
        Some((Self { flags, width, precision, size, letter }, rest))
    }

    fn argument_count(&self) -> i32 {
        let starred = |amount| i32::from(amount == Some(Amount::FromArgument));
        1 + starred(Some(self.width)) + starred(self.precision)
    }

    /// The field's text, or nothing if it is too long.
    fn render(&self, arguments: &mut Arguments) -> Result<Option<Vec<u8>>, FaultKind> {
        let width = arguments.amount(self.width)?;
        // C takes a negative precision as none.
        let precision = self.precision.map_or(Ok(-1), |amount| arguments.amount(amount))?;
        if width.abs() > MAX_FIELD || precision > MAX_FIELD && self.letter != b's' {
            return Ok(None);
        }
        let (size, value): (&[u8], _) = match self.letter {
            b's' => {
                let limit = usize::try_from(precision).unwrap_or(usize::MAX);
                let text = arguments.caller.string(arguments.next(8)?, limit)?;
                let padding =
                    vec![b' '; (width.unsigned_abs() as usize).saturating_sub(text.len())];
                let left = width < 0 || self.flags.contains(&b'-');
                return Ok(Some(if left { [text, padding] } else { [padding, text] }.concat()));
            }
            b'c' => (b"", Value::Int(arguments.next(4)? as c_int)),
            b'p' => (b"", Value::Long(arguments.next(8)?)),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => match self.size {
                b"" | b"h" | b"hh" => (self.size, Value::Int(arguments.next(4)? as c_int)),
                _ => (b"ll", Value::Long(arguments.next(8)?)),
            },
            _ => (b"", Value::Double(f64::from_bits(arguments.next(8)?))),
        };
        let Ok(format) = CString::new([b"%", self.flags, b"*.*", size, &[self.letter]].concat())
        else {
            return Ok(None);
        };
        let format = format.as_ptr();
        let width = width as c_int;
        let precision = precision as c_int;
        // Room for the integer digits of the largest double, a sign, a prefix and an exponent.
        let mut field = vec![0u8; (width.abs() + precision.max(0) + 400) as usize];
        let buffer = field.as_mut_ptr().cast::<c_char>();
        let room = field.len();
        // SAFETY: the format is one conversion that takes a width, a precision and a number of the
        // type passed, and follows no pointer. `snprintf` stays within `room`.
        let length = unsafe {
            match value {
                Value::Int(value) => libc::snprintf(buffer, room, format, width, precision, value),
                Value::Long(value) => libc::snprintf(buffer, room, format, width, precision, value),
                Value::Double(value) => {
                    libc::snprintf(buffer, room, format, width, precision, value)
                }
            }
        };
        Ok(usize::try_from(length).ok().and_then(|length| field.get(..length)).map(Vec::from))
    }
}

enum Value {
    Int(c_int),
    Long(u64),
    Double(f64),
}

/// The buffer in which the caller put its promoted arguments, each aligned to its size.
struct Arguments<'a> {
    caller: &'a Caller<'a>,
    start: u64,
    offset: u64,
}

impl Arguments<'_> {
    fn next(&mut self, bytes: u32) -> Result<u64, FaultKind> {
        let offset = self.offset.next_multiple_of(bytes.into());
        self.offset = offset + u64::from(bytes);
        self.caller.load(self.start.wrapping_add(offset), bytes)
    }

    fn amount(&mut self, amount: Amount) -> Result<i64, FaultKind> {
        match amount {
            Amount::Given(number) => Ok(number),
            Amount::FromArgument => Ok((self.next(4)? as i32).into()),
        }
    }
}

/// The text, and what `printf` returns: the number of arguments used, or a negative error.
pub fn format(caller: &Caller, format: u64, arguments: u64) -> Result<(Vec<u8>, i32), FaultKind> {
    if format == 0 {
        return Ok((Vec::new(), NULL_FORMAT));
    }
    let format = caller.string(format, usize::MAX)?;
    let mut arguments = Arguments { caller, start: arguments, offset: 0 };
    let mut rest = &format[..];
    let mut text = Vec::new();
    let mut used = 0;
    while let Some(&byte) = rest.split_off_first() {
        let conversion = if byte == b'%' && !take_byte(&mut rest, b'%') {
            Conversion::parse(rest)
        } else {
            None
        };
        match conversion {
            // A call with no arguments passes a null buffer.
            Some((conversion, after))
                if arguments.start != 0 && used + conversion.argument_count() <= MAX_ARGUMENTS =>
            {
                let Some(field) = conversion.render(&mut arguments)? else {
                    return Ok((Vec::new(), INTERNAL_ERROR));
                };
                text.extend(field);
                used += conversion.argument_count();
                rest = after;
            }
            _ => text.push(byte),
        }
    }
    Ok((text, used))
}
