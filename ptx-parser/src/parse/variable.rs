//! Parses the declarations of variables, registers and parameters, with their initializers.

use std::ops::Range;

use super::lex::starts_name;
use super::{Parser, Result, redeclared};
use crate::{
    Attributes, Immediate, Initial, Initializer, Linkage, Pointer, Span, StateSpace, Symbol, Type,
    Variable, VariableId,
};

const MAX_DIMENSIONS: usize = 32;
/// The largest count in `name<count>` outside the registers, where each name becomes a variable of
/// its own. The next two limits bound the memory that those variables take.
const MAX_NUMBERED_VARIABLES: u32 = 256;
const MAX_NUMBERED_NAME_BYTES: usize = 256;
const MAX_NUMBERED_IN_MODULE: u32 = 1 << 16;

impl<'a> Parser<'a> {
    /// Parses a declaration from after its state space to its semicolon.
    pub fn variables(
        &mut self,
        linkage: Option<Linkage>,
        space: StateSpace,
    ) -> Result<Vec<VariableId>> {
        let template = self.variable_type(linkage, space)?;
        let mut declared = Vec::new();
        self.separated(|parser| {
            let ids = parser.declarator(template.clone())?;
            if ids.len() == 1 && linkage != Some(Linkage::Extern) && parser.eat(b'=') {
                parser.initializer(VariableId(ids.start))?;
            }
            declared.extend(ids.map(VariableId));
            Ok(())
        })?;
        self.expect(b';')?;
        Ok(declared)
    }

    pub fn parameter(&mut self) -> Result<VariableId> {
        let space = self
            .keyword(|word| {
                StateSpace::from_name(word)
                    .filter(|s| matches!(s, StateSpace::Param | StateSpace::Reg))
            })
            .ok_or_else(|| self.expected("`.param` or `.reg`"))?;
        let variable = self.variable_type(None, space)?;
        if variable.ty == Type::Pred && space == StateSpace::Param {
            return Err(self.expected("a type other than `.pred` before the name"));
        }
        let start = self.at;
        let id = VariableId(self.declarator(variable)?.start);
        if self.text[..self.last_end].ends_with('>') {
            self.fail(start, "a parameter cannot be numbered")
        } else {
            Ok(id)
        }
    }

    /// Parses the list in parentheses after `.attribute`.
    pub fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        self.expect(b'(')?;
        self.list_until(b')', |parser| {
            if parser.eat_word(".managed") {
                attributes.managed = true;
                return Ok(());
            }
            parser.expect_word(".unified")?;
            parser.expect(b'(')?;
            let high = parser.literal()?;
            parser.expect(b',')?;
            attributes.unified = Some((high, parser.literal()?));
            parser.expect(b')')
        })?;
        Ok(attributes)
    }

    fn alignment(&mut self) -> Result<u64> {
        let start = self.at;
        let alignment: u64 = self.literal()?;
        if alignment.is_power_of_two() {
            Ok(alignment)
        } else {
            self.fail(start, "an alignment must be a power of two")
        }
    }

    /// Parses all that stands between the state space and the first name, in any order. Returns a
    /// variable without a name, which each declarator completes.
    fn variable_type(&mut self, linkage: Option<Linkage>, space: StateSpace) -> Result<Variable> {
        let start = self.at;
        let mut attributes = Attributes::default();
        let mut alignment = None;
        let mut lanes = 1;
        let mut ty = None;
        let mut pointer: Option<Pointer> = None;
        loop {
            if let Some(found) = self
                .keyword(|word| Type::from_name(word).filter(|t| ty.is_none() && t.is_declarable()))
            {
                ty = Some(found);
            } else if self.peek() != b'.' {
                break;
            } else if self.eat_word(".align") {
                // After `.ptr`, the alignment is that of the memory pointed to.
                let bytes = Some(self.alignment()?);
                match &mut pointer {
                    Some(pointer) => pointer.alignment = bytes,
                    None => alignment = bytes,
                }
            } else if self.eat_word(".v2") {
                lanes = 2;
            } else if self.eat_word(".v4") {
                lanes = 4;
            } else if self.eat_word(".v8") {
                lanes = 8;
            } else if self.eat_word(".attribute") {
                attributes = self.attributes()?;
            } else if self.eat_word(".ptr") {
                pointer =
                    Some(Pointer { space: self.keyword(StateSpace::from_name), alignment: None });
            } else {
                break;
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type such as `.b32`"))?;
        if ty == Type::Pred && (space != StateSpace::Reg || lanes > 1) {
            return self.fail(start, "a predicate must be a scalar register");
        }
        Ok(Variable {
            name: String::new(),
            span: Span::default(),
            linkage,
            space,
            attributes,
            alignment,
            lanes,
            ty,
            pointer,
            count: None,
            dimensions: Vec::new(),
            initializer: None,
        })
    }

    /// Parses a name with its `<count>` or dimensions, declares it, and returns the range of the
    /// ids that it gets.
    fn declarator(&mut self, mut variable: Variable) -> Result<Range<u32>> {
        let start = self.at;
        let (name, span) = self.name()?;
        variable.name = name.into();
        variable.span = span;
        if self.eat(b'<') {
            variable.count = Some(self.literal()?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            let extent = if self.peek() == b']' { 0 } else { self.integer()? };
            self.expect(b']')?;
            variable.dimensions.push(extent as u64);
            if variable.dimensions.len() > MAX_DIMENSIONS {
                return self
                    .fail(start, format!("this array has more than {MAX_DIMENSIONS} dimensions"));
            } else if extent < 0 || variable.size() > i64::MAX as u64 {
                return self.fail(start, "this array's size is negative or too large");
            }
        }
        match (variable.space == StateSpace::Reg, variable.count, variable.dimensions.len()) {
            (true, _, 1..) => self.fail(start, "a register cannot be an array"),
            (false, Some(count @ ..=MAX_NUMBERED_VARIABLES), 0) => {
                self.declare_each(name, variable, count)
            }
            (false, Some(_), _) => self.fail(
                start,
                format!(
                    "`name<count>` declares registers, or up to {MAX_NUMBERED_VARIABLES} scalars"
                ),
            ),
            _ => self.declare(name, variable).map(|id| id.0..id.0 + 1),
        }
    }

    /// Declares `prefix<count>` outside the registers, as `count` separate variables.
    fn declare_each(&mut self, prefix: &str, template: Variable, count: u32) -> Result<Range<u32>> {
        let first = self.module.variables.len() as u32;
        self.numbered_variables += count;
        if prefix.len() > MAX_NUMBERED_NAME_BYTES {
            let message = format!(
                "the name of numbered scalars has more than {MAX_NUMBERED_NAME_BYTES} characters"
            );
            return self.fail(template.span.start as usize, message);
        } else if self.numbered_variables > MAX_NUMBERED_IN_MODULE {
            let message = format!(
                "`name<count>` declares more than {MAX_NUMBERED_IN_MODULE} scalars in this module"
            );
            return self.fail(template.span.start as usize, message);
        }
        for number in 0..count {
            let name = format!("{prefix}{number}");
            if self.scopes.declared_here(&name).is_some() {
                return Err(redeclared(&name, template.span));
            }
            self.scopes.declare(name.clone(), Symbol::Variable(VariableId(first + number)));
            self.module.variables.push(Variable { name, count: None, ..template.clone() });
        }
        Ok(first..first + count)
    }

    /// Declares one variable. A repeated `.extern` declaration gives the earlier one's id.
    fn declare(&mut self, name: &'a str, variable: Variable) -> Result<VariableId> {
        let id = VariableId(self.module.variables.len() as u32);
        if let Some(count) = variable.count {
            if !self.scopes.declare_numbered(name, id, count) {
                return Err(redeclared(name, variable.span));
            }
        } else if let Some(earlier) = self.scopes.declared_here(name) {
            // Outside functions, an external declaration may be repeated, and may precede or follow
            // the definition.
            let is_extern = |variable: &Variable| variable.linkage == Some(Linkage::Extern);
            let Symbol::Variable(earlier) = earlier else {
                return Err(redeclared(name, variable.span));
            };
            let known = &mut self.module.variables[earlier.0 as usize];
            if !self.scopes.is_top_level()
                || known.space != variable.space
                || !(is_extern(known) || is_extern(&variable))
            {
                return Err(redeclared(name, variable.span));
            }
            if is_extern(known) {
                *known = variable;
            }
            return Ok(earlier);
        } else if name != "_" {
            self.scopes.declare(name, Symbol::Variable(id));
        }
        self.module.variables.push(variable);
        Ok(id)
    }

    /// Parses the initializer after `=`. It also gives an array declared with `[]` its extent.
    fn initializer(&mut self, id: VariableId) -> Result<()> {
        let variable = &self.module[id];
        let ty = variable.ty;
        let shape = variable.shape();
        if !matches!(variable.space, StateSpace::Global | StateSpace::Const) {
            return self.fail(
                variable.span.range().start,
                "only `.global` and `.const` definitions have initializers",
            );
        }
        let initializer = if ty.is_opaque() {
            self.expect(b'{')?;
            Initializer::Fields(self.list_until(b'}', Self::field)?)
        } else {
            let mut values = Vec::new();
            let length = self.nested_values(ty, &shape, None, &mut values)?;
            if let Some(extent @ 0) = self.module.variables[id.0 as usize].dimensions.first_mut() {
                *extent = length;
            }
            Initializer::Values(values)
        };
        self.module.variables[id.0 as usize].initializer = Some(initializer);
        Ok(())
    }

    fn field(&mut self) -> Result<(String, String)> {
        let (name, _) = self.name()?;
        self.expect(b'=')?;
        let value = match self.try_name() {
            Some(word) => word.into(),
            None => self.integer()?.to_string(),
        };
        Ok((name.into(), value))
    }

    /// Parses one level of an initializer's braces into `values`, and returns how many elements it
    /// has.
    ///
    /// `shape` holds the extents of this level and those inside it. `position` is the index of this
    /// sub-array among all at its level, or `None` for the whole variable.
    fn nested_values(
        &mut self,
        ty: Type,
        shape: &[u64],
        position: Option<u64>,
        values: &mut Vec<(u64, Initial)>,
    ) -> Result<u64> {
        let Some((&extent, inner)) = shape.split_first() else {
            values.push((position.unwrap_or(0), self.initial(ty)?));
            return Ok(1);
        };
        self.expect(b'{')?;
        if position.is_none() && self.eat(b'}') {
            return Ok(0);
        }
        let mut length = 0;
        self.separated(|parser| {
            let is_open_ended = extent == 0 && position.is_none();
            let index = position
                .unwrap_or(0)
                .checked_mul(extent)
                .and_then(|first| first.checked_add(length));
            if index.is_none() || (length == extent && !is_open_ended) {
                return Err(crate::Error {
                    message: "too many initial values".into(),
                    span: parser.next_span(),
                });
            }
            length += 1;
            parser.nested_values(ty, inner, index, values).map(drop)
        })?;
        self.expect(b'}')?;
        Ok(length)
    }

    /// Parses one scalar of an initializer, which a mask such as `0xFF00(..)` may enclose.
    fn initial(&mut self, ty: Type) -> Result<Initial> {
        let start = self.at;
        let mut value = self.initial_operand(None)?;
        if let Initial::Immediate(Immediate::Integer(mask)) = value
            && self.eat(b'(')
        {
            let Some(byte) = (0..8u8).find(|byte| mask == 0xff << (8 * byte)) else {
                return self.fail(start, "a mask must select one whole byte");
            };
            value = match self.initial_operand(Some(byte))? {
                Initial::Immediate(Immediate::Integer(n)) => {
                    Initial::Immediate(Immediate::Integer(n >> (8 * byte) & 0xff))
                }
                Initial::Immediate(_) => {
                    return self.fail(start, "a mask needs an integer or an address");
                }
                address => address,
            };
            self.expect(b')')?;
        }
        let fits = match value {
            Initial::Immediate(immediate) => immediate.bits(ty).is_some(),
            Initial::Address { byte, .. } => !ty.is_float() && (byte.is_some() || ty.bits() >= 32),
        };
        if fits { Ok(value) } else { self.fail(start, format!("this is not a `.{ty}` value")) }
    }

    /// Parses a constant or an address. `byte` is the byte that an enclosing mask selects.
    fn initial_operand(&mut self, byte: Option<u8>) -> Result<Initial> {
        if !starts_name(self.peek()) || self.looks_at("WARP_SZ") {
            return self.constant().map(Initial::Immediate);
        }
        let start = self.at;
        let generic = self.eat_word("generic") && self.eat(b'(');
        if !generic {
            self.at = start;
        }
        let symbol = self.symbol()?;
        if let Symbol::Variable(id) = symbol
            && !matches!(self.module[id].space, StateSpace::Global | StateSpace::Const)
        {
            return self
                .fail(start, "an initializer can only point to `.global` and `.const` variables");
        }
        if generic {
            self.expect(b')')?;
        }
        Ok(Initial::Address { symbol, generic, offset: self.offset()?, byte })
    }
}
