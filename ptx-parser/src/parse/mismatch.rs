//! The ways in which an operand can fail to fit its slot.

use crate::isa::Values;
use crate::{Selector, Type};

/// An operand that does not fit a form.
#[derive(Debug)]
pub struct Mismatch {
    /// The index of the operand.
    pub position: usize,
    pub error: OperandError,
}

/// Why an operand does not fit its slot.
#[derive(Debug, thiserror::Error)]
pub enum OperandError {
    #[error("this form has no result: write `_`")]
    ExpectedSink,
    #[error("expected an address in square brackets")]
    ExpectedAddress,
    #[error("expected an integer constant")]
    ExpectedConstant,
    #[error("expected a label")]
    ExpectedLabel,
    #[error("expected a list in parentheses")]
    ExpectedList,
    #[error("expected a vector in braces")]
    ExpectedBraces,
    #[error("expected a register with a selector such as `.b0`")]
    ExpectedSelector,
    #[error("expected one `.{ty}` value, found a vector of {found}")]
    ExpectedScalar { ty: Type, found: usize },
    #[error("expected a vector of {expected} elements, found {found}")]
    VectorLength { expected: usize, found: usize },
    #[error("vectors cannot be nested")]
    NestedVector,
    /// `found` describes the operand, as in "an integer constant".
    #[error("expected a `.{ty}` operand, found {found}")]
    WrongType { ty: Type, found: String },
    #[error("expected {values}, found {value}")]
    OutOfRange { values: Values, value: i64 },
    #[error("a destination must be a register")]
    NotWritable,
    #[error("an address needs an integer register, not `.{0}`")]
    AddressType(Type),
    #[error("an index is an integer constant, or an integer register plus any constant")]
    InvalidIndex,
    #[error("this operand cannot be negated")]
    NotNegatable,
    #[error("this operand cannot have the selector `.{0}`")]
    InvalidSelector(Selector),
    #[error("a call needs a device function, or a register and a prototype")]
    NotCallable,
    #[error("a call passes only registers, constants and `.param` variables")]
    NotPassable,
    #[error("`{0}` is not initialised with functions")]
    NotAFunctionTable(String),
    /// `noun` is "results" or "arguments".
    #[error("the number of {noun} of `{callee}` is {expected}, not {found}")]
    CallArity { noun: &'static str, callee: String, expected: usize, found: usize },
    /// The operand breaks a rule of this one instruction, from `restriction.rs`.
    #[error("{0}")]
    Restricted(&'static str),
}

impl OperandError {
    /// Attributes the error to the operand with this index.
    pub fn at(self, position: usize) -> Mismatch {
        Mismatch { position, error: self }
    }
}
