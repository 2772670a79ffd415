//! A tool's launch as work in a stream.
//!
//! A tool runs a launch in one call. If the launch can wait, that call gets a thread of its own, which
//! runs only during the job's turns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Attachment, Launched, StreamClock};
use crate::queues::{Job, Turn};
use crate::{DefaultFloatMode, Error, Result, threads};

pub(super) struct ToolJob {
    attachment: Arc<Attachment>,
    can_wait: bool,
    /// Held during a turn.
    stage: Mutex<Stage>,
    is_over: AtomicBool,
    outcome: OnceLock<Result<()>>,
}

enum Stage {
    Unstarted(Box<Launched>),
    Waiting(Waiting),
    Over,
}

/// A launch that has given way. Dropping this abandons it.
struct Waiting {
    attachment: Arc<Attachment>,
    thread: Thread,
}

struct Thread {
    go_on: Sender<()>,
    /// The launch's outcome, or nothing each time that it gives way.
    news: Receiver<Option<Result<()>>>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.attachment.waiting.fetch_sub(1, Relaxed);
    }
}

impl Thread {
    fn start(attachment: Arc<Attachment>, launched: Box<Launched>) -> Result<Self> {
        let (go_on, turns) = channel();
        let (tell, news) = channel();
        let run = move || {
            let _mode = DefaultFloatMode::enter();
            let mut yield_now = || tell.send(None).is_ok() && turns.recv().is_ok();
            let outcome =
                catch_unwind(AssertUnwindSafe(|| attachment.tool.run(&launched, &mut yield_now)));
            let outcome = outcome.unwrap_or_else(|payload| Err(Error::from_panic(&*payload)));
            let _unless_abandoned = tell.send(Some(outcome));
        };
        threads::spawn_for_kernels("tool", run)?;
        Ok(Self { go_on, news })
    }

    fn wait(&self) -> Option<Result<()>> {
        self.news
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

    /// Returns the launch if it has given way.
    fn advance(&self, stage: Stage) -> Result<Option<Waiting>> {
        let attachment = Arc::clone(&self.attachment);
        if let Stage::Unstarted(launched) = &stage {
            launched.grid.begin();
        }
        match stage {
            Stage::Unstarted(launched) if !self.can_wait => {
                attachment.tool.run(&launched, &mut || true).map(|()| None)
            }
            Stage::Unstarted(launched) => {
                let thread = Thread::start(Arc::clone(&attachment), launched)?;
                if let Some(outcome) = thread.wait() {
                    return outcome.map(|()| None);
                }
                attachment.waiting.fetch_add(1, Relaxed);
                Ok(Some(Waiting { attachment, thread }))
            }
            Stage::Waiting(waiting) => {
                let _waiting_will_tell = waiting.thread.go_on.send(());
                waiting.thread.wait().map_or(Ok(Some(waiting)), |outcome| outcome.map(|()| None))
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

    fn take_turn(&self) -> Turn {
        let mut stage = self.stage.lock();
        let _turn = self.attachment.turn.lock();
        match self.advance(std::mem::replace(&mut stage, Stage::Over)) {
            Ok(Some(waiting)) => {
                *stage = Stage::Waiting(waiting);
                return Turn::Stalled;
            }
            outcome => self.outcome.get_or_init(|| outcome.map(drop)),
        };
        self.stop();
        Turn::Worked
    }

    fn stop(&self) {
        self.is_over.store(true, Relaxed);
    }

    fn outcome(&self) -> Result<()> {
        self.outcome.get().cloned().unwrap_or(Ok(()))
    }
}
