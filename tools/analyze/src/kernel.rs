//! Puts a kernel's report together.

use std::collections::BTreeSet;

use ptx_parser::{
    FunctionId, LineIndex, Linkage, Module, Opcode, Operand, StateSpace, Symbol, Tuning, VariableId,
};
use ptxrun_analysis::hooks::Hooks;
use ptxrun_jit::Backend;
use ptxrun_machine::decode::{self, Addresses, DecodeError, Layout};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::Program;
use ptxrun_machine::space::{FUNCTION_WINDOW, Space};
use ptxrun_runtime::{Origins, Properties, PtxModule, plain_name};

use crate::execution::DecodedKernel;
use crate::flow::{FlowGraph, instruction};
use crate::model::{BlockShape, Callee, Kernel, ShapeOrigin, Uses, Variable};
use crate::structure;

const DEFAULT_BLOCK: BlockShape = BlockShape { shape: [256, 1, 1], from: ShapeOrigin::Default };

/// The address at which global variables are taken to start. Only their alignment matters.
const GLOBAL_BASE: u64 = 1 << 40;

/// Returns the thread block shape that a kernel's `.reqntid` or `.maxntid` gives, if a device can
/// run it, or else 256 threads.
pub fn declared_block(module: &Module, kernel: FunctionId) -> BlockShape {
    let declared = |(tuning, from)| {
        let extents = module[kernel].prototype.tuning(tuning)?;
        let shape @ [x, y, z] = [0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(1));
        Properties::check_block(Dim3::new(x, y, z)).is_ok().then_some(BlockShape { shape, from })
    };
    let directives = [
        (Tuning::RequiredThreads, ShapeOrigin::Reqntid),
        (Tuning::MaxThreads, ShapeOrigin::Maxntid),
    ];
    directives.into_iter().find_map(declared).unwrap_or(DEFAULT_BLOCK)
}

/// Why a kernel's report has nothing from the JIT.
#[derive(Debug, thiserror::Error)]
enum NoExecution {
    #[error("{function} has {blocks} basic blocks, and --max-basic-blocks is {limit}")]
    TooLarge { function: String, blocks: usize, limit: usize },
    #[error("line {line}: {error}")]
    Undecodable { line: u32, error: DecodeError },
}

/// Reports on the kernels of one module.
pub struct Analyzer<'a> {
    module: &'a PtxModule,
    backend: Backend,
    hooks: &'a Hooks,
    max_blocks: usize,
    lines: LineIndex,
    addresses: Result<Addresses, DecodeError>,
}

impl<'a> Analyzer<'a> {
    /// Prepares to analyse a module. The hooks receive the events of the JIT's passes. A kernel
    /// that has or calls a function with more than `max_blocks` basic blocks is not given to the
    /// JIT.
    pub fn new(
        module: &'a PtxModule,
        backend: Backend,
        hooks: &'a Hooks,
        max_blocks: usize,
    ) -> Self {
        let addresses = Layout::new(&module.parsed).map(|layout| addresses(&layout));
        Self { module, backend, hooks, max_blocks, lines: module.source.lines(), addresses }
    }

    /// Reports on one kernel, as launched with this thread block shape.
    pub fn kernel(&self, id: FunctionId, block: BlockShape) -> Kernel {
        let module = &self.module.parsed;
        let lines = &self.lines;
        // If this fails, decoding fails below for the same reason, and that error is reported.
        let (ids, variables) =
            decode::reached(module, id).unwrap_or_else(|_| (vec![id], BTreeSet::new()));
        let flows: Vec<_> =
            ids.iter().filter_map(|&id| module[id].body.as_ref()).map(FlowGraph::new).collect();
        let functions: Vec<_> = ids
            .iter()
            .zip(&flows)
            .map(|(&id, flow)| structure::function(module, lines, id, flow))
            .collect();

        let addresses = self.addresses.as_ref().map_err(DecodeError::clone);
        let program = addresses.and_then(|addresses| decode::program(module, id, addresses));
        let [x, y, z] = block.shape;
        let too_large = functions.iter().find(|function| function.leaves.len() > self.max_blocks);
        let execution = match (&program, too_large) {
            (Ok(_), Some(large)) => Err(NoExecution::TooLarge {
                function: large.plain_name.clone(),
                blocks: large.leaves.len(),
                limit: self.max_blocks,
            }),
            (Ok(program), None) => {
                let origins = &Origins::new(&self.module.source.text, lines, module, program);
                let decoded = DecodedKernel { module, origins, flows: &flows, program };
                Ok(decoded.execution(Dim3::new(x, y, z), self.backend, self.hooks))
            }
            (Err(error), _) => {
                Err(NoExecution::Undecodable { line: lines.line(error.span), error: error.clone() })
            }
        };
        Kernel {
            name: module[id].name.clone(),
            plain_name: plain_name(&module[id].name),
            module: self.module.source.name.clone(),
            block,
            uses: uses(module, &ids, &flows, &variables, program.as_ref().ok()),
            functions,
            missing: execution.as_ref().err().map(NoExecution::to_string),
            execution: execution.ok(),
        }
    }
}

/// Gives the module's variables made-up addresses, since decoding needs some and there is no
/// device.
fn addresses(layout: &Layout) -> Addresses {
    let mut global = GLOBAL_BASE;
    let mut constant = 0_u64;
    let variables = layout.variables().iter().map(|variable| {
        let next = if variable.space == Space::Const { &mut constant } else { &mut global };
        let start = next.next_multiple_of(variable.alignment.max(1));
        *next = start + variable.size;
        start
    });
    Addresses { variables: variables.collect(), function_base: FUNCTION_WINDOW }
}

/// Lists the functions that a kernel calls, and the memory that it uses. `functions` starts with
/// the kernel.
fn uses(
    module: &Module,
    functions: &[FunctionId],
    flows: &[FlowGraph],
    variables: &BTreeSet<VariableId>,
    program: Option<&Program>,
) -> Uses {
    let callee = |id: FunctionId, function| Callee {
        name: module[id].name.clone(),
        plain_name: plain_name(&module[id].name),
        function,
    };
    let defined = functions.iter().enumerate().skip(1).map(|(index, &id)| callee(id, Some(index)));
    let undefined: BTreeSet<_> = flows
        .iter()
        .flat_map(called)
        .map(|id| module.aliasee(id))
        .filter(|&id| module[id].body.is_none())
        .collect();

    let in_memory = || {
        variables
            .iter()
            .map(|&id| &module[id])
            .filter(|it| !matches!(it.space, StateSpace::Param | StateSpace::Reg))
    };
    let variable = |variable: &ptx_parser::Variable| Variable {
        name: variable.name.clone(),
        plain_name: plain_name(&variable.name),
        space: variable.space.to_string(),
        bytes: variable.size(),
        external: variable.linkage == Some(Linkage::Extern),
    };
    Uses {
        callees: defined.chain(undefined.into_iter().map(|id| callee(id, None))).collect(),
        variables: in_memory().map(variable).collect(),
        static_shared_bytes: program.map(|program| program.static_shared_bytes),
        dynamic_shared: in_memory()
            .any(|it| it.space == StateSpace::Shared && it.linkage == Some(Linkage::Extern)),
        local_bytes: program.map(|program| program.stack_bytes),
    }
}

/// Returns the functions that a body calls by name.
fn called(flow: &FlowGraph) -> impl Iterator<Item = FunctionId> {
    let instructions =
        (0..flow.body.statements.len()).filter_map(|statement| instruction(flow.body, statement));
    instructions.filter_map(|call| match (call.mnemonic.opcode(), call.operands.get(1)?) {
        (Opcode::Call, Operand::Symbol(Symbol::Function(id), _)) => Some(*id),
        _ => None,
    })
}
