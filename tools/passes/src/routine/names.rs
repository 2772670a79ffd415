//! Names that clash with no other in a function, nor with any of its module.

use std::rc::Rc;

use ptx_parser::{Item, Module};
use rustc_hash::FxHashSet;

#[derive(Clone, Default)]
pub struct Names {
    outer: Option<Rc<Names>>,
    plain: FxHashSet<String>,
    /// Of the plain names.
    stems: FxHashSet<String>,
    /// `%r<N>` takes every name whose stem is `%r`.
    numbered_stems: FxHashSet<String>,
    renamed: u32,
}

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

    /// Takes `wanted` if it is free, and otherwise a name like it.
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
