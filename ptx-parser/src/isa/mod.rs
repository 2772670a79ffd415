//! The instruction set. One table drives parsing, type checking and printing.
//!
//! # Reading an entry
//!
//! The table is in `table/`, with one file for each [`Family`]. An entry is one line of
//! documentation, an [`Opcode`], and one or more *syntax lines* like those of the PTX manual:
//!
//! ```text
//! /// Multiplies.
//! Mul "mul.wide.u16|s16|u32|s32 d:wide, a, b"
//!     "mul{.$rnd}{.ftz}{.sat}.f32 d, a, b"
//! ```
//!
//! The first line accepts `mul.wide.s32 %rd1, %r1, 4`: `.wide` is required, one of four types
//! follows, and the destination is twice as wide as that type. The second accepts `mul.f32` and
//! `mul.rz.sat.f32`, with three `.f32` operands.
//!
//! A syntax line is a name and its suffixes, one space, and operands with `, ` between them. A name
//! that has dots of its own stands in angle brackets: `<cp.async>`.
//!
//! # Suffixes
//!
//! | Notation | Accepts |
//! |---|---|
//! | `.rn` | This [`Word`]: a [`Modifier`], a [`Type`](crate::Type) or a [`Shape`] |
//! | `.lo\|hi` | One of these words |
//! | `.$rnd` | One word of a class in [`CLASSES`]. A class may be one of several choices. |
//! | `{.ftz}` | The word, or nothing |
//! | `{.relaxed.cta}` | Both words, or neither |
//! | `.m64n8-256k16` | A shape for each `n` from 8 to 256, in steps of 8 |
//! | `.m64n32-256/16k32` | The same in steps of 16 |
//!
//! PTX text may have its modifiers in any order. Types, state spaces and the layouts `.row` and
//! `.col` must each keep their order in the line.
//!
//! # Operands
//!
//! An operand has a name, and marks around it. The name and the mark before it give its kind:
//!
//! | Notation | Accepts |
//! |---|---|
//! | `d`, `p` | A destination |
//! | `&d` | A destination that is also read |
//! | `_` | Only the sink, `_` |
//! | `a`, or any other name | A source: a register or a constant |
//! | `#a` | An integer constant |
//! | `[a]` | An address |
//! | `@a` | A label |
//! | `(a)` | A call's list of results or arguments |
//! | `$scales` | The operands that a class in [`CLASSES`] stands for |
//!
//! A destination or source has the mnemonic's first type, and is a vector under `.v2`, `.v4` or
//! `.v8`. Further marks change that. Those after the name go in the order of this table:
//!
//! | Notation | The operand |
//! |---|---|
//! | `{a}` | May also be a vector whose elements add up to the type's width |
//! | `-a` | May have a minus sign |
//! | `a:2` | Has the mnemonic's second type |
//! | `a:wide` | Is a scalar of twice the first type's width |
//! | `a:u32` | Is a scalar of this type |
//! | `a.part`, `d.merge`, `a.halves`, `a.bytes` | Takes a video selector: see [`Parts`] |
//! | `a*` | Is a vector whose length follows from the shape or the geometry, in `length.rs` |
//! | `a*1` | Is a scalar even under `.v4` |
//! | `a+` | May be in a register that is wider than its type |
//! | `#a(1 2)`, `#a(8..64/8)` | Must have one of these [`Values`] |
//! | `a:u32(0..15)` | Must have one of these values if it is a constant |
//! | `d\|p` | May have a second, predicate destination, and is then an `Operand::Pair` |
//! | `a?` | May be left out |
//! | `a?$hint` | Is present exactly when that optional suffix is |
//!
//! Two notations join operands by something other than a comma. Each operand keeps its own slot:
//!
//! | Notation | The operands |
//! |---|---|
//! | `d, \|p` | Have a bar between them, as a vector `d` and a predicate do in `tex` |
//! | `[a, b, c]` | Share one pair of brackets. All but the last are addresses. |
//!
//! # From a line to an instruction
//!
//! A line expands into one [`Form`] for each choice of its optional operands and groups. A form has
//! a [`Suffix`] for each word and a [`Slot`] for each operand. [`lookup`] finds the forms that
//! match a mnemonic, and the parser takes the first of them that the operands fit. An operand whose
//! name is a [`Role`] can then be found by that name.
//!
//! # Adding an instruction
//!
//! 1. Add an entry to its family's file in `table/`, or a syntax line to an existing entry.
//! 2. Declare any word that no line has yet in `modifier.rs`, and any role in `slot.rs`.
//! 3. Give the `.version` and `.target` that it needs in `requirement.rs`.
//! 4. If it has rules that a line cannot state, put those about suffixes in `conflict.rs`, and
//!    those about operands in `../parse/restriction.rs`.
//! 5. If `left_out.rs` lists it among the valid PTX that has no line, take it out.
//!
//! The instruction then parses, is type-checked and prints. The tests in `forms::` generate
//! examples from every line, and compare the parser's verdict on them with that of `ptxas`.
//! `CONTRIBUTING.md` has the further steps that make it run.

mod conflict;
mod examples;
mod form;
mod left_out;
mod length;
mod modifier;
mod requirement;
mod slot;
mod table;
mod word;

use std::sync::{LazyLock, OnceLock};

pub(crate) use conflict::is_impossible_conversion;
pub use examples::declarations;
pub use form::{Form, Suffix};
pub use left_out::{LEFT_OUT, LeftOut, SEVERAL_GPUS};
pub use modifier::Modifier;
pub use requirement::Level;
use rustc_hash::FxHashMap;
pub use slot::{Length, Parts, Punctuation, Role, Slot, SlotKind, SlotType, Values};
pub use table::{CLASSES, Family, Opcode};
pub use word::{Shape, Word};

use crate::Mnemonic;

/// Each opcode's forms. They are expanded on first use, since most modules use few opcodes.
static FORMS: [OnceLock<Vec<Form>>; Opcode::ALL.len()] =
    [const { OnceLock::new() }; Opcode::ALL.len()];

/// The opcodes by the first word of their names, such as `cp` for `cp.async`.
static OPCODES: LazyLock<FxHashMap<&str, Vec<Opcode>>> = LazyLock::new(|| {
    let mut index: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for &opcode in Opcode::ALL {
        for line in opcode.syntax() {
            let first = line.trim_start_matches('<').split(['.', '{', ' ']).next().unwrap_or(line);
            let opcodes = index.entry(first).or_default();
            opcodes.extend((opcodes.last() != Some(&opcode)).then_some(opcode));
        }
    }
    index
});

impl Opcode {
    /// Returns the forms of all the opcode's syntax lines, in the order of the table.
    pub fn forms(self) -> &'static [Form] {
        FORMS[self as usize]
            .get_or_init(|| self.syntax().iter().flat_map(|line| Form::of(self, line)).collect())
    }
}

/// Returns every form of every instruction.
pub fn forms() -> impl Iterator<Item = &'static Form> {
    Opcode::ALL.iter().flat_map(|opcode| opcode.forms())
}

/// Matches text such as `min.ftz.f32` against the table, and returns one mnemonic for each form
/// that accepts it. Those forms differ in their operands.
pub fn lookup(text: &str) -> Vec<Mnemonic> {
    let opcodes = text.split('.').next().and_then(|first| OPCODES.get(first));
    // Consecutive forms mostly share their name, so the text is split once for each name.
    let mut name = "";
    let mut words = None;
    let read = |form: &'static Form| {
        if name != form.name {
            name = form.name;
            words = words_after(text, name);
        }
        form.read(words.as_ref()?)
    };
    opcodes.into_iter().flatten().flat_map(|opcode| opcode.forms()).filter_map(read).collect()
}

/// Returns the suffixes of `text`, if it starts with `name` and all of them are known words.
fn words_after(text: &str, name: &str) -> Option<Vec<Word>> {
    let mut parts = text.strip_prefix(name)?.split('.');
    parts.next().filter(|rest_of_name| rest_of_name.is_empty())?;
    parts.map(Word::from_name).collect()
}
