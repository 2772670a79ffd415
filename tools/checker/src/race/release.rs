//! Release sequences: how a vector clock travels from a release to an acquire through memory.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Clock, Scope, ThreadBlockId};

/// The clocks that a strong read of one word may acquire.
///
/// A store starts a new sequence, and a read-modify-write continues the one that is there. So the
/// block that counts last with `atomicInc` can acquire from all that counted before it.
///
/// A release reaches only the threads in its scope, so there is one clock for each instance of a
/// scope, which is keyed by its first block. The table is copied on write, since all words that a
/// lane stores after one fence hold the same.
#[derive(Clone, Default)]
pub struct ReleaseSequence(Option<Arc<FxHashMap<(Scope, ThreadBlockId), Clock>>>);

impl ReleaseSequence {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether only this block can acquire anything from it, so that it can be dropped when the
    /// block ends.
    pub fn ends_with(&self, block: ThreadBlockId) -> bool {
        self.0
            .as_ref()
            .is_some_and(|table| table.len() == 1 && table.contains_key(&(Scope::Block, block)))
    }

    pub(super) fn publish(&mut self, audience: (Scope, ThreadBlockId), clock: &Clock) {
        Arc::make_mut(self.0.get_or_insert_default()).entry(audience).or_default().learn(clock);
    }

    pub(super) fn get(&self, audience: (Scope, ThreadBlockId)) -> Option<&Clock> {
        self.0.as_ref()?.get(&audience)
    }
}
