//! The 64 bits of an `mbarrier`, and what changes them. A wait is a plain load of the phase bit.

use serde::{Deserialize, Serialize};

use super::in_shared;
use crate::fault::FaultKind;
use crate::memory::BlockMemory;
use crate::space::Space;
use crate::{WARP_SIZE, lanes_of};

/// The pending count is in the lowest bits. The expected count and the transaction count follow.
const COUNT_BITS: u32 = 20;
pub const PHASE_BIT: u32 = 63;
pub const MAX_COUNT: i64 = (1 << COUNT_BITS) - 1;

/// Two bits that give a barrier's layout, and tell it from zeros, all ones and many other
/// leftovers.
pub const MARK_MASK: u64 = 3 << 61;

/// The layout of a barrier. `V1` differs only in the range of its counts, since the copies that
/// would make its reports are not implemented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Layout {
    V0,
    V1,
}

impl Layout {
    pub const fn mark(self) -> u64 {
        (self as u64 + 1) << MARK_MASK.trailing_zeros()
    }

    const fn max_arrivals(self) -> i64 {
        match self {
            Self::V0 => MAX_COUNT,
            Self::V1 => 511,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Update {
    Init(Layout),
    Invalidate,
    ExpectBytes,
    CompleteBytes,
    /// An arrival. If it `expects`, the count is a number of bytes, and one thread arrives.
    Arrive {
        drops: bool,
        expects: bool,
        may_complete: bool,
    },
    /// `cp.async.mbarrier.arrive` without `.noinc`, which arrives for a count that it adds itself.
    Track,
}

/// Why a barrier refuses an update. Each message continues "the mbarrier at ...".
#[derive(Debug, thiserror::Error)]
enum BadUpdate {
    #[error("cannot expect {count} arrivals, only 1 to {limit}")]
    CountOutOfRange { count: i64, limit: i64 },
    #[error("is not initialised")]
    Uninitialised,
    #[error("waits for {pending} more arrivals, not {arrivals}")]
    TooManyArrivals { pending: i64, arrivals: i64 },
    #[error("cannot track {0} bytes, only {MAX_COUNT}")]
    TooManyBytes(i64),
    #[error("is completed by an arrival marked `.noComplete`")]
    ForbiddenCompletion,
}

/// The contents of an initialised barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    layout: Layout,
    /// The parity of the current phase.
    pub phase: u64,
    /// The arrivals that the phase still waits for.
    pub pending: i64,
    pub expected: i64,
    /// The bytes that the phase still waits for. It is negative if more have come than were expected.
    pub bytes: i64,
}

/// Says what the current phase lacks.
impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { pending, expected, bytes, .. } = self;
        write!(
            f,
            "lacks {pending} of {expected} arrival{}",
            if *expected == 1 { "" } else { "s" }
        )?;
        match bytes {
            0 => Ok(()),
            1.. => write!(f, " and {bytes} bytes"),
            _ => write!(f, ", and has {} bytes more than it expects", -bytes),
        }
    }
}

impl State {
    pub fn unpack(word: u64) -> Option<Self> {
        let field = |index: u32| (word >> (index * COUNT_BITS)) as i64 & MAX_COUNT;
        let bytes = (word << 3) as i64 >> (2 * COUNT_BITS + 3);
        let layout = [Layout::V0, Layout::V1]
            .into_iter()
            .find(|layout| word & MARK_MASK == layout.mark())?;
        Some(Self {
            layout,
            phase: word >> PHASE_BIT,
            pending: field(0),
            expected: field(1),
            bytes,
        })
    }

    fn pack(self) -> u64 {
        let bytes = self.bytes & (2 * MAX_COUNT + 1);
        let counts = self.pending | self.expected << COUNT_BITS | bytes << (2 * COUNT_BITS);
        self.phase << PHASE_BIT | self.layout.mark() | counts as u64
    }
}

impl Update {
    /// Applies the update, and returns the barrier's earlier contents.
    pub(super) fn apply(
        self,
        memory: &mut BlockMemory,
        generic: u64,
        count: u32,
    ) -> Result<u64, FaultKind> {
        let address = in_shared("the mbarrier", generic)?;
        let old = memory.load(0, Space::Shared, address, 8)?;
        let new = self.next(old, count.into()).map_err(|reason| {
            FaultKind::BadBarrier(format!("the mbarrier at shared address {address:#x} {reason}"))
        })?;
        memory.shared.mbarriers.note(address, matches!(self, Self::Init(_)));
        memory.store(0, Space::Shared, address, 8, new).map(|()| old)
    }

    /// Whether several such updates come to one with the sum of their counts, and change nothing
    /// but the pending count before the last.
    pub(super) fn adds_up(self) -> bool {
        matches!(self, Self::Arrive { drops: false, expects: false, .. } | Self::Track)
    }

    /// Applies the update once for each lane, and gives each the contents that it found. Does
    /// nothing if one would fail, or if they would go on into the next phase.
    pub(super) fn apply_together(
        self,
        memory: &mut BlockMemory,
        generic: u64,
        count: u32,
        lanes: u32,
        found: &mut [u64; WARP_SIZE],
    ) -> Option<()> {
        let count = if self == Self::Track { 0 } else { count };
        let total = count.checked_mul(lanes.count_ones()).filter(|_| self.adds_up())?;
        let first = self.apply(memory, generic, total).ok()?;
        let states = (0..).map(|earlier| first.wrapping_sub(earlier * u64::from(count)));
        match lanes {
            u32::MAX => found.iter_mut().zip(states).for_each(|(found, state)| *found = state),
            _ => lanes_of(lanes).zip(states).for_each(|(lane, state)| found[lane] = state),
        }
        Some(())
    }

    fn next(self, word: u64, count: i64) -> Result<u64, BadUpdate> {
        let mut state = match (self, State::unpack(word)) {
            (Self::Init(layout), _) if (1..=layout.max_arrivals()).contains(&count) => {
                return Ok(
                    State { layout, phase: 0, pending: count, expected: count, bytes: 0 }.pack()
                );
            }
            (Self::Init(layout), _) => {
                return Err(BadUpdate::CountOutOfRange { count, limit: layout.max_arrivals() });
            }
            // Invalidating twice is allowed, since the destructor of `cuda::barrier` runs in every
            // thread.
            (Self::Invalidate, _) => return Ok(word & !MARK_MASK),
            (Self::Track, Some(_)) => return Ok(word),
            (_, state) => state.ok_or(BadUpdate::Uninitialised)?,
        };
        let (arrivals, bytes) = match self {
            Self::Arrive { expects: false, .. } => (count, 0),
            Self::Arrive { .. } => (1, count),
            Self::CompleteBytes => (0, -count),
            Self::ExpectBytes => (0, count),
            Self::Init(_) | Self::Invalidate | Self::Track => (0, 0),
        };
        if arrivals > state.pending {
            return Err(BadUpdate::TooManyArrivals { pending: state.pending, arrivals });
        }
        let was_complete = (state.pending, state.bytes) == (0, 0);
        state.pending -= arrivals;
        state.bytes += bytes;
        if state.bytes.abs() > MAX_COUNT {
            return Err(BadUpdate::TooManyBytes(state.bytes.abs()));
        }
        if let Self::Arrive { drops: true, .. } = self {
            state.expected = (state.expected - arrivals).max(0);
        }
        if (state.pending, state.bytes) == (0, 0) && !was_complete {
            if let Self::Arrive { may_complete: false, .. } = self {
                return Err(BadUpdate::ForbiddenCompletion);
            }
            state.phase ^= 1;
            state.pending = state.expected;
        }
        Ok(state.pack())
    }
}
