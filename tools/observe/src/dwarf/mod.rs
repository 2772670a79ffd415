//! Reads the source variables and types that `nvcc -G` describes in DWARF.
//!
//! PTX holds DWARF as unassembled sections. `sections` assembles them, and `gimli` parses the
//! result. The code addresses in it become ranges of statements.

mod entries;
mod location;
mod sections;
mod types;

use std::ops::Range;

use ptx_parser::{FunctionId, Module};
use ptxrun_analysis::BlockId;
use ptxrun_machine::program::Site;
use rustc_hash::FxHashMap;

pub use self::location::{Base, Location, Step};
pub use self::types::{Encoding, Member, Scalar, Struct, Type};
use crate::{Listing, Position};

/// What a module's DWARF says of its variables, scopes and types.
#[derive(Default)]
pub struct DebugInfo {
    pub structs: Vec<Struct>,
    pub globals: Vec<Variable>,
    /// The type and value of each enumerator, by its name.
    pub enumerators: FxHashMap<String, (Type, i64)>,
    /// The error that kept the DWARF from being read to its end, if there was one.
    pub damage: Option<String>,
    functions: FxHashMap<FunctionId, Scope>,
}

/// A lexical scope: a function, an inlined call or a block in braces.
#[derive(Default)]
pub struct Scope {
    pub inlined: Option<Inlined>,
    pub variables: Vec<Variable>,
    statements: Vec<Range<u32>>,
    children: Vec<Scope>,
}

/// The function that was inlined as a scope, and the position of its call.
pub struct Inlined {
    pub name: String,
    pub call: Position,
}

pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_parameter: bool,
    /// DWARF's location list: where the value is, for each range of statements.
    locations: Vec<(Range<u32>, Location)>,
}

impl Variable {
    /// Whether its location depends on the statement.
    pub fn moves(&self) -> bool {
        self.locations.len() > 1
    }

    /// Returns where the variable's value is at an instruction, or `None` if that is unknown.
    ///
    /// nvcc ends a location's range where the next begins in the text, whichever way control goes.
    /// So this searches the control-flow graph backwards, as for reaching definitions. The location
    /// is the one that began last on each path to the site, if all paths agree.
    pub fn location(&self, listing: &Listing, site: Site) -> Option<&Location> {
        let statement = listing.statement(site).1;
        let (_, in_text) = self.locations.iter().find(|(range, _)| range.contains(&statement))?;
        if !self.moves() {
            return Some(in_text);
        }
        let function = listing.function(site);
        let body = &listing.program.functions[site.function.0 as usize].body;
        let start = |range: &Range<u32>| body.partition_point(|it| it.origin < range.start) as u32;
        let starts: Vec<_> =
            self.locations.iter().map(|(range, location)| (start(range), location)).collect();
        let mut found = None;
        let mut seen = vec![false; function.blocks.len()];
        let mut pending = vec![(function.block_of(site.pc), site.pc + 1)];
        while let Some((block, end)) = pending.pop() {
            let within =
                starts.iter().filter(|(pc, _)| (function.blocks[block].start..end).contains(pc));
            match within.max_by_key(|(pc, _)| pc) {
                Some(&(_, location)) if *found.get_or_insert(location) == location => {}
                None if block != BlockId::ENTRY => {
                    let new = function
                        .cfg
                        .predecessors(block)
                        .filter(|&it| !std::mem::replace(&mut seen[it], true));
                    pending.extend(new.map(|before| (before, function.blocks[before].end)));
                }
                _ => return None,
            }
        }
        found
    }
}

impl DebugInfo {
    /// Reads a module's DWARF. If it is damaged, what came before the damage is kept.
    pub fn read(module: &Module) -> Self {
        let mut info = Self::default();
        if module.sections.iter().any(|section| section.name == ".debug_info") {
            let outcome = entries::read(&sections::Sections::assemble(module), &mut info);
            info.damage = outcome.err().map(|error| error.to_string());
        }
        info
    }

    /// Returns the scopes around a statement, outermost first.
    pub fn scopes(&self, function: FunctionId, statement: u32) -> Vec<&Scope> {
        let holds =
            |scope: &&Scope| scope.statements.iter().any(|range| range.contains(&statement));
        std::iter::successors(self.functions.get(&function), |scope| {
            scope.children.iter().find(holds)
        })
        .collect()
    }
}
