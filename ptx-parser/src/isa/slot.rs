//! The operands of a syntax line. The [parent module](super) explains their notation.

use super::word::{Word, class};
use crate::{Mnemonic, Type};

crate::keywords::keywords! {
    /// The name of an operand in a syntax line, by which a decoder finds it in any of the
    /// instruction's forms. An operand whose name is not listed here has no role.
    Role {
        D "d" P "p" A "a" B "b" C "c" Address "address" Policy "policy"
        Stride "stride" Metadata "metadata" Selector "selector"
        DescriptorA "descriptor_a" DescriptorB "descriptor_b" ScaleD "scale_d"
        ScaleA "scale_a" ScaleB "scale_b"
        TransposeA "transpose_a" TransposeB "transpose_b"
        To "to" From "from" Size "size" SourceSize "source_size"
        Ignore "ignore" Barrier "barrier" Mask "mask"
        Map "map" Dimension "dimension" Value "value" Count "count"
        Bytes "bytes" State "state" Parity "parity"
        Left "left" Right "right" ByteMask "byte_mask" Time "time" Rank "rank" Alignment "alignment"
        Handle "handle" Sampler "sampler" Coordinates "coordinates" Offsets "offsets" Depth "depth"
        Lod "lod" Dx "dx" Dy "dy"
    }
}

/// What a form accepts as one of its operands.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub kind: SlotKind,
    pub role: Option<Role>,
    pub ty: SlotType,
    pub length: Length,
    pub punctuation: Punctuation,
    /// The selectors that the operand of a video instruction can have.
    pub parts: Option<Parts>,
    /// The values that the operand may have if it is a constant. `None` allows any.
    pub values: Option<Values>,
    /// Whether the instruction reads this destination too: `&d`.
    pub is_also_read: bool,
    /// Whether the register may be wider than the type: `a+`. See [`Self::takes_wider`].
    pub may_be_wider: bool,
    /// Whether it may be a vector whose elements add up to the type's width: `{a}`.
    pub may_be_packed: bool,
    /// Whether a predicate destination may follow it: `d|p`.
    pub may_be_paired: bool,
    /// Whether it may have a minus sign: `-a`.
    pub may_be_negated: bool,
}

/// The kind of operand that a slot takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    Destination,
    /// A destination that must be written as `_`.
    Sink,
    Source,
    /// An integer constant.
    Constant,
    Address,
    Label,
    /// A call's results or arguments, in parentheses.
    List,
}

/// How the type of an operand follows from the mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotType {
    /// The type at this index of [`Mnemonic::types`].
    Nth(usize),
    /// The integer type that is twice as wide as the mnemonic's first.
    Wide,
    Fixed(Type),
}

/// How the number of an operand's elements follows from the mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// The operand is always a scalar.
    One,
    /// `.v2`, `.v4` or `.v8` gives the length. Without them the operand is a scalar.
    Lanes,
    /// A matrix's shape, or a texture's or a tensor's geometry, gives the length.
    Derived,
}

/// How an operand is joined to its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Punctuation {
    Comma,
    /// The operand follows a `|`.
    Bar,
    /// The operand is the first of several in one pair of square brackets.
    Open,
    /// The operand is in the middle of such brackets.
    Inside,
    /// The operand is the last in such brackets.
    Close,
}

impl Punctuation {
    /// Returns the text before and after an operand. `is_first` says that it follows the mnemonic.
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
    /// `.halves` or `.bytes`: parts of this many bits. A source names one for each SIMD lane, and a
    /// destination names those that are written.
    Each(u8),
}

/// A set of integers as the table writes it: numbers such as `1 2 4`, or a range such as `8..64/8`.
/// A range includes its end, may leave it open, and may have a step.
#[derive(Clone, Copy, Debug)]
pub struct Values(&'static str);

impl Values {
    /// Returns the first value, the last value and the step of each range. A single number is a
    /// range of one value.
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

/// Whether an operand of a syntax line may be left out.
#[derive(PartialEq)]
pub(super) enum Presence {
    Always,
    Optional,
    /// The operand is present exactly when the suffix with these choices is.
    With(Vec<Word>),
}

impl Slot {
    /// Parses the operands of a syntax line, after replacing each `$class` by its operands.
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

    /// Parses one operand, from which `list` has removed the `?` and the punctuation.
    fn new(text: &'static str, punctuation: Punctuation) -> Self {
        let split = |text: &'static str, mark| {
            text.split_once(mark).map_or((text, None), |(a, b)| (a, Some(b)))
        };
        let (text, pair) = split(text, '|');
        let (text, values) = if text.starts_with('(') { (text, None) } else { split(text, '(') };
        let (bare, length) = split(text.trim_matches(['{', '}', '+', '&', '-']), '*');
        let (bare, parts) = split(bare, '.');
        let (name, ty) = split(bare, ':');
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

    /// Returns whether the operand's register may be wider than its type. No conversion with
    /// `.bf16` allows that, whatever the slot says.
    pub fn takes_wider(&self, mnemonic: &Mnemonic) -> bool {
        self.may_be_wider && !mnemonic.types.contains(&Type::Bf16)
    }

    /// Returns the element type of a destination or source, and its number of elements.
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
