//! The list of passes, and the driver that runs them over a module.

use ptx_parser::{
    Function, FunctionId, LineIndex, Module, Operand, Span, StatementKind, VariableId,
};
use ptxrun_analysis::hooks::{Action, Code, Hooks, PassRun, VerifyError};
use ptxrun_analysis::{Cfg, LoopForest};

use crate::routine::{Names, Routine};
use crate::{
    common_subexpressions, constant_fold, dead_code, debug, if_convert, inline, simplify_cfg,
    structurize,
};

/// A transformation of one function at a time.
#[derive(Debug)]
pub struct Pass {
    /// The name by which `--passes` selects it.
    pub name: &'static str,
    /// The line that `ptxrun opt --list` shows.
    pub summary: &'static str,
    run: fn(&mut Routine, &mut Context<'_>),
}

/// Every pass, in the order in which they are listed.
pub const PASSES: &[Pass] = &[
    Pass {
        name: "structurize",
        summary: "Removes irreducible loops, side entries and unstructured exits",
        run: structurize::run,
    },
    Pass {
        name: "inline",
        summary: "Replaces direct calls by the callee's body",
        run: inline::run,
    },
    Pass {
        name: "simplify-cfg",
        summary: "Skips empty blocks, joins chains of blocks and removes unreachable ones",
        run: simplify_cfg::run,
    },
    Pass {
        name: "constant-fold",
        summary: "Computes the values, guards and branches that are constant",
        run: constant_fold::run,
    },
    Pass {
        name: "dead-code",
        summary: "Removes computations whose results are unused",
        run: dead_code::run,
    },
    Pass {
        name: "common-subexpressions",
        summary: "Reuses values that are already in a register",
        run: common_subexpressions::run,
    },
    Pass {
        name: "if-convert",
        summary: "Turns short branches into guarded instructions",
        run: if_convert::run,
    },
];

/// Why the passes cannot work on a module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Span,
}

/// What a pass sees besides the routine that it changes.
pub(crate) struct Context<'a> {
    /// The module. The bodies of its functions are moved into routines while the passes run.
    pub module: &'a mut Module,
    /// The routines by `FunctionId`. The one that is being changed is `None`, like any function
    /// that was not lifted.
    pub routines: &'a [Option<Routine>],
    /// For each function, whether a chain of direct calls leads back to it.
    pub is_recursive: &'a [bool],
    pub remarks: Remarks<'a>,
}

/// Sends a pass's remarks to the hooks, each with its PTX line.
#[derive(Clone, Copy)]
pub(crate) struct Remarks<'a> {
    run: &'a PassRun<'a>,
    lines: &'a LineIndex,
}

impl Remarks<'_> {
    /// Reports what the pass did at `span`, or declined to do. `text` is called only if a hook
    /// wants it.
    pub fn emit(self, action: Action, span: Span, text: impl FnOnce() -> String) {
        self.run.remark(action, || (Some(self.lines.line(span)), text()));
    }
}

/// Runs each pass in turn on every function, callees first. `module` was parsed from `text`.
pub fn optimise(
    mut module: Module,
    text: &str,
    passes: &[&Pass],
    hooks: &Hooks,
) -> Result<Module, Error> {
    let lines = LineIndex::new(text);
    let names = Names::of_module(&module);
    let functions = (0..module.functions.len() as u32).map(FunctionId);
    let outside: Vec<_> = module.thread_variables().collect();
    let lift = |id| match uses_any_register(&module[id], &outside) {
        // The passes take a register to be the function's own, so they must leave this one alone.
        true => Ok(None),
        false => Routine::lift(&mut module, id, &names),
    };
    let mut routines: Vec<_> = functions.map(lift).collect::<Result<_, _>>()?;
    let (order, is_recursive) = callees_first(&module, &routines);
    for pass in passes {
        for &at in &order {
            let Some(mut routine) = routines[at].take() else { continue };
            let name = module.functions[at].name.clone();
            let run = hooks.start(pass.name, &name);
            let remarks = Remarks { run: &run, lines: &lines };
            let mut context = Context {
                module: &mut module,
                routines: &routines,
                is_recursive: &is_recursive,
                remarks,
            };
            (pass.run)(&mut routine, &mut context);
            run.end(&RoutineCode { module: &module, routine: &routine });
            routines[at] = Some(routine);
        }
    }
    for routine in routines.into_iter().flatten() {
        module.functions[routine.id.0 as usize].body = Some(routine.lower(&module));
    }
    debug::keep_only_lines(&mut module);
    Ok(module)
}

/// Returns whether the function uses a register that one of `variables` declares.
fn uses_any_register(function: &Function, variables: &[VariableId]) -> bool {
    let mut statements = function.body.iter().flat_map(|body| &body.statements);
    !variables.is_empty()
        && statements.any(|statement| {
            let StatementKind::Instruction(instruction) = &statement.kind else { return false };
            let named = instruction
                .operands
                .iter()
                .flat_map(Operand::elements)
                .filter_map(Operand::register);
            named
                .chain(instruction.guard.map(|guard| guard.predicate))
                .any(|it| variables.contains(&it.variable))
        })
}

/// Returns the functions in a postorder of the call graph, and for each function whether it lies on
/// a cycle of direct calls.
fn callees_first(module: &Module, routines: &[Option<Routine>]) -> (Vec<usize>, Vec<bool>) {
    // Node 0 is an imaginary caller of every function.
    let mut edges: Vec<_> = (1..=routines.len()).map(|node| (0, node)).collect();
    for routine in routines.iter().flatten() {
        let callees = routine.ops().filter_map(|op| op.callee(module));
        edges.extend(callees.map(|callee| (routine.id.0 as usize + 1, callee.0 as usize + 1)));
    }
    let calls = Cfg::from_indices(routines.len() + 1, edges);
    let cycles = LoopForest::new(&calls);
    let order = calls.reverse_postorder()[1..].iter().rev().map(|node| node.index() - 1).collect();
    (order, calls.blocks().skip(1).map(|node| cycles.innermost(node).is_some()).collect())
}

/// A routine as the hooks see it after a pass.
struct RoutineCode<'a> {
    module: &'a Module,
    routine: &'a Routine,
}

impl Code for RoutineCode<'_> {
    fn dump(&self) -> String {
        let mut function = self.module[self.routine.id].clone();
        function.body = Some(self.routine.lower(self.module));
        self.module.show_definition(&function).to_string()
    }

    fn verify(&self) -> Result<(), VerifyError> {
        Ok(self.routine.verify(self.module)?)
    }
}
