//! Streams and events: the names by which work is put in order.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::MAX_DEVICES;

/// A queue of work that runs in order.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Stream {
    /// The stream's number within its device. The legacy stream has 0.
    pub(crate) id: u64,
    pub(crate) device: u8,
    /// Whether the stream waits for earlier work in its device's legacy stream, and that stream for
    /// it.
    pub(crate) blocking: bool,
    pub(crate) priority: i8,
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.device) == (other.id, other.device)
    }
}

impl Stream {
    /// The first device's legacy default stream.
    pub const LEGACY: Self = Self { id: 0, device: 0, blocking: true, priority: 0 };
    /// The priorities that a stream can have, from the most urgent to the default.
    pub const PRIORITIES: RangeInclusive<i32> = -5..=0;

    pub fn is_legacy(self) -> bool {
        self.id == 0
    }

    pub fn is_blocking(self) -> bool {
        self.blocking
    }

    /// Returns the ordinal of the stream's device.
    pub fn device(self) -> usize {
        self.device.into()
    }

    /// Returns a number that no other stream of the process has.
    pub fn number(self) -> u64 {
        self.id * MAX_DEVICES as u64 + u64::from(self.device) + 1
    }

    pub fn priority(self) -> i32 {
        self.priority.into()
    }

    /// Returns the same stream, with the nearest priority that there is.
    pub fn with_priority(self, priority: i32) -> Self {
        Self {
            priority: priority.clamp(*Self::PRIORITIES.start(), *Self::PRIORITIES.end()) as i8,
            ..self
        }
    }

    /// Whether work in either stream waits for earlier work in the other.
    pub fn is_ordered_with(self, other: Self) -> bool {
        self.device == other.device
            && (self.id == other.id
                || (self.is_legacy() && other.blocking)
                || (other.is_legacy() && self.blocking))
    }
}

/// A set of streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// This stream, and those that it is ordered with.
    Stream(Stream),
    Device(u8),
    Process,
}

impl Scope {
    pub fn includes(self, stream: Stream) -> bool {
        match self {
            Self::Stream(own) => own.is_ordered_with(stream),
            Self::Device(device) => device == stream.device,
            Self::Process => true,
        }
    }
}

/// All the work of some streams that precedes a point in time. A mark is *reached* when that work
/// has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub scope: Scope,
    /// Operations take ascending tickets, and the mark covers those below this one.
    pub ticket: u64,
}

impl Mark {
    pub fn covers(self, stream: Stream, ticket: u64) -> bool {
        ticket < self.ticket && self.scope.includes(stream)
    }
}

/// A point in a stream, which notes the time at which the stream reaches it.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) mark: Mark,
    pub(crate) time: Arc<OnceLock<Instant>>,
}

impl Event {
    /// Returns the time at which the stream reached the event, or `None` until it does.
    pub fn time(&self) -> Option<Instant> {
        self.time.get().copied()
    }
}
