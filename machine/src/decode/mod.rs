//! From a parsed module to the [`Program`] of one kernel.

mod arithmetic;
mod asynchronous;
mod atomic;
mod call;
mod carryless;
mod compare;
mod contraction;
mod convert;
mod emit;
mod error;
mod evaluate;
mod function;
mod layout;
mod legacy;
mod locate;
mod matrix;
mod memory;
mod operand;
mod parameter;
mod reach;
mod scale;
mod signature;
mod special;
mod stack;
mod storage;
mod sync;
mod texture;
mod video;

use std::collections::BTreeSet;

use ptx_parser::{self as ptx, Module};

pub use self::error::DecodeError;
pub use self::evaluate::evaluate;
pub use self::layout::{Addresses, DeviceVariable, FUNCTION_SPACING, Layout, initial_bytes};
pub use self::locate::{Location, SourcePosition, locate};
pub use self::reach::CallGraph;
pub use self::signature::{Parameter, Signature, signature};
pub use self::storage::MAX_STACK_BYTES;
use crate::program::{FRAME_ALIGNMENT, Function, Program};

/// The frames of an open program are aligned for the variables of functions that it may get later.
const OPEN_FRAME_ALIGNMENT: u32 = 128;

/// What the functions of one program have in common.
struct Context<'a> {
    module: &'a Module,
    symbols: layout::Symbols<'a>,
    signature: Signature,
    reach: reach::Reach,
    shared: storage::SharedMemory,
    thread_variables: legacy::ThreadVariables,
}

/// The functions of a kernel's program, in its order, and the variables that they reach.
pub fn reached(
    module: &Module,
    kernel: ptx::FunctionId,
) -> Result<(Vec<ptx::FunctionId>, BTreeSet<ptx::VariableId>), DecodeError> {
    reach::Reach::new(module, &CallGraph::new(module), kernel)
        .map(|reach| (reach.functions, reach.variables))
}

/// Returns the static shared memory of a kernel, even of one that does not decode.
pub fn static_shared_bytes(
    module: &Module,
    graph: &CallGraph,
    kernel: ptx::FunctionId,
) -> Result<u32, DecodeError> {
    let reach = reach::Reach::new(module, graph, kernel)?;
    Ok(storage::SharedMemory::new(module, &reach, 0)?.static_bytes)
}

/// Decodes a kernel and every function that it can call.
pub fn program(
    module: &Module,
    kernel: ptx::FunctionId,
    addresses: &Addresses,
) -> Result<Program, DecodeError> {
    program_with_room(module, &CallGraph::new(module), kernel, addresses, Room::default())
}

/// Extra room in a program's memory. It changes addresses, but moves no instruction.
#[derive(Clone, Copy, Default)]
pub struct Room {
    /// Each thread has at least this many bytes for recursion and `alloca`.
    pub stack_limit: u32,
    /// Unused bytes after each static variable in shared memory.
    pub shared_gap: u32,
}

pub fn program_with_room(
    module: &Module,
    graph: &CallGraph,
    kernel: ptx::FunctionId,
    addresses: &Addresses,
    Room { stack_limit, shared_gap }: Room,
) -> Result<Program, DecodeError> {
    let reach = reach::Reach::new(module, graph, kernel)?;
    let context = Context {
        module,
        symbols: layout::Symbols::new(module, addresses),
        signature: signature(module, kernel)?,
        shared: storage::SharedMemory::new(module, &reach, shared_gap)?,
        thread_variables: legacy::ThreadVariables::new(module)?,
        reach,
    };
    let decoded = context.reach.functions.iter().map(|&id| function::decode(&context, id));
    let (mut functions, alignments): (Vec<_>, Vec<_>) = decoded.collect::<Result<_, _>>()?;
    let least = if context.reach.is_open { OPEN_FRAME_ALIGNMENT } else { FRAME_ALIGNMENT };
    let alignment = alignments.into_iter().fold(least, u32::max);
    stack::provide(&mut functions, stack_limit, alignment);
    let stack_bytes = storage::stack_bytes(&mut functions, alignment, stack_limit)
        .map_err(|refusal| refusal.at(module[kernel].span))?;
    Ok(Program {
        adds_as_compiled: false,
        reads_multiprocessor: functions.iter().any(Function::reads_multiprocessor),
        loader: None,
        polling: Default::default(),
        loads_pointers: context.signature.block_memory_bytes.is_some()
            || functions.iter().any(Function::may_load_pointers),
        cancels_clusters: functions.iter().any(Function::cancels_clusters),
        block_memory_bytes: context.signature.block_memory_bytes,
        functions,
        parameter_bytes: context.signature.bytes,
        static_shared_bytes: context.shared.static_bytes,
        stack_bytes,
        stack_limit,
        assumes_lockstep: module.target.architecture < 70,
        shared_offsets: context.shared.offsets,
    })
}
