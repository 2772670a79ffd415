//! Overload resolution: picks the form of a mnemonic that an instruction's operands fit.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::mismatch::{Mismatch, OperandError};
use super::{Parser, Result};
use crate::isa::{Length, Punctuation};
use crate::{Error, Family, Guard, Instruction, Mnemonic, Operand, Span};

/// One form that matches the text of a mnemonic.
pub struct Candidate {
    pub mnemonic: Mnemonic,
    /// The error message, if this module's header does not allow the mnemonic.
    pub objection: Option<String>,
}

/// An instruction's operands as they are parsed, before a form is chosen.
#[derive(Default)]
pub struct Operands {
    pub values: Vec<Operand>,
    /// For each operand, how it is joined to its neighbours, and its span.
    pub layout: SmallVec<[(Punctuation, Span); 8]>,
    /// Whether `.unified` follows an address.
    pub is_unified: bool,
}

impl Operands {
    pub fn push(&mut self, operand: Operand, punctuation: Punctuation, span: Span) {
        self.values.push(operand);
        self.layout.push((punctuation, span));
    }
}

impl Parser<'_> {
    /// Makes an instruction from the first candidate that the operands fit. If none does, the error
    /// is that of the candidate which accepts the most operands before it fails.
    pub fn resolve_overload(
        &self,
        candidates: &[Candidate],
        guard: Option<Guard>,
        Operands { mut values, layout, .. }: Operands,
        start: usize,
    ) -> Result<Instruction> {
        let mut furthest: Option<Mismatch> = None;
        for Candidate { mnemonic, objection } in candidates {
            let punctuation = mnemonic.form.slots.iter().map(|slot| slot.punctuation);
            if !punctuation.eq(layout.iter().map(|&(punctuation, _)| punctuation)) {
                continue;
            }
            // `from_slice` copies all elements at once, whereas `clone` goes one by one.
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
                (Err(mismatch), _) => {
                    if furthest.as_ref().is_none_or(|it| it.position < mismatch.position) {
                        furthest = Some(mismatch);
                    }
                }
            }
            values = instruction.operands;
        }
        if let Some(Mismatch { position, error }) = furthest {
            let (_, span) = layout[position];
            return Err(Error { message: error.to_string(), span });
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

    /// Checks in the text that each operand of derived length has braces. A parsed vector of one
    /// element has lost them, yet they alone tell a texture's offset from its depth.
    fn check_braces(
        &self,
        Instruction { mnemonic, operands, .. }: &Instruction,
        layout: &[(Punctuation, Span)],
    ) -> std::result::Result<(), Mismatch> {
        let is_texture = mnemonic.opcode().family() == Family::Texture;
        for (at, slot) in mnemonic.form.slots.iter().enumerate() {
            let needs_braces = slot.length == Length::Derived
                && !(is_texture && slot.punctuation == Punctuation::Close);
            if needs_braces
                && !self.text[layout[at].1.range()].starts_with('{')
                && !matches!(operands[at], Operand::Register(register) if self.module.lanes(register) > 1)
            {
                return Err(OperandError::ExpectedBraces.at(at));
            }
        }
        Ok(())
    }
}
