//! Builds a report's [`Execution`]: restates what the JIT knows about a kernel's lanes in terms of
//! its PTX.
//!
//! The JIT names an instruction by a *chain* of [`Site`]s: the instruction itself, and then each
//! call that was inlined around it.

use std::collections::HashSet;

use ptx_parser::{Module, Opcode, Operand};
use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Hooks;
use ptxrun_jit::{
    AccessReport, Backend, BranchReport, CrossingReport, Kept, Pattern, PhaseReport, Source,
};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Operation, Program, Site};
use ptxrun_runtime::Origins;

use crate::flow::FlowGraph;
use crate::lines::inline_chain;
use crate::model::{
    Access, Branch, Crossing, Execution, Instruction, Phase, Position, SourcePosition,
};

/// A decoded kernel, with what is needed to lead its instructions back to the PTX.
#[derive(Clone, Copy)]
pub struct DecodedKernel<'a> {
    pub module: &'a Module,
    pub origins: &'a Origins,
    /// The control-flow graph of each of the program's functions, in the same order.
    pub flows: &'a [FlowGraph<'a>],
    pub program: &'a Program,
}

impl DecodedKernel<'_> {
    /// Asks the JIT about a launch with this thread block shape.
    pub fn execution(&self, block: Dim3, backend: Backend, hooks: &Hooks) -> Execution {
        let report =
            ptxrun_jit::report_with_hooks(self.program, block, backend, self.origins, hooks);
        let reconvergence_points: Vec<_> =
            self.flows.iter().map(FlowGraph::reconvergence_points).collect();
        // One PTX instruction may decode to several accesses, of which only the first is reported.
        let origins = |chain: &[Site]| {
            chain.iter().map(|&site| (site.function, self.statement(site).1)).collect::<Vec<_>>()
        };
        let mut seen = HashSet::new();
        let accesses = report.accesses.iter().filter(|access| seen.insert(origins(&access.at)));
        Execution {
            backend: report.backend,
            tier: if report.general_tier { "general" } else { "fast" },
            lanes: report.lanes,
            branches: report
                .branches
                .iter()
                .map(|branch| self.branch(branch, &reconvergence_points))
                .collect(),
            accesses: accesses.filter_map(|access| self.access(access)).collect(),
            phases: report.phases.iter().map(|phase| self.phase(phase)).collect(),
            crossings: report.crossings.iter().map(|crossing| self.crossing(crossing)).collect(),
        }
    }

    /// Returns the function and the index of the PTX statement that a site was decoded from.
    fn statement(&self, site: Site) -> (&FlowGraph<'_>, usize) {
        let function = site.function.0 as usize;
        (
            &self.flows[function],
            self.program.functions[function].body[site.pc as usize].origin as usize,
        )
    }

    fn position(&self, site: Site) -> Position {
        let (flow, statement) = self.statement(site);
        let source = inline_chain(flow.body, flow.location(statement)).filter_map(|location| {
            let ptx_parser::Position { file, line, column } = location.position;
            Some(SourcePosition { file: self.module.file_name(file)?, line, column })
        });
        Position {
            function: site.function.0 as usize,
            block: flow.block_of(statement),
            line: self.origins.line(site),
            source: source.collect(),
        }
    }

    /// Describes the instruction that a chain names. The implicit return at a closing brace appears
    /// as `ret`.
    fn instruction(&self, chain: &[Site]) -> Instruction {
        let (flow, statement) = self.statement(chain[0]);
        let shown = flow
            .body
            .statements
            .get(statement)
            .map(|it| self.module.show_statement(flow.body, &it.kind).to_string());
        let words: Vec<_> = shown
            .as_deref()
            .unwrap_or("ret")
            .trim_end_matches([';', '\n'])
            .split_whitespace()
            .collect();
        Instruction {
            position: self.position(chain[0]),
            text: words.join(" "),
            result: self.origins.result_name(chain[0]),
            calls: chain[1..].iter().map(|&call| self.position(call)).collect(),
        }
    }

    fn branch(
        &self,
        branch: &BranchReport,
        reconvergence_points: &[Vec<Option<BlockId>>],
    ) -> Branch {
        let at = self.instruction(&branch.at);
        let Position { function, block, .. } = at.position;
        let condition =
            self.flows[function].terminator(block).and_then(|jump| match jump.mnemonic.opcode() {
                Opcode::Brx => jump.operands.first().cloned(),
                _ => Some(Operand::Register(jump.guard?.predicate)),
            });
        Branch {
            at,
            divergent: branch.divergent,
            condition: condition.map(|operand| self.module.show(&operand).to_string()),
            cause: branch.cause.as_ref().map(|cause| self.instruction(cause)),
            meets_at: reconvergence_points[function][block].filter(|_| branch.divergent),
        }
    }

    fn access(&self, report: &AccessReport) -> Option<Access> {
        let Site { function, pc } = report.at[0];
        let (operation, access, elements) =
            match &self.program.functions[function.0 as usize].body[pc as usize].operation {
                Operation::Load { access, results } => ("load", access, results.len()),
                Operation::Store { access, values } => ("store", access, values.len()),
                Operation::Atomic { access, .. } => ("atomic", access, 1),
                _ => return None,
            };
        let bytes = access.ty.width().bytes() * elements as u32;
        let (pattern, stride) = match report.pattern {
            Pattern::Uniform => ("uniform", None),
            Pattern::Contiguous => ("contiguous", None),
            Pattern::Strided(stride) => ("strided", Some(stride)),
            Pattern::Scattered => ("scattered", None),
        };
        let space = format!("{:?}", access.space).to_lowercase();
        let cause = report.cause.as_ref().map(|cause| self.instruction(cause));
        Some(Access {
            at: self.instruction(&report.at),
            operation,
            space,
            bytes,
            pattern,
            stride,
            cause,
        })
    }

    fn phase(&self, phase: &PhaseReport) -> Phase {
        let after = phase.starts_after.as_ref().map(|chain| self.instruction(chain));
        Phase { function: phase.function.0 as usize, after, code: phase.text.clone() }
    }

    fn crossing(&self, crossing: &CrossingReport) -> Crossing {
        Crossing {
            barrier: self.instruction(&crossing.barrier),
            value: crossing.value.as_ref().map(|chain| self.instruction(chain)),
            kept: match crossing.kept {
                Kept::Shared => "shared",
                Kept::Recomputed => "recomputed",
                Kept::Private => "private",
            },
        }
    }
}
