//! Tools, such as the debugger, which take launches over from the workers.

mod happens_before;
mod job;
mod watch;

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ptxrun_machine::launch::Launch;
use ptxrun_machine::memory::Heap;

pub use self::happens_before::StreamClock;
pub(crate) use self::happens_before::{GraphNode, HappensBefore};
use self::job::ToolJob;
pub use self::watch::{CallSite, Holder, HostEvent, Rights};
pub(crate) use self::watch::{RED_ZONE_BYTES, Watch};
use crate::ParsedModule;
use crate::device::end_of;
use crate::engine::Executable;
use crate::grid::{Grid, Plan};
use crate::launch::Limit;
use crate::output::Output;
use crate::queues::{Job, TimeSlice};
use crate::{Configuration, Device, Error, Kernel, Memory, Operation, Result, Stream};

/// A host that waits for a launch to begin gives up after this many naps, since the launch may be
/// waiting for the host.
const NAPS: u32 = 10;
const NAP: Duration = Duration::from_millis(5);

/// A function that lets the host and other launches run. It returns false if the launch has been
/// abandoned, and must end.
pub type Yield<'a> = &'a mut dyn FnMut() -> bool;

/// A tool that runs launches in place of the workers, inside the process that makes them.
pub trait Tool: Send + Sync {
    /// Whether the device must run the emulator, on one thread.
    fn emulates(&self) -> bool;

    /// Whether the tool shows code that a launch does not reach, so that an excerpt of a module
    /// will not do.
    fn needs_whole_modules(&self) -> bool {
        false
    }

    /// Tells a tool that needs whole modules of one that has been loaded.
    fn module_loaded(&self, _: &Arc<ParsedModule>) {}

    /// Whether the tool runs this kernel's launches. Other kernels run as they would without it.
    fn wants(&self, kernel: &Kernel) -> bool;

    /// Whether the tool also runs the launches of [open](Kernel::is_open) kernels.
    fn runs_open_kernels(&self) -> bool {
        false
    }

    /// Runs a launch to its end. No other call runs meanwhile, except inside `yield_now`, which a
    /// launch must call whenever all of it waits.
    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()>;

    /// Whether the tool wants [`Self::host_event`] and [`Launched::stream_clock`].
    fn watches_host(&self) -> bool {
        false
    }

    /// Tells the tool what the host has done to memory. The call may come from any thread, and
    /// while a launch runs.
    fn host_event(&self, _: HostEvent) {}

    /// Notes the calling thread's stack, for reports about a host kernel that runs later.
    fn call_site(&self) -> Option<CallSite> {
        None
    }

    /// Tells the tool that the process is about to end.
    fn finish(&self) {}
}

/// A launch that its stream has reached, as a tool receives it.
pub struct Launched {
    pub kernel: Arc<Kernel>,
    /// The configuration as the host gave it.
    pub configuration: Configuration,
    pub launch: Launch,
    /// The most clusters that may be started and unfinished.
    pub max_resident: u64,
    pub memory: Arc<Memory>,
    /// The device's heap if it has one, whether or not this kernel calls `malloc`.
    pub heap: Option<Arc<Heap>>,
    pub stack_limit: u64,
    pub stream_clock: StreamClock,
    executable: Arc<Executable>,
    output: Arc<Output>,
    grid: Grid,
}

impl Launched {
    /// Returns the kernel's code for the emulator. It fails unless the tool emulates.
    pub fn emulated(&self) -> Result<&ptxrun_emulator::Kernel> {
        self.executable
            .emulated()
            .ok_or_else(|| Error::Internal("the kernel is not emulated".into()))
    }

    /// Runs the launch on the device's engine and on this thread.
    pub fn run_unobserved(&self, yield_now: Yield) -> Result<()> {
        while self.grid.demand() > 0 {
            if self.grid.run_time_slice() == TimeSlice::Stalled && !yield_now() {
                self.grid.stop();
            }
        }
        self.grid.outcome()
    }

    /// Shows what kernels have printed.
    pub fn flush_output(&self) {
        self.output.flush();
    }
}

/// The tool of a family of devices, with the state that lets it run one launch at a time.
pub(crate) struct Attachment {
    tool: Box<dyn Tool>,
    /// The launch that is running holds this lock.
    running: Mutex<()>,
    /// The number of unfinished launches that have yielded.
    suspended: AtomicUsize,
    /// The modules of whose open kernels the user has been told.
    unobserved: Mutex<HashSet<String>>,
}

impl Attachment {
    pub fn new(tool: Box<dyn Tool>) -> Arc<Self> {
        Arc::new(Self {
            tool,
            running: Mutex::new(()),
            suspended: AtomicUsize::new(0),
            unobserved: Mutex::default(),
        })
    }

    pub fn needs_whole_modules(&self) -> bool {
        self.tool.needs_whole_modules()
    }

    pub fn module_loaded(&self, module: &Arc<ParsedModule>) {
        self.tool.module_loaded(module);
    }

    pub fn wants(&self, kernel: &Kernel) -> bool {
        if !kernel.is_open() {
            return self.tool.wants(kernel);
        }
        let module = &kernel.module.source.name;
        if self.unobserved.lock().insert(module.clone()) {
            // One write keeps the lines of several ranks apart.
            let line = format!(
                "ptxrun: the kernels of {module} that call through pointers run unobserved, since that module is too large to read whole\n"
            );
            let _nowhere_to_complain = std::io::stderr().write_all(line.as_bytes());
        }
        self.tool.runs_open_kernels()
    }

    pub fn operation(
        self: &Arc<Self>,
        device: &Device,
        configuration: Configuration,
        plan: Plan,
    ) -> Operation {
        let launched = Launched {
            kernel: Arc::clone(&plan.kernel),
            configuration,
            launch: plan.launch.clone(),
            max_resident: plan.max_resident,
            memory: Arc::clone(&device.memory),
            heap: device.limits.existing_heap(),
            stack_limit: device.limit(Limit::Stack),
            stream_clock: StreamClock::default(),
            executable: Arc::clone(&plan.executable),
            output: Arc::clone(&device.output),
            grid: Grid::new(plan),
        };
        Operation::job(ToolJob::new(Arc::clone(self), launched))
    }
}

impl Device {
    /// Keeps the host from running beside a tool's launches in this stream, unless they wait for
    /// something.
    pub fn wait_for_tool(&self, stream: Stream) {
        let Some(attachment) = &self.attachment else { return };
        let mut naps = 0;
        let is_idle = || self.scheduler.inspect(|queues| queues.reached(end_of(queues, stream)));
        while naps < NAPS && !is_idle() && attachment.suspended.load(Relaxed) == 0 {
            let deadline = Some(Instant::now() + NAP);
            self.scheduler.wait(|queues| queues.tail(stream, 0), deadline);
            naps = if attachment.running.is_locked() { 0 } else { naps + 1 };
        }
    }

    /// Waits until the tool's running launch ends or yields, and tells the tool that the process is
    /// ending.
    pub fn finish_tool(&self) {
        if let Some(attachment) = &self.attachment {
            let _running = attachment.running.lock();
            attachment.tool.finish();
        }
    }
}
