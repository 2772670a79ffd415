//! The host's side of the ABI: fills in the context, calls generated code, and is called back.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ptxrun_machine::compute::{Compute, WarpFunction};
use ptxrun_machine::engine::RunError;
use ptxrun_machine::fault::{Fault, FaultKind};
use ptxrun_machine::lanes_of;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::{BlockMemory, SLACK_BYTES};
use ptxrun_machine::program::Site;
use rustc_hash::FxHashMap;

use super::matrix::Packed;
use super::request::Failure;
use crate::abi::{Context, Fragments, Region, Request};
use crate::ir::Slot;
use crate::plan::Start;
use crate::specialise::Strips;
use crate::version::{Compiled, Version};

/// The unit of the buffers that hold rows, so that no vector straddles a cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line([u64; 8]);

impl Line {
    pub fn words(lines: &[Self]) -> &[u64] {
        // SAFETY: a line is nothing but its words.
        unsafe {
            std::slice::from_raw_parts(lines.as_ptr().cast(), size_of_val(lines) / size_of::<u64>())
        }
    }

    pub fn count(bytes: u32) -> usize {
        (bytes as usize).div_ceil(size_of::<Self>())
    }
}

/// A resident block's memory, and all that a request may need.
#[repr(C)]
pub struct Host<'a> {
    /// This field comes first, so that the context's address is that of the host.
    pub context: Context,
    pub kernel: &'a Version,
    pub launch: &'a Launch,
    pub memory: BlockMemory<'a>,
    pub block: Dim3,
    strips: Option<&'a Strips>,
    /// For each load that has taken the slow path, the copy that it reads.
    pub copies: FxHashMap<usize, Vec<u64>>,
    pub semantics: FxHashMap<Compute, WarpFunction>,
    pub packed: Packed,
    /// For each copy to shared memory and each warp, the latest source of its first lane.
    pub copied_from: FxHashMap<(usize, u32), u64>,
    block_slots: Vec<u64>,
    parameters: Vec<u8>,
    requests: &'a [Request],
    failure: Option<Failure>,
    /// The thread that the latest fault names, and the instruction that it was at.
    pub culprit: Option<(u32, Site)>,
}

/// The address of a buffer that generated code will use.
pub fn expose<T>(buffer: &mut [T]) -> usize {
    buffer.as_mut_ptr().expose_provenance()
}

impl<'a> Host<'a> {
    pub fn new(kernel: &'a Version, launch: &'a Launch, block_bytes: u32) -> Box<Self> {
        let mut parameters = launch.parameters.clone();
        parameters.resize(
            parameters.len().max(kernel.recipe.program.parameter_bytes as usize) + SLACK_BYTES,
            0,
        );
        let mut host = Box::new(Self {
            context: Context {
                grid_size: [0, 1, 2].map(|axis| launch.grid.axis(axis)),
                cluster_size: [0, 1, 2].map(|axis| launch.cluster_shape().axis(axis)),
                fragments: Fragments::new(kernel.recipe.has_matrices),
                variables: kernel.recipe.variables.bases.as_ptr().expose_provenance(),
                serve: Some(serve),
                ..Context::default()
            },
            kernel,
            launch,
            memory: BlockMemory::new(&kernel.recipe.program, launch),
            block: Dim3::new(0, 0, 0),
            strips: kernel.manifest().strips(),
            copies: FxHashMap::default(),
            semantics: FxHashMap::default(),
            packed: Packed::default(),
            copied_from: FxHashMap::default(),
            block_slots: vec![0; block_bytes.div_ceil(8) as usize],
            parameters,
            requests: &[],
            failure: None,
            culprit: None,
        });
        let buffer = |bytes: &mut [u8]| Region { host: expose(bytes), size: bytes.len() };
        // Memory that is allocated later is found on the slow path.
        let range = |storage: *mut u8, range: Range<u64>| Region {
            host: storage.expose_provenance(),
            size: (range.end - range.start) as usize,
        };
        host.context.global = range(launch.memory.global_storage(), host.memory.window());
        host.context.global_address = host.memory.window().start;
        host.context.constant =
            range(launch.memory.constant_storage(), launch.memory.constant_bank());
        host.context.shared = buffer(host.memory.shared_mut());
        host.context.local = buffer(host.memory.local_mut());
        host.context.parameters = buffer(&mut host.parameters[..launch.parameters.len()]);
        host.context.block_slots = expose(&mut host.block_slots);
        host
    }

    pub fn start(&mut self, block: Dim3) {
        self.block = block;
        self.context.block_index = [block.x, block.y, block.z];
    }

    /// In a strip, makes the block of this thread the current one. Returns the thread's index in
    /// that block.
    pub fn enter_block_of(&mut self, thread: u32) -> u32 {
        let Some(&Strips { is_numbered, block_width, .. }) = self.strips else { return thread };
        let first_block = if is_numbered { 0 } else { self.context.block_index[0] };
        self.block.x = first_block + thread / block_width;
        let [y, z] = self.context.row;
        thread % block_width + block_width * (y + self.launch.block.y * z)
    }

    /// Generated code writes this as a word. A wider load could not be forwarded from that store, and
    /// would wait for all stores before it.
    #[inline]
    pub fn status(&mut self) -> &mut u32 {
        &mut bytemuck::cast_slice_mut(&mut self.block_slots)[Slot::STATUS.offset as usize / 4]
    }

    /// Runs one segment. `callers` gives the calls that led a thread to this routine.
    ///
    /// # Safety
    /// The routine belongs to the host's kernel. The context's `records` and `transfer` have the
    /// sizes that its plan asks for, and in the general tier `first_thread` starts a warp of the
    /// block.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        compiled: &'a Compiled,
        start: Start,
        callers: impl FnOnce(u32) -> Vec<Site>,
    ) -> Result<(), RunError> {
        let segment = self.kernel.segment(compiled, start)?;
        self.requests = &segment.requests;
        // SAFETY: `new` has filled in every other pointer, from buffers that the host owns or
        // borrows.
        unsafe { segment.code.run(std::ptr::from_mut(self).cast()) };
        if self.context.faulted == 0 { Ok(()) } else { Err(self.take_failure(compiled, callers)) }
    }

    #[cold]
    fn take_failure(
        &mut self,
        compiled: &Compiled,
        callers: impl FnOnce(u32) -> Vec<Site>,
    ) -> RunError {
        self.context.faulted = 0;
        let Some(Failure { kind, thread, location }) = self.failure.take() else {
            return RunError::Internal("a request of generated code panicked".into());
        };
        let stack = compiled.manifest.locations.chain(location).chain(callers(thread));
        self.fault(kind, thread, stack.collect())
    }

    pub fn fault(&mut self, kind: FaultKind, thread: u32, stack: Vec<Site>) -> RunError {
        self.culprit = stack.first().map(|&site| (thread, site));
        let thread = self.launch.block.position(thread.into());
        RunError::Fault(Box::new(Fault { kind, block: self.block, thread, stack }))
    }
}

/// The lowest lane of a mask that has one.
pub fn first_lane(lanes: u32) -> usize {
    lanes_of(lanes).next().unwrap_or(0)
}

/// Serves a request of the running segment.
///
/// # Safety
/// Only generated code calls this, with the context that [`Host::run`] gave it.
unsafe extern "sysv64" fn serve(context: *mut Context, request: u32, first_thread: u32) {
    // SAFETY: `run` made the pointer from the whole host, and does not touch that until the code
    // returns.
    let host = unsafe { &mut *context.cast::<Host>() };
    let requests = host.requests;
    match catch_unwind(AssertUnwindSafe(|| host.serve(&requests[request as usize], first_thread))) {
        Ok(Ok(())) => {}
        outcome => (host.context.faulted, host.failure) = (1, outcome.ok().and_then(Result::err)),
    }
}
