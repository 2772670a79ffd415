//! From a decoded instruction back to the PTX, and to the source that it was compiled from.

use ptx_parser::{Module, Span, StatementKind};

use crate::program::{Program, Site};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub span: Span,
    /// The innermost position, then each call that it was inlined at. Empty without line
    /// information.
    pub source: Vec<SourcePosition>,
    /// The name of the instruction, if it is not implemented and a trap stands for it.
    pub unknown: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The mangled name of the inlined function that holds this position.
    pub inlined_function: Option<String>,
}

/// Finds the PTX and the source of an instruction. `program` must have been decoded from `module`.
pub fn locate(module: &Module, program: &Program, site: Site) -> Location {
    let function = &program.functions[site.function.0 as usize];
    let parsed = module
        .functions
        .iter()
        .find(|parsed| parsed.name == function.name && parsed.body.is_some());
    let Some(body) = parsed.and_then(|parsed| parsed.body.as_ref()) else {
        return Location::default();
    };
    let origin = function.body[site.pc as usize].origin as usize;
    let innermost =
        body.statements.iter().take(origin).rev().find_map(|statement| match statement.kind {
            StatementKind::Location(id) => Some(&body[id]),
            _ => None,
        });
    let chain = std::iter::successors(innermost, |location| {
        location.inlined.as_ref().map(|inlined| &body[inlined.at])
    });
    let source = chain.filter_map(|location| {
        Some(SourcePosition {
            file: module.file_name(location.position.file)?,
            line: location.position.line,
            column: location.position.column,
            inlined_function: location
                .inlined
                .as_ref()
                .and_then(|inlined| module.debug_string(&inlined.function_name)),
        })
    });
    Location {
        span: body.statements.get(origin).map_or(body.end, |statement| statement.span),
        source: source.collect(),
        unknown: body.statements.get(origin).and_then(|statement| match &statement.kind {
            StatementKind::Unknown(unknown) => Some(unknown.name.clone()),
            _ => None,
        }),
    }
}
