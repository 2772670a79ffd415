//! What the devices of a family share for compiling: the cache on disk, some threads, and an
//! allowance of time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ptxrun_jit::Helpers;
use ptxrun_jit::cache::Cache;
use rayon::ThreadPool;

use crate::{DefaultFloatMode, Options, host, threads};

#[derive(Clone)]
pub(crate) struct Compiling {
    pub cache: Option<Arc<Cache>>,
    pub helpers: Option<Arc<dyn Helpers>>,
    granted_nanoseconds: Arc<AtomicU64>,
}

impl Compiling {
    pub fn new(options: &Options) -> Self {
        // The thread that launches a kernel, or waits for its code, compiles too.
        let pool = Pool { threads: options.thread_count() - 1, started: OnceLock::new() };
        Self {
            cache: options.cache.open(options.cache_megabytes).map(Arc::new),
            helpers: (pool.threads > 0).then(|| Arc::new(pool) as _),
            granted_nanoseconds: Arc::default(),
        }
    }

    /// Grants time for compiling a kernel that has not yet run long enough to repay it. All such
    /// time stays within a third of the process's own, so a short test hardly pays, and a framework
    /// that took seconds to start has compiled code from its second step on.
    pub fn grant(&self, nanoseconds: u64) -> bool {
        let limit = host::processor_time().as_nanos() as u64 / 3;
        let add = |granted: u64| Some(granted + nanoseconds).filter(|&sum| sum <= limit);
        self.granted_nanoseconds.try_update(Relaxed, Relaxed, add).is_ok()
    }
}

/// Threads that start with the first job. Nothing waits for one but a thread that needs the very
/// segment which it has begun, so the process may exit at any time.
struct Pool {
    threads: usize,
    started: OnceLock<Option<ThreadPool>>,
}

impl Helpers for Pool {
    fn share(&self, threads: usize, job: Arc<dyn Fn() + Send + Sync>) {
        let start = || threads::pool("jit", self.threads).ok();
        let Some(pool) = self.started.get_or_init(start) else { return };
        for job in std::iter::repeat_n(job, threads.min(self.threads)) {
            pool.spawn_fifo(move || {
                let _constants_are_folded_in = DefaultFloatMode::enter();
                job();
            });
        }
    }
}
