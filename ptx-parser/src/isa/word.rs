//! The words that stand between the dots of a mnemonic.

use std::fmt;

use super::{CLASSES, Modifier};
use crate::Type;

/// One suffix of a mnemonic, without its dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Modifier(Modifier),
    Type(Type),
    Shape(Shape),
}

/// The shape of a matrix instruction, such as `.m16n8k16`. In a shape such as `.m8n8`, `k` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub m: u16,
    pub n: u16,
    pub k: u16,
}

/// A kind of word whose order in a mnemonic matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OrderedKind {
    Types,
    Spaces,
    Layouts,
}

impl Word {
    pub fn from_name(name: &str) -> Option<Self> {
        let word = Type::from_name(name)
            .map(Self::Type)
            .or_else(|| Modifier::from_name(name).map(Self::Modifier));
        word.or_else(|| Shape::from_name(name).map(Self::Shape))
    }

    /// Returns the kind of words among which this one must keep its order, if there is one.
    pub(super) fn ordered_kind(self) -> Option<OrderedKind> {
        match self {
            Self::Type(_) => Some(OrderedKind::Types),
            Self::Modifier(Modifier::Row | Modifier::Col) => Some(OrderedKind::Layouts),
            Self::Modifier(modifier) if modifier.is_state_space() => Some(OrderedKind::Spaces),
            _ => None,
        }
    }

    /// Expands a suffix of the table, such as `eq|ne|$bits`, into its words. Panics on a word that
    /// is not declared.
    pub(super) fn choices(text: &str) -> Vec<Self> {
        let mut words = Vec::new();
        for choice in text.split('|') {
            match class(choice) {
                Some(members) => words.extend(Self::choices(members)),
                None if choice.contains('-') => {
                    words.extend(Shape::range(choice).expect("a range of shapes").map(Self::Shape))
                }
                None => words.push(
                    Self::from_name(choice).unwrap_or_else(|| panic!("undeclared word: {choice}")),
                ),
            }
        }
        words
    }
}

/// Returns what `text` stands for, if it is `$` and the name of a class.
pub(super) fn class(text: &str) -> Option<&'static str> {
    let wanted = text.strip_prefix('$')?;
    CLASSES.iter().find(|(name, _)| *name == wanted).map(|(_, members)| *members)
}

impl Shape {
    fn from_name(name: &str) -> Option<Self> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
        let shape = Self { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? };
        // Only the canonical spelling counts, so `m08n8` and `m8n8k0` are no shapes.
        (shape.to_string() == name).then_some(shape)
    }

    /// Expands `m64n8-256k16` or `m64n32-256/16k32` into one shape for each `n`.
    fn range(text: &str) -> Option<impl Iterator<Item = Self>> {
        let numbers =
            text.split(['m', 'n', '-', '/', 'k']).skip(1).map(|number| number.parse().ok());
        let (m, first, last, step, k) = match numbers.collect::<Option<Vec<u16>>>()?[..] {
            [m, first, last, k] => (m, first, last, 8, k),
            [m, first, last, step, k] => (m, first, last, step, k),
            _ => return None,
        };
        Some((first..=last).step_by(step.into()).map(move |n| Self { m, n, k }))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "m{}n{}", self.m, self.n)?;
        if self.k > 0 { write!(f, "k{}", self.k) } else { Ok(()) }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Modifier(modifier) => modifier.fmt(f),
            Self::Type(ty) => ty.fmt(f),
            Self::Shape(shape) => shape.fmt(f),
        }
    }
}
