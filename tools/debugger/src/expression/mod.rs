//! Parses, evaluates and prints C expressions over a thread's registers, variables and memory.

mod arithmetic;
mod evaluate;
mod format;
mod lookup;
mod parse;

use ptxrun_machine::program::Register;
use ptxrun_observe::dwarf::{Encoding, Scalar, Type};
use serde::{Deserialize, Serialize};

pub use self::format::{Format, fold, show_address, show_mbarrier, show_scalar};
pub use self::lookup::{Level, Scope, levels};
use self::parse::Node;
use crate::Answer;

/// A parsed expression. It is serialised as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    text: String,
    root: Node,
}

impl Expression {
    pub fn parse(text: &str) -> Answer<Self> {
        Ok(Self { root: parse::parse(text.trim())?, text: text.trim().into() })
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Answer<Self> {
        Self::parse(&text)
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.text
    }
}

impl std::fmt::Display for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// A typed value, which is read from its place only when needed, so that it can be assigned too.
#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Type,
    pub place: Place,
}

/// Where a value is.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// A computed value, which has no place of its own.
    Bits(u64),
    Register(Register),
    /// Memory at a generic address.
    Memory(u64),
    BitField {
        address: u64,
        lowest: u32,
        width: u32,
    },
}

const BOOL: Scalar = Scalar { encoding: Encoding::Boolean, bytes: 1 };
pub const INT: Scalar = Scalar { encoding: Encoding::Signed, bytes: 4 };
const UNSIGNED: Scalar = Scalar { encoding: Encoding::Unsigned, bytes: 4 };
const LONG: Scalar = Scalar { encoding: Encoding::Signed, bytes: 8 };
const ADDRESS: Scalar = Scalar { encoding: Encoding::Unsigned, bytes: 8 };

impl Value {
    fn computed(scalar: Scalar, bits: u64) -> Self {
        Self { ty: Type::Scalar(scalar), place: Place::Bits(bits) }
    }

    /// Returns how the value's bits are read, unless it is an aggregate.
    pub fn scalar(&self) -> Option<Scalar> {
        match self.ty {
            Type::Scalar(scalar) | Type::Enumeration(scalar, _) => Some(scalar),
            Type::Pointer(_) | Type::Reference(_) => Some(ADDRESS),
            Type::Void | Type::Array(..) | Type::Struct(_) => None,
        }
    }
}
