//! Loads the functions of an open program, as its threads call them.

use std::sync::Arc;

use parking_lot::Mutex;
use ptx_parser::FunctionId;
use ptxrun_machine::decode::{FUNCTION_SPACING, Room};
use ptxrun_machine::program::{Loader, Operation, Program};

use super::ParsedModule;
use super::outlined::Outlined;
use crate::dynamic_parallelism::QUEUE_FUNCTION;
use crate::kernel::ALWAYS_ENOUGH_STACK;
use crate::{FaultKind, Result, plain_name};

/// A kernel that calls through pointers, in a module that is too large to parse whole.
pub(crate) struct OpenKernel {
    module: Arc<Outlined>,
    /// The kernel, and then each function that it has called through a pointer. All its programs
    /// take them in this order, so they agree on the numbers.
    roots: Mutex<Vec<FunctionId>>,
}

/// What a launch has provided for a program, and so a larger one cannot change.
#[derive(PartialEq)]
struct Needs {
    static_shared_bytes: u32,
    static_shared_variables: usize,
    features: [bool; 5],
}

impl Needs {
    fn of(program: &Program) -> Self {
        let Program { static_shared_bytes, ref functions, .. } = *program;
        let mut instructions = functions.iter().flat_map(|function| &function.body);
        let offsets = program.shared_offsets.values();
        Self {
            static_shared_bytes,
            static_shared_variables: offsets.filter(|&&at| at < static_shared_bytes).count(),
            features: [
                program.uses_heap(),
                program.cancels_clusters,
                program.reads_multiprocessor,
                instructions.any(|it| matches!(it.operation, Operation::Matrix { .. })),
                functions.iter().any(|function| function.name == QUEUE_FUNCTION),
            ],
        }
    }
}

/// The first program of an open kernel, as far as the larger ones must agree with it.
struct First {
    room: Room,
    needs: Needs,
    stack_bytes: u32,
    /// The instructions and the frame of the kernel itself.
    sizes: (usize, u32),
}

fn sizes(program: &Program) -> (usize, u32) {
    (program.functions[0].body.len(), program.functions[0].frame_bytes)
}

impl OpenKernel {
    pub fn new(module: Arc<Outlined>, kernel: FunctionId) -> Arc<Self> {
        Arc::new(Self { module, roots: Mutex::new(vec![kernel]) })
    }

    /// Parses the kernel and all that it has called so far. Also returns the kernel's id in that.
    pub fn parse(self: &Arc<Self>) -> Result<(Arc<ParsedModule>, FunctionId)> {
        let roots = self.roots.lock().clone();
        self.module.open_excerpt(&roots, Arc::clone(self))
    }

    /// Lets the kernel's first program grow.
    pub fn open(self: &Arc<Self>, program: &mut Program, room: Room) {
        let first = First {
            room,
            needs: Needs::of(program),
            stack_bytes: program.stack_bytes + room.stack_limit.max(ALWAYS_ENOUGH_STACK),
            sizes: sizes(program),
        };
        self.attach(program, Arc::new(first));
    }

    fn attach(self: &Arc<Self>, program: &mut Program, first: Arc<First>) {
        let kernel = Arc::clone(self);
        program.stack_bytes = first.stack_bytes;
        program.loads_pointers = true;
        program.loader = Some(Loader(Arc::new(move |address| kernel.load(address, &first))));
    }

    fn load(self: &Arc<Self>, address: u64, first: &Arc<First>) -> Result<Program, FaultKind> {
        let offset = address.wrapping_sub(self.module.function_base());
        let number = u32::try_from(offset / FUNCTION_SPACING).ok();
        let function = number
            .map(FunctionId)
            .filter(|&id| offset.is_multiple_of(FUNCTION_SPACING) && self.module.can_call(id))
            .ok_or(FaultKind::BadCallTarget(address))?;
        let mut roots = self.roots.lock();
        let mut more = roots.clone();
        more.extend((!roots.contains(&function)).then_some(function));
        let decoded = self.module.open_excerpt(&more, Arc::clone(self));
        let mut program = decoded
            .and_then(|(module, kernel)| module.decode(kernel, first.room))
            .map_err(|error| FaultKind::BadOperand(error.to_string()))?;
        if Needs::of(&program) != first.needs || sizes(&program) != first.sizes {
            let callee = program.functions.iter().find(|it| it.address == Some(address));
            return Err(FaultKind::BadOperand(format!(
                "the call of {} through a pointer is not implemented: in a module of this size, such a function \
                 cannot add shared variables, `malloc`, `alloca`, matrix or cluster instructions, `%smid` or launches",
                plain_name(callee.map_or("a function", |it| &it.name))
            )));
        }
        *roots = more;
        self.attach(&mut program, Arc::clone(first));
        Ok(program)
    }
}
