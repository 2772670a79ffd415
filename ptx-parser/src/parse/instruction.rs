//! Parses instructions and their operands.

use std::rc::Rc;

use smallvec::SmallVec;

use super::lex::starts_name;
use super::overload::{Candidate, Operands};
use super::{Parser, Result, scope, undeclared};
use crate::isa::{self, Punctuation, SlotKind};
use crate::{
    Base, Family, Guard, Immediate, Mnemonic, Modifier, Opcode, Operand, Register, Selection,
    Selector, Span, StateSpace, StatementKind, Symbol, Type, UnknownInstruction,
};

impl<'a> Parser<'a> {
    /// Parses a guard from after its `@`.
    pub fn guard(&mut self) -> Result<Guard> {
        let negated = self.eat(b'!');
        Ok(Guard { predicate: self.predicate()?, negated })
    }

    fn predicate(&mut self) -> Result<Register> {
        let start = self.at;
        match self.named()? {
            Operand::Register(register) if self.module[register.variable].ty == Type::Pred => {
                Ok(register)
            }
            _ => self.fail(start, "expected a predicate register"),
        }
    }

    /// Parses the rest of an instruction whose first word, at `start`, has been consumed.
    pub fn instruction(&mut self, guard: Option<Guard>, start: usize) -> Result<StatementKind> {
        while self.try_suffixes().is_some() {}
        let name_span = self.span_from(start);
        let candidates = self.candidates(name_span);
        let operands = match candidates.first().map(|first| &first.mnemonic) {
            None => return self.unknown_instruction(guard, name_span),
            Some(first) if first.opcode() == Opcode::Call => self.call_operands()?,
            Some(first) => self.operands(first)?,
        };
        self.expect(b';')?;
        let is_unified = operands.is_unified;
        let mut instruction = self.resolve_overload(&candidates, guard, operands, start)?;
        if is_unified {
            instruction.mnemonic.modifiers.push(Modifier::Unified);
        }
        Ok(StatementKind::Instruction(instruction))
    }

    /// Returns the forms that match the mnemonic at `name`, from the cache if possible.
    fn candidates(&mut self, name: Span) -> Rc<[Candidate]> {
        let text = &self.text[name.range()];
        if let Some(candidates) = self.mnemonics.get(text) {
            return candidates.clone();
        }
        let header = self.module.level();
        let read =
            |mnemonic: Mnemonic| Candidate { objection: mnemonic.objection(header), mnemonic };
        let candidates: Rc<[Candidate]> =
            isa::lookup(&self.joined_name(name)).into_iter().map(read).collect();
        self.mnemonics.insert(text, candidates.clone());
        candidates
    }

    /// Returns a mnemonic's text without the spaces and comments that may stand between its
    /// suffixes.
    fn joined_name(&mut self, name: Span) -> String {
        let resume = (self.at, self.last_end);
        self.at = name.range().start;
        let mut joined = self.try_name().unwrap_or_default().to_owned();
        joined.extend(std::iter::from_fn(|| self.try_suffixes()));
        (self.at, self.last_end) = resume;
        joined
    }

    /// Skips to the semicolon of an instruction that matches no form, and records the symbols that
    /// its operands name.
    fn unknown_instruction(&mut self, guard: Option<Guard>, name: Span) -> Result<StatementKind> {
        let start = self.at;
        let mut mentions = Vec::new();
        let mut braces = 0usize;
        while self.peek() != b';' {
            if let Some(word) = self.try_name() {
                mentions.extend(
                    self.scopes
                        .resolve(word)
                        .map(|(symbol, index)| self.operand_for(symbol, index)),
                );
            } else if self.try_dotted().is_none() && self.number().is_err() {
                match self.peek() {
                    b'{' => braces += 1,
                    b'}' if braces > 0 => braces -= 1,
                    byte if byte != b'}' && byte.is_ascii_graphic() && !self.looks_at("/*") => {}
                    _ => return Err(self.expected("`;`")),
                }
                // Skip a malformed number whole. Lexing each of its tails would take quadratic
                // time.
                let digits = self.text[self.at..].bytes().take_while(u8::is_ascii_digit).count();
                self.advance(digits.max(1));
            }
        }
        let operands = self.text[self.span_from(start).range()].into();
        self.advance(1);
        let span = name;
        let name = self.joined_name(name);
        if isa::is_impossible_conversion(&name) && isa::lookup(&name).is_empty() {
            return self.fail(span.range().start, format!("there is no conversion `{name}`"));
        }
        Ok(StatementKind::Unknown(Box::new(UnknownInstruction { guard, name, operands, mentions })))
    }

    /// Parses the operands of anything but a call. `mnemonic` is the first candidate, which only
    /// tells where a label or an address is due.
    fn operands(&mut self, mnemonic: &Mnemonic) -> Result<Operands> {
        let slots = &mnemonic.form.slots;
        let mut operands =
            Operands { values: Vec::with_capacity(slots.len()), ..Operands::default() };
        // If the form has no operands, what follows a missing semicolon is the next statement.
        while !(operands.values.is_empty() && (self.peek() == b';' || slots.is_empty())) {
            let start = self.at;
            let operand = match slots.get(operands.values.len()).map(|slot| slot.kind) {
                Some(SlotKind::Label) => Operand::Label(self.label_use()?),
                _ if mnemonic.opcode().family() == Family::Video => self.selected()?,
                kind => {
                    let operand = if self.eat(b'[') { self.address()? } else { self.value()? };
                    if matches!(operand, Operand::Address(..)) && !self.eat(b']') {
                        operands.push(operand, Punctuation::Open, self.span_from(start));
                        self.rest_of_brackets(&mut operands)?;
                        if self.eat(b',') { continue } else { break }
                    }
                    let is_access = kind == Some(SlotKind::Address);
                    let operand = self.indexed(operand, is_access)?;
                    operands.is_unified |=
                        is_access && mnemonic.opcode() == Opcode::Ld && self.eat_word(".unified");
                    operand
                }
            };
            operands.push(operand, Punctuation::Comma, self.span_from(start));
            if self.eat(b'|') {
                let start = self.at;
                operands.push(self.scalar()?, Punctuation::Bar, self.span_from(start));
            }
            if !self.eat(b',') {
                break;
            }
        }
        Ok(operands)
    }

    /// Parses what follows the handle in `[handle, coordinates]` or
    /// `[handle, sampler, coordinates]`.
    fn rest_of_brackets(&mut self, operands: &mut Operands) -> Result<()> {
        if !self.eat(b',') {
            return Err(self.expected("`]`"));
        }
        let mut start = self.at;
        let mut last = self.value()?;
        if self.peek() == b',' {
            // That was the sampler, so parse it again as an address.
            self.at = start;
            operands.push(self.address()?, Punctuation::Inside, self.span_from(start));
            self.expect(b',')?;
            start = self.at;
            last = self.value()?;
        }
        operands.push(last, Punctuation::Close, self.span_from(start));
        self.expect(b']')
    }

    /// Parses an operand of a video instruction, which may have a minus sign and a selector.
    fn selected(&mut self) -> Result<Operand> {
        let start = self.at;
        let negated = self.eat(b'-');
        if !starts_name(self.peek()) {
            self.at = start;
            return self.scalar();
        }
        let operand = self.scalar()?;
        match (operand, self.keyword(Selector::from_name)) {
            (operand, None) if !negated => Ok(operand),
            (Operand::Register(register), selector) => {
                Ok(Operand::Selected(register, Selection { negated, selector }))
            }
            _ => self.fail(start, "only a register can have a sign or a selector"),
        }
    }

    /// Extends `operand` by the `+ constant` after a register, or the `[index]` after an array.
    /// With `is_access`, an element is a memory operand, and otherwise its address is a value.
    fn indexed(&mut self, operand: Operand, is_access: bool) -> Result<Operand> {
        let start = self.at;
        let id = match operand {
            Operand::Symbol(Symbol::Variable(id), 0) if self.eat(b'[') => id,
            _ => return self.sum(operand),
        };
        if self.module[id].dimensions.is_empty() {
            return self.fail(start, format!("`{}` is not an array", self.module[id].name));
        }
        let element = match self.scalar()? {
            Operand::Immediate(Immediate::Integer(index)) => {
                let offset = index.wrapping_mul(self.module[id].element_size() as i64);
                match is_access {
                    true => Operand::Address(Base::Variable(id), offset),
                    false => Operand::Symbol(Symbol::Variable(id), offset),
                }
            }
            index => Operand::Element(id, Box::new(self.sum(index)?)),
        };
        self.expect(b']')?;
        Ok(element)
    }

    fn sum(&mut self, operand: Operand) -> Result<Operand> {
        if matches!(operand, Operand::Register(_) | Operand::Special(..)) && self.eat(b'+') {
            return Ok(Operand::Sum(Box::new(operand), self.integer()?));
        }
        Ok(operand)
    }

    /// Parses `(results), callee, (arguments), targets`, of which only the callee is required. A
    /// list that is left out becomes an empty one, so each operand has a fixed position.
    fn call_operands(&mut self) -> Result<Operands> {
        let mut spans = SmallVec::<[Span; 8]>::new();
        let mut start = self.at;
        let mut results = Vec::new();
        if self.eat(b'(') {
            results = self.list_until(b')', Self::scalar)?;
            spans.push(self.span_from(start));
            self.expect(b',')?;
        } else {
            spans.push(self.next_span());
        }
        start = self.at;
        let callee = self.named()?;
        spans.push(self.span_from(start));
        let mut arguments = Vec::new();
        let mut more = self.eat(b',');
        if more && self.peek() == b'(' {
            start = self.at;
            self.advance(1);
            arguments = self.list_until(b')', Self::scalar)?;
            spans.push(self.span_from(start));
            more = self.eat(b',');
        } else {
            spans.push(spans[1]);
        }
        let mut operands =
            vec![Operand::List(results.into()), callee, Operand::List(arguments.into())];
        if more {
            start = self.at;
            operands.push(match self.try_name().and_then(|name| self.scopes.resolve(name)) {
                Some((table, _)) => Operand::Symbol(table, 0),
                None => {
                    self.at = start;
                    Operand::Label(self.label_use()?)
                }
            });
            spans.push(self.span_from(start));
        }
        let layout = spans.into_iter().map(|span| (Punctuation::Comma, span)).collect();
        Ok(Operands { values: operands, layout, is_unified: false })
    }

    /// Parses a vector in braces, a pair `d|p`, or a scalar.
    fn value(&mut self) -> Result<Operand> {
        if self.eat(b'{') {
            let mut elements = self.separated(Self::scalar)?;
            self.expect(b'}')?;
            return Ok(if elements.len() == 1 {
                elements.remove(0)
            } else {
                Operand::Vector(elements.into())
            });
        }
        let first = self.scalar()?;
        let is_vector =
            matches!(first, Operand::Register(register) if self.module.lanes(register) > 1);
        Ok(if !is_vector && self.eat(b'|') {
            Operand::Pair(Box::new([first, self.scalar()?]))
        } else {
            first
        })
    }

    /// Parses the base and offset of an address, without its brackets.
    fn address(&mut self) -> Result<Operand> {
        if !starts_name(self.peek()) {
            return Ok(Operand::Address(Base::Absolute, self.integer()?));
        }
        let start = self.at;
        match self.named()? {
            Operand::Register(register) => {
                Ok(Operand::Address(Base::Register(register), self.offset()?))
            }
            Operand::Symbol(Symbol::Variable(id), offset) => {
                Ok(Operand::Address(Base::Variable(id), offset))
            }
            _ => self.fail(start, "an address starts with a register, a variable or a number"),
        }
    }

    /// Parses a name, a negated predicate or a constant expression.
    fn scalar(&mut self) -> Result<Operand> {
        let start = self.at;
        if starts_name(self.peek()) && !self.looks_at("WARP_SZ") {
            return self.named();
        }
        if self.eat(b'!') && starts_name(self.peek()) {
            return self.predicate().map(Operand::Not);
        }
        self.at = start;
        if !self.peek().is_ascii_digit() && !b"+-!~(.W".contains(&self.peek()) {
            return Err(self.expected("an operand"));
        }
        self.constant().map(Operand::Immediate)
    }

    fn operand_for(&self, symbol: Symbol, index: u32) -> Operand {
        match symbol {
            Symbol::Variable(variable) if self.module[variable].space == StateSpace::Reg => {
                Operand::Register(Register { variable, index, component: None })
            }
            _ => Operand::Symbol(symbol, 0),
        }
    }

    /// Parses an operand that starts with a name: the sink, a register or special register with its
    /// component, or a symbol with its offset.
    fn named(&mut self) -> Result<Operand> {
        let (name, span) = self.name()?;
        if name == "_" {
            return Ok(Operand::Sink);
        }
        let Some((symbol, index)) = self.scopes.resolve(name) else {
            let (special, number) = scope::special(name).ok_or_else(|| undeclared(name, span))?;
            return Ok(match special.is_vector().then(|| self.component()) {
                Some(Some(axis)) => Operand::Special(special, axis),
                Some(None) => {
                    Operand::Vector((0..4).map(|axis| Operand::Special(special, axis)).collect())
                }
                None => Operand::Special(special, number),
            });
        };
        match self.operand_for(symbol, index) {
            Operand::Register(mut register) if self.peek() == b'.' => {
                register.component = self.component();
                let lanes = self.module[register.variable].lanes;
                if register.component.is_some_and(|component| lanes == 1 || component >= lanes) {
                    return self
                        .fail(span.range().start, format!("`{name}` has no such component"));
                }
                Ok(Operand::Register(register))
            }
            Operand::Symbol(..) => Ok(Operand::Symbol(symbol, self.offset()?)),
            register => Ok(register),
        }
    }

    fn component(&mut self) -> Option<u8> {
        self.keyword(|word| match word {
            "x" | "r" => Some(0),
            "y" | "g" => Some(1),
            "z" | "b" => Some(2),
            "w" | "a" => Some(3),
            _ => None,
        })
    }
}
