//! C's conversions and operators on scalars.

use std::cmp::Ordering;

use half::{bf16, f16};
use ptxrun_observe::dwarf::{Encoding, Scalar};

use super::{BOOL, INT, Value};
use crate::Answer;

/// The value of a scalar, in a form that holds every scalar type exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn of(Scalar { encoding, bytes }: Scalar, bits: u64) -> Self {
        let unused = 64 - 8 * u32::from(bytes);
        match (encoding, bytes) {
            (Encoding::Signed, _) => Self::Integer(((bits << unused) as i64 >> unused).into()),
            (Encoding::Unsigned | Encoding::Boolean, _) => {
                Self::Integer((bits << unused >> unused).into())
            }
            (Encoding::BrainFloat, _) => Self::Float(bf16::from_bits(bits as u16).into()),
            (Encoding::Float, 2) => Self::Float(f16::from_bits(bits as u16).into()),
            (Encoding::Float, 4) => Self::Float(f32::from_bits(bits as u32).into()),
            (Encoding::Float, _) => Self::Float(f64::from_bits(bits)),
        }
    }

    pub fn is_true(self) -> bool {
        self != Self::Integer(0) && self != Self::Float(0.0)
    }

    pub fn integer(self) -> Answer<i128> {
        if let Self::Integer(value) = self {
            Ok(value)
        } else {
            Err("An integer is needed here.".into())
        }
    }

    /// Converts the number as a cast would, and returns the result's bits.
    pub fn bits(self, Scalar { encoding, bytes }: Scalar) -> u64 {
        let (integer, float) = match self {
            Self::Integer(value) => (value, value as f64),
            Self::Float(value) => (value as i128, value),
        };
        match (encoding, bytes) {
            (Encoding::Boolean, _) => self.is_true().into(),
            (Encoding::Signed | Encoding::Unsigned, _) => {
                integer as u64 & u64::MAX >> (64 - 8 * u32::from(bytes))
            }
            (Encoding::BrainFloat, _) => bf16::from_f64(float).to_bits().into(),
            (Encoding::Float, 2) => f16::from_f64(float).to_bits().into(),
            (Encoding::Float, 4) => (float as f32).to_bits().into(),
            (Encoding::Float, _) => float.to_bits(),
        }
    }

    pub fn value(self, scalar: Scalar) -> Value {
        Value::computed(scalar, self.bits(scalar))
    }
}

/// Returns the type in which C computes with these two, by the usual arithmetic conversions.
fn common(a: Scalar, b: Scalar) -> Scalar {
    let promote = |it: Scalar| match it.encoding {
        Encoding::Float | Encoding::BrainFloat => {
            Scalar { encoding: Encoding::Float, bytes: it.bytes.max(4) }
        }
        _ if it.bytes < 4 => INT,
        _ => it,
    };
    let rank =
        |it: &Scalar| (it.encoding == Encoding::Float, it.bytes, it.encoding == Encoding::Unsigned);
    std::cmp::max_by_key(promote(a), promote(b), rank)
}

pub fn unary(operator: char, (scalar, number): (Scalar, Number)) -> Answer<Value> {
    Ok(match (operator, number) {
        ('!', _) => Value::computed(BOOL, (!number.is_true()).into()),
        ('-', Number::Float(value)) => Number::Float(-value).value(scalar),
        ('-', Number::Integer(value)) => Number::Integer(-value).value(common(scalar, scalar)),
        _ => Number::Integer(!number.integer()?).value(common(scalar, scalar)),
    })
}

pub fn binary(operator: &str, left: (Scalar, Number), right: (Scalar, Number)) -> Answer<Value> {
    let is_shift = ["<<", ">>"].contains(&operator);
    let scalar = common(left.0, if is_shift { left.0 } else { right.0 });
    let [a, b] = [left.1, right.1].map(|number| Number::of(scalar, number.bits(scalar)));
    let order = a.partial_cmp(&b);
    let truth = |holds: bool| Ok(Value::computed(BOOL, holds.into()));
    let result = match (operator, a, b) {
        ("==", ..) => return truth(a == b),
        ("!=", ..) => return truth(a != b),
        ("<", ..) => return truth(order.is_some_and(Ordering::is_lt)),
        ("<=", ..) => return truth(order.is_some_and(Ordering::is_le)),
        (">", ..) => return truth(order.is_some_and(Ordering::is_gt)),
        (">=", ..) => return truth(order.is_some_and(Ordering::is_ge)),
        ("+", Number::Float(a), Number::Float(b)) => Number::Float(a + b),
        ("-", Number::Float(a), Number::Float(b)) => Number::Float(a - b),
        ("*", Number::Float(a), Number::Float(b)) => Number::Float(a * b),
        ("/", Number::Float(a), Number::Float(b)) => Number::Float(a / b),
        _ => Number::Integer(integer(
            operator,
            a.integer()?,
            if is_shift { right.1 } else { b }.integer()?,
        )?),
    };
    Ok(result.value(scalar))
}

fn integer(operator: &str, a: i128, b: i128) -> Answer<i128> {
    Ok(match operator {
        "/" | "%" if b == 0 => return Err("Division by zero.".into()),
        "<<" | ">>" if !(0..64).contains(&b) => return Err(format!("Cannot shift by {b} bits.")),
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a / b,
        "%" => a % b,
        "<<" => a << b,
        ">>" => a >> b,
        "&" => a & b,
        "|" => a | b,
        _ => a ^ b,
    })
}
