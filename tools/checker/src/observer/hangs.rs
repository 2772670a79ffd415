//! Describes the `mbarrier`s that the threads of a hung launch wait for.

use ptxrun_machine::asynchronous::mbarrier::State;

use super::{Actor, Run};
use crate::race::ThreadBlockId;
use crate::shadow::Shared;

/// A phase that does not end.
pub struct StuckPhase {
    /// The barrier's name, the phase's number, and what it lacks.
    pub text: String,
    /// Whether some of what the phase waits for has come. Such a phase is the likely cause, where
    /// the others only wait for it.
    pub has_begun: bool,
    pub last_update: Option<(Actor, usize)>,
}

impl Run<'_> {
    /// Returns the phase that a lane waits for, if it does.
    pub(super) fn stuck_phase(
        &self,
        block: ThreadBlockId,
        warp: usize,
        lane: usize,
    ) -> Option<StuckPhase> {
        let copies = &self.blocks.resident().find(|it| it.order.block == block)?.copies;
        let address = copies.awaited(warp, lane)?;
        let name =
            match Shared::describe(self.code, self.launch.dynamic_shared_bytes, address as i64) {
                Some(memory) if memory.bytes == size_of::<u64>() as u64 => {
                    format!("in {}", memory.description)
                }
                Some(memory) => format!("at offset {} of {}", memory.offset, memory.description),
                None => format!("at shared address {address:#x}"),
            };
        let barrier = copies.barriers.get(&address);
        Some(match barrier.and_then(|it| Some((it, State::unpack(it.word)?))) {
            Some((barrier, state)) => StuckPhase {
                text: format!("the mbarrier {name}, whose phase {} {state}", barrier.phase),
                has_begun: state.pending != state.expected || state.bytes != 0,
                last_update: barrier.last_update,
            },
            None => StuckPhase {
                text: format!("the mbarrier {name}, which is not initialised"),
                has_begun: true,
                last_update: None,
            },
        })
    }
}
