//! Detects spin loops: tells a thread that waits for another from one that is merely busy.

use ptxrun_machine::launch::Launch;
use ptxrun_machine::polling::Poll;

/// A warp stalls after this many iterations of a loop that polls, or after `REPEATS` iterations
/// that read nothing new.
const POLLING_LAPS: u32 = 1 << 16;
const REPEATS: u32 = 16;

/// A warp lets others run after this many iterations of any loop.
const LAPS_IN_A_TURN: u32 = 1 << 20;
const LAPS_BETWEEN_LOOKS_AT_ALARM: u32 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lap {
    Continue,
    TurnIsOver,
    /// The lanes seem to wait for another thread.
    Stalled {
        in_vain: bool,
    },
}

/// Watches the iterations of a warp's loops.
#[derive(Clone, Debug, Default)]
pub struct Patience {
    laps: u32,
    polled: bool,
    /// A digest of the addresses and values that likely polls have seen in this iteration, or 0.
    digest: u64,
    /// The digest of an earlier iteration. It is renewed ever more rarely, as in Brent's algorithm,
    /// so that a cycle of any length meets it again.
    landmark: u64,
    polling_laps: u32,
    repeats: u32,
}

impl Patience {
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
    pub fn lap(&mut self, branch: Poll, launch: &Launch) -> Lap {
        if self.polled || branch != Poll::Never {
            return self.polling_lap();
        }
        self.laps = (self.laps + 1) % LAPS_IN_A_TURN;
        let is_over = self.laps.is_multiple_of(LAPS_BETWEEN_LOOKS_AT_ALARM)
            && (self.laps == 0 || launch.is_overdue());
        if is_over { Lap::TurnIsOver } else { Lap::Continue }
    }

    fn polling_lap(&mut self) -> Lap {
        let digest = std::mem::take(&mut self.digest);
        self.polled = false;
        self.polling_laps += 1;
        if digest != 0 && digest == self.landmark {
            self.repeats += 1;
        } else if self.polling_laps.is_power_of_two() {
            self.landmark = digest;
        }
        if self.repeats < REPEATS && self.polling_laps < POLLING_LAPS {
            return Lap::Continue;
        }
        let in_vain = self.repeats == REPEATS;
        self.repeats = 0;
        self.polling_laps = 0;
        Lap::Stalled { in_vain }
    }
}
