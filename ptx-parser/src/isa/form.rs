//! Turns a syntax line of the table into forms, and matches mnemonics against them.

use nom::branch::alt;
use nom::bytes::complete::is_not;
use nom::character::complete::char;
use nom::multi::{many0, many1};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};
use smallvec::SmallVec;

use super::slot::Presence;
use super::{Opcode, Slot, Word};
use crate::Mnemonic;

/// One variant of an instruction, with a fixed list of suffixes and of operands.
#[derive(Clone)]
pub struct Form {
    pub opcode: Opcode,
    /// The syntax line that gave this form, and possibly others.
    pub syntax: &'static str,
    /// The text before the suffixes, such as `ld` or `cp.async`.
    pub name: &'static str,
    pub suffixes: Vec<Suffix>,
    pub slots: Vec<Slot>,
}

impl std::fmt::Debug for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.syntax)
    }
}

/// A position for one word after the name. Its choices are all modifiers, all types or all shapes.
#[derive(Clone, Debug)]
pub struct Suffix {
    pub choices: Vec<Word>,
    pub optional: bool,
}

impl Form {
    /// Expands a syntax line into its forms.
    ///
    /// Panics on a malformed line. The tests expand every line, so they find one.
    pub(super) fn of(opcode: Opcode, syntax: &'static str) -> Vec<Self> {
        let (head, operands) = syntax.split_once(' ').unwrap_or((syntax, ""));
        let choices = || preceded(char('.'), is_not(".{}")).map(Word::choices);
        let optional = delimited(char('{'), many1(choices()), char('}')).map(|group| (group, true));
        let group = alt((choices().map(|choices| (vec![choices], false)), optional));
        let name = alt((delimited(char('<'), is_not(">"), char('>')), is_not(".{")));
        let parsed: IResult<_, _> = (name, many0(group)).parse(head);
        let Ok(("", (name, groups))) = parsed else { panic!("malformed syntax line: {syntax}") };
        let mut forms =
            vec![Self { opcode, syntax, name, suffixes: Vec::new(), slots: Vec::new() }];
        // `{.a}` is one optional suffix. `{.a.b}` doubles the forms: those without the group come
        // first, and then those that require all of it.
        for (group, optional) in groups {
            let without = if group.len() > 1 { forms.clone() } else { Vec::new() };
            let optional = optional && group.len() == 1;
            for form in &mut forms {
                form.suffixes
                    .extend(group.iter().cloned().map(|choices| Suffix { choices, optional }));
            }
            forms.splice(..0, without);
        }
        // An optional operand doubles the forms likewise. If it is tied to a suffix, the forms
        // without it lose that suffix, and the forms with it require the suffix.
        for (slot, presence) in Slot::list(operands) {
            let mut without = if presence == Presence::Always { Vec::new() } else { forms.clone() };
            forms.iter_mut().for_each(|form| form.slots.push(slot));
            if let Presence::With(words) = presence {
                without
                    .iter_mut()
                    .for_each(|form| form.suffixes.retain(|suffix| suffix.choices != words));
                let suffixes = forms.iter_mut().flat_map(|form| &mut form.suffixes);
                suffixes
                    .filter(|suffix| suffix.choices == words)
                    .for_each(|suffix| suffix.optional = false);
            }
            forms.splice(..0, without);
        }
        forms
    }

    /// Matches the words after the name against the suffixes. Returns `None` if a required suffix
    /// gets no word, or if a word is left over.
    pub fn read(&'static self, words: &[Word]) -> Option<Mnemonic> {
        let mut unmatched: SmallVec<[Word; 12]> = words.into();
        let mut mnemonic = Mnemonic {
            form: self,
            modifiers: SmallVec::new(),
            types: SmallVec::new(),
            shape: None,
        };
        for suffix in &self.suffixes {
            let found = match suffix.choices[0].ordered_kind() {
                None => unmatched.iter().position(|word| suffix.choices.contains(word)),
                // Only the earliest word of an ordered kind can fill the suffix.
                kind => {
                    let next = unmatched.iter().position(|word| word.ordered_kind() == kind);
                    next.filter(|&at| suffix.choices.contains(&unmatched[at]))
                }
            };
            match found.map(|at| unmatched.remove(at)) {
                Some(Word::Modifier(modifier)) => mnemonic.modifiers.push(modifier),
                Some(Word::Type(ty)) => mnemonic.types.push(ty),
                Some(Word::Shape(shape)) => mnemonic.shape = Some(shape),
                None if suffix.optional => {}
                None => return None,
            }
        }
        unmatched.is_empty().then_some(mnemonic)
    }
}
