//! The symbol table, with nested scopes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::{Special, Symbol, VariableId};

/// One declaration of a name.
#[derive(Clone, Copy)]
struct Binding {
    depth: usize,
    symbol: Symbol,
    /// The `N` of a `%r<N>` declaration, or 0 for a plain name.
    count: u32,
    /// The index of the binding of the same name that this one hides.
    shadows: Option<usize>,
}

/// The names that are visible. A `%r<N>` declaration takes one binding, for its prefix, however
/// large `N` is.
#[derive(Default)]
pub struct Scopes<'a> {
    /// A stack of the bindings of all open scopes, each with its name.
    bindings: Vec<(Cow<'a, str>, Binding)>,
    /// The index of the innermost binding of each plain name.
    names: FxHashMap<Cow<'a, str>, usize>,
    /// The index of the innermost binding of each prefix of numbered registers.
    prefixes: FxHashMap<Cow<'a, str>, usize>,
    depth: usize,
}

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.depth += 1;
    }

    /// Ends the innermost scope, and uncovers the names that it hid.
    pub fn close(&mut self) {
        while let Some((name, binding)) =
            self.bindings.pop_if(|(_, binding)| binding.depth == self.depth)
        {
            let table = if binding.count > 0 { &mut self.prefixes } else { &mut self.names };
            match binding.shadows {
                Some(outer) => table.insert(name, outer),
                None => table.remove(&name),
            };
        }
        self.depth -= 1;
    }

    /// Returns the symbol that the innermost scope itself has declared as `name`.
    pub fn declared_here(&self, name: &str) -> Option<Symbol> {
        self.find(name)
            .filter(|(binding, _)| binding.depth == self.depth)
            .map(|(binding, _)| binding.symbol)
    }

    /// Returns whether the parser is at the top level of the module.
    pub fn is_top_level(&self) -> bool {
        self.depth == 0
    }

    pub fn declare(&mut self, name: impl Into<Cow<'a, str>>, symbol: Symbol) {
        let name = name.into();
        let shadows = self.names.insert(name.clone(), self.bindings.len());
        self.bindings.push((name, Binding { depth: self.depth, symbol, count: 0, shadows }));
    }

    /// Declares `prefix<count>`. Returns false if the innermost scope already has that prefix.
    pub fn declare_numbered(&mut self, prefix: &'a str, variable: VariableId, count: u32) -> bool {
        let shadows = self.prefixes.get(prefix).copied();
        let is_new = shadows.is_none_or(|at| self.bindings[at].1.depth < self.depth);
        if is_new && count > 0 {
            self.prefixes.insert(prefix.into(), self.bindings.len());
            let symbol = Symbol::Variable(variable);
            self.bindings
                .push((prefix.into(), Binding { depth: self.depth, symbol, count, shadows }));
        }
        is_new
    }

    /// Returns the symbol that a name stands for, and the register's number if the symbol is a
    /// `%r<N>` declaration.
    pub fn resolve(&self, name: &str) -> Option<(Symbol, u32)> {
        self.find(name).map(|(binding, index)| (binding.symbol, index))
    }

    fn find(&self, name: &str) -> Option<(Binding, u32)> {
        let plain = self.names.get(name).map(|&at| (at, 0));
        // `%r1` may be both a plain name and one of `%r<N>`. The later binding is the inner one.
        let (at, index) = plain.max(self.find_numbered(name))?;
        Some((self.bindings[at].1, index))
    }

    /// Finds the innermost `prefix<N>` that includes `name`. An inner `%r<2>` does not hide the
    /// `%r3` of an outer `%r<4>`.
    fn find_numbered(&self, name: &str) -> Option<(usize, u32)> {
        let (prefix, index) = split_number(name)?;
        let innermost = self.prefixes.get(prefix).copied();
        let mut outwards = std::iter::successors(innermost, |&at| self.bindings[at].1.shadows);
        outwards.find(|&at| index < self.bindings[at].1.count).map(|at| (at, index))
    }
}

/// Splits a name such as `%r12` into its prefix and its number.
fn split_number(name: &str) -> Option<(&str, u32)> {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (prefix, number) = name.split_at(name.len() - digits);
    Some((prefix, number.parse().ok()?))
}

/// Returns the special register of this name, with its number, or 0 if it has none.
pub fn special(name: &str) -> Option<(Special, u8)> {
    let name = name.strip_prefix('%')?;
    if let Some(special) = Special::from_name(name) {
        return special.count().is_none().then_some((special, 0));
    }
    let (special, number) = match name.strip_suffix("_64").and_then(split_number) {
        Some(("pm", number)) => (Special::Pm64, number),
        _ => split_number(name)
            .and_then(|(prefix, number)| Some((Special::from_name(prefix)?, number)))?,
    };
    (number < special.count()?.into()).then_some((special, number as u8))
}
