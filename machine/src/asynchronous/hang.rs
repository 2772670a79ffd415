//! Notices that threads wait on `mbarrier`s which nothing can complete any more.
//!
//! Copies complete as they are issued, so only the threads of a block or cluster can end a phase.
//! If each of them sleeps, or is in a loop that only a phase can end, they wait for ever.

use crate::WARP_SIZE;
use crate::engine::{BlockRunner, Position};
use crate::fault::{Fault, FaultKind};
use crate::launch::Launch;
use crate::memory::SharedMemory;
use crate::program::Program;
use crate::space::RANK_BYTES;

/// The threads are looked at once in this many rounds without an update, since a look is slow.
const ROUNDS_PER_LOOK: u32 = 64;
/// One look may catch threads that a random schedule has preempted in a wait that is over.
const LOOKS: u32 = 16;

/// What a block's threads have done to `mbarrier`s.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mbarriers {
    updates: u64,
    /// The shared addresses at which some were initialised.
    pub addresses: Vec<u32>,
}

impl Mbarriers {
    #[inline]
    pub fn note(&mut self, address: u64, is_new: bool) {
        self.updates += 1;
        let address = (address % RANK_BYTES) as u32;
        if is_new && let Err(place) = self.addresses.binary_search(&address) {
            self.addresses.insert(place, address);
        }
    }
}

/// Watches the rounds of one block, or of one cluster.
#[derive(Clone, Debug, Default)]
pub struct HangWatch {
    updates: u64,
    quiet_rounds: u32,
    stuck_looks: u32,
}

impl HangWatch {
    /// Counts a round in which some thread has polled in vain, and returns whether to look.
    pub fn is_due<'a>(&mut self, blocks: impl Iterator<Item = &'a mut SharedMemory>) -> bool {
        let updates = blocks.map(|shared| shared.mbarriers.updates).sum();
        if updates != self.updates {
            *self = Self { updates, ..Self::default() };
        }
        self.quiet_rounds = (self.quiet_rounds + 1) % ROUNDS_PER_LOOK;
        self.quiet_rounds == 0
    }

    /// Looks at where all live lanes are. Returns some that wait for a phase, once it is sure that
    /// they hang.
    pub fn look(&mut self, program: &Program, positions: Vec<Position>) -> Option<Position> {
        let awaits_phase =
            |it: &Position| it.site.is_some_and(|site| program.polling().only_awaits_phase(site));
        let is_stuck = positions.iter().all(|it| it.is_asleep || awaits_phase(it));
        self.stuck_looks = if is_stuck { self.stuck_looks + 1 } else { 0 };
        positions.into_iter().filter(|it| !it.is_asleep).find(|_| self.stuck_looks >= LOOKS)
    }
}

/// Makes the fault of lanes that hang, with the state of each barrier of their block.
pub fn fault(launch: &Launch, block: &mut dyn BlockRunner, waiter: Position) -> Box<Fault> {
    let thread = waiter.warp * WARP_SIZE + waiter.lanes.trailing_zeros() as usize;
    Box::new(Fault {
        kind: FaultKind::Hang(block.shared().mbarriers().collect()),
        block: waiter.block,
        thread: launch.block.position(thread as u64),
        stack: waiter.site.into_iter().collect(),
    })
}
