//! What the cache keeps of a large module, so that a later run need neither unpack nor skim it: its
//! text without bodies, and the excerpt of each kernel that was used.

use ptx_parser::outline::{Excerpt, Outline};
use ptx_parser::{Omission, VariableId};
use serde::{Deserialize, Serialize};

/// Parses the declarations from [`Outline::without_bodies`].
pub(super) fn declarations(text: &str) -> Option<ptx_parser::Module> {
    Some(Outline::new(text, std::slice::from_ref(&(0..text.len())))?.1)
}

/// An [`Excerpt`] of a module that was not linked. Its names and its header are then those of its
/// own text.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredExcerpt {
    text: String,
    omissions: Vec<[u32; 2]>,
    original_numbers: Vec<u32>,
    original_variables: Vec<[u32; 2]>,
}

impl StoredExcerpt {
    pub fn new(Excerpt { text, omissions, module, original_variables }: &Excerpt) -> Self {
        Self {
            text: text.clone(),
            omissions: omissions.iter().map(|&Omission { at, lines }| [at, lines]).collect(),
            original_numbers: module.original_numbers.clone(),
            original_variables: original_variables
                .iter()
                .map(|(own, whole)| [own.0, whole.0])
                .collect(),
        }
    }

    pub fn parse(self) -> Option<Excerpt> {
        let Self { text, omissions, original_numbers, original_variables } = self;
        let ids = |[own, whole]: [u32; 2]| (VariableId(own), VariableId(whole));
        Some(Excerpt {
            module: ptx_parser::Module { original_numbers, ..ptx_parser::parse(&text).ok()? },
            omissions: omissions.into_iter().map(|[at, lines]| Omission { at, lines }).collect(),
            original_variables: original_variables.into_iter().map(ids).collect(),
            text,
        })
    }
}
