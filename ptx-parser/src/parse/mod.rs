//! A recursive-descent parser. It makes one pass, and resolves names and checks types as it reads.
//!
//! Each submodule adds the methods for one part of the grammar to [`Parser`]. A method named after
//! a construct parses that construct, from just after the keyword that its caller has consumed.

mod body;
mod check;
mod constant;
mod debug;
mod function;
mod instruction;
mod lex;
mod mismatch;
mod overload;
mod restriction;
mod scope;
mod skim;
mod variable;

use rustc_hash::FxHashMap;

pub(crate) use self::lex::is_name_byte;
pub use self::mismatch::{Mismatch, OperandError};
pub(crate) use self::skim::PieceStart;
use crate::{Error, Item, Linkage, Module, Span, StateSpace, Symbol, Target};

type Result<T> = std::result::Result<T, Error>;

/// The state of parsing one unit.
struct Parser<'a> {
    text: &'a str,
    /// The offset at which the next lexeme starts.
    at: usize,
    /// The offset at which the previous lexeme ends.
    last_end: usize,
    module: Module,
    scopes: scope::Scopes<'a>,
    labels: body::Labels<'a>,
    /// How many variables `name<count>` has declared. They take far more memory than text, so their
    /// total is limited.
    numbered_variables: u32,
    /// A cache of the candidate forms for each spelling of a mnemonic.
    mnemonics: FxHashMap<&'a str, std::rc::Rc<[overload::Candidate]>>,
    /// If this is set, the module is only skimmed: bodies are skipped, and the start of each piece
    /// is added to the list.
    piece_starts: Option<&'a mut Vec<PieceStart>>,
}

/// Parses a module. A byte order mark at the start and NULs at the end are ignored.
pub fn parse(text: &str) -> Result<Module> {
    parse_into(Module::default(), text, 0, None)
}

/// Reads only the `.target` at the start of a module.
pub fn parse_target(text: &str) -> Result<Target> {
    Parser::after_header(Module::default(), text, 0, None).map(|parser| parser.module.target)
}

/// Reads only the `.version` at the start of a module.
pub fn parse_version(text: &str) -> Result<(u32, u32)> {
    Parser::after_header(Module::default(), text, 0, None).map(|parser| parser.module.version)
}

/// Adds the declarations of the module at `text[start..]` to `earlier`, whose names it cannot see.
pub(crate) fn parse_into(
    earlier: Module,
    text: &str,
    start: usize,
    piece_starts: Option<&mut Vec<PieceStart>>,
) -> Result<Module> {
    let mut parser = Parser::after_header(earlier, text, start, piece_starts)?;
    while !parser.at_end() {
        let first_item = parser.module.items.len();
        parser.start_piece(parser.at, None);
        parser.item()?;
        parser.name_piece(first_item);
    }
    Ok(parser.module)
}

impl<'a> Parser<'a> {
    /// Makes a parser for `text[start..]`, and parses `.version` and `.target`.
    fn after_header(
        earlier: Module,
        text: &'a str,
        start: usize,
        piece_starts: Option<&'a mut Vec<PieceStart>>,
    ) -> Result<Self> {
        if u32::try_from(text.len()).is_err() {
            let message = "a module must be smaller than 4 GiB".into();
            return Err(Error { message, span: Span::default() });
        }
        let mut parser = Parser {
            text: &text[..start + text[start..].trim_end_matches('\0').len()],
            at: start,
            last_end: start,
            module: Module { address_size: 64, target: Target::default(), ..earlier },
            scopes: Default::default(),
            labels: Default::default(),
            numbered_variables: 0,
            mnemonics: Default::default(),
            piece_starts,
        };
        parser.start_piece(start, None);
        if !parser.eat_text("\u{feff}") {
            parser.advance(0);
        }
        parser.header().map(|()| parser)
    }

    fn header(&mut self) -> Result<()> {
        if !self.eat_word(".version") {
            return Err(self.expected("`.version`, with which PTX starts"));
        }
        self.module.version = self.version_number()?;
        self.expect_word(".target")?;
        self.target()
    }

    fn target(&mut self) -> Result<()> {
        let start = self.at;
        for (name, _) in self.separated(Self::name)? {
            if let Some(model) = name.strip_prefix("sm_").or(name.strip_prefix("compute_")) {
                self.module.target.architecture =
                    model.trim_end_matches(['a', 'f']).parse().unwrap_or(0);
            }
            self.module.target.names.push(name.into());
        }
        if self.module.target.architecture == 0 {
            return self.fail(start, "expected an architecture such as `sm_80`");
        }
        Ok(())
    }

    /// Parses one top-level declaration or directive.
    fn item(&mut self) -> Result<()> {
        let linkage = self.keyword(Linkage::from_name);
        let start = self.at;
        if let Some(space) = self.keyword(StateSpace::from_name) {
            let is_per_thread = matches!(space, StateSpace::Reg | StateSpace::Local);
            if space == StateSpace::Param || (is_per_thread && self.module.version >= (3, 0)) {
                return self.fail(
                    start,
                    format!("a `.{space}` variable must be declared inside a function"),
                );
            }
            let variables = self.variables(linkage, space)?;
            let item =
                if linkage == Some(Linkage::Extern) { Item::External } else { Item::Variable };
            self.module.items.extend(variables.into_iter().map(item));
        } else if self.eat_word(".entry") {
            self.function(linkage, true)?;
        } else if self.eat_word(".func") {
            self.function(linkage, false)?;
        } else if linkage.is_some() {
            return Err(self.expected("a variable or function"));
        } else if self.eat_word(".address_size") {
            self.module.address_size = self.literal()?;
            if !matches!(self.module.address_size, 32 | 64) {
                return self.fail(start, "the address size must be 32 or 64");
            }
        } else if self.eat_word(".target") {
            self.target()?;
        } else if self.eat_word(".file") {
            self.file()?;
        } else if self.eat_word(".section") {
            self.section()?;
        } else if self.eat_word(".nv_intermediate_source_section") {
            self.intermediate_sources()?;
        } else if self.eat_word(".alias") {
            self.alias()?;
        } else if self.eat_word(".pragma") {
            let pragma = self.pragma()?;
            self.module.items.push(Item::Pragma(pragma));
        } else if self.eat_word("@@DWARF") {
            let line = self.line().into();
            self.module.items.push(Item::Dwarf(line));
        } else if !self.eat(b';') {
            return Err(self.expected("a directive such as `.entry`, `.func` or `.global`"));
        }
        Ok(())
    }

    fn pragma(&mut self) -> Result<Vec<String>> {
        let strings = self.separated(|parser| parser.string().map(String::from))?;
        self.expect(b';')?;
        Ok(strings)
    }

    /// Parses the name of a declared variable or function.
    fn symbol(&mut self) -> Result<Symbol> {
        let (name, span) = self.name()?;
        self.scopes.resolve(name).map(|(symbol, _)| symbol).ok_or_else(|| undeclared(name, span))
    }
}

fn undeclared(name: &str, span: Span) -> Error {
    Error { message: format!("`{name}` is not declared"), span }
}

fn redeclared(name: &str, span: Span) -> Error {
    Error { message: format!("`{name}` is already declared in this scope"), span }
}
