//! Extracts one kernel, with all that it reaches, as a module of its own.

use ptx_parser::{FunctionId, LabelKind, Module, Operand, StatementKind, Symbol};
use rustc_hash::FxHashSet;

use crate::debug;

/// The result of [`extract`].
pub struct Extracted {
    /// The module, which is only fit for printing. Its items declare just what the kernel reaches,
    /// but its other lists keep every entry, so that no id changes.
    pub module: Module,
    /// The names of the functions that are reached, but only declared.
    pub bodiless: Vec<String>,
}

/// Keeps the functions and variables that a kernel names, directly or not, and cuts the debug
/// information down to source lines.
pub fn extract(module: &Module, kernel: FunctionId) -> Extracted {
    let mut reached = FxHashSet::default();
    let mut work: Vec<_> = module.thread_variables().map(Symbol::Variable).collect();
    work.push(Symbol::Function(kernel));
    while let Some(symbol) = work.pop() {
        if reached.insert(symbol) {
            work.extend(named_by(module, symbol));
        }
    }
    let mut module = module.clone();
    module.items.retain(|item| item.symbol().is_none_or(|symbol| reached.contains(&symbol)));
    let mut bodiless = Vec::new();
    for (id, function) in (0..).map(FunctionId).zip(&mut module.functions) {
        if !reached.contains(&Symbol::Function(id)) {
            function.body = None;
        } else if function.body.is_none() && function.alias_of.is_none() {
            bodiless.push(function.name.clone());
        }
    }
    debug::keep_only_lines(&mut module);
    Extracted { module, bodiless }
}

/// Returns the symbols that a function's body or a variable's initializer names.
fn named_by(module: &Module, symbol: Symbol) -> Vec<Symbol> {
    let function = match symbol {
        Symbol::Function(id) => &module[id],
        Symbol::Variable(id) => return module[id].initial_symbols().collect(),
    };
    let mut named: Vec<_> = function.alias_of.map(Symbol::Function).into_iter().collect();
    let Some(body) = &function.body else { return named };
    for statement in &body.statements {
        match &statement.kind {
            StatementKind::Instruction(instruction) => named.extend(symbols(&instruction.operands)),
            StatementKind::Unknown(unknown) => named.extend(symbols(&unknown.mentions)),
            StatementKind::Variable(id) => named.push(Symbol::Variable(*id)),
            StatementKind::Label(id) => {
                if let LabelKind::CallTargets(targets) = &body[*id].kind {
                    named.extend(targets.iter().copied().map(Symbol::Function));
                }
            }
            _ => {}
        }
    }
    named
}

fn symbols(operands: &[Operand]) -> impl Iterator<Item = Symbol> {
    operands.iter().flat_map(Operand::elements).filter_map(Operand::symbol)
}
