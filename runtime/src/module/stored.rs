//! What the cache keeps of a large module, so that a later run need neither unpack nor skim it: its
//! text without bodies, and the excerpt of each kernel that was used.

use ptx_parser::outline::{Excerpt, Outline};
use ptx_parser::{Immediate, Initial, Initializer, Module, Omission, Variable, VariableId};
use serde::{Deserialize, Serialize};

/// From this size on, an array's initial bytes are kept as they are. The tables of cuRAND's headers
/// would take longer to parse than all the rest.
const MIN_TABLE_BYTES: u64 = 1 << 10;

/// A module without its functions' bodies.
#[derive(Serialize, Deserialize)]
pub(super) struct Declarations {
    pub text: String,
    /// The initial bytes that the text has lost, by the index of their variable.
    tables: Vec<(usize, Vec<u8>)>,
}

impl Declarations {
    /// `module` is what the outline has made of the text.
    pub fn new(outline: &Outline, text: &str, module: &Module) -> Self {
        let mut declarations = Self { text: outline.without_bodies(text), tables: Vec::new() };
        for (index, variable) in module.variables.iter().enumerate() {
            if let Some((bytes, head, whole)) = table(text, variable) {
                declarations.text = declarations.text.replacen(whole, head, 1);
                declarations.tables.push((index, bytes));
            }
        }
        declarations
    }

    pub fn parse(&self) -> Option<Module> {
        let (_, mut module) =
            Outline::new(&self.text, std::slice::from_ref(&(0..self.text.len())))?;
        for (index, bytes) in &self.tables {
            let values =
                bytes.iter().map(|&byte| Initial::Immediate(Immediate::Integer(byte.into())));
            module.variables.get_mut(*index)?.initializer =
                Some(Initializer::Values((0..).zip(values).collect()));
        }
        Some(module)
    }
}

/// Reads a large array of bytes in the one form that compilers write. Also returns its text from
/// the space before its name on, without the initializer and with it.
fn table<'a>(text: &'a str, variable: &Variable) -> Option<(Vec<u8>, &'a str, &'a str)> {
    let size = variable.size();
    let rest = text.get((variable.span.start as usize).checked_sub(1)?..)?;
    let head = (size >= MIN_TABLE_BYTES).then(|| format!(" {}[{size}]", variable.name))?;
    let (list, after) = rest.strip_prefix(&head)?.strip_prefix(" = {")?.split_once('}')?;
    // A leading zero would make a number octal.
    let byte =
        |number: &str| number.parse().ok().filter(|_| number == "0" || !number.starts_with('0'));
    let bytes = list.split(", ").map(byte).collect::<Option<_>>()?;
    Some((bytes, &rest[..head.len()], &rest[..rest.len() - after.len()]))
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
            module: Module { original_numbers, ..ptx_parser::parse(&text).ok()? },
            omissions: omissions.into_iter().map(|[at, lines]| Omission { at, lines }).collect(),
            original_variables: original_variables.into_iter().map(ids).collect(),
            text,
        })
    }
}
