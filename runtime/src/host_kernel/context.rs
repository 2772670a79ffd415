//! What the body of a host kernel can use: the bytes of device memory, and the device's workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use ptxrun_machine::fault::BadAccess;
use ptxrun_machine::space::Space;

use super::{Borrow, HostKernel};
use crate::scheduler::{SPIN, Scheduler, guarded};
use crate::tool::CallSite;
use crate::tool::{HostEvent, StreamClock};
use crate::{DefaultFloatMode, Error, FaultKind, Memory, Options, Result};

/// What a host kernel is run with.
#[derive(Clone, Copy)]
pub(super) struct Resources<'a> {
    pub memory: &'a Memory,
    /// Without options, the kernel keeps to this thread and is not traced.
    pub options: Option<&'a Options>,
    /// Without a scheduler, [`HostContext::parallel_for`] has no workers to ask.
    pub scheduler: Option<&'a Arc<Scheduler>>,
    /// The kernel's place in stream order, if it was queued and a tool watches.
    pub stream_clock: Option<&'a StreamClock>,
    /// Where the program has asked for a copy or a fill, if a tool watches.
    pub call_site: Option<&'a CallSite>,
}

/// A running host kernel's view of the device. A body touches device memory only through this.
pub struct HostContext<'a> {
    pub(super) kernel: &'a HostKernel,
    pub(super) resources: Resources<'a>,
}

impl HostContext<'_> {
    /// Tells the tool of an operand, and returns where the host finds its first byte. The pitches
    /// are the same there. It is a fault, as in a kernel, if the range is misaligned or is not
    /// memory that the device can use.
    ///
    /// The pointer is good until the body returns, unless the program frees the memory meanwhile.
    pub fn borrow(&self, borrow: Borrow) -> Result<*mut u8> {
        let Resources { memory, stream_clock, .. } = self.resources;
        let Borrow { argument, range, alignment, usage } = borrow;
        let address = range.start.address;
        let bytes = range.span();
        if let Some(stream_clock) = stream_clock {
            memory.tell(HostEvent::Borrowed { kernel: self.kernel, stream_clock, borrow });
        }
        let fault = |kind, problem: &str| {
            let name = self.kernel.name();
            let report = format!("{name}: `{argument}`, {bytes} bytes at {address:#x}, {problem}");
            Error::Fault { kind, report }
        };
        let access = BadAccess {
            space: Space::Global,
            address,
            bytes: bytes.try_into().unwrap_or(u32::MAX),
            writes: usage.writes(),
        };
        if !address.is_multiple_of(alignment) {
            let kind = FaultKind::MisalignedAddress(access);
            return Err(fault(kind, &format!("is not aligned to {alignment} bytes")));
        }
        memory.raw.access(address, bytes, usage.writes(), |pointer| pointer).map_err(|_| {
            let problem = match memory.find(address) {
                Some(_) => "overruns its allocation",
                None => "is not memory that the device can use",
            };
            fault(FaultKind::IllegalAddress(access), problem)
        })
    }

    /// Tells the tool that the body is failing for what it has found in device memory.
    pub fn tell_bad_data(&self, cause: &str) {
        self.resources.memory.tell(HostEvent::BadData { kernel: self.kernel, cause });
    }

    /// Whether a tool hears of what the kernel borrows, so that exact ranges are worth their cost.
    pub fn is_watched(&self) -> bool {
        self.resources.stream_clock.is_some()
    }

    /// Returns the most threads that can work for the kernel at once, this one included.
    pub fn thread_count(&self) -> usize {
        match (self.resources.scheduler, self.resources.options) {
            (Some(scheduler), _) => scheduler.thread_count(),
            (None, Some(options)) => options.thread_count(),
            (None, None) => 1,
        }
    }

    /// Calls `part` once with each number below `count`, on this thread and on the workers that
    /// have nothing else to do. Returns when all calls have. After an error or a panic, no more
    /// parts begin, and the first is the result.
    ///
    /// This thread never waits for a worker to become free, since every worker may be running a
    /// kernel that waits for this one. So a part must not wait for another part.
    pub fn parallel_for(
        &self,
        count: usize,
        part: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let helpers = count.min(self.thread_count()).saturating_sub(1);
        match self.resources.scheduler {
            Some(scheduler) if helpers > 0 => ParallelLoop::run(scheduler, helpers, count, &part),
            _ => (0..count).try_for_each(part),
        }
    }

    pub(super) fn is_traced(&self) -> bool {
        self.resources.options.is_some_and(|options| options.trace)
    }
}

type Part<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

/// The state of one [`HostContext::parallel_for`]. A worker that comes late may outlive the call.
struct ParallelLoop {
    /// A thread holds this for reading while it runs parts. It is `None` once the call has ended.
    part: RwLock<Option<&'static Part<'static>>>,
    next: AtomicUsize,
    count: usize,
    error: Mutex<Option<Error>>,
}

impl ParallelLoop {
    fn run(scheduler: &Arc<Scheduler>, helpers: usize, count: usize, part: &Part) -> Result<()> {
        /// Waits for the parts that are running and takes the closure back, even in a panic.
        struct Join<'a>(&'a ParallelLoop);
        impl Drop for Join<'_> {
            fn drop(&mut self) {
                // The last parts are mostly about to end, and sleeping costs more than they take.
                let until = Instant::now() + SPIN;
                while self.0.part.is_locked() && Instant::now() < until {
                    std::thread::yield_now();
                }
                *self.0.part.write() = None;
            }
        }
        // SAFETY: the closure is used only under the lock, and `Join` removes it before the borrow
        // ends.
        let part = unsafe { std::mem::transmute::<&Part, &'static Part<'static>>(part) };
        let shared = Arc::new(Self {
            part: RwLock::new(Some(part)),
            next: AtomicUsize::new(0),
            count,
            error: Mutex::new(None),
        });
        let join = Join(&shared);
        let parts = Arc::clone(&shared);
        scheduler.run_with_help(helpers, Arc::new(move || parts.run_parts()));
        drop(join);
        shared.error.lock().take().map_or(Ok(()), Err)
    }

    /// Claims and runs parts until none is left.
    fn run_parts(&self) {
        let lent = self.part.read();
        let Some(part) = *lent else { return };
        let _mode = DefaultFloatMode::enter();
        let mut claims = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed))
            .take_while(|&number| number < self.count);
        if let Err(error) = guarded(|| claims.try_for_each(part)).flatten() {
            self.next.fetch_max(self.count, Relaxed);
            self.error.lock().get_or_insert(error);
        }
    }
}
