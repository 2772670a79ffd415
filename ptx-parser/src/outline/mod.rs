//! Parses only what one kernel needs of a large module.
//!
//! An [`Outline`] divides the text into *pieces*, one for each top-level declaration. It keeps no
//! text and no statement. A kernel's [`Excerpt`] is the pieces that it reaches by name, parsed as a
//! small module of their own.

mod words;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::words::{Word, words};
use crate::link::link;
use crate::parse::PieceStart;
use crate::{Error, FunctionId, Module, Omission, Span, StateSpace, Symbol, Target, VariableId};

/// The directive that marks a call through a pointer. Such a call may lead to any function whose
/// address the module takes anywhere, so names do not tell what it reaches.
const INDIRECT_CALL: &str = ".callprototype";

/// The index of a piece in its [`Outline`]. Pieces are numbered in the order of the text.
pub type PieceId = u32;

/// A range of the text that an excerpt keeps or leaves out as a whole.
struct Piece {
    range: Range<usize>,
    /// The index of the linked module that holds the piece.
    unit: usize,
    /// The number of line ends before the piece.
    line: u32,
    /// The text between the braces, if the piece defines a function.
    body: Option<Range<usize>>,
}

/// The pieces of one unit that declare or define one name.
struct Declarations {
    unit: usize,
    has_linkage: bool,
    pieces: SmallVec<[PieceId; 2]>,
}

/// An index of a module's declarations, from which excerpts are made.
pub struct Outline {
    pieces: Vec<Piece>,
    /// For each unit, the pieces that declare nothing, such as its header. An excerpt that has any
    /// piece of the unit has these too.
    unnamed: Vec<Vec<PieceId>>,
    by_name: FxHashMap<String, SmallVec<[Declarations; 1]>>,
    /// Whether a top-level name starts with `%`. In the many modules where none does, registers
    /// need not be looked up.
    pub has_names_like_registers: bool,
    /// Each function and variable by the offset of its name, with the name that linking has given
    /// it.
    symbols: FxHashMap<u32, (Symbol, String)>,
    /// The offset of each function's name.
    functions: Vec<u32>,
    /// The version of the linked module, which every excerpt takes together with its target.
    version: (u32, u32),
    target: Target,
}

/// A part of a module, whose functions and variables have the names and addresses that they have in
/// the whole.
pub struct Excerpt {
    pub text: String,
    pub omissions: Vec<Omission>,
    pub module: Module,
    /// Maps each top-level variable's id in the excerpt to its id in the whole module.
    pub original_variables: FxHashMap<VariableId, VariableId>,
}

impl Outline {
    /// Outlines the modules in these ranges of `text`. Also returns them linked, with every body
    /// empty.
    ///
    /// Returns `None` for a text that only a whole parse can handle: one with an error, with DWARF,
    /// or with a body that declares a variable in device memory.
    pub fn new(text: &str, units: &[Range<usize>]) -> Option<(Self, Module)> {
        let mut piece_starts = Vec::new();
        let module = link(text, units, Some(&mut piece_starts)).ok()?;
        let mut outline = Self {
            pieces: Vec::new(),
            unnamed: vec![Vec::new(); units.len()],
            by_name: FxHashMap::default(),
            has_names_like_registers: false,
            symbols: FxHashMap::default(),
            functions: module.functions.iter().map(|function| function.span.start).collect(),
            version: module.version,
            target: module.target.clone(),
        };
        outline.divide(text, units, piece_starts);
        for (symbol, span) in outer_symbols(&module) {
            // The scalars of `name<count>` share one offset, so an excerpt could not tell them
            // apart.
            if outline
                .symbols
                .insert(span.start, (symbol, module.symbol_name(symbol).into()))
                .is_some()
            {
                return None;
            }
        }
        Some((outline, module))
    }

    /// Makes the pieces, each of which ends where the next starts, and indexes them by name.
    fn divide(&mut self, text: &str, units: &[Range<usize>], piece_starts: Vec<PieceStart>) {
        let ends: Vec<_> =
            piece_starts.iter().skip(1).map(|start| start.at).chain([text.len()]).collect();
        let mut line = 0;
        for (id, (start, end)) in (0..).zip(piece_starts.into_iter().zip(ends)) {
            let unit = units.partition_point(|unit| unit.start <= start.at) - 1;
            self.pieces.push(Piece { range: start.at..end, unit, line, body: start.body });
            line += line_ends(&text[start.at..end]);
            if start.names.is_empty() {
                self.unnamed[unit].push(id);
            }
            for name in start.names {
                self.has_names_like_registers |= name.starts_with('%');
                let groups = self.by_name.entry(name).or_default();
                match groups.last_mut().filter(|group| group.unit == unit) {
                    Some(group) => {
                        group.has_linkage |= start.has_linkage;
                        group.pieces.push(id);
                    }
                    None => {
                        let pieces = SmallVec::from_slice(&[id]);
                        groups.push(Declarations { unit, has_linkage: start.has_linkage, pieces });
                    }
                }
            }
        }
    }

    /// Returns the text of a piece. `text` must be the text that was outlined.
    pub fn piece<'a>(&self, text: &'a str, id: PieceId) -> &'a str {
        &text[self.pieces[id as usize].range.clone()]
    }

    /// Returns the text without its functions' bodies. Its outline has the same declarations.
    pub fn without_bodies(&self, text: &str) -> String {
        let parts = |Piece { range, body, .. }: &Piece| {
            let gap = body.clone().unwrap_or(range.end..range.end);
            [&text[range.start..gap.start], &text[gap.end..range.end]]
        };
        self.pieces.iter().flat_map(parts).collect()
    }

    /// Returns the pieces that a kernel names, directly or not, in ascending order. Returns `None`
    /// if it calls through a pointer, and so needs the whole module.
    pub fn reach(&self, text: &str, kernel: FunctionId) -> Option<Vec<PieceId>> {
        self.follow(kernel, |id, named| {
            words(self.piece(text, id)).try_for_each(|word| self.resolve(id, word, named))
        })
    }

    /// Does the search of [`Self::reach`] for a caller that scans the pieces itself. `read` adds
    /// the pieces that one piece names to the worklist, or returns `None` to give up.
    pub fn follow(
        &self,
        kernel: FunctionId,
        mut read: impl FnMut(PieceId, &mut Vec<PieceId>) -> Option<()>,
    ) -> Option<Vec<PieceId>> {
        self.follow_all(vec![self.piece_of(kernel)], &mut read)
    }

    fn piece_of(&self, function: FunctionId) -> PieceId {
        let name_at = self.functions[function.0 as usize] as usize;
        self.pieces.partition_point(|piece| piece.range.start <= name_at) as PieceId - 1
    }

    /// Parses some functions and all that they name, though they may call through pointers. A
    /// function that only a variable's initializer names is declared, and gets no body.
    pub fn open_excerpt(&self, text: &str, roots: &[FunctionId]) -> Result<Excerpt, Error> {
        let has_body = |id: &PieceId| self.pieces[*id as usize].body.is_some();
        let mut hollow = FxHashSet::default();
        let mut read = |id, work: &mut Vec<_>| {
            let piece = self.piece(text, id);
            let mut named = Vec::new();
            words(piece).for_each(|word| _ = self.resolve(id, word, &mut named));
            let needs_bodies = has_body(&id) || piece.starts_with(".alias");
            hollow.extend(named.extract_if(.., |id| !needs_bodies && has_body(id)));
            work.append(&mut named);
            Some(())
        };
        let roots = roots.iter().map(|&root| self.piece_of(root)).collect();
        let mut reached = self.follow_all(roots, &mut read).unwrap_or_default();
        hollow.retain(|id| reached.binary_search(id).is_err());
        reached.extend(&hollow);
        reached.sort_unstable();
        self.hollowed_excerpt(text, &reached, &hollow)
    }

    fn follow_all(
        &self,
        mut work: Vec<PieceId>,
        read: &mut impl FnMut(PieceId, &mut Vec<PieceId>) -> Option<()>,
    ) -> Option<Vec<PieceId>> {
        let mut reached = FxHashSet::default();
        while let Some(id) = work.pop() {
            if reached.insert(id) {
                read(id, &mut work)?;
            }
        }
        let mut reached = Vec::from_iter(reached);
        reached.sort_unstable();
        Some(reached)
    }

    /// Adds the pieces that a word of piece `id` names to `named`. Returns `None` if the word marks
    /// a call through a pointer.
    #[inline]
    pub fn resolve(&self, id: PieceId, word: Word, named: &mut Vec<PieceId>) -> Option<()> {
        let name = match word {
            Word::Dotted(word) if word.starts_with(INDIRECT_CALL) => return None,
            Word::Name(name) => name,
            Word::Register(name) if self.has_names_like_registers => name,
            _ => return Some(()),
        };
        let unit = self.pieces[id as usize].unit;
        for group in self.by_name.get(name).into_iter().flatten() {
            if group.unit == unit || group.has_linkage {
                named.extend(&group.pieces);
            }
        }
        Some(())
    }

    /// Parses the pieces in `reached`, which must be in ascending order. The span of an error
    /// refers to `text`, and the spans in the excerpt refer to its own text.
    pub fn excerpt(&self, text: &str, reached: &[PieceId]) -> Result<Excerpt, Error> {
        self.hollowed_excerpt(text, reached, &FxHashSet::default())
    }

    /// Makes an excerpt in which the pieces in `hollow` have lost their bodies.
    fn hollowed_excerpt(
        &self,
        text: &str,
        reached: &[PieceId],
        hollow: &FxHashSet<PieceId>,
    ) -> Result<Excerpt, Error> {
        let piece = |id: &PieceId| &self.pieces[*id as usize];
        let mut own_text = String::new();
        let mut omissions = Vec::new();
        let mut origins = Vec::new();
        let mut units = Vec::new();
        let mut lines = 0;
        for named in reached.chunk_by(|a, b| piece(a).unit == piece(b).unit) {
            let mut ids = [named, &self.unnamed[piece(&named[0]).unit]].concat();
            ids.sort_unstable();
            let start = own_text.len();
            for id in &ids {
                let Piece { range, line, body, .. } = piece(id);
                let at = own_text.len();
                omissions.push(Omission { at: at as u32, lines: line - lines });
                origins.push(range.start as u32);
                let gap = body.clone().filter(|_| hollow.contains(id));
                let gap = gap.unwrap_or(range.end..range.end);
                own_text.extend([&text[range.start..gap.start], &text[gap.end..range.end]]);
                lines += line_ends(&own_text[at..]);
            }
            units.push(start..own_text.len());
        }
        // Maps an offset in the excerpt to the offset of the same byte in `text`.
        let original = |offset: u32| {
            let index = omissions.partition_point(|omission| omission.at <= offset) - 1;
            origins[index] + (offset - omissions[index].at)
        };
        let mut module = link(&own_text, &units, None).map_err(|Error { message, span }| {
            let start = original(span.start);
            Error { message, span: Span { start, end: start + (span.end - span.start) } }
        })?;
        let original_variables = self.identify(&mut module, original);
        for (function, &number) in module.functions.iter_mut().zip(&module.original_numbers) {
            if hollow.contains(&self.piece_of(FunctionId(number))) {
                function.body = None;
            }
        }
        Ok(Excerpt { text: own_text, omissions, module, original_variables })
    }

    /// Gives an excerpt the header, the names and the function numbers of the whole module, and
    /// returns [`Excerpt::original_variables`]. `original` maps offsets to those of the whole.
    fn identify(
        &self,
        module: &mut Module,
        original: impl Fn(u32) -> u32,
    ) -> FxHashMap<VariableId, VariableId> {
        module.version = self.version;
        module.target = self.target.clone();
        let mut variables = FxHashMap::default();
        for (symbol, span) in outer_symbols(module) {
            match (symbol, self.symbols.get(&original(span.start))) {
                (Symbol::Function(id), Some((Symbol::Function(whole), name))) => {
                    module.functions[id.0 as usize].name.clone_from(name);
                    module.original_numbers.push(whole.0);
                }
                (Symbol::Function(_), _) => {
                    unreachable!("an excerpt has every declaration of a name or none")
                }
                (Symbol::Variable(id), Some((Symbol::Variable(whole), name))) => {
                    module.variables[id.0 as usize].name.clone_from(name);
                    variables.insert(id, *whole);
                }
                // The variable is declared in a body, which the outline has skipped.
                (Symbol::Variable(_), _) => {}
            }
        }
        variables
    }
}

/// Returns the functions in order, and then the variables that are neither registers nor
/// parameters, each with the span of its name.
fn outer_symbols(module: &Module) -> Vec<(Symbol, Span)> {
    let functions =
        (0..).zip(&module.functions).map(|(id, it)| (Symbol::Function(FunctionId(id)), it.span));
    let variables = (0..).zip(&module.variables);
    let variables =
        variables.filter(|(_, it)| !matches!(it.space, StateSpace::Reg | StateSpace::Param));
    functions.chain(variables.map(|(id, it)| (Symbol::Variable(VariableId(id)), it.span))).collect()
}

fn line_ends(text: &str) -> u32 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32
}
