//! Detects spin loops: tells a thread that waits for another from one that is merely busy.

use ptxrun_machine::launch::Launch;
use ptxrun_machine::polling::Poll;

/// A warp stalls after this many iterations of a loop that polls, or after `REPEATS` iterations
/// that read nothing new.
const POLLING_ITERATIONS: u32 = 1 << 16;
const REPEATS: u32 = 16;

/// A warp lets others run after this many iterations of any loop.
const ITERATIONS_PER_SLICE: u32 = 1 << 20;
const ITERATIONS_PER_ALARM_TEST: u32 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Iteration {
    Continue,
    TurnIsOver,
    /// The lanes seem to wait for another thread.
    Stalled {
        in_vain: bool,
    },
}

/// Watches the iterations of a warp's loops.
#[derive(Clone, Debug, Default)]
pub struct SpinDetector {
    iterations: u32,
    polled: bool,
    /// A digest of the addresses and values that likely polls have seen in this iteration, or 0.
    digest: u64,
    /// The digest of an earlier iteration. It is renewed ever more rarely, as in Brent's algorithm,
    /// so that a cycle of any length meets it again.
    checkpoint: u64,
    polling_iterations: u32,
    repeats: u32,
}

impl SpinDetector {
    /// Notes a load that may poll. `seen` is a digest of what it has read.
    #[inline]
    pub fn note(&mut self, poll: Poll, seen: u64) {
        match poll {
            Poll::Never => {}
            Poll::Possible => self.note_poll(),
            Poll::Likely => self.note_seen(seen),
        }
    }

    #[inline]
    pub fn note_poll(&mut self) {
        self.polled = true;
    }

    #[inline]
    pub fn note_seen(&mut self, value: u64) {
        self.polled = true;
        self.digest = (self.digest.rotate_left(23) ^ value)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(1);
    }

    /// Counts an iteration, at a backward branch. `branch` is what the polling analysis says of
    /// that branch.
    #[inline(always)]
    pub fn end_iteration(&mut self, branch: Poll, launch: &Launch) -> Iteration {
        if self.polled || branch != Poll::Never {
            return self.end_polling_iteration();
        }
        self.iterations = (self.iterations + 1) % ITERATIONS_PER_SLICE;
        let is_over = self.iterations.is_multiple_of(ITERATIONS_PER_ALARM_TEST)
            && (self.iterations == 0 || launch.is_overdue());
        if is_over { Iteration::TurnIsOver } else { Iteration::Continue }
    }

    fn end_polling_iteration(&mut self) -> Iteration {
        let digest = std::mem::take(&mut self.digest);
        self.polled = false;
        self.polling_iterations += 1;
        if digest != 0 && digest == self.checkpoint {
            self.repeats += 1;
        } else if self.polling_iterations.is_power_of_two() {
            self.checkpoint = digest;
        }
        if self.repeats < REPEATS && self.polling_iterations < POLLING_ITERATIONS {
            return Iteration::Continue;
        }
        let in_vain = self.repeats == REPEATS;
        self.repeats = 0;
        self.polling_iterations = 0;
        Iteration::Stalled { in_vain }
    }
}
