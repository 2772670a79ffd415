//! Symbol resolution: which declaration each name stands for, once all units are in one module.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Base, Error, FunctionId, Initial, Initializer, Item, LabelKind, Linkage, Module, Operand, Span,
    StatementKind, Symbol, VariableId,
};

/// The rank of a declaration. Of several with one name, the first of the strongest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declared,
    Weak,
    /// A `.common` variable with its size in bytes, so that the largest wins.
    Common(u64),
    Strong,
}

/// Returns the symbol's strength, or `None` if it is private to its unit.
fn strength(module: &Module, symbol: Symbol) -> Option<Strength> {
    let (linkage, is_defined, size) = match symbol {
        Symbol::Variable(id) => (module[id].linkage?, true, module[id].size()),
        Symbol::Function(id) => (module[id].linkage?, module[module.aliasee(id)].body.is_some(), 0),
    };
    Some(match linkage {
        _ if !is_defined => Strength::Declared,
        Linkage::Extern => Strength::Declared,
        Linkage::Weak => Strength::Weak,
        Linkage::Common => Strength::Common(size),
        Linkage::Visible => Strength::Strong,
    })
}

fn symbols(module: &Module) -> impl Iterator<Item = Symbol> + use<> {
    let variables = (0..module.variables.len() as u32).map(|id| Symbol::Variable(VariableId(id)));
    variables.chain((0..module.functions.len() as u32).map(|id| Symbol::Function(FunctionId(id))))
}

fn span(module: &Module, symbol: Symbol) -> Span {
    match symbol {
        Symbol::Variable(id) => module[id].span,
        Symbol::Function(id) => module[id].span,
    }
}

/// Returns how `loser` contradicts `winner`, if it does, as the rest of a sentence that starts with
/// their name.
fn mismatch(module: &Module, loser: Symbol, winner: Symbol) -> Option<&'static str> {
    if strength(module, loser) == Some(Strength::Strong) {
        return Some("is defined in two modules");
    }
    match (loser, winner) {
        (Symbol::Variable(a), Symbol::Variable(b)) if module[a].space != module[b].space => {
            Some("is in another state space in another module")
        }
        (Symbol::Variable(a), Symbol::Variable(b)) => (module[a].size() > module[b].size())
            .then_some("is smaller in the module that defines it"),
        (Symbol::Function(a), Symbol::Function(b)) => {
            let a = &module[a];
            let b = &module[b];
            let agree = a.is_kernel == b.is_kernel && module.same_sizes(&a.prototype, &b.prototype);
            (!agree).then_some("has other parameters or results in another module")
        }
        _ => Some("is a variable in one module and a function in another"),
    }
}

/// Picks the winning declaration of each name that has linkage, and redirects all uses to it. The
/// losers become `.extern` declarations, so that no id changes.
pub fn resolve(module: &mut Module) -> Result<(), Error> {
    let shared: Vec<_> =
        symbols(module).filter_map(|it| Some((it, strength(module, it)?))).collect();
    let mut best: FxHashMap<&str, (Symbol, Strength)> = FxHashMap::default();
    for &(symbol, strength) in &shared {
        let known = best.entry(module.symbol_name(symbol)).or_insert((symbol, strength));
        if strength > known.1 {
            *known = (symbol, strength);
        }
    }
    let mut losers = Vec::new();
    for &(symbol, _) in &shared {
        let name = module.symbol_name(symbol);
        let (winner, strength) = best[name];
        match mismatch(module, symbol, winner) {
            _ if symbol == winner => {}
            None => losers.push((symbol, winner)),
            // Declarations that nothing defines need not agree.
            Some(_) if strength == Strength::Declared => {}
            Some(problem) => {
                return Err(Error {
                    message: format!("`{name}` {problem}"),
                    span: span(module, symbol),
                });
            }
        }
    }
    for &pair in &losers {
        match pair {
            (Symbol::Variable(loser), Symbol::Variable(winner)) => {
                let alignment = module[winner].alignment.max(module[loser].alignment);
                module.variables[winner.0 as usize].alignment = alignment;
                let loser = &mut module.variables[loser.0 as usize];
                loser.linkage = Some(Linkage::Extern);
                loser.initializer = None;
            }
            (Symbol::Function(loser), _) => {
                let loser = &mut module.functions[loser.0 as usize];
                loser.linkage = Some(Linkage::Extern);
                loser.body = None;
                loser.alias_of = None;
            }
            _ => {}
        }
    }
    Redirection(losers.into_iter().collect()).apply(module);
    Ok(())
}

/// Maps each losing symbol to the winner that takes its place.
struct Redirection(FxHashMap<Symbol, Symbol>);

impl Redirection {
    fn symbol(&self, symbol: &mut Symbol) {
        *symbol = *self.0.get(symbol).unwrap_or(symbol);
    }

    fn function(&self, id: &mut FunctionId) {
        if let Some(&Symbol::Function(winner)) = self.0.get(&Symbol::Function(*id)) {
            *id = winner;
        }
    }

    fn operands(&self, operands: &mut [Operand]) {
        for operand in operands.iter_mut().flat_map(Operand::elements_mut) {
            match operand {
                Operand::Symbol(symbol, _) => self.symbol(symbol),
                Operand::Address(Base::Variable(id), _) | Operand::Element(id, _) => {
                    if let Some(&Symbol::Variable(winner)) = self.0.get(&Symbol::Variable(*id)) {
                        *id = winner;
                    }
                }
                _ => {}
            }
        }
    }

    /// Replaces the losers throughout the module.
    fn apply(&self, module: &mut Module) {
        for variable in &mut module.variables {
            let Some(Initializer::Values(values)) = &mut variable.initializer else { continue };
            for (_, value) in values {
                if let Initial::Address { symbol, .. } = value {
                    self.symbol(symbol);
                }
            }
        }
        for function in &mut module.functions {
            function.alias_of.iter_mut().for_each(|id| self.function(id));
            let Some(body) = &mut function.body else { continue };
            for statement in &mut body.statements {
                match &mut statement.kind {
                    StatementKind::Instruction(instruction) => {
                        self.operands(&mut instruction.operands)
                    }
                    StatementKind::Unknown(unknown) => self.operands(&mut unknown.mentions),
                    _ => {}
                }
            }
            for label in &mut body.labels {
                if let LabelKind::CallTargets(targets) = &mut label.kind {
                    targets.iter_mut().for_each(|id| self.function(id));
                }
            }
        }
        // A loser's item becomes a forward declaration of the winner, so that the printed module
        // declares each name before its use. It is dropped if the winner is already declared.
        let mut declared = FxHashSet::default();
        module.items.retain_mut(|item| {
            let Some(symbol) = item.symbol() else { return true };
            let winner = self.0.get(&symbol).copied();
            match winner {
                Some(Symbol::Variable(id)) => *item = Item::External(id),
                Some(Symbol::Function(id)) => *item = Item::Declaration(id),
                None => {}
            }
            declared.insert(winner.unwrap_or(symbol)) || winner.is_none()
        });
    }
}

/// Makes the top-level names unique. Names with linkage stay, and so does the first private symbol
/// of each name. The others get a suffix such as `$0`.
pub fn rename_private(module: &mut Module) {
    let shared = symbols(module).filter(|&symbol| strength(module, symbol).is_some());
    let mut taken: FxHashSet<String> =
        shared.map(|symbol| module.symbol_name(symbol).into()).collect();
    let mut seen = FxHashSet::default();
    let declared = module.items.iter().filter_map(Item::symbol);
    let private =
        declared.filter(|&symbol| strength(module, symbol).is_none() && seen.insert(symbol));
    let clashing: Vec<_> =
        private.filter(|&symbol| !taken.insert(module.symbol_name(symbol).into())).collect();
    for (mut number, symbol) in clashing.into_iter().enumerate() {
        let name = match symbol {
            Symbol::Variable(id) => &mut module.variables[id.0 as usize].name,
            Symbol::Function(id) => &mut module.functions[id.0 as usize].name,
        };
        while !taken.insert(format!("{name}${number}")) {
            number += 1;
        }
        *name = format!("{name}${number}");
    }
}
