//! The operands of a syntax line.

use super::word::{Word, class};
use crate::{Mnemonic, Type};

crate::keywords::keywords! {
    /// The names in the table by which a decoder can look for an operand.
    Role {
        D "d" P "p" A "a" B "b" C "c" Address "address" Policy "policy"
        Stride "stride" Metadata "metadata" Selector "selector"
        DescriptorA "descriptor_a" DescriptorB "descriptor_b" ScaleD "scale_d" ScaleA "scale_a" ScaleB "scale_b"
        TransposeA "transpose_a" TransposeB "transpose_b"
        To "to" From "from" Size "size" SourceSize "source_size" Ignore "ignore" Barrier "barrier" Mask "mask"
        Map "map" Dimension "dimension" Value "value" Count "count" Bytes "bytes" State "state" Parity "parity"
        Left "left" Right "right" ByteMask "byte_mask" Time "time" Rank "rank" Alignment "alignment"
        Handle "handle" Sampler "sampler" Coordinates "coordinates" Offsets "offsets" Depth "depth"
        Lod "lod" Dx "dx" Dy "dy"
    }
}

/// A place for one operand.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub kind: SlotKind,
    pub role: Option<Role>,
    pub ty: SlotType,
    pub length: Length,
    pub punctuation: Punctuation,
    pub parts: Option<Parts>,
    /// For a constant, or a source that is one, that cannot be any integer.
    pub values: Option<Values>,
    pub is_also_read: bool,
    pub may_be_wider: bool,
    pub may_be_packed: bool,
    pub may_be_paired: bool,
    pub may_be_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    Destination,
    Sink,
    Source,
    Constant,
    Address,
    Label,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotType {
    /// An index into [`Mnemonic::types`].
    Nth(usize),
    Wide,
    Fixed(Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    One,
    /// As `.v2`, `.v4` or `.v8` says.
    Lanes,
    /// From the shape or the geometry.
    Derived,
}

/// How an operand is joined to its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Punctuation {
    Comma,
    Bar,
    /// The first, a middle and the last of several in one pair of square brackets.
    Open,
    Inside,
    Close,
}

impl Punctuation {
    pub const fn around(self, is_first: bool) -> (&'static str, &'static str) {
        match self {
            Self::Comma if is_first => (" ", ""),
            Self::Open if is_first => (" [", ""),
            Self::Comma | Self::Inside => (", ", ""),
            Self::Bar => ("|", ""),
            Self::Open => (", [", ""),
            Self::Close => (", ", "]"),
        }
    }
}

/// The selectors that an operand of a video instruction can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    /// `.part`: one byte or half, or no selector for the whole word.
    One,
    /// `.merge`: one byte or half, which must be named.
    Merge,
    /// `.halves` or `.bytes`: parts of so many bits, one for each lane of a source and a mask for a destination.
    Each(u8),
}

/// Numbers with spaces between them, or a range, whose end may be open.
#[derive(Clone, Copy, Debug)]
pub struct Values(&'static str);

impl Values {
    /// The first and last value and the step of each range.
    fn ranges(self) -> impl Iterator<Item = [i64; 3]> {
        self.0.split(' ').map(|item| {
            let (range, step) = item.split_once('/').unwrap_or((item, "1"));
            let (first, last) = range.split_once("..").unwrap_or((range, range));
            [first, last, step].map(|number| {
                if number.is_empty() { i64::MAX } else { number.parse().expect("a number") }
            })
        })
    }

    pub fn iter(self) -> impl Iterator<Item = i64> {
        self.ranges().flat_map(|[first, last, step]| (first..=last).step_by(step as usize))
    }

    pub fn contains(self, value: i64) -> bool {
        self.ranges().any(|[first, last, step]| {
            (first..=last).contains(&value) && (value - first) % step == 0
        })
    }
}

impl std::fmt::Display for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (list, step) = self.0.split_once('/').unwrap_or((self.0, ""));
        match list.strip_suffix("..") {
            Some(first) => write!(f, "at least {first}")?,
            None => f.write_str(&list.replace(' ', " or ").replace("..", " to "))?,
        }
        if step.is_empty() { Ok(()) } else { write!(f, " in steps of {step}") }
    }
}

#[derive(PartialEq)]
pub(super) enum Presence {
    Always,
    Optional,
    /// Exactly when the suffix with these choices is.
    With(Vec<Word>),
}

impl Slot {
    pub(super) fn list(text: &'static str) -> Vec<(Self, Presence)> {
        let mut in_brackets = false;
        let texts =
            text.split_terminator(", ").flat_map(|text| class(text).unwrap_or(text).split(", "));
        let slot = |text: &'static str| {
            let (text, punctuation) = match (text.starts_with('['), text.ends_with(']')) {
                (true, false) => (text, Punctuation::Open),
                (false, true) => (text.trim_end_matches(']'), Punctuation::Close),
                _ if in_brackets => (text, Punctuation::Inside),
                _ => text
                    .strip_prefix('|')
                    .map_or((text, Punctuation::Comma), |rest| (rest, Punctuation::Bar)),
            };
            in_brackets = matches!(punctuation, Punctuation::Open | Punctuation::Inside);
            let (text, presence) = match text.split_once('?') {
                None => (text, Presence::Always),
                Some((text, "")) => (text, Presence::Optional),
                Some((text, suffix)) => (text, Presence::With(Word::choices(suffix))),
            };
            (Self::new(text, punctuation), presence)
        };
        texts.map(slot).collect()
    }

    fn new(text: &'static str, punctuation: Punctuation) -> Self {
        let cut = |text: &'static str, mark| {
            text.split_once(mark).map_or((text, None), |(a, b)| (a, Some(b)))
        };
        let (text, pair) = cut(text, '|');
        let (text, values) = if text.starts_with('(') { (text, None) } else { cut(text, '(') };
        let (bare, length) = cut(text.trim_matches(['{', '}', '+', '&', '-']), '*');
        let (bare, parts) = cut(bare, '.');
        let (name, ty) = cut(bare, ':');
        let kind = match name.as_bytes() {
            b"d" | b"p" => SlotKind::Destination,
            b"_" => SlotKind::Sink,
            [b'#', ..] => SlotKind::Constant,
            [b'[', ..] => SlotKind::Address,
            [b'@', ..] => SlotKind::Label,
            [b'(', ..] => SlotKind::List,
            _ if punctuation == Punctuation::Inside => SlotKind::Address,
            _ => SlotKind::Source,
        };
        let ty = match (ty.unwrap_or("1"), ty.unwrap_or("1").parse::<usize>()) {
            (_, Ok(position)) => SlotType::Nth(position - 1),
            ("wide", _) => SlotType::Wide,
            (ty, _) => SlotType::Fixed(
                Type::from_name(ty).unwrap_or_else(|| panic!("undeclared type: {ty}")),
            ),
        };
        let parts = parts.map(|parts| match parts {
            "part" => Parts::One,
            "merge" => Parts::Merge,
            "halves" => Parts::Each(16),
            "bytes" => Parts::Each(8),
            _ => panic!("undeclared selector: {parts}"),
        });
        Self {
            kind,
            role: Role::from_name(name.trim_matches(['#', '[', ']'])),
            ty,
            length: match (length, ty) {
                (Some(""), _) => Length::Derived,
                (None, SlotType::Nth(_)) => Length::Lanes,
                _ => Length::One,
            },
            punctuation,
            parts,
            values: values.map(|values| Values(values.trim_end_matches(')'))),
            is_also_read: text.starts_with('&'),
            may_be_wider: text.ends_with('+'),
            may_be_packed: text.starts_with('{'),
            may_be_paired: pair.is_some(),
            may_be_negated: text.starts_with('-'),
        }
    }

    /// Whether its register may be wider than its type, which no conversion with `.bf16` allows.
    pub fn takes_wider(&self, mnemonic: &Mnemonic) -> bool {
        self.may_be_wider && !mnemonic.types.contains(&Type::Bf16)
    }

    /// The type of a destination or source, and how many elements of it there are.
    pub fn value_type(&self, mnemonic: &Mnemonic) -> (Type, usize) {
        let ty = match self.ty {
            SlotType::Nth(position) => mnemonic.types[position],
            SlotType::Fixed(ty) => ty,
            SlotType::Wide => match mnemonic.types[0] {
                Type::U16 => Type::U32,
                Type::S16 => Type::S32,
                Type::U32 => Type::U64,
                _ => Type::S64,
            },
        };
        match (self.length, mnemonic.shape) {
            (Length::One, _) => (ty, 1),
            (Length::Lanes, _) => (ty, mnemonic.lanes()),
            (Length::Derived, Some(shape)) => super::length::fragment(mnemonic, shape, self.role),
            (Length::Derived, None) => (ty, super::length::coordinates(mnemonic, self.role)),
        }
    }
}
