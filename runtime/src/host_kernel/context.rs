//! What the body of a host kernel can use: the bytes of device memory, and the device's workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use super::StridedRange;
use crate::scheduler::{Scheduler, guarded};
use crate::{DefaultFloatMode, Error, Memory, Options, Result};

/// A running host kernel's view of the device. A body touches device memory only through this.
pub struct HostContext<'a> {
    pub(super) memory: &'a Memory,
    /// Without options, the kernel keeps to this thread and is not traced.
    pub(super) options: Option<&'a Options>,
    /// Without a scheduler, [`Self::parallel_for`] has no workers to ask.
    pub(super) scheduler: Option<&'a Arc<Scheduler>>,
}

impl HostContext<'_> {
    /// Returns where the host finds the first byte of a range that the kernel reads. The pitches
    /// are the same there. Fails if the range is not device memory.
    ///
    /// The pointer is good until the body returns, unless the program frees the memory meanwhile.
    pub fn pointer(&self, range: StridedRange) -> Result<*const u8> {
        Ok(self
            .memory
            .raw
            .access(range.start.address, range.span(), false, |it| it.cast_const())?)
    }

    /// Like [`Self::pointer`], for a range that the kernel writes.
    pub fn pointer_mut(&self, range: StridedRange) -> Result<*mut u8> {
        Ok(self.memory.raw.access(range.start.address, range.span(), true, |it| it)?)
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        self.memory.read(address, into)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.memory.raw.write(address, bytes)?)
    }

    /// Returns the most threads that can work for the kernel at once, this one included.
    pub fn thread_count(&self) -> usize {
        match (self.scheduler, self.options) {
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
        match self.scheduler {
            Some(scheduler) if helpers > 0 => ParallelLoop::run(scheduler, helpers, count, &part),
            _ => (0..count).try_for_each(part),
        }
    }

    pub(super) fn is_traced(&self) -> bool {
        self.options.is_some_and(|options| options.trace)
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
        for _ in 0..helpers {
            let shared = Arc::clone(&shared);
            scheduler.run_if_idle(move || shared.run_parts());
        }
        shared.run_parts();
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
