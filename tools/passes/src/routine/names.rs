//! Gives out names that clash with no other in a function, nor with any top-level name of its
//! module.

use std::rc::Rc;

use ptx_parser::{Item, Module};
use rustc_hash::FxHashSet;

/// The names that are taken in a function or a module.
#[derive(Clone, Default)]
pub struct Names {
    /// The module's names, if these are a function's.
    outer: Option<Rc<Names>>,
    plain: FxHashSet<String>,
    /// The stems of the plain names. None of them is free for a `%r<N>` declaration.
    stems: FxHashSet<String>,
    /// The stems of the `%r<N>` declarations. Each takes every name with that stem, whatever `N`
    /// is.
    numbered_stems: FxHashSet<String>,
    /// The number in the last name that was made up.
    renamed: u32,
}

/// Returns a name without its trailing digits.
fn stem(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

impl Names {
    pub fn of_module(module: &Module) -> Rc<Self> {
        let mut names = Self::default();
        for item in &module.items {
            if let Item::Variable(id) | Item::External(id) = *item {
                names.reserve(&module[id].name, module[id].count.is_some());
            }
        }
        module.functions.iter().for_each(|function| names.reserve(&function.name, false));
        Rc::new(names)
    }

    pub fn within(outer: &Rc<Self>) -> Self {
        Self { outer: Some(Rc::clone(outer)), ..Self::default() }
    }

    /// Reserves and returns `wanted` if it is free, and otherwise a name such as `wanted_1_`. The
    /// final `_` keeps the number out of the stem's digits. `is_numbered` is for a `%r<N>`
    /// declaration.
    pub fn claim(&mut self, wanted: &str, is_numbered: bool) -> String {
        let mut name = wanted.to_owned();
        while self.is_taken(&name, is_numbered) {
            self.renamed += 1;
            name = format!("{wanted}_{}_", self.renamed);
        }
        self.reserve(&name, is_numbered);
        name
    }

    fn is_taken(&self, name: &str, is_numbered: bool) -> bool {
        let by_plain =
            if is_numbered { self.stems.contains(stem(name)) } else { self.plain.contains(name) };
        by_plain
            || self.numbered_stems.contains(stem(name))
            || self.outer.as_ref().is_some_and(|outer| outer.is_taken(name, is_numbered))
    }

    fn reserve(&mut self, name: &str, is_numbered: bool) {
        if is_numbered {
            self.numbered_stems.insert(stem(name).into());
        } else {
            self.plain.insert(name.into());
            self.stems.insert(stem(name).into());
        }
    }
}
