//! Sets the alarm flag of a launch that runs for too long. The engines poll that flag.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::{Result, threads};

const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// The time for which one launch may run. It is written in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(pub Duration);

impl Timeout {
    pub const VARIABLE: &str = "PTXRUN_TIMEOUT";
}

/// The error for a text that is no [`Timeout`].
#[derive(Debug, thiserror::Error)]
#[error("expected a number of seconds above 0, such as 2.5")]
pub struct InvalidTimeout;

impl FromStr for Timeout {
    type Err = InvalidTimeout;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.filter(|time| !time.is_zero()).map(Self).ok_or(InvalidTimeout)
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_secs_f64().fmt(f)
    }
}

/// A handle to the thread that times launches. The thread ends with the last clone of the handle.
#[derive(Clone)]
pub(crate) struct Watchdog(Sender<(Instant, Weak<AtomicBool>)>);

impl Watchdog {
    pub fn start(Timeout(limit): Timeout) -> Result<Self> {
        let (post, launches) = channel::<(Instant, Weak<AtomicBool>)>();
        // All launches get the same time, so the first to start is the first to be late.
        let watch = move || {
            for (start, alarm) in launches {
                while alarm.strong_count() > 0 && start.elapsed() < limit {
                    std::thread::sleep(LOOK_INTERVAL);
                }
                alarm.upgrade().inspect(|alarm| alarm.store(true, Relaxed));
            }
        };
        threads::spawn("timeout", watch).map(|()| Self(post))
    }

    /// Starts to time a launch, whose alarm this is.
    pub fn watch(&self, alarm: &Arc<AtomicBool>) {
        let _the_thread_outlives_us = self.0.send((Instant::now(), Arc::downgrade(alarm)));
    }
}
