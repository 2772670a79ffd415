//! What has been released through one word of memory.

use rustc_hash::FxHashMap;

use super::{BlockId, Clock, Scope};

/// By scope, and by the first block of those that the scope holds.
#[derive(Default)]
pub struct Channel(FxHashMap<(Scope, BlockId), Clock>);

impl Channel {
    /// With its key and the smallest table, but without clocks.
    pub const TYPICAL_BYTES: usize = size_of::<(u64, Self)>() + 4 * size_of::<((Scope, BlockId), Clock)>();

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn publish(&mut self, audience: (Scope, BlockId), clock: &Clock) {
        self.0.entry(audience).or_default().learn(clock);
    }

    pub(super) fn get(&self, audience: (Scope, BlockId)) -> Option<&Clock> {
        self.0.get(&audience)
    }
}
