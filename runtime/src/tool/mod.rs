//! Tools, such as the debugger, which take launches over from the workers.

mod happens_before;
mod job;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ptxrun_machine::launch::Launch;
use ptxrun_machine::memory::Heap;

pub(crate) use self::happens_before::HappensBefore;
pub use self::happens_before::StreamClock;
use self::job::ToolJob;
pub use self::watch::HostEvent;
pub(crate) use self::watch::{RED_ZONE_BYTES, Watch};
use crate::device::end_of;
use crate::engine::Executable;
use crate::grid::{Grid, Plan};
use crate::launch::Limit;
use crate::output::Output;
use crate::queues::{Job, Turn};
use crate::{Configuration, Device, Error, Kernel, Memory, Operation, Result, Stream};

/// A host that waits for a launch to begin gives up after this many naps, since the launch may wait for it.
const NAPS: u32 = 10;
const NAP: Duration = Duration::from_millis(5);

/// Lets the host and other launches run. False means that the launch has been abandoned, and must end.
pub type Yield<'a> = &'a mut dyn FnMut() -> bool;

pub trait Tool: Send + Sync {
    /// Whether the device must run the emulator, on one thread.
    fn emulates(&self) -> bool;

    /// Whether the tool shows code that a launch does not reach, so that an excerpt of a module will not do.
    fn needs_whole_modules(&self) -> bool {
        false
    }

    /// Other kernels run as they would without the tool.
    fn wants(&self, kernel: &Kernel) -> bool;

    /// Runs a launch to its end. No other call runs meanwhile, except inside `yield_now`, which a launch
    /// must call whenever all of it waits.
    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()>;

    /// Whether the tool wants [`Self::host_event`] and [`Launched::stream_clock`].
    fn watches_host(&self) -> bool {
        false
    }

    /// May come from any thread, and while a launch runs.
    fn host_event(&self, _: HostEvent) {}

    /// The process is about to end.
    fn finish(&self) {}
}

/// A launch whose turn has come.
pub struct Launched {
    pub kernel: Arc<Kernel>,
    /// As the host gave it.
    pub configuration: Configuration,
    pub launch: Launch,
    /// The most clusters that may be started and unfinished.
    pub max_resident: u64,
    pub memory: Arc<Memory>,
    /// The device's, whether or not this kernel calls `malloc`.
    pub heap: Option<Arc<Heap>>,
    pub stack_limit: u64,
    pub stream_clock: StreamClock,
    executable: Arc<Executable>,
    output: Arc<Output>,
    grid: Grid,
}

impl Launched {
    /// For a tool that emulates.
    pub fn emulated(&self) -> Result<&ptxrun_emulator::Kernel> {
        self.executable
            .emulated()
            .ok_or_else(|| Error::Internal("the kernel is not emulated".into()))
    }

    /// Runs the launch on the device's engine and on this thread.
    pub fn run_unobserved(&self, yield_now: Yield) -> Result<()> {
        while self.grid.demand() > 0 {
            if self.grid.take_turn() == Turn::Stalled && !yield_now() {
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

/// A family's tool.
pub(crate) struct Attachment {
    tool: Box<dyn Tool>,
    /// Held by the launch that runs.
    turn: Mutex<()>,
    /// How many unfinished launches have given way.
    waiting: AtomicUsize,
}

impl Attachment {
    pub fn new(tool: Box<dyn Tool>) -> Arc<Self> {
        Arc::new(Self { tool, turn: Mutex::new(()), waiting: AtomicUsize::new(0) })
    }

    pub fn needs_whole_modules(&self) -> bool {
        self.tool.needs_whole_modules()
    }

    pub fn wants(&self, kernel: &Kernel) -> bool {
        self.tool.wants(kernel)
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
    /// Keeps the host from running beside a tool's launches in this stream, unless they wait for something.
    pub fn wait_for_tool(&self, stream: Stream) {
        let Some(attachment) = &self.attachment else { return };
        let mut naps = 0;
        let is_idle = || self.scheduler.inspect(|queues| queues.reached(end_of(queues, stream)));
        while naps < NAPS && !is_idle() && attachment.waiting.load(Relaxed) == 0 {
            let deadline = Some(Instant::now() + NAP);
            self.scheduler.wait(|queues| queues.tail(stream, 0), deadline);
            naps = if attachment.turn.is_locked() { 0 } else { naps + 1 };
        }
    }

    /// Waits until the tool is done with the launch that it is running, or gives way, and tells it of the end.
    pub fn finish_tool(&self) {
        if let Some(attachment) = &self.attachment {
            let _turn = attachment.turn.lock();
            attachment.tool.finish();
        }
    }
}
