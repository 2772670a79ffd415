//! What has been released through one word of memory.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{BlockId, Clock, Scope};

/// By scope, and by the first block of those that the scope holds. The words that a lane stores after a fence
/// share one table.
#[derive(Clone, Default)]
pub struct Channel(Option<Arc<FxHashMap<(Scope, BlockId), Clock>>>);

impl Channel {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it has news for this block, and for no other.
    pub fn ends_with(&self, block: BlockId) -> bool {
        self.0
            .as_ref()
            .is_some_and(|table| table.len() == 1 && table.contains_key(&(Scope::Block, block)))
    }

    pub(super) fn publish(&mut self, audience: (Scope, BlockId), clock: &Clock) {
        Arc::make_mut(self.0.get_or_insert_default()).entry(audience).or_default().learn(clock);
    }

    pub(super) fn get(&self, audience: (Scope, BlockId)) -> Option<&Clock> {
        self.0.as_ref()?.get(&audience)
    }
}
