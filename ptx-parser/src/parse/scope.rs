//! What each name means in nested scopes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::{Special, Symbol, VariableId};

#[derive(Clone, Copy)]
struct Binding {
    depth: usize,
    symbol: Symbol,
    /// For the prefix of a `%r<N>` declaration.
    count: u32,
    shadows: Option<usize>,
}

#[derive(Default)]
pub struct Scopes<'a> {
    /// In the order of declaration, each with its name.
    bindings: Vec<(Cow<'a, str>, Binding)>,
    /// The innermost binding of each plain name, and of each prefix of numbered registers.
    names: FxHashMap<Cow<'a, str>, usize>,
    prefixes: FxHashMap<Cow<'a, str>, usize>,
    depth: usize,
}

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.depth += 1;
    }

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

    /// What this very scope already means by `name`.
    pub fn declared_here(&self, name: &str) -> Option<Symbol> {
        self.find(name)
            .filter(|(binding, _)| binding.depth == self.depth)
            .map(|(binding, _)| binding.symbol)
    }

    pub fn are_closed(&self) -> bool {
        self.depth == 0
    }

    pub fn declare(&mut self, name: impl Into<Cow<'a, str>>, symbol: Symbol) {
        let name = name.into();
        let shadows = self.names.insert(name.clone(), self.bindings.len());
        self.bindings.push((name, Binding { depth: self.depth, symbol, count: 0, shadows }));
    }

    /// Returns false if this scope already has the prefix.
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

    /// The symbol, and which of its registers is meant.
    pub fn resolve(&self, name: &str) -> Option<(Symbol, u32)> {
        self.find(name).map(|(binding, index)| (binding.symbol, index))
    }

    fn find(&self, name: &str) -> Option<(Binding, u32)> {
        let plain = self.names.get(name).map(|&at| (at, 0));
        let (at, index) = plain.max(self.find_numbered(name))?;
        Some((self.bindings[at].1, index))
    }

    fn find_numbered(&self, name: &str) -> Option<(usize, u32)> {
        let (prefix, index) = split_number(name)?;
        let innermost = self.prefixes.get(prefix).copied();
        let mut outwards = std::iter::successors(innermost, |&at| self.bindings[at].1.shadows);
        outwards.find(|&at| index < self.bindings[at].1.count).map(|at| (at, index))
    }
}

fn split_number(name: &str) -> Option<(&str, u32)> {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (prefix, number) = name.split_at(name.len() - digits);
    Some((prefix, number.parse().ok()?))
}

/// A special register, and its number if it has one.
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
