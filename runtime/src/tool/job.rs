//! A tool's launch as work in a stream.
//!
//! A tool runs a launch in one call. If the launch can wait, that call gets a thread of its own,
//! which serves as a coroutine: it runs only during the job's time slices.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Attachment, Launched, StreamClock};
use crate::queues::{Job, TimeSlice};
use crate::{DefaultFloatMode, Error, Result, threads};

pub(super) struct ToolJob {
    attachment: Arc<Attachment>,
    can_wait: bool,
    /// The thread that runs a time slice holds this lock.
    stage: Mutex<Stage>,
    is_over: AtomicBool,
    outcome: OnceLock<Result<()>>,
}

enum Stage {
    Unstarted(Box<Launched>),
    Suspended(Suspended),
    Over,
}

/// A launch that has yielded. Dropping this abandons it.
struct Suspended {
    attachment: Arc<Attachment>,
    coroutine: Coroutine,
}

/// The scheduler's ends of the channels to the thread that runs a launch.
struct Coroutine {
    resume: Sender<()>,
    /// Receives `None` each time that the launch yields, and then its outcome.
    outcomes: Receiver<Option<Result<()>>>,
}

impl Drop for Suspended {
    fn drop(&mut self) {
        self.attachment.suspended.fetch_sub(1, Relaxed);
    }
}

impl Coroutine {
    fn start(attachment: Arc<Attachment>, launched: Box<Launched>) -> Result<Self> {
        let (resume, resumptions) = channel();
        let (report, outcomes) = channel();
        let run = move || {
            let _mode = DefaultFloatMode::enter();
            let mut yield_now = || report.send(None).is_ok() && resumptions.recv().is_ok();
            let outcome =
                catch_unwind(AssertUnwindSafe(|| attachment.tool.run(&launched, &mut yield_now)));
            let outcome = outcome.unwrap_or_else(|payload| Err(Error::from_panic(&*payload)));
            let _unless_abandoned = report.send(Some(outcome));
        };
        threads::spawn_for_kernels("tool", run)?;
        Ok(Self { resume, outcomes })
    }

    fn wait(&self) -> Option<Result<()>> {
        self.outcomes
            .recv()
            .unwrap_or_else(|_| Some(Err(Error::Internal("a tool's thread has ended".into()))))
    }
}

impl ToolJob {
    pub fn new(attachment: Arc<Attachment>, launched: Launched) -> Self {
        Self {
            attachment,
            can_wait: launched.executable.can_wait(),
            stage: Mutex::new(Stage::Unstarted(Box::new(launched))),
            is_over: AtomicBool::new(false),
            outcome: OnceLock::new(),
        }
    }

    /// Runs the launch until it ends or yields, and returns it if it has yielded.
    fn advance(&self, stage: Stage) -> Result<Option<Suspended>> {
        let attachment = Arc::clone(&self.attachment);
        if let Stage::Unstarted(launched) = &stage {
            launched.grid.begin();
        }
        match stage {
            Stage::Unstarted(launched) if !self.can_wait => {
                attachment.tool.run(&launched, &mut || true).map(|()| None)
            }
            Stage::Unstarted(launched) => {
                let coroutine = Coroutine::start(Arc::clone(&attachment), launched)?;
                if let Some(outcome) = coroutine.wait() {
                    return outcome.map(|()| None);
                }
                attachment.suspended.fetch_add(1, Relaxed);
                Ok(Some(Suspended { attachment, coroutine }))
            }
            Stage::Suspended(suspended) => {
                let _the_wait_will_tell = suspended.coroutine.resume.send(());
                suspended
                    .coroutine
                    .wait()
                    .map_or(Ok(Some(suspended)), |outcome| outcome.map(|()| None))
            }
            Stage::Over => Ok(None),
        }
    }
}

impl Job for ToolJob {
    fn demand(&self) -> u64 {
        (!self.is_over.load(Relaxed) && !self.stage.is_locked()).into()
    }

    fn can_wait(&self) -> bool {
        self.can_wait
    }

    fn set_stream_clock(&self, stream_clock: &StreamClock) {
        if let Stage::Unstarted(launched) = &mut *self.stage.lock() {
            launched.stream_clock = stream_clock.clone();
        }
    }

    fn run_time_slice(&self) -> TimeSlice {
        let mut stage = self.stage.lock();
        let _running = self.attachment.running.lock();
        match self.advance(std::mem::replace(&mut stage, Stage::Over)) {
            Ok(Some(suspended)) => {
                *stage = Stage::Suspended(suspended);
                return TimeSlice::Stalled;
            }
            outcome => self.outcome.get_or_init(|| outcome.map(drop)),
        };
        self.stop();
        TimeSlice::Worked
    }

    fn stop(&self) {
        self.is_over.store(true, Relaxed);
    }

    fn outcome(&self) -> Result<()> {
        self.outcome.get().cloned().unwrap_or(Ok(()))
    }
}
