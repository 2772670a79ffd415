//! The source variables and types that `nvcc -G` describes.

mod entries;
mod location;
mod sections;
mod types;

use std::ops::Range;

use ptx_parser::{FunctionId, Module};
use rustc_hash::FxHashMap;

pub use self::location::{Base, Location, Step};
pub use self::types::{Encoding, Member, Scalar, Struct, Type};
use crate::Position;

#[derive(Default)]
pub struct DebugInfo {
    pub structs: Vec<Struct>,
    pub globals: Vec<Variable>,
    pub enumerators: FxHashMap<String, (Type, i64)>,
    /// Why the DWARF could not be read to its end.
    pub damage: Option<String>,
    functions: FxHashMap<FunctionId, Scope>,
}

/// A function, an inlined call or a block in braces.
#[derive(Default)]
pub struct Scope {
    pub inlined: Option<Inlined>,
    pub variables: Vec<Variable>,
    statements: Vec<Range<u32>>,
    children: Vec<Scope>,
}

pub struct Inlined {
    pub name: String,
    pub call: Position,
}

pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_parameter: bool,
    /// Each with the statements for which it holds.
    locations: Vec<(Range<u32>, Location)>,
}

impl Variable {
    /// Whether its location depends on the statement.
    pub fn moves(&self) -> bool {
        self.locations.len() > 1
    }

    pub fn location(&self, statement: u32) -> Option<&Location> {
        self.locations.iter().find(|(range, _)| range.contains(&statement)).map(|(_, location)| location)
    }
}

impl DebugInfo {
    pub fn read(module: &Module) -> Self {
        let mut info = Self::default();
        if module.sections.iter().any(|section| section.name == ".debug_info") {
            let outcome = entries::read(&sections::Sections::assemble(module), &mut info);
            info.damage = outcome.err().map(|error| error.to_string());
        }
        info
    }

    /// Those around a statement, outermost first.
    pub fn scopes(&self, function: FunctionId, statement: u32) -> Vec<&Scope> {
        let holds = |scope: &&Scope| scope.statements.iter().any(|range| range.contains(&statement));
        std::iter::successors(self.functions.get(&function), |scope| scope.children.iter().find(holds))
            .collect()
    }
}
