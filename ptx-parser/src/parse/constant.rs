//! Evaluates constant expressions as it parses them, by precedence climbing.

use super::lex::Number::{self, Double, Signed, Single, Unsigned};
use super::{Parser, Result};
use crate::Immediate;

const MAX_NESTING: u32 = 64;

/// The binary operators, each with its precedence. The first match is taken, so `<<` must come
/// before `<`.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1), ("&&", 2), ("|", 3), ("^", 4), ("&", 5), ("==", 6), ("!=", 6), ("<<", 8), (">>", 8),
    ("<=", 7), (">=", 7), ("<", 7), (">", 7), ("+", 9), ("-", 9), ("*", 10), ("/", 10), ("%", 10),
];

impl Number {
    fn integer(self) -> Option<u64> {
        match self {
            Signed(value) => Some(value as u64),
            Unsigned(value) => Some(value),
            Single(_) | Double(_) => None,
        }
    }

    fn typed(bits: u64, signed: bool) -> Self {
        if signed { Signed(bits as i64) } else { Unsigned(bits) }
    }
}

impl Parser<'_> {
    /// Parses and evaluates a constant expression.
    pub fn constant(&mut self) -> Result<Immediate> {
        Ok(match self.conditional(0)? {
            Signed(value) => Immediate::Integer(value),
            Unsigned(value) => Immediate::Integer(value as i64),
            Single(bits) => Immediate::F32(bits),
            Double(value) => Immediate::F64(value.to_bits()),
        })
    }

    /// Parses and evaluates a constant expression that must be an integer.
    pub fn integer(&mut self) -> Result<i64> {
        let start = self.at;
        match self.constant()? {
            Immediate::Integer(value) => Ok(value),
            _ => self.fail(start, "expected an integer"),
        }
    }

    /// Parses the `+ n` or `- n` that may follow a name. Returns 0 if there is none.
    pub fn offset(&mut self) -> Result<i64> {
        if self.eat(b'+') || self.peek() == b'-' { self.integer() } else { Ok(0) }
    }

    fn conditional(&mut self, depth: u32) -> Result<Number> {
        let start = self.at;
        let condition = self.binary(1, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.expect(b':')?;
        let no = self.conditional(depth + 1)?;
        let signed = matches!((yes, no), (Signed(_), Signed(_)));
        match (condition.integer(), yes.integer(), no.integer()) {
            (Some(holds), Some(yes), Some(no)) => {
                Ok(Number::typed(if holds != 0 { yes } else { no }, signed))
            }
            (Some(holds), None, None) => Ok(if holds != 0 { yes } else { no }),
            _ => self.fail(start, "`?:` needs an integer condition and two values of one kind"),
        }
    }

    /// Parses an expression whose operators have at least the precedence `weakest`.
    fn binary(&mut self, weakest: u8, depth: u32) -> Result<Number> {
        let start = self.at;
        let mut left = self.unary(depth)?;
        // Most constants end at one of these bytes, which spares them the search for an operator.
        while !matches!(self.peek(), b',' | b';' | b']' | b'.') {
            let next = OPERATORS.iter().find(|(operator, _)| self.looks_at(operator));
            let Some(&(operator, precedence)) =
                next.filter(|(_, precedence)| *precedence >= weakest)
            else {
                break;
            };
            self.advance(operator.len());
            let right = self.binary(precedence + 1, depth + 1)?;
            left = apply(operator, left, right).or_else(|message| self.fail(start, message))?;
        }
        Ok(left)
    }

    /// Parses a number or a parenthesised expression, after any unary operators and casts.
    fn unary(&mut self, depth: u32) -> Result<Number> {
        let start = self.at;
        let first = self.peek();
        if depth > MAX_NESTING {
            return self
                .fail(start, format!("this expression is more than {MAX_NESTING} levels deep"));
        }
        if !matches!(first, b'+' | b'-' | b'!' | b'~' | b'(') {
            return if first == b'W' && self.eat_word("WARP_SZ") {
                Ok(Signed(32))
            } else {
                self.number()
            };
        }
        self.advance(1);
        let signed_cast = first == b'(' && self.eat_word(".s64");
        if first == b'(' && !signed_cast && !self.eat_word(".u64") {
            let value = self.conditional(depth + 1)?;
            return self.expect(b')').map(|()| value);
        }
        if first == b'(' {
            self.expect(b')')?;
        }
        let value = self.unary(depth + 1)?;
        Ok(match (first, value, value.integer()) {
            (b'+', ..) => value,
            (b'-', Single(bits), _) => Single(bits ^ 1 << 31),
            (b'-', Double(value), _) => Double(-value),
            (b'-', _, Some(bits)) => Number::typed(bits.wrapping_neg(), matches!(value, Signed(_))),
            (b'!', _, Some(bits)) => Signed((bits == 0).into()),
            (b'~', _, Some(bits)) => Unsigned(!bits),
            (_, _, Some(bits)) => Number::typed(bits, signed_cast),
            _ => return self.fail(start, "this operator needs an integer"),
        })
    }
}

/// Applies a comparison. Returns `None` for any other operator.
fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<Number> {
    let holds = match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        ">=" => a >= b,
        _ => return None,
    };
    Some(Signed(holds.into()))
}

/// Applies a binary operator by PTX's rules for signedness. The error is a whole message.
fn apply(operator: &str, left: Number, right: Number) -> std::result::Result<Number, &'static str> {
    if let (Double(a), Double(b)) = (left, right) {
        return match operator {
            "+" => Ok(Double(a + b)),
            "-" => Ok(Double(a - b)),
            "*" => Ok(Double(a * b)),
            "/" => Ok(Double(a / b)),
            _ => compare(operator, a, b).ok_or("this operator needs integers"),
        };
    }
    let (a, b) = left
        .integer()
        .zip(right.integer())
        .ok_or("an operator needs two integers or two doubles")?;
    let left_signed = matches!(left, Signed(_));
    let signed = left_signed && matches!(right, Signed(_));
    let bits = match operator {
        "/" | "%" if b == 0 => return Err("division by zero"),
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" if signed => (a as i64).wrapping_div(b as i64) as u64,
        "/" => a / b,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "%" => return Ok(Signed((a % b) as i64)),
        "<<" | ">>" if b >= 64 => return Err("a constant cannot be shifted by 64 bits or more"),
        "<<" => return Ok(Number::typed(a << b, left_signed)),
        ">>" => return Ok(if left_signed { Signed(a as i64 >> b) } else { Unsigned(a >> b) }),
        "&&" => return Ok(Signed((a != 0 && b != 0).into())),
        "||" => return Ok(Signed((a != 0 || b != 0).into())),
        _ if signed => return compare(operator, a as i64, b as i64).ok_or("unknown operator"),
        _ => return compare(operator, a, b).ok_or("unknown operator"),
    };
    Ok(Number::typed(bits, signed))
}
