//! Maps each statement of a module to its place in the PTX text and in the source.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use ptx_parser::{Body, FunctionId, LineIndex, Location, LocationId, Span, StatementKind};
use ptxrun_runtime::ParsedModule;
use rustc_hash::FxHashMap;

use crate::dwarf::DebugInfo;
use crate::text::{base_name, source_name};
use ptxrun_runtime::{PtxModule, Source};

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    /// A key of [`ModuleListing::files`].
    pub file: u32,
    pub line: u32,
}

/// A module's text and its syntax tree, whether or not it is loaded on a device.
pub trait Parsed {
    fn source(&self) -> &Source;
    fn parsed(&self) -> &ptx_parser::Module;
}

impl Parsed for Arc<ParsedModule> {
    fn source(&self) -> &Source {
        ParsedModule::source(self)
    }

    fn parsed(&self) -> &ptx_parser::Module {
        ParsedModule::parsed(self)
    }
}

impl Parsed for PtxModule {
    fn source(&self) -> &Source {
        &self.source
    }

    fn parsed(&self) -> &ptx_parser::Module {
        &self.parsed
    }
}

/// A parsed module with its line information and DWARF.
///
/// A statement is named by its function and its index there. The index after the last statement
/// stands for the closing brace.
pub struct ModuleListing<M = Arc<ParsedModule>> {
    pub module: M,
    /// The path of each source file, by the number that its `.file` directive gives it.
    pub files: FxHashMap<u32, String>,
    /// The module's DWARF, which is empty without `-G`.
    pub debug: DebugInfo,
    lines: LineIndex,
    /// The `.loc` that each statement comes under, by function. It is computed on first use.
    locations: Vec<OnceLock<Vec<Option<LocationId>>>>,
}

/// Returns the path of a source file. One that is no longer where it was compiled may be in the
/// working folder.
fn find_source(compiled: String) -> String {
    let moved = std::path::absolute(base_name(&compiled)).ok();
    let moved = moved.filter(|moved| !Path::new(&compiled).exists() && moved.is_file());
    moved.map_or(compiled, |moved| moved.to_string_lossy().into_owned())
}

impl<M: Parsed> ModuleListing<M> {
    pub fn new(module: M) -> Self {
        let parsed = module.parsed();
        Self {
            files: parsed
                .files
                .iter()
                .filter_map(|it| Some((it.index, find_source(parsed.file_name(it.index)?))))
                .collect(),
            debug: DebugInfo::read(parsed),
            lines: module.source().lines(),
            locations: parsed.functions.iter().map(|_| OnceLock::new()).collect(),
            module,
        }
    }

    pub fn parsed(&self) -> &ptx_parser::Module {
        self.module.parsed()
    }

    pub fn body(&self, function: FunctionId) -> &Body {
        self.parsed()[function].body.as_ref().expect("only functions with bodies have statements")
    }

    pub fn ptx_line(&self, function: FunctionId, statement: u32) -> u32 {
        self.lines.line(self.span(function, statement))
    }

    /// Returns a statement's text, on one line.
    pub fn ptx_text(&self, function: FunctionId, statement: u32) -> String {
        let text = &self.module.source().text[self.span(function, statement).range()];
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn instruction(
        &self,
        function: FunctionId,
        statement: u32,
    ) -> Option<&ptx_parser::Instruction> {
        let found = self.body(function).statements.get(statement as usize)?;
        if let StatementKind::Instruction(instruction) = &found.kind {
            Some(instruction)
        } else {
            None
        }
    }

    pub fn is_instruction(&self, function: FunctionId, statement: u32) -> bool {
        self.instruction(function, statement).is_some()
    }

    /// Iterates over the functions that have a body.
    pub fn bodies(&self) -> impl Iterator<Item = FunctionId> {
        let all = (0..).map(FunctionId).zip(&self.parsed().functions);
        all.filter(|(_, it)| it.body.is_some()).map(|(id, _)| id)
    }

    /// Iterates over the indices of a function's statements that are instructions.
    pub fn instructions(&self, function: FunctionId) -> impl Iterator<Item = u32> {
        (0..self.body(function).statements.len() as u32)
            .filter(move |&at| self.is_instruction(function, at))
    }

    /// Returns a statement's source position, and then that of each call that it was inlined at.
    /// The list is empty without line information.
    pub fn positions(&self, function: FunctionId, statement: u32) -> Vec<Position> {
        let chain = self.locations(function, statement);
        let mut positions: Vec<_> =
            chain.map(|it| Position { file: it.position.file, line: it.position.line }).collect();
        // With -G, only DWARF tells of inlining.
        if let [own] = positions[..] {
            let scopes = self.debug.scopes(function, statement);
            let calls = scopes.iter().rev().filter_map(|scope| Some(scope.inlined.as_ref()?.call));
            // Linking adds to the file numbers of a unit, but not in its DWARF. It leaves the
            // addend unused.
            let addend = || (0..own.file).rfind(|file| !self.files.contains_key(file)).unwrap_or(0);
            positions.extend(
                calls.map(|call| Position { file: call.file.saturating_add(addend()), ..call }),
            );
        }
        positions
    }

    /// Returns the name of the function that holds each of [`Self::positions`], or without line
    /// information just the name of this one.
    pub fn function_names(&self, function: FunctionId, statement: u32) -> Vec<String> {
        self.symbols(function, statement).iter().map(|name| source_name(name)).collect()
    }

    /// Like [`Self::function_names`], but mangled.
    pub fn symbols(&self, function: FunctionId, statement: u32) -> Vec<String> {
        let inlined =
            self.locations(function, statement).filter_map(|location| location.inlined.as_ref());
        let mut names: Vec<_> = inlined
            .map(|it| self.parsed().debug_string(&it.function_name).unwrap_or_default())
            .collect();
        if self.locations(function, statement).count() == 1 {
            let scopes = self.debug.scopes(function, statement);
            names.extend(
                scopes.iter().rev().filter_map(|scope| Some(scope.inlined.as_ref()?.name.clone())),
            );
        }
        names.push(self.parsed()[function].name.clone());
        names
    }

    /// Iterates over the `.loc` that a statement comes under, and then those that it was inlined
    /// at. A `.loc` with line 0 is skipped.
    pub fn locations(
        &self,
        function: FunctionId,
        statement: u32,
    ) -> impl Iterator<Item = &Location> {
        let body = self.body(function);
        let all = self.locations[function.0 as usize].get_or_init(|| {
            let mut current = None;
            let after = body.statements.iter().map(|statement| {
                if let StatementKind::Location(id) = statement.kind
                    && body[id].position.line != 0
                {
                    current = Some(id);
                }
                current
            });
            [None].into_iter().chain(after).collect()
        });
        let ids = std::iter::successors(all[statement as usize], |&id| {
            Some(body[id].inlined.as_ref()?.at)
        });
        ids.map(|id| &body[id])
    }

    /// Returns the path of a position's file, or `?` if the module does not declare it.
    pub fn file(&self, position: Position) -> &str {
        self.files.get(&position.file).map_or("?", String::as_str)
    }

    fn span(&self, function: FunctionId, statement: u32) -> Span {
        let body = self.body(function);
        body.statements.get(statement as usize).map_or(body.end, |statement| statement.span)
    }
}
