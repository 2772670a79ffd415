//! Parses functions, their prototypes and `.alias`.

use super::{Parser, Result, redeclared};
use crate::{
    Attributes, Error, Function, FunctionId, Item, Linkage, Prototype, Span, StateSpace, Symbol,
    Tuning, VariableId,
};

impl<'a> Parser<'a> {
    /// Parses a function's declaration or definition, from after `.entry` or `.func`.
    pub fn function(&mut self, linkage: Option<Linkage>, is_kernel: bool) -> Result<()> {
        let attributes =
            if self.eat_word(".attribute") { self.attributes()? } else { Attributes::default() };
        // The parameters' scope closes here and reopens for the body, so that the function's own
        // name is declared outside it.
        self.scopes.open();
        let (name, span, prototype) = self.prototype()?;
        self.scopes.close();
        let in_register =
            prototype.parameters.iter().any(|&id| self.module[id].space == StateSpace::Reg);
        if is_kernel && (in_register || !prototype.results.is_empty()) {
            return Err(Error {
                message: "a kernel has only `.param` parameters, and no result".into(),
                span,
            });
        }
        let formals: Vec<_> =
            prototype.results.iter().chain(&prototype.parameters).copied().collect();
        let has_body = self.eat(b'{');
        let function = Function {
            name: name.into(),
            span,
            linkage,
            is_kernel,
            attributes,
            prototype,
            alias_of: None,
            body: None,
        };
        let id = self.declare_function(name, function, has_body)?;
        if has_body {
            self.scopes.open();
            for formal in formals {
                self.scopes.declare(
                    &self.text[self.module[formal].span.range()],
                    Symbol::Variable(formal),
                );
            }
            let body = if self.piece_starts.is_some() { self.skip_body()? } else { self.body()? };
            self.module.functions[id.0 as usize].body = Some(body);
            self.scopes.close();
            self.module.items.push(Item::Definition(id));
        } else {
            if !self.eat(b';') && self.peek() != b'.' {
                return Err(self.expected("`{` or `;`"));
            }
            self.module.items.push(Item::Declaration(id));
        }
        Ok(())
    }

    /// Adds a function, or merges it with an earlier declaration of its name, which it must match.
    fn declare_function(
        &mut self,
        name: &'a str,
        function: Function,
        has_body: bool,
    ) -> Result<FunctionId> {
        let id = match self.scopes.declared_here(name) {
            None => {
                let id = FunctionId(self.module.functions.len() as u32);
                self.scopes.declare(name, Symbol::Function(id));
                self.module.functions.push(function);
                return Ok(id);
            }
            Some(Symbol::Function(id)) => id,
            Some(Symbol::Variable(_)) => return Err(redeclared(name, function.span)),
        };
        let known = &self.module[id];
        if has_body && (known.body.is_some() || known.alias_of.is_some()) {
            return Err(Error {
                message: format!("`{name}` is defined twice"),
                span: function.span,
            });
        }
        if known.is_kernel != function.is_kernel
            || !self.module.same_sizes(&known.prototype, &function.prototype)
        {
            let message = format!("`{name}` does not match its earlier declaration");
            return Err(Error { message, span: function.span });
        }
        if has_body {
            self.module.functions[id.0 as usize] = function;
        }
        Ok(id)
    }

    /// Parses the results, the name, the parameters and the directives after them. Declares the
    /// results and parameters in the current scope.
    pub fn prototype(&mut self) -> Result<(&'a str, Span, Prototype)> {
        let results = self.formals()?;
        let (name, span) = self.name()?;
        let mut prototype =
            Prototype { results, parameters: self.formals()?, ..Prototype::default() };
        loop {
            let start = self.at;
            if let Some(kind) = self.keyword(Tuning::from_name) {
                let values = if self.peek().is_ascii_digit() {
                    self.separated(Self::literal)?
                } else {
                    Vec::new()
                };
                let is_shape = matches!(
                    kind,
                    Tuning::MaxThreads | Tuning::RequiredThreads | Tuning::RequiredCluster
                );
                if is_shape && (!(1..=3).contains(&values.len()) || values.contains(&0)) {
                    return self
                        .fail(start, format!("`.{kind}` takes one to three positive numbers"));
                }
                prototype.tuning.push((kind, values));
            } else if self.eat_word(".language") {
                prototype.languages.extend(self.separated(|parser| match parser.peek() {
                    b'"' => parser.string().map(|name| format!("\"{name}\"")),
                    _ => parser.literal::<u32>().map(|code| code.to_string()),
                })?);
            } else if self.eat_word(".pragma") {
                prototype.pragmas.extend(self.pragma()?);
            } else {
                return Ok((name, span, prototype));
            }
        }
    }

    /// Parses a list of parameters or results in parentheses, if one is next.
    fn formals(&mut self) -> Result<Vec<VariableId>> {
        if self.eat(b'(') { self.list_until(b')', Self::parameter) } else { Ok(Vec::new()) }
    }

    pub fn function_name(&mut self) -> Result<FunctionId> {
        let start = self.at;
        match self.symbol()? {
            Symbol::Function(id) => Ok(id),
            Symbol::Variable(_) => self.fail(start, "expected a function, found a variable"),
        }
    }

    pub fn alias(&mut self) -> Result<()> {
        let start = self.at;
        let alias = self.function_name()?;
        self.expect(b',')?;
        let target = self.function_name()?;
        let target = self.module.aliasee(target);
        let a = &self.module[alias];
        let b = &self.module[target];
        if alias == target
            || a.body.is_some()
            || a.is_kernel
            || b.is_kernel
            || !self.module.same_sizes(&a.prototype, &b.prototype)
        {
            return self.fail(
                start,
                "an alias has no body, and names another device function with its parameters",
            );
        }
        self.module.functions[alias.0 as usize].alias_of = Some(target);
        self.module.items.push(Item::Alias(alias));
        self.expect(b';')
    }
}
