//! The virtual device. A call that takes a stream returns once its work is queued,
//! unless it says that it waits.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use ptxrun_analysis::hooks::Hooks;
use ptxrun_jit::cache::Cache;
use ptxrun_machine::console::Channel;
use ptxrun_machine::memory::Origins;
use ptxrun_machine::space::FUNCTION_WINDOW;

use crate::compiling::Compiling;
use crate::launch::Limits;
use crate::module::RecentText;
use crate::output::Output;
use crate::queues::{Queues, Work};
use crate::scheduler::Scheduler;
use crate::stream::{Mark, Scope};
use crate::timeout::Watchdog;
use crate::tool::{Attachment, Tool, Watch};
use crate::{
    Configuration, Engine, Event, Kernel, Memory, Operation, Options, Properties, Result, Stream,
};

/// These addresses repeat from run to run, as a tool's do. They are not round, so that no constant
/// or mistaken offset of a kernel is likely to lead into either range.
const USUAL_ORIGINS: Origins = Origins { global: 0x236d_4e60_0000, constant: 0x1e93_71a0_0000 };

/// One virtual GPU.
///
/// The devices of a process form a *family*: they share their addresses, their workers and their
/// sticky error. [`Self::sibling`] adds one.
pub struct Device {
    pub(crate) options: Options,
    pub(crate) properties: Properties,
    pub(crate) threads: usize,
    pub(crate) memory: Arc<Memory>,
    pub(crate) hooks: Arc<Mutex<Hooks>>,
    pub(crate) compiling: Compiling,
    pub(crate) output: Arc<Output>,
    pub(crate) limits: Limits,
    /// The tool that takes launches over, if there is one.
    pub(crate) attachment: Option<Arc<Attachment>>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) watchdog: Option<Watchdog>,
    next_stream: AtomicU64,
    /// The `%gridid` of the next launch.
    pub(crate) next_grid: AtomicU64,
    /// The address at which the functions of the next module start.
    pub(crate) next_function: AtomicU64,
    pub(crate) recent_text: RecentText,
}

impl Device {
    /// Makes the first device of a family. `show` receives what kernels print.
    pub fn new(
        options: Options,
        show: impl Fn(Channel, &[u8]) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::with_tool(options, show, None, None)
    }

    /// Makes the first device of a family, with a tool. Memory starts at fixed addresses, unless
    /// `origins` asks for others. So a capture can be replayed, and code that is specialised for a
    /// launch's pointers serves the next run too.
    pub fn with_tool(
        mut options: Options,
        show: impl Fn(Channel, &[u8]) + Send + Sync + 'static,
        tool: Option<Box<dyn Tool>>,
        origins: Option<Origins>,
    ) -> Result<Self> {
        options.validate()?;
        if options.schedule_seed().is_some() || tool.as_ref().is_some_and(|tool| tool.emulates()) {
            options.engine = Engine::Emulator;
            options.threads = Some(NonZeroUsize::MIN);
        }
        let affordable = crate::threads::affordable_workers().max(1);
        if options.thread_count() > affordable {
            options.threads = NonZeroUsize::new(affordable);
        }
        let origins =
            origins.unwrap_or(if tool.is_some() { Origins::FIXED } else { USUAL_ORIGINS });
        let output = Arc::new(Output::new(Box::new(show)));
        let attachment = tool.map(Attachment::new);
        let watch = attachment.as_ref().and_then(Watch::new);
        let scheduler = Scheduler::new(options.thread_count(), Queues::new(watch.is_some()))?;
        Ok(Self::assemble(
            &options,
            Memory::new(origins, watch)?,
            (Arc::default(), Compiling::new(&options)),
            output,
            scheduler,
            attachment,
            options.timeout.map(Watchdog::start).transpose()?,
        ))
    }

    /// Makes another device of the same family.
    pub fn sibling(&self, ordinal: u8) -> Self {
        let hooks = Arc::clone(&self.hooks);
        let output = Arc::clone(&self.output);
        Self::assemble(
            &self.options,
            self.memory.of_device(ordinal),
            (hooks, self.compiling.clone()),
            output,
            Arc::clone(&self.scheduler),
            self.attachment.clone(),
            self.watchdog.clone(),
        )
    }

    fn assemble(
        options: &Options,
        memory: Memory,
        (hooks, compiling): (Arc<Mutex<Hooks>>, Compiling),
        output: Arc<Output>,
        scheduler: Arc<Scheduler>,
        attachment: Option<Arc<Attachment>>,
        watchdog: Option<Watchdog>,
    ) -> Self {
        Self {
            options: options.clone(),
            properties: Properties::new(options, memory.raw.capacity()),
            threads: options.thread_count(),
            memory: Arc::new(memory),
            hooks,
            compiling,
            output,
            attachment,
            scheduler,
            watchdog,
            limits: Limits::default(),
            next_stream: AtomicU64::new(Stream::LEGACY.id + 1),
            next_grid: AtomicU64::new(1),
            next_function: AtomicU64::new(FUNCTION_WINDOW),
            recent_text: RecentText::default(),
        }
    }

    pub fn ordinal(&self) -> usize {
        self.memory.device.into()
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn cache(&self) -> Option<&Arc<Cache>> {
        self.compiling.cache.as_ref()
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Returns the pass hooks. A kernel takes those that are here when it is first launched with a
    /// block shape.
    pub fn hooks(&self) -> MutexGuard<'_, Hooks> {
        self.hooks.lock()
    }

    pub fn legacy_stream(&self) -> Stream {
        Stream { device: self.memory.device, ..Stream::LEGACY }
    }

    /// Makes a stream. A blocking one keeps in order with the legacy stream.
    pub fn create_stream(&self, blocking: bool) -> Stream {
        Stream { id: self.next_stream.fetch_add(1, Relaxed), blocking, ..self.legacy_stream() }
    }

    /// Queues an operation. The stream may be that of any device of the family.
    pub fn enqueue(&self, stream: Stream, operation: Operation) -> Result<()> {
        self.scheduler.submit(stream, operation.0).map(drop)
    }

    /// Queues a launch. `parameters` holds each argument at its parameter's offset.
    pub fn launch(
        &self,
        stream: Stream,
        kernel: &Arc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
    ) -> Result<()> {
        self.enqueue(stream, self.launch_operation(kernel, configuration, parameters)?)
    }

    /// Records an event after the work that the stream holds now.
    pub fn record(&self, stream: Stream) -> Result<Event> {
        let time = Arc::new(OnceLock::new());
        Ok(Event { mark: self.scheduler.submit(stream, Work::Record(Arc::clone(&time)))?, time })
    }

    /// Makes a stream that follows all the work queued on this device so far.
    pub fn stream_after_all(&self) -> Result<Stream> {
        self.stream_after(self.scope())
    }

    fn stream_after(&self, scope: Scope) -> Result<Stream> {
        let stream = self.create_stream(false);
        let earlier = self.scheduler.inspect(|queues| queues.now(scope));
        self.scheduler.submit(stream, Work::Wait(earlier))?;
        Ok(stream)
    }

    /// Waits until new work in the stream could start. Unlike a synchronisation, this tells the
    /// program nothing, so a tool takes no order from it.
    ///
    /// Returns false if the work ahead may be waiting for the caller, and has stood still for as
    /// long as `patience`.
    pub fn await_turn(&self, stream: Stream, patience: Option<Duration>) -> Result<bool> {
        if !self.could_start(stream) {
            let turn = self.scheduler.submit(stream, Work::Record(Arc::default()))?;
            let mut before = None;
            while !self.scheduler.inspect(|queues| queues.reached(turn)) {
                let state = patience.and_then(|_| self.scheduler.inspect(Queues::state_if_waiting));
                if state.is_some() && state == before {
                    return Ok(false);
                }
                before = state;
                let deadline = state.and(patience).map(|patience| Instant::now() + patience);
                self.scheduler.wait(|_| turn, deadline);
            }
            self.flush_output();
        }
        self.status().map(|()| true)
    }

    /// Frees an allocation once the work that is queued so far is done, without waiting for that.
    pub fn free_when_idle(&self, address: u64) -> Result<()> {
        if self.scheduler.inspect(|queues| queues.reached(queues.now(Scope::Process))) {
            return self.memory.free(address);
        }
        let memory = Arc::clone(&self.memory);
        let free = Operation::task(move || memory.free(address));
        self.enqueue(self.stream_after(Scope::Process)?, free)
    }

    /// Makes all later work on the stream's device wait for the work that the stream holds now.
    pub fn order_all_after(&self, stream: Stream) {
        self.scheduler.gate_device(stream);
    }

    /// Makes later work in the stream wait for the event.
    pub fn wait_for_event(&self, stream: Stream, event: &Event) -> Result<()> {
        self.scheduler.submit(stream, Work::Wait(event.mark)).map(drop)
    }

    /// Waits for the stream, and runs the action on this thread as its next operation.
    pub fn in_order<T>(&self, stream: Stream, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.scheduler.in_order(stream, action);
        self.flush_output();
        result
    }

    /// Waits for all the work queued on this device so far.
    pub fn synchronize(&self) -> Result<()> {
        self.wait(|queues| queues.now(self.scope()), None)
    }

    /// Waits for all the work queued on the family so far, but no longer than the limit.
    pub fn synchronize_family(&self, limit: Option<Duration>) -> Result<()> {
        self.wait(|queues| queues.now(Scope::Process), limit.map(|limit| Instant::now() + limit))
    }

    pub fn synchronize_stream(&self, stream: Stream) -> Result<()> {
        self.wait(|queues| end_of(queues, stream), None)
    }

    pub fn synchronize_event(&self, event: &Event) -> Result<()> {
        self.wait(|_| event.mark, None)
    }

    pub fn is_idle(&self, stream: Stream) -> bool {
        self.scheduler.query(|queues| end_of(queues, stream))
    }

    pub fn has_reached(&self, event: &Event) -> bool {
        self.scheduler.query(|_| event.mark)
    }

    /// Returns how many thread blocks of some running launch have begun, and how many it has.
    pub fn progress(&self) -> Option<[u64; 2]> {
        self.scheduler.inspect(Queues::progress)
    }

    /// Whether new work in the stream would have nothing to wait for.
    pub(crate) fn could_start(&self, stream: Stream) -> bool {
        self.scheduler.inspect(|queues| queues.could_start(stream))
    }

    /// Returns the sticky error. Once a kernel has failed, no more work runs until a reset.
    pub fn status(&self) -> Result<()> {
        self.scheduler.inspect(Queues::status)
    }

    /// Shows what kernels have printed. Every call that waits does this.
    pub fn flush_output(&self) {
        self.output.flush();
    }

    /// Abandons the device's work, frees its memory but for variables, mappings and pools, and
    /// clears the sticky error.
    pub fn reset(&self) {
        self.scheduler.reset(self.scope());
        self.limits.reset();
        self.memory.release(|allocation| allocation.label.pool == 0);
    }

    fn scope(&self) -> Scope {
        Scope::Device(self.memory.device)
    }

    fn wait(&self, mark: impl FnOnce(&Queues) -> Mark, deadline: Option<Instant>) -> Result<()> {
        let mark = self.scheduler.wait(mark, deadline);
        let status = self.scheduler.acknowledge(mark);
        self.flush_output();
        status
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.scheduler.abandon(self.scope());
    }
}

/// Returns the mark that a wait for the stream waits for. To wait for the legacy stream is to wait
/// for every blocking stream.
pub(crate) fn end_of(queues: &Queues, stream: Stream) -> Mark {
    if stream.is_legacy() { queues.now(Scope::Stream(stream)) } else { queues.tail(stream, 0) }
}
