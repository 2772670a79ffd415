//! The functions and variables that a kernel can reach.
//!
//! A pointer may come from another kernel, so a call through one can reach any function of the
//! right shape whose address the module takes. Such a function is left out only if it cannot run
//! and nothing that this kernel reaches names it.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use ptx_parser::{
    Function, FunctionId, LabelKind, Module, Opcode, Operand, Prototype, Special, StatementKind,
    Symbol, Variable, VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::DecodeError;
use super::call::service;
use super::error::Refusal;
use super::parameter::word_count;
use crate::program;

/// The number of words in each result, and in each parameter.
pub type Shape = [Vec<u64>; 2];

pub fn shape(module: &Module, prototype: &Prototype) -> Shape {
    [&prototype.results, &prototype.parameters]
        .map(|ids| ids.iter().map(|&id| word_count(&module[id])).collect())
}

#[derive(Default)]
pub struct Reach {
    /// The functions that the kernel can reach, with the kernel first. Each has a body.
    pub functions: Vec<FunctionId>,
    pub numbers: FxHashMap<FunctionId, program::FunctionId>,
    pub variables: BTreeSet<VariableId>,
    pub reads_reserved_shared: bool,
    /// Whether any of the functions has a `mapa`.
    pub maps_shared: bool,
    /// The functions that a pointer may lead to.
    pub pointed_to: FxHashSet<FunctionId>,
    by_shape: FxHashMap<Shape, Vec<FunctionId>>,
    pub is_open: bool,
}

/// What is known of one module's functions. Its kernels may share this, so that each body is read
/// only once.
pub struct CallGraph {
    uses: Vec<OnceLock<Uses>>,
    survey: OnceLock<Survey>,
    /// If programs are to be open, the functions that have been called through pointers so far.
    called: Option<Vec<FunctionId>>,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        Self {
            uses: module.functions.iter().map(|_| OnceLock::new()).collect(),
            survey: OnceLock::new(),
            called: None,
        }
    }

    /// Makes the graph for an open program, whose calls through pointers have no candidates. It
    /// gets the functions in `called` one by one, each with all that it reaches.
    pub fn open(module: &Module, called: Vec<FunctionId>) -> Self {
        Self { called: Some(called), ..Self::new(module) }
    }

    fn uses(&self, module: &Module, function: usize) -> &Uses {
        self.uses[function].get_or_init(|| Uses::of(module, &module.functions[function]))
    }
}

/// What one function's body names.
#[derive(Default)]
struct Uses {
    callees: Vec<FunctionId>,
    symbols: Vec<Symbol>,
    /// The shape of each call through a pointer.
    indirect_calls: Vec<Shape>,
    maps_shared: bool,
    reads_reserved_shared: bool,
    has_unknown_instruction: bool,
}

impl Uses {
    fn of(module: &Module, function: &Function) -> Self {
        let mut uses = Self::default();
        let Some(body) = &function.body else { return uses };
        for statement in &body.statements {
            match &statement.kind {
                StatementKind::Instruction(call) if call.mnemonic.opcode() == Opcode::Call => {
                    if let Operand::Symbol(Symbol::Function(callee), _) = call.operands[1] {
                        uses.callees.push(module.aliasee(callee));
                    }
                    if let Some(&Operand::Symbol(symbol @ Symbol::Variable(table), _)) =
                        call.operands.get(3)
                    {
                        uses.callees
                            .extend(module[table].listed_functions().map(|id| module.aliasee(id)));
                        uses.symbols.push(symbol);
                    }
                }
                StatementKind::Instruction(instruction) => {
                    uses.maps_shared |= instruction.mnemonic.opcode() == Opcode::Mapa;
                    uses.note(&instruction.operands);
                }
                StatementKind::Unknown(unknown) => {
                    uses.has_unknown_instruction |= !unknown.needs_multicast();
                    uses.note(&unknown.mentions);
                }
                _ => {}
            }
        }
        for label in &body.labels {
            match &label.kind {
                LabelKind::CallPrototype(prototype) => {
                    uses.indirect_calls.push(shape(module, prototype))
                }
                LabelKind::CallTargets(targets) => {
                    uses.callees.extend(targets.iter().map(|&id| module.aliasee(id)));
                    uses.symbols.extend(targets.iter().map(|&id| Symbol::Function(id)));
                }
                LabelKind::Code | LabelKind::BranchTargets(_) => {}
            }
        }
        uses
    }

    fn note(&mut self, operands: &[Operand]) {
        use Special::{ReservedShared, ReservedSharedBegin, ReservedSharedCap, ReservedSharedEnd};
        for operand in operands.iter().flat_map(Operand::elements) {
            self.symbols.extend(operand.symbol());
            self.reads_reserved_shared |= matches!(
                operand.innermost(),
                Operand::Special(
                    ReservedShared | ReservedSharedBegin | ReservedSharedCap | ReservedSharedEnd,
                    _
                )
            );
        }
    }
}

/// Facts about the whole module, which only a kernel with an indirect call needs.
struct Survey {
    by_shape: FxHashMap<Shape, Vec<FunctionId>>,
    cannot_run: Vec<bool>,
}

impl Survey {
    fn of(module: &Module, graph: &CallGraph) -> Self {
        let mut symbols: Vec<_> =
            module.variables.iter().flat_map(Variable::initial_symbols).collect();
        let mut callers = vec![Vec::new(); module.functions.len()];
        let mut failing = Vec::new();
        for (at, function) in module.functions.iter().enumerate() {
            let uses = graph.uses(module, at);
            if uses.has_unknown_instruction
                || (function.body.is_none() && service(function).is_none())
            {
                failing.push(at);
            }
            uses.callees.iter().for_each(|callee| callers[callee.0 as usize].push(at));
            symbols.extend(&uses.symbols);
        }
        let mut cannot_run = vec![false; module.functions.len()];
        while let Some(at) = failing.pop() {
            cannot_run[at] = true;
            failing.append(&mut callers[at]);
        }
        let taken = symbols.into_iter().filter_map(|symbol| match symbol {
            Symbol::Function(id) if !module[id].is_kernel => Some(module.aliasee(id)),
            _ => None,
        });
        let mut by_shape: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for id in taken.collect::<BTreeSet<_>>() {
            by_shape.entry(shape(module, &module[id].prototype)).or_default().push(id);
        }
        Self { by_shape, cannot_run }
    }
}

impl Reach {
    pub fn new(
        module: &Module,
        graph: &CallGraph,
        kernel: FunctionId,
    ) -> Result<Self, DecodeError> {
        let mut reach = Self { is_open: graph.called.is_some(), ..Self::default() };
        reach.add_with_all(module, graph, kernel)?;
        for &id in graph.called.iter().flatten() {
            reach.pointed_to.insert(id);
            reach.add_with_all(module, graph, id)?;
        }
        Ok(reach)
    }

    /// Adds a function and all that it reaches.
    fn add_with_all(
        &mut self,
        module: &Module,
        graph: &CallGraph,
        root: FunctionId,
    ) -> Result<(), DecodeError> {
        let mut visited = self.functions.len();
        self.add_target(module, root)?;
        while let Some(&id) = self.functions.get(visited) {
            visited += 1;
            let uses = graph.uses(module, id.0 as usize);
            self.maps_shared |= uses.maps_shared;
            self.reads_reserved_shared |= uses.reads_reserved_shared;
            // The call itself reports a callee that has no body.
            for &callee in uses.callees.iter().filter(|&&callee| module[callee].body.is_some()) {
                self.add_target(module, callee)?;
            }
            let mut symbols = uses.symbols.clone();
            while let Some(symbol) = symbols.pop() {
                match symbol {
                    Symbol::Variable(id) if self.variables.insert(id) => {
                        symbols.extend(module[id].initial_symbols())
                    }
                    Symbol::Function(id) if !module[id].is_kernel => {
                        let id = module.aliasee(id);
                        if self.pointed_to.insert(id)
                            && self.by_shape.contains_key(&shape(module, &module[id].prototype))
                        {
                            self.add_target(module, id)?;
                        }
                    }
                    _ => {}
                }
            }
            for shape in uses.indirect_calls.iter().filter(|_| graph.called.is_none()) {
                self.add_shape(
                    module,
                    shape,
                    graph.survey.get_or_init(|| Survey::of(module, graph)),
                )?;
            }
        }
        Ok(())
    }

    fn add_shape(
        &mut self,
        module: &Module,
        shape: &Shape,
        survey: &Survey,
    ) -> Result<(), DecodeError> {
        let is_new = !self.by_shape.contains_key(shape);
        let Some(targets) = survey.by_shape.get(shape).filter(|_| is_new) else { return Ok(()) };
        for &id in targets {
            let can_run = !survey.cannot_run[id.0 as usize] && module[id].body.is_some();
            if can_run || self.pointed_to.contains(&id) {
                self.pointed_to.insert(id);
                self.add_target(module, id)?;
            }
        }
        self.by_shape.insert(shape.clone(), targets.clone());
        Ok(())
    }

    fn add_target(&mut self, module: &Module, id: FunctionId) -> Result<(), DecodeError> {
        let function = &module[id];
        if function.body.is_none() {
            return Err(Refusal::UndefinedFunction(function.name.clone()).at(function.span));
        }
        self.numbers.entry(id).or_insert_with(|| {
            self.functions.push(id);
            program::FunctionId(self.functions.len() as u32 - 1)
        });
        Ok(())
    }

    /// The functions that a call through this prototype can reach.
    pub fn candidates(&self, module: &Module, prototype: &Prototype) -> Vec<program::FunctionId> {
        let targets = self.by_shape.get(&shape(module, prototype)).into_iter().flatten();
        targets.filter_map(|id| self.numbers.get(id).copied()).collect()
    }
}
