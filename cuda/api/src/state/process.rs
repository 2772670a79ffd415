//! The one value that holds the state of the process.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptxrun_runtime::{AddressSpace, Architecture, Kernel, Physical, Trace};

use super::context::Contexts;
use super::devices::Machine;
use super::graph::Graphs;
use super::handles::{self, Handles};
use super::launch::LegacySetups;
use super::library::{Library, LibraryKernel};
use super::link::Link;
use super::log::Log;
use super::memory::ipc::OpenedAllocations;
use super::memory::managed::AdviceByAllocation;
use super::memory::mapping::Description;
use super::memory::pool::Pools;
use super::module::LoadedModule;
use super::patches::PatchedFiles;
use super::profiling::Profiler;
use super::registration::{Lingering, Variable};
use super::texture::reference::Binding;
use crate::types::Handle;
use crate::types::status::{Result, Status};

/// All that the library keeps between calls, apart from what is thread-local.
///
/// It is a constant at first, since the loader may call the library before the library's own
/// constructors have run. It is never dropped, since the program's destructors may still call
/// CUDA. Each part has a lock of its own.
pub struct Process {
    pub flags: Flags,
    /// The devices, or why they could not start. The first call that needs one sets this.
    pub machine: OnceLock<Result<Machine, Status>>,
    /// The architecture that all the devices report.
    pub architecture: OnceLock<Architecture>,
    /// The trace of the compiler's passes, which is finished at exit.
    pub compiler_trace: OnceLock<Arc<Trace>>,
    pub next_handle: AtomicUsize,
    /// The messages that have been printed, and will not be again.
    pub reported: Mutex<BTreeSet<String>>,
    pub log: Mutex<Log>,
    pub profiler: Mutex<Option<Profiler>>,

    /// The contexts. Each owns its streams, events, arrays, textures and modules. All the fields
    /// below outlive a reset.
    pub contexts: Contexts,
    /// The attributes of streams that are only hints, by the stream's number and their own.
    pub stream_hints: Mutex<BTreeMap<(u64, u32), Vec<u8>>>,

    pub libraries: Handles<Arc<Library>>,
    /// The kernels of libraries, by a `CUkernel` or by the address of a kernel's host stub.
    pub kernels: Handles<Arc<LibraryKernel>>,
    /// An index of the modules whose handle the program has, whether a context or a library owns
    /// them.
    pub modules: Handles<Arc<LoadedModule>>,
    /// An index of the functions of those modules, each with the handle of its module.
    pub functions: Handles<(Handle, Arc<Kernel>)>,
    /// The names of kernels and of PyTorch's operators, to which the program or a tool may point.
    pub kernel_names: Mutex<BTreeSet<CString>>,
    pub legacy_setups: Mutex<LegacySetups>,
    pub links: Handles<Arc<Mutex<Link>>>,
    /// The registered variables, by the address of the host's shadow variable or pointer.
    pub variables: Handles<Arc<Variable>>,
    pub lingering_variables: Mutex<Vec<Lingering>>,
    /// What each texture or surface reference is bound to, by the address of its variable.
    pub bindings: Handles<Binding>,

    pub pools: Mutex<Pools>,
    /// The reserved ranges and mappings of virtual memory management.
    pub address_space: Mutex<AddressSpace<Description>>,
    /// The physical allocations, each with the number of references that the program holds. A
    /// mapping keeps the memory too.
    pub physical_allocations: Handles<(Arc<Physical<Description>>, u32)>,
    pub opened_allocations: Mutex<OpenedAllocations>,
    pub advice: Mutex<AdviceByAllocation>,

    pub graphs: Graphs,

    /// Whether a free has none of its side effects, because a GPU would not have seen it.
    pub hides_frees: AtomicBool,

    pub patched_files: Mutex<PatchedFiles>,
    /// The number for the next static copy of the runtime that is redirected.
    pub next_runtime_instance: AtomicU32,
    /// The files that have asked for the driver's private tables, and have been looked into.
    pub examined_files: Mutex<BTreeSet<String>>,
}

/// What nearly every call reads and hardly any writes. It has a cache line to itself, so that
/// taking a lock on one core does not take the line from the others.
#[repr(align(64))]
pub struct Flags {
    /// Whether the runtime API has been called, which initialises the driver as `cuInit` does.
    pub runtime_was_called: AtomicBool,
    /// Whether this is a child of `fork`, which has the device's memory but not its threads.
    pub is_forked: AtomicBool,
    /// The code of the fault that the program has been told of, or 0.
    pub sticky_error: AtomicI32,
    /// The number of stream captures in progress. While it is 0, no call needs the lock of the
    /// graphs.
    pub captures: AtomicUsize,
    /// Whether a profiler has enabled a callback or an activity of CUPTI.
    pub is_profiled: AtomicBool,
    pub traces_calls: OnceLock<bool>,
}

pub static PROCESS: Process = Process {
    flags: Flags {
        runtime_was_called: AtomicBool::new(false),
        is_forked: AtomicBool::new(false),
        sticky_error: AtomicI32::new(0),
        captures: AtomicUsize::new(0),
        is_profiled: AtomicBool::new(false),
        traces_calls: OnceLock::new(),
    },
    machine: OnceLock::new(),
    architecture: OnceLock::new(),
    compiler_trace: OnceLock::new(),
    next_handle: AtomicUsize::new(handles::FIRST),
    reported: Mutex::new(BTreeSet::new()),
    log: Mutex::new(Log::EMPTY),
    profiler: Mutex::new(None),
    contexts: Contexts::new(),
    stream_hints: Mutex::new(BTreeMap::new()),
    libraries: Handles::new(),
    kernels: Handles::new(),
    modules: Handles::new(),
    functions: Handles::new(),
    kernel_names: Mutex::new(BTreeSet::new()),
    legacy_setups: Mutex::new(BTreeMap::new()),
    links: Handles::new(),
    variables: Handles::new(),
    lingering_variables: Mutex::new(Vec::new()),
    bindings: Handles::new(),
    pools: Mutex::new(Pools::new()),
    address_space: Mutex::new(AddressSpace::EMPTY),
    physical_allocations: Handles::new(),
    opened_allocations: Mutex::new(BTreeMap::new()),
    advice: Mutex::new(BTreeMap::new()),
    graphs: Graphs::new(),
    hides_frees: AtomicBool::new(false),
    patched_files: Mutex::new(BTreeMap::new()),
    next_runtime_instance: AtomicU32::new(1),
    examined_files: Mutex::new(BTreeSet::new()),
};
