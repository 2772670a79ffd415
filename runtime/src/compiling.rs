//! What the devices of a family share for compiling: the cache on disk, and some threads.

use std::sync::{Arc, OnceLock};

use ptxrun_jit::Helpers;
use ptxrun_jit::cache::Cache;
use rayon::ThreadPool;

use crate::{DefaultFloatMode, Options, threads};

#[derive(Clone)]
pub(crate) struct Compiling {
    pub cache: Option<Arc<Cache>>,
    pub helpers: Option<Arc<dyn Helpers>>,
}

impl Compiling {
    pub fn new(options: &Options) -> Self {
        // The thread that launches a kernel, or waits for its code, compiles too.
        let pool = Pool { threads: options.thread_count() - 1, started: OnceLock::new() };
        Self {
            cache: options.cache.open(options.cache_megabytes).map(Arc::new),
            helpers: (pool.threads > 0).then(|| Arc::new(pool) as _),
        }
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
