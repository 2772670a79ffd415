//! Compiles the segments that are likely to run before they do, on as many threads as are free.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::engine::RunError;

use super::Version;
use crate::abi::KERNEL;
use crate::ir::Wait;
use crate::plan::{Start, Tier};

/// Threads that compile in the background.
pub trait Helpers: Send + Sync {
    /// Runs the job on up to this many threads, and waits for none.
    fn share(&self, threads: usize, job: Arc<dyn Fn() + Send + Sync>);
}

/// The likely segments of the kernel's own routine, which threads take in turn.
pub struct Ahead {
    starts: Vec<Start>,
    next: AtomicUsize,
}

impl Version {
    /// Plans the kernel, and lets the helpers begin on its segments.
    pub fn begin(self: &Arc<Self>) {
        let mut is_first = false;
        let ahead = self.ahead.get_or_init(|| {
            is_first = true;
            Ahead { starts: self.likely_segments(), next: AtomicUsize::new(0) }
        });
        if let Some(helpers) = self.recipe.helpers.as_ref().filter(|_| is_first) {
            let version = Arc::downgrade(self);
            helpers.share(ahead.starts.len(), Arc::new(move || help(&version)));
        }
    }

    pub fn compile_likely_segments(self: &Arc<Self>) -> Result<(), RunError> {
        self.begin();
        let compiled = self.compiled(KERNEL);
        let mut starts = self.ahead.get().into_iter().flat_map(|ahead| &ahead.starts);
        starts.try_for_each(|&start| self.segment(compiled, start).map(drop))
    }

    /// In the general tier, most segments serve lanes that have parted, which they seldom do.
    fn likely_segments(&self) -> Vec<Start> {
        let manifest = self.manifest();
        let is_general = manifest.tier == Tier::General;
        let whole_warp = is_general && self.recipe.shape.volume() >= WARP_SIZE as u64;
        let is_likely = |&point: &usize| {
            matches!(manifest.points[point].wait, None | Some(Wait::Block(..) | Wait::Warpgroup(_)))
        };
        let points = (0..manifest.points.len()).filter(is_likely);
        points.map(|point| Start { point, whole_warp }).collect()
    }

    /// Compiles a likely segment that no other thread has begun. Returns false if none is left.
    pub(super) fn compile_one_ahead(&self) -> bool {
        let Some(Ahead { starts, next }) = self.ahead.get() else { return false };
        let compiled = self.compiled(KERNEL);
        while let Some(&start) = starts.get(next.fetch_add(1, Relaxed)) {
            let cell = compiled.cell(start);
            if !cell.is_claimed.swap(true, Relaxed) {
                // The segment may never run. If it does, the thread that needs it fails again.
                let compile = || cell.segment.get_or_init(|| self.load(compiled, start));
                return catch_unwind(AssertUnwindSafe(compile)).is_ok();
            }
        }
        false
    }
}

/// Compiles for as long as the kernel lives.
fn help(version: &Weak<Version>) {
    while version.upgrade().is_some_and(|version| version.compile_one_ahead()) {}
}
