//! The right to run the device's work. A thread holds a *slot* for as long as it does so.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};

/// The unit in which pauses are counted. One of them outweighs all slots.
const PAUSE: u64 = 1 << 32;

pub(super) struct Slots {
    pub count: usize,
    /// The slots that are taken, and the pauses in progress.
    taken: CachePadded<AtomicU64>,
    /// A pausing thread holds this between its look at `taken` and its sleep.
    pausing: Mutex<()>,
    emptied: Condvar,
}

/// Dropping this frees the slot. Its holder must then look for work that has waited for one.
pub(super) struct Slot<'a>(&'a Slots);

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { count, taken: Default::default(), pausing: Mutex::new(()), emptied: Condvar::new() }
    }

    pub fn free(&self) -> usize {
        self.count.saturating_sub(self.taken.load(SeqCst) as usize)
    }

    pub fn take(&self) -> Option<Slot<'_>> {
        let one_more = |taken| (taken < self.count as u64).then_some(taken + 1);
        self.taken.try_update(SeqCst, SeqCst, one_more).ok().map(|_| Slot(self))
    }

    /// Runs `action`, which must not panic, while no slot is taken.
    pub fn while_empty<T>(&self, action: impl FnOnce() -> T) -> T {
        self.taken.fetch_add(PAUSE, SeqCst);
        let is_in_use = |(): &mut ()| !self.taken.load(SeqCst).is_multiple_of(PAUSE);
        self.emptied.wait_while(&mut self.pausing.lock(), is_in_use);
        let result = action();
        self.taken.fetch_sub(PAUSE, SeqCst);
        result
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let taken = self.0.taken.fetch_sub(1, SeqCst) - 1;
        if taken > 0 && taken.is_multiple_of(PAUSE) {
            let _pausing = self.0.pausing.lock();
            self.0.emptied.notify_all();
        }
    }
}
