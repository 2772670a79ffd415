//! The instruction set: one table drives parsing, type checking and printing.
//!
//! A syntax line is a name, its suffixes, and its operands. A name with dots is written `<cp.async>`.
//!
//! | Suffix | Meaning |
//! |---|---|
//! | `.rn`, `.lo\|hi` | This word, or one of these |
//! | `.$rnd` | One word of a class |
//! | `.m64n8-256k16`, `.m64n32-256/16k32` | A shape for each `n` in steps of 8, or of 16 |
//! | `{.ftz}`, `{.relaxed.cta}` | Optional; both or neither |
//!
//! | Operand | Meaning |
//! |---|---|
//! | `d`, `p` | A destination. Any other name is a source. Under `.v2`, `.v4` or `.v8` it is a vector. |
//! | `&d`, `_` | A destination that is also read; one that must be the sink |
//! | `a`, `a:2`, `a:wide`, `a:u32` | Of the first type, the second, twice the first, or a fixed one |
//! | `a+` | Its register may be wider than its type |
//! | `a*`, `a*1` | A vector whose length follows from the shape or the geometry; a scalar even under `.v4` |
//! | `{a}` | May also be a vector whose elements add up to the type |
//! | `d\|p` | May have a second, predicate destination, and is then an `Operand::Pair` |
//! | `\|p` | An operand of its own, which follows a bar instead of a comma |
//! | `-a`, `a.part`, `d.merge`, `a.halves`, `a.bytes` | May be negated; its video selector: see [`Parts`] |
//! | `#a`, `#a(1 2)`, `#a(8..64/8)` | An integer constant, and the values that it can have |
//! | `a:u32(0..15)` | A source, and the values that it can have if it is a constant |
//! | `[a]`, `@a`, `(a)` | An address, a label, a call's list |
//! | `[a, b, c]` | Operands of their own within one pair of brackets. All but the last are addresses. |
//! | `a?`, `a?$hint` | Optional; present exactly when that optional suffix is |
//!
//! A line gives one [`Form`] for each choice of its optional operands, and a [`Role`] finds an operand by
//! its name. Modifiers may be written in any order; types, state spaces and layouts must keep theirs.
//! `conflict.rs` rules out some combinations, and `requirement.rs` says which `.version` and `.target` each needs.
//! `left_out.rs` names the valid PTX that has no line.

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

/// Built for each opcode when it is first needed: most modules use few.
static FORMS: [OnceLock<Vec<Form>>; Opcode::ALL.len()] =
    [const { OnceLock::new() }; Opcode::ALL.len()];

/// By the first word of their names.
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
    pub fn forms(self) -> &'static [Form] {
        FORMS[self as usize]
            .get_or_init(|| self.syntax().iter().flat_map(|line| Form::of(self, line)).collect())
    }
}

/// Every form of every instruction.
pub fn forms() -> impl Iterator<Item = &'static Form> {
    Opcode::ALL.iter().flat_map(|opcode| opcode.forms())
}

/// The readings of text such as `min.ftz.f32`. They differ in their operands.
pub fn lookup(text: &str) -> Vec<Mnemonic> {
    let opcodes = text.split('.').next().and_then(|first| OPCODES.get(first));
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

fn words_after(text: &str, name: &str) -> Option<Vec<Word>> {
    let mut parts = text.strip_prefix(name)?.split('.');
    parts.next().filter(|rest_of_name| rest_of_name.is_empty())?;
    parts.map(Word::from_name).collect()
}
