//! One syntax line of the table, in structured form.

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

#[derive(Clone)]
pub struct Form {
    pub opcode: Opcode,
    pub syntax: &'static str,
    pub name: &'static str,
    pub suffixes: Vec<Suffix>,
    pub slots: Vec<Slot>,
}

impl std::fmt::Debug for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.syntax)
    }
}

/// A place for one word after the name. Its choices are all of one kind.
#[derive(Clone, Debug)]
pub struct Suffix {
    pub choices: Vec<Word>,
    pub optional: bool,
}

impl Form {
    /// Panics on a malformed line, which the tests of the table would show.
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
        for (group, optional) in groups {
            let without = if group.len() > 1 { forms.clone() } else { Vec::new() };
            let optional = optional && group.len() == 1;
            for form in &mut forms {
                form.suffixes
                    .extend(group.iter().cloned().map(|choices| Suffix { choices, optional }));
            }
            forms.splice(..0, without);
        }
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

    /// Gives each of `words` a suffix, if they fill all that are required.
    pub fn read(&'static self, words: &[Word]) -> Option<Mnemonic> {
        let mut left: SmallVec<[Word; 12]> = words.into();
        let mut mnemonic = Mnemonic {
            form: self,
            modifiers: SmallVec::new(),
            types: SmallVec::new(),
            shape: None,
        };
        for suffix in &self.suffixes {
            let found = match suffix.choices[0].ordered_kind() {
                None => left.iter().position(|word| suffix.choices.contains(word)),
                ordered_kind => {
                    let next = left.iter().position(|word| word.ordered_kind() == ordered_kind);
                    next.filter(|&at| suffix.choices.contains(&left[at]))
                }
            };
            match found.map(|at| left.remove(at)) {
                Some(Word::Modifier(modifier)) => mnemonic.modifiers.push(modifier),
                Some(Word::Type(ty)) => mnemonic.types.push(ty),
                Some(Word::Shape(shape)) => mnemonic.shape = Some(shape),
                None if suffix.optional => {}
                None => return None,
            }
        }
        left.is_empty().then_some(mnemonic)
    }
}
