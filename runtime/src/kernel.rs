//! A kernel: decoded on first use, and compiled once for each block shape.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptx_parser::{FunctionId, Linkage};
use ptxrun_machine::decode::{self, Parameter, Room, Signature};
use ptxrun_machine::engine::RunError;
use ptxrun_machine::fault::Fault;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::{Operation, Program, Service};

use crate::dynamic_parallelism::{Descendants, QUEUE_FUNCTION};
use crate::engine::Executable;
use crate::launch::{Attributes, ClusterDirectives};
use crate::names::plain_name;
use crate::{Error, FaultKind, ParsedModule, Properties, Result};

/// Every decoded program has room for a stack limit of up to this many bytes.
pub(crate) const ALWAYS_ENOUGH_STACK: u32 = 8 << 10;

/// The resources that a kernel takes, as `cudaFuncGetAttributes` reports them.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub static_shared_bytes: u32,
    pub max_dynamic_shared_bytes: u32,
    pub constant_bytes: u64,
    /// The local memory of each thread.
    pub local_bytes: u32,
    /// The registers of each thread.
    pub registers: u32,
    /// The number of the PTX's target, such as 75 for sm_75.
    pub target: u32,
}

/// A kernel of a loaded module.
pub struct Kernel {
    pub(crate) module: Arc<ParsedModule>,
    id: FunctionId,
    signature: Signature,
    program: OnceLock<Result<Arc<Program>>>,
    /// The code for each block shape and stack limit that the kernel was launched with.
    executables: Mutex<HashMap<(Dim3, u32), Arc<Executable>>>,
    uses_heap: OnceLock<bool>,
    prints: OnceLock<bool>,
    pub(crate) registers: OnceLock<u32>,
    pub(crate) descendants: Descendants,
    pub(crate) clusters: ClusterDirectives,
    pub(crate) attributes: Arc<Mutex<Attributes>>,
}

impl Kernel {
    pub(crate) fn new(module: Arc<ParsedModule>, id: FunctionId) -> Result<Self> {
        let name = module.parsed[id].name.clone();
        let attributes = Arc::clone(module.placement.attributes.lock().entry(name).or_default());
        Ok(Self {
            signature: decode::signature(&module.parsed, id)
                .map_err(|error| module.source.reject(error))?,
            clusters: ClusterDirectives::of(&module.parsed[id].prototype),
            module,
            id,
            program: OnceLock::new(),
            executables: Mutex::default(),
            uses_heap: OnceLock::new(),
            prints: OnceLock::new(),
            registers: OnceLock::new(),
            descendants: Descendants::default(),
            attributes,
        })
    }

    /// Makes a kernel without code, which has no static shared memory.
    pub(crate) fn sketch(
        module: Arc<ParsedModule>,
        id: FunctionId,
        local_bytes: u32,
    ) -> Option<Self> {
        let mut program = Program::default();
        program.stack_bytes = local_bytes;
        Some(Self { program: Ok(Arc::new(program)).into(), ..Self::new(module, id).ok()? })
    }

    pub fn name(&self) -> &str {
        &self.module.parsed[self.id].name
    }

    pub fn module(&self) -> &Arc<ParsedModule> {
        &self.module
    }

    pub fn id(&self) -> FunctionId {
        self.id
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.signature.parameters
    }

    /// Returns the size of the buffer that holds all the arguments of a launch.
    pub fn parameter_bytes(&self) -> usize {
        self.signature.bytes as usize
    }

    /// Returns the ordinal of the device that the kernel is loaded on.
    pub fn device(&self) -> usize {
        self.module.placement.device
    }

    /// Returns the most threads that the kernel's launch bounds allow a block, if it has any.
    pub(crate) fn thread_bound(&self) -> Option<u32> {
        let bound = self.signature.required_threads.or(self.signature.max_threads)?;
        Some(bound.volume().min(Properties::MAX_BLOCK_THREADS.into()) as u32)
    }

    /// Returns the only block shape that the kernel accepts, if it has one.
    pub fn required_block(&self) -> Option<Dim3> {
        self.signature.required_threads
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            static_shared_bytes: self.static_shared_bytes()?,
            max_dynamic_shared_bytes: self.max_dynamic_shared(None)?,
            constant_bytes: self.module.placement.variables.constant_bytes(),
            local_bytes: self.program().map_or(0, |program| program.stack_bytes),
            registers: self.registers(),
            target: self.module.parsed.target.architecture,
        })
    }

    /// Answers for a kernel with an instruction that is not implemented too. Libraries ask about
    /// all their kernels, and only a launch is to fail.
    pub(crate) fn static_shared_bytes(&self) -> Result<u32> {
        self.program().map(|program| program.static_shared_bytes).or_else(|error| {
            let ParsedModule { parsed, call_graph, .. } = &*self.module;
            let bytes = decode::static_shared_bytes(parsed, call_graph, self.id).ok();
            bytes.filter(|&bytes| bytes <= Properties::DEFAULT_SHARED_BYTES).ok_or(error)
        })
    }

    /// Refuses more static shared memory than `ptxas` would. Only a target such as `sm_90a` may
    /// declare more than every device has.
    fn check_static_shared(&self, program: &Program) -> Result<()> {
        let ParsedModule { parsed, placement, .. } = &*self.module;
        let fixed = program
            .shared_offsets
            .iter()
            .filter(|&(&id, _)| parsed[id].linkage != Some(Linkage::Extern));
        let bytes =
            fixed.map(|(&id, &offset)| u64::from(offset) + parsed[id].size()).max().unwrap_or(0);
        let is_exact = parsed.target.names.iter().any(|name| name.ends_with('a'));
        let limit = match is_exact || placement.is_restored {
            true => placement.architecture.max_shared_bytes(),
            false => Properties::DEFAULT_SHARED_BYTES,
        };
        if bytes <= limit.into() {
            return Ok(());
        }
        Err(Error::InvalidPtx(self.sentence(&format!(
            "cannot run: it has {bytes} bytes of static shared memory, and the target of {} allows {limit}. \
             A GPU refuses it too: only dynamic shared memory can be larger",
            self.module.source.name
        ))))
    }

    /// Returns the kernel made ready for a launch, with at least this much stack for each thread.
    pub(crate) fn executable(&self, launch: &Launch, stack_limit: u32) -> Result<Arc<Executable>> {
        let stack_limit = if stack_limit <= ALWAYS_ENOUGH_STACK { 0 } else { stack_limit };
        let mut executables = self.executables.lock();
        if let Some(executable) = executables.get_mut(&(launch.block, stack_limit)) {
            if let Some(successor) = executable.successor(&self.module, launch) {
                *executable = Arc::new(successor);
            }
            return Ok(Arc::clone(executable));
        }
        let program = if stack_limit == 0 {
            Arc::clone(self.program()?)
        } else {
            self.decode(Room { stack_limit, shared_gap: 0 })?
        };
        let executable = Executable::new(&self.module, program, launch);
        let executable = Arc::new(executable.map_err(|error| self.explain(&error))?);
        executables.insert((launch.block, stack_limit), Arc::clone(&executable));
        Ok(executable)
    }

    pub(crate) fn uses_heap(&self) -> Result<bool> {
        self.program().map(|program| *self.uses_heap.get_or_init(|| program.uses_heap()))
    }

    /// Whether the kernel calls `printf`.
    pub(crate) fn prints(&self) -> Result<bool> {
        let mut body = self.program()?.functions.iter().flat_map(|function| &function.body);
        Ok(*self.prints.get_or_init(|| {
            body.any(|it| {
                matches!(it.operation, Operation::Service { service: Service::Printf, .. })
            })
        }))
    }

    /// Whether the kernel makes requests of the device runtime, such as launches.
    pub fn needs_queue(&self) -> Result<bool> {
        Ok(self.program()?.functions.iter().any(|function| function.name == QUEUE_FUNCTION))
    }

    /// Turns an engine's error into one that names the kernel, and points into its PTX.
    pub fn explain(&self, error: &RunError) -> Error {
        match error {
            RunError::Fault(fault) => self.explain_fault(fault).unwrap_or_else(|error| error),
            RunError::Internal(cause) => {
                Error::Internal(format!("kernel {}: {cause}", plain_name(self.name())))
            }
        }
    }

    fn explain_fault(&self, fault: &Fault) -> Result<Error> {
        let (module, program) = self.all_code()?;
        let mut fault = fault.clone();
        let site = fault.stack.first().filter(|_| fault.kind == FaultKind::Trap);
        if let Some(name) =
            site.and_then(|&it| decode::locate(&module.parsed, &program, it).unknown)
        {
            fault.kind = FaultKind::BadOperand(format!(
                "the instruction `{name}` is not implemented: the device has no multicast"
            ));
        }
        let report = module.source.report_fault(&module.parsed, &program, &fault);
        Ok(Error::Fault { kind: fault.kind, report })
    }

    /// Returns a module and a program with every function that launches may have run.
    pub(crate) fn all_code(&self) -> Result<(Arc<ParsedModule>, Arc<Program>)> {
        let Some(open) = &self.module.open else {
            return Ok((Arc::clone(&self.module), Arc::clone(self.program()?)));
        };
        let (module, kernel) = open.parse()?;
        let program = module.decode(kernel, Room::default())?;
        Ok((module, Arc::new(program)))
    }

    /// Whether the kernel gets functions only as it calls them through pointers. A tool cannot
    /// observe such a kernel, since it must know all the code beforehand.
    pub fn is_open(&self) -> bool {
        self.module.open.is_some()
    }

    /// Returns the decoded kernel. Fails if no launch of it could run.
    pub fn program(&self) -> Result<&Arc<Program>> {
        let checked = || {
            self.decode(Room::default()).and_then(|it| self.check_static_shared(&it).map(|()| it))
        };
        self.program.get_or_init(checked).as_ref().map_err(Error::clone)
    }

    /// Decodes the kernel anew, with the given room for stacks and between shared variables.
    pub fn decode(&self, room: Room) -> Result<Arc<Program>> {
        let mut program = self.module.decode(self.id, room)?;
        self.module.open.iter().for_each(|open| open.open(&mut program, room));
        Ok(Arc::new(program))
    }
}
