//! Prints a module as PTX text, which parses back to the same module.

use std::fmt::{Display, Formatter, Result, from_fn};

use crate::isa::{Length, Punctuation, SlotKind, Word};
use crate::*;

fn commas<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> impl Display {
    joined(items, ", ")
}

fn joined<T: Display>(items: impl IntoIterator<Item = T> + Clone, separator: &str) -> impl Display {
    from_fn(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(at, item)| write!(f, "{}{item}", if at > 0 { separator } else { "" }))
    })
}

/// Shows `+offset`, or nothing for 0. PTX writes a negative offset as `+-4`.
fn plus(offset: i64) -> impl Display {
    from_fn(move |f| if offset == 0 { Ok(()) } else { write!(f, "+{offset}") })
}

fn pragma(strings: &[String]) -> impl Display {
    from_fn(move |f| write!(f, ".pragma \"{}\";", joined(strings, "\", \"")))
}

/// Shows a declaration without its linkage and initializer.
fn uninitialized(variable: &Variable) -> impl Display {
    let align = |f: &mut Formatter<'_>, bytes: Option<u64>| {
        bytes.map_or(Ok(()), |n| write!(f, " .align {n}"))
    };
    from_fn(move |f| {
        write!(f, ".{}{}", variable.space, variable.attributes)?;
        align(f, variable.alignment)?;
        if variable.lanes > 1 {
            write!(f, " .v{}", variable.lanes)?;
        }
        write!(f, " .{}", variable.ty)?;
        if let Some(pointer) = variable.pointer {
            f.write_str(" .ptr")?;
            pointer.space.map_or(Ok(()), |space| write!(f, " .{space}"))?;
            align(f, pointer.alignment)?;
        }
        write!(f, " {}", variable.name)?;
        variable.count.map_or(Ok(()), |count| write!(f, "<{count}>"))?;
        for &extent in &variable.dimensions {
            if extent == 0 { f.write_str("[]") } else { write!(f, "[{extent}]") }?;
        }
        Ok(())
    })
}

/// Returns the part of a function that a declaration may repeat. `ptxas` accepts a kernel's
/// directives only together with its body.
fn forward_declaration(function: &Function) -> Function {
    let mut prototype = function.prototype.clone();
    if function.is_kernel {
        prototype = Prototype { parameters: prototype.parameters, ..Prototype::default() };
    }
    Function { name: function.name.clone(), prototype, body: None, ..*function }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, ".version {}.{}", self.version.0, self.version.1)?;
        writeln!(f, ".target {}", commas(&self.target.names))?;
        if self.version >= (2, 3) {
            writeln!(f, ".address_size {}", self.address_size)?;
        }
        writeln!(f)?;
        for item in &self.items {
            match item {
                Item::External(id) => writeln!(f, ".extern {};", uninitialized(&self[*id]))?,
                Item::Variable(id) => writeln!(f, "{};", self.declaration(*id))?,
                Item::Declaration(id) => {
                    writeln!(f, "{};", self.header(&forward_declaration(&self[*id])))?
                }
                Item::Definition(id) => write!(f, "\n{}", self.show_definition(&self[*id]))?,
                Item::Alias(id) => {
                    writeln!(f, ".alias {}, {};", self[*id].name, self[self.aliasee(*id)].name)?
                }
                Item::Pragma(strings) => writeln!(f, "{}", pragma(strings))?,
                Item::Dwarf(line) => writeln!(f, "@@DWARF {line}")?,
            }
        }
        for file in &self.files {
            write!(f, ".file {} \"{}\"", file.index, file.name)?;
            match file.timestamp_and_size {
                Some((timestamp, size)) => writeln!(f, ", {timestamp}, {size}")?,
                None => writeln!(f)?,
            }
        }
        self.sections.iter().try_for_each(|section| section.fmt(f))
    }
}

impl Module {
    /// Shows an operand. A label appears as its number, since only its function knows its name.
    pub fn show(&self, operand: &Operand) -> impl Display {
        from_fn(move |f| self.operand(f, operand))
    }

    fn operand(&self, f: &mut Formatter<'_>, operand: &Operand) -> Result {
        let elements = operand.elements().iter().map(|element| self.show(element));
        match *operand {
            Operand::Register(register) => self.register(register).fmt(f),
            Operand::Not(register) => write!(f, "!{}", self.register(register)),
            Operand::Selected(register, Selection { negated, selector }) => {
                write!(f, "{}{}", if negated { "-" } else { "" }, self.register(register))?;
                selector.map_or(Ok(()), |selector| write!(f, ".{selector}"))
            }
            Operand::Immediate(value) => value.fmt(f),
            Operand::Special(Special::Pm64, number) => write!(f, "%pm{number}_64"),
            Operand::Special(special, axis) if special.is_vector() => {
                write!(f, "%{special}{}", component(axis))
            }
            Operand::Special(special, number) if special.count().is_some() => {
                write!(f, "%{special}{number}")
            }
            Operand::Special(special, _) => write!(f, "%{special}"),
            Operand::Symbol(symbol, offset) => {
                write!(f, "{}{}", self.symbol_name(symbol), plus(offset))
            }
            Operand::Address(base, offset) => write!(f, "[{}]", self.address(base, offset)),
            Operand::Sum(ref value, addend) => write!(f, "{}+{addend}", self.show(value)),
            Operand::Element(id, ref index) => write!(f, "{}[{}]", self[id].name, self.show(index)),
            Operand::Label(id) => write!(f, "label {}", id.0),
            Operand::Sink => f.write_str("_"),
            Operand::Vector(_) => write!(f, "{{{}}}", commas(elements)),
            Operand::Pair(_) => joined(elements, "|").fmt(f),
            Operand::List(_) => write!(f, "({})", commas(elements)),
        }
    }

    fn address(&self, base: Base, offset: i64) -> impl Display {
        from_fn(move |f| match base {
            Base::Register(base) => write!(f, "{}{}", self.register(base), plus(offset)),
            Base::Variable(id) => write!(f, "{}{}", self[id].name, plus(offset)),
            Base::Absolute => offset.fmt(f),
        })
    }

    pub fn symbol_name(&self, symbol: Symbol) -> &str {
        match symbol {
            Symbol::Variable(id) => &self[id].name,
            Symbol::Function(id) => &self[id].name,
        }
    }

    fn register(&self, register: Register) -> impl Display {
        from_fn(move |f| {
            let variable = &self[register.variable];
            f.write_str(&variable.name)?;
            if variable.count.is_some() {
                register.index.fmt(f)?;
            }
            f.write_str(register.component.map_or("", component))
        })
    }

    fn declaration(&self, id: VariableId) -> impl Display {
        let variable = &self[id];
        from_fn(move |f| {
            variable.linkage.map_or(Ok(()), |linkage| write!(f, ".{linkage} "))?;
            uninitialized(variable).fmt(f)?;
            match &variable.initializer {
                Some(Initializer::Values(values)) if !values.is_empty() => {
                    self.values(f, &variable.shape(), values)
                }
                Some(Initializer::Fields(fields)) => {
                    write!(
                        f,
                        " = {{{}}}",
                        commas(fields.iter().map(|(name, value)| format!("{name} = {value}")))
                    )
                }
                _ => Ok(()),
            }
        })
    }

    /// Writes an initializer, with one level of braces for each extent of `shape`.
    fn values(&self, f: &mut Formatter<'_>, shape: &[u64], values: &[(u64, Initial)]) -> Result {
        write!(f, " = {}", "{".repeat(shape.len()))?;
        for &(position, value) in values {
            if position > 0 {
                // Close and reopen the braces of each inner level that starts at this position.
                let mut stride = 1u64;
                let inner = shape.iter().skip(1).rev();
                let starts = inner.take_while(|&&extent| {
                    stride = stride.saturating_mul(extent);
                    position.is_multiple_of(stride)
                });
                let levels = starts.count();
                write!(f, "{}, {}", "}".repeat(levels), "{".repeat(levels))?;
            }
            match value {
                Initial::Immediate(value) => value.fmt(f)?,
                Initial::Address { symbol, generic, offset, byte } => {
                    let name = self.symbol_name(symbol);
                    let offset = plus(offset);
                    let address = if generic {
                        format!("generic({name}){offset}")
                    } else {
                        format!("{name}{offset}")
                    };
                    match byte {
                        Some(byte) => write!(f, "{:#X}({address})", 0xffu64 << (8 * byte))?,
                        None => address.fmt(f)?,
                    }
                }
            }
        }
        f.write_str(&"}".repeat(shape.len()))
    }

    fn header(&self, function: &Function) -> impl Display {
        from_fn(move |f| {
            function.linkage.map_or(Ok(()), |linkage| write!(f, ".{linkage} "))?;
            let keyword = if function.is_kernel { ".entry" } else { ".func" };
            write!(
                f,
                "{keyword}{} {}",
                function.attributes,
                self.prototype(&function.name, &function.prototype)
            )
        })
    }

    fn prototype(&self, name: &str, prototype: &Prototype) -> impl Display {
        from_fn(move |f| {
            let declare = |&id| self.declaration(id);
            if !prototype.results.is_empty() {
                write!(f, "({}) ", commas(prototype.results.iter().map(declare)))?;
            }
            write!(f, "{name} ({})", commas(prototype.parameters.iter().map(declare)))?;
            for (kind, values) in &prototype.tuning {
                write!(
                    f,
                    " .{kind}{}{}",
                    if values.is_empty() { "" } else { " " },
                    commas(values)
                )?;
            }
            if !prototype.languages.is_empty() {
                write!(f, " .language {}", commas(&prototype.languages))?;
            }
            if prototype.pragmas.is_empty() {
                Ok(())
            } else {
                write!(f, " {}", pragma(&prototype.pragmas))
            }
        })
    }

    /// Shows a function's header and body. The function need not be one of this module's, but its
    /// ids must be.
    pub fn show_definition(&self, function: &Function) -> impl Display {
        from_fn(move |f| self.definition(f, function))
    }

    fn definition(&self, f: &mut Formatter<'_>, function: &Function) -> Result {
        writeln!(f, "{}\n{{", self.header(function))?;
        if let Some(body) = &function.body {
            for statement in &body.statements {
                let indent =
                    if matches!(statement.kind, StatementKind::Label(_)) { "" } else { "\t" };
                writeln!(f, "{indent}{}", self.show_statement(body, &statement.kind))?;
            }
        }
        writeln!(f, "}}")
    }

    /// Shows one statement of `body`, without indentation or a line end.
    pub fn show_statement(&self, body: &Body, statement: &StatementKind) -> impl Display {
        from_fn(move |f| match statement {
            StatementKind::Instruction(instruction) => self.instruction(f, body, instruction),
            StatementKind::Unknown(unknown) => {
                let space = if unknown.operands.is_empty() { "" } else { " " };
                write!(
                    f,
                    "{}{}{space}{};",
                    self.guard(unknown.guard),
                    unknown.name,
                    unknown.operands
                )
            }
            StatementKind::Label(id) => self.label(f, body, &body[*id]),
            StatementKind::Variable(id) => write!(f, "{};", self.declaration(*id)),
            StatementKind::Location(id) => {
                write!(f, ".loc {}", body[*id].position)?;
                let Some(Inlined { function_name, at }) = &body[*id].inlined else { return Ok(()) };
                write!(f, ", function_name {function_name}, inlined_at {}", body[*at].position)
            }
            StatementKind::Pragma(strings) => pragma(strings).fmt(f),
            StatementKind::Open => f.write_str("{"),
            StatementKind::Close => f.write_str("}"),
        })
    }

    fn label(&self, f: &mut Formatter<'_>, body: &Body, label: &Label) -> Result {
        write!(f, "{}:", label.name)?;
        match &label.kind {
            LabelKind::Code => Ok(()),
            LabelKind::BranchTargets(ids) => {
                write!(f, " .branchtargets {};", commas(ids.iter().map(|&id| &body[id].name)))
            }
            LabelKind::CallTargets(ids) => {
                write!(f, " .calltargets {};", commas(ids.iter().map(|&id| &self[id].name)))
            }
            LabelKind::CallPrototype(prototype) => {
                write!(f, " .callprototype {};", self.prototype("_", prototype))
            }
        }
    }

    fn guard(&self, guard: Option<Guard>) -> impl Display {
        from_fn(move |f| {
            let Some(Guard { predicate, negated }) = guard else { return Ok(()) };
            write!(f, "@{}{} ", if negated { "!" } else { "" }, self.register(predicate))
        })
    }

    fn instruction(&self, f: &mut Formatter<'_>, body: &Body, instruction: &Instruction) -> Result {
        write!(f, "{}{}", self.guard(instruction.guard), instruction.mnemonic)?;
        // A call without results is written without their parentheses.
        let has_no_results =
            matches!(instruction.operands.first(), Some(Operand::List(list)) if list.is_empty());
        let operands = instruction.mnemonic.form.slots.iter().zip(&instruction.operands);
        for (at, (slot, operand)) in operands.skip(has_no_results.into()).enumerate() {
            let (before, after) = slot.punctuation.around(at == 0);
            f.write_str(before)?;
            let is_vector = match *operand {
                Operand::Register(register) => self.lanes(register) > 1,
                _ => matches!(operand, Operand::Vector(_)),
            };
            match *operand {
                Operand::Label(id) => f.write_str(&body[id].name)?,
                Operand::Address(base, offset) if slot.punctuation != Punctuation::Comma => {
                    self.address(base, offset).fmt(f)?
                }
                // The parser has dropped the braces of a vector of one element.
                _ if slot.length == Length::Derived && !is_vector => {
                    write!(f, "{{{}}}", self.show(operand))?
                }
                _ => self.operand(f, operand)?,
            }
            f.write_str(after)?;
            if slot.kind == SlotKind::Address && instruction.mnemonic.has(Modifier::Unified) {
                f.write_str(".unified")?;
            }
        }
        f.write_str(";")
    }
}

fn component(index: u8) -> &'static str {
    [".x", ".y", ".z", ".w"][usize::from(index)]
}

impl Display for Mnemonic {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(self.form.name)?;
        let mut modifiers =
            self.modifiers.iter().map(|&modifier| Word::Modifier(modifier)).peekable();
        let mut types = self.types.iter().map(|&ty| Word::Type(ty)).peekable();
        let mut shape = self.shape.into_iter().map(Word::Shape).peekable();
        // Each list is in the order of the form, so the suffixes merge them.
        for suffix in &self.form.suffixes {
            let fits = |word: &Word| suffix.choices.contains(word);
            let word = modifiers.next_if(fits).or_else(|| types.next_if(fits));
            if let Some(word) = word.or_else(|| shape.next_if(fits)) {
                write!(f, ".{word}")?;
            }
        }
        Ok(())
    }
}

impl Display for Immediate {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::F32(bits) => write!(f, "0f{bits:08X}"),
            Self::F64(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

impl Display for Attributes {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let unified = self.unified.map(|(high, low)| format!(".unified({high}, {low})"));
        let words: Vec<_> =
            self.managed.then(|| ".managed".into()).into_iter().chain(unified).collect();
        if words.is_empty() { Ok(()) } else { write!(f, " .attribute({})", commas(&words)) }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Display for DebugAddress {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", self.name, plus(self.offset))
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, ".section {}\n{{", self.name)?;
        for datum in &self.data {
            match datum {
                Datum::Label(name) => writeln!(f, "{name}:"),
                Datum::Bytes(bytes) => {
                    bytes.chunks(32).try_for_each(|line| writeln!(f, ".b8 {}", joined(line, ",")))
                }
                Datum::Integer(ty, value) => writeln!(f, ".{ty} {value}"),
                Datum::Address(ty, address) => writeln!(f, ".{ty} {address}"),
                Datum::Distance(ty, labels) => writeln!(f, ".{ty} {}-{}", labels[0], labels[1]),
            }?;
        }
        writeln!(f, "}}")
    }
}
