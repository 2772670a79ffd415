//! Which reading of a mnemonic an instruction's operands fit.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{Parser, Result};
use crate::isa::{Length, Punctuation};
use crate::{Error, Family, Guard, Instruction, Mnemonic, Operand, Span};

pub struct Candidate {
    pub mnemonic: Mnemonic,
    /// Why this module cannot hold it.
    pub objection: Option<String>,
}

#[derive(Default)]
pub struct Operands {
    pub values: Vec<Operand>,
    pub layout: SmallVec<[(Punctuation, Span); 8]>,
    /// An address was followed by `.unified`.
    pub is_unified: bool,
}

impl Operands {
    pub fn push(&mut self, operand: Operand, punctuation: Punctuation, span: Span) {
        self.values.push(operand);
        self.layout.push((punctuation, span));
    }
}

impl Parser<'_> {
    /// The first reading that the operands fit. The error is that of the one that they fit furthest.
    pub fn resolve_overload(
        &self,
        candidates: &[Candidate],
        guard: Option<Guard>,
        Operands { mut values, layout, .. }: Operands,
        start: usize,
    ) -> Result<Instruction> {
        let mut furthest: Option<(usize, String)> = None;
        for Candidate { mnemonic, objection } in candidates {
            let punctuation = mnemonic.form.slots.iter().map(|slot| slot.punctuation);
            if !punctuation.eq(layout.iter().map(|mark| mark.0)) {
                continue;
            }
            let mnemonic = Mnemonic {
                modifiers: SmallVec::from_slice(&mnemonic.modifiers),
                types: SmallVec::from_slice(&mnemonic.types),
                ..*mnemonic
            };
            let instruction = Instruction { guard, mnemonic, operands: values };
            let checked = self
                .module
                .check(&instruction)
                .and_then(|()| self.check_braces(&instruction, &layout));
            match (checked, objection) {
                (Ok(()), None) => return Ok(instruction),
                (Ok(()), Some(objection)) => return self.fail(start, objection),
                (Err(error), _) => {
                    furthest = furthest.filter(|earlier| earlier.0 >= error.0).or(Some(error))
                }
            }
            values = instruction.operands;
        }
        if let Some((at, message)) = furthest {
            return Err(Error { message, span: layout[at].1 });
        }
        let counts: BTreeSet<_> =
            candidates.iter().map(|candidate| candidate.mnemonic.form.slots.len()).collect();
        let name = &candidates[0].mnemonic;
        let found = values.len();
        if counts.contains(&found) {
            return self
                .fail(start, format!("the operands of `{name}` are not grouped as it needs"));
        }
        let counts = counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" or ");
        let noun = if counts == "1" { "operand" } else { "operands" };
        self.fail(start, format!("`{name}` takes {counts} {noun}, not {found}"))
    }

    /// A parsed vector of one element has lost its braces, yet they tell a texture's offset from a depth.
    fn check_braces(
        &self,
        Instruction { mnemonic, operands, .. }: &Instruction,
        layout: &[(Punctuation, Span)],
    ) -> std::result::Result<(), (usize, String)> {
        let is_texture = mnemonic.opcode().family() == Family::Texture;
        for (at, slot) in mnemonic.form.slots.iter().enumerate() {
            let needs_braces = slot.length == Length::Derived
                && !(is_texture && slot.punctuation == Punctuation::Close);
            if needs_braces
                && !self.text[layout[at].1.range()].starts_with('{')
                && !matches!(operands[at], Operand::Register(register) if self.module.lanes(register) > 1)
            {
                return Err((at, "expected a vector in braces".into()));
            }
        }
        Ok(())
    }
}
