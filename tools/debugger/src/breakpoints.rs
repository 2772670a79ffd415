//! Resolves breakpoints: from a line or a name to statements of a module, and from those to the
//! instructions of a program.

use std::path::Path;
use std::sync::Arc;

use ptx_parser::{FunctionId, LabelKind, StatementKind};
use ptxrun_analysis::BlockId;
use ptxrun_machine::program::{self, Site};
use ptxrun_observe::link::Outbox;
use ptxrun_observe::{Listing, ModuleListing, Position, base_name};
use ptxrun_runtime::{is_called, plain_name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::protocol::{Breakpoint, Notice, Placement, Spot, Trigger};
use crate::{Answer, suggestion};

/// What a location stands for in one module.
#[derive(Clone)]
pub enum Found {
    Line(Position),
    Statements(Vec<(FunctionId, u32)>),
}

/// A breakpoint with its instructions in one program.
pub struct Armed {
    pub breakpoint: Breakpoint,
    pub sites: Vec<Site>,
    /// Whether only the first warp stops, as for a breakpoint on the kernel with no condition. That
    /// warp gets there at the time that equals the instruction's program counter.
    pub is_once: bool,
}

/// The breakpoints of a process.
pub struct Table {
    breakpoints: Vec<Breakpoint>,
    /// The breakpoints as resolved for each program, by its listing's number.
    armed: FxHashMap<usize, Arc<[Armed]>>,
    /// Each breakpoint with the address of each module where it has found code.
    placed: FxHashSet<(u32, usize)>,
}

impl Table {
    pub fn new(breakpoints: Vec<Breakpoint>) -> Self {
        Self { breakpoints, armed: FxHashMap::default(), placed: FxHashSet::default() }
    }

    pub fn replace(&mut self, breakpoints: Vec<Breakpoint>) {
        self.breakpoints = breakpoints;
        self.armed.clear();
    }

    /// Returns the breakpoints of a program, and tells the front end of those that find code in its
    /// module for the first time.
    pub fn arm(&mut self, listing: &Listing, outbox: &Outbox<Notice>) -> Arc<[Armed]> {
        let arm = |breakpoint: &Breakpoint| {
            let mut armed =
                Armed { breakpoint: breakpoint.clone(), sites: Vec::new(), is_once: false };
            if let Trigger::Code(spot) = &breakpoint.trigger
                && let Ok((found, placement)) = find(&listing.module, spot)
            {
                if self.placed.insert((breakpoint.number, Arc::as_ptr(&listing.module).addr())) {
                    outbox.send(&Notice::Placed(breakpoint.number, placement));
                }
                armed.sites = sites(listing, &found);
                let names_kernel = matches!(spot, Spot::Name(name) if is_called(&listing.program.functions[0].name, name));
                armed.is_once = names_kernel && breakpoint.condition.is_none();
            }
            armed
        };
        Arc::clone(
            self.armed
                .entry(listing.number)
                .or_insert_with(|| self.breakpoints.iter().map(arm).collect()),
        )
    }
}

/// Whether two paths name one file. It is enough that one is the end of the other.
fn is_same_file(given: &str, known: &str) -> bool {
    let [given, known] = [given, known].map(|path| Path::new(path.trim_start_matches("./")));
    given.ends_with(known)
        || known.ends_with(given)
        || given.canonicalize().is_ok_and(|it| known.canonicalize().is_ok_and(|known| known == it))
}

/// Returns the number of the source file that the user names, or `None` for the PTX itself.
pub fn file_numbered(module: &ModuleListing, file: &str) -> Answer<Option<u32>> {
    let mut matches: Vec<_> =
        module.files.iter().filter(|(_, name)| is_same_file(file, name)).collect();
    matches.sort_by_key(|&(number, name)| (name != file, number));
    match matches[..] {
        [(_, first), .., (_, last)] if first != last && first != file => {
            Err(format!("`{file}` may be {first} or {last}."))
        }
        [(number, _), ..] => Ok(Some(*number)),
        [] if is_same_file(file, &module.module.source().name) => Ok(None),
        [] if module.files.is_empty() => {
            Err(format!("There is no line information for `{file}`. Compile with -G or -lineinfo."))
        }
        [] => {
            let names = module.files.values().map(|name| base_name(name));
            Err(format!("No code comes from `{file}`.{}", suggestion(file, names)))
        }
    }
}

/// Resolves a location in a module. A line with no code stands for the next that has some.
pub fn find(module: &ModuleListing, spot: &Spot) -> Answer<(Found, Placement)> {
    let moved = |wanted: u32, line: u32| {
        if line == wanted { String::new() } else { format!(" (line {wanted} has no code)") }
    };
    let all = || {
        module
            .bodies()
            .flat_map(|function| module.instructions(function).map(move |at| (function, at)))
    };
    let at_statements = |statements: Vec<(FunctionId, u32)>, note: &str| {
        let (function, statement) = statements[0];
        let line = module.ptx_line(function, statement);
        let others = statements.len() - 1;
        let mut text = format!("{}:{line}", base_name(&module.module.source().name));
        if let Some(&position) = module.positions(function, statement).first() {
            text = format!("{}:{}, {text}", base_name(module.file(position)), position.line);
        }
        text.extend((others > 0).then(|| format!(" and {others} more")));
        Ok((Found::Statements(statements), Placement { text: text + note, line }))
    };
    match spot {
        Spot::PtxLine(wanted) => {
            let later = all()
                .map(|(function, at)| (module.ptx_line(function, at), function, at))
                .filter(|(line, ..)| line >= wanted);
            let (line, function, at) = later
                .min()
                .ok_or_else(|| format!("There is no code at or after PTX line {wanted}."))?;
            at_statements(vec![(function, at)], &moved(*wanted, line))
        }
        Spot::Line(name, wanted) => {
            let Some(file) = file_numbered(module, name)? else {
                return find(module, &Spot::PtxLine(*wanted));
            };
            let later = all()
                .flat_map(|(function, at)| module.positions(function, at))
                .filter(|it| it.file == file && it.line >= *wanted);
            let position = later
                .min()
                .ok_or_else(|| format!("There is no code at or after {name}:{wanted}."))?;
            let text = format!(
                "{}:{}{}",
                base_name(module.file(position)),
                position.line,
                moved(*wanted, position.line)
            );
            Ok((Found::Line(position), Placement { text, line: position.line }))
        }
        Spot::Name(name) => {
            let functions =
                module.bodies().filter(|&id| is_called(&module.parsed()[id].name, name));
            let mut statements: Vec<_> =
                functions.map(|id| (id, after_prologue(module, id))).collect();
            statements.extend(labels(module).filter(|(label, ..)| label == name).map(
                |(_, function, at)| {
                    (
                        function,
                        module
                            .instructions(function)
                            .find(|&later| later > at)
                            .unwrap_or(module.body(function).statements.len() as u32),
                    )
                },
            ));
            if statements.is_empty() {
                let hint = suggestion(name, spot_names(module).iter().map(String::as_str));
                return Err(format!("No kernel, function or label is named `{name}`.{hint}"));
            }
            at_statements(statements, "")
        }
    }
}

/// Iterates over the labels in code, each with its function and statement.
fn labels(module: &ModuleListing) -> impl Iterator<Item = (&str, FunctionId, u32)> {
    module.bodies().flat_map(|function| {
        let body = module.body(function);
        (0..).zip(&body.statements).filter_map(move |(at, statement)| match statement.kind {
            StatementKind::Label(id) if matches!(body[id].kind, LabelKind::Code) => {
                Some((&*body[id].name, function, at))
            }
            _ => None,
        })
    })
}

/// Returns the names of all functions and labels, for completion and hints.
pub fn spot_names(module: &ModuleListing) -> Vec<String> {
    let functions = module.bodies().map(|id| plain_name(&module.parsed()[id].name));
    functions.chain(labels(module).map(|(label, ..)| label.into())).collect()
}

/// Returns the statement at which a breakpoint on a function stops. With `-G`, parameters have
/// their values only once the code at the function's own position has run.
fn after_prologue(module: &ModuleListing, function: FunctionId) -> u32 {
    let body = module.body(function);
    let mut all = module.instructions(function).peekable();
    let Some(&first) = all.peek() else { return body.statements.len() as u32 };
    let position = |at| module.locations(function, at).next().map(|location| location.position);
    let jumps = |at: u32| matches!(&body.statements[at as usize].kind, StatementKind::Instruction(it) if it.mnemonic.opcode().family() == ptx_parser::Family::Control);
    let has_prologue = !module.debug.scopes(function, first).is_empty()
        && position(first).is_some_and(|it| it.column == 0);
    all.find(|&at| !has_prologue || jumps(at) || position(at) != position(first)).unwrap_or(first)
}

/// Returns the instructions of a program at which a resolved location stops.
pub fn sites(listing: &Listing, found: &Found) -> Vec<Site> {
    let mut sites = Vec::new();
    for (function, code) in (0..).map(program::FunctionId).zip(&listing.functions) {
        let starts = || {
            (0..code.starts.len() as u32)
                .map(|pc| Site { function, pc })
                .filter(|&site| listing.is_start(site))
        };
        match found {
            Found::Statements(statements) => {
                let own = statements.iter().filter(|(id, _)| *id == code.id);
                sites.extend(own.filter_map(|&(_, at)| {
                    starts().find(|&site| listing.instruction(site).origin >= at)
                }));
            }
            Found::Line(position) => {
                // The first instruction in each basic block, for each call that the line was
                // inlined at.
                let mut firsts: Vec<(BlockId, Vec<Position>, Site)> = Vec::new();
                for site in starts() {
                    let block = code.block_of(site.pc);
                    let chain = listing.positions(site);
                    let Some(calls) =
                        chain.iter().rposition(|it| it == position).map(|at| &chain[at..])
                    else {
                        continue;
                    };
                    if !firsts.iter().rev().take_while(|it| it.0 == block).any(|it| it.1 == calls) {
                        firsts.push((block, calls.to_vec(), site));
                    }
                }
                // A line stops once in each pass, however many blocks its conditions take.
                let loops = &code.tree.loops;
                let dominators = &code.dominators;
                // Nor is a loop of a function that is inlined at the line a pass over it.
                let is_within_call = |block: BlockId, calls: &[Position]| {
                    let is_inlined = |pc| {
                        matches!(
                            listing.positions(Site { function, pc }).strip_suffix(calls),
                            Some([_, ..])
                        )
                    };
                    loops.innermost(block).is_some_and(|index| {
                        loops
                            .blocks(index)
                            .iter()
                            .flat_map(|&it| code.blocks[it].clone())
                            .all(is_inlined)
                    })
                };
                let precedes = |a: BlockId, b: BlockId, calls: &[Position]| {
                    a != b
                        && dominators.dominates(a, b)
                        && (loops.innermost(a) == loops.innermost(b) || is_within_call(b, calls))
                };
                let leading = firsts.iter().filter(|it| {
                    !firsts.iter().any(|other| other.1 == it.1 && precedes(other.0, it.0, &it.1))
                });
                sites.extend(leading.map(|it| it.2));
            }
        }
    }
    sites
}
