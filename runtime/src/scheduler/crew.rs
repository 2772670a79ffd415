//! Crews: the threads that share one piece of work, and join and leave it without a lock.
//!
//! A thread *opens* a crew, with a seat for each further thread that the work could use. A member
//! leaves only when nothing is left to claim, so the first to leave takes away the seats. The last
//! gets the work back, and must end it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use parking_lot::RwLock;

/// With more crews than this, as many threads are busy already, and further work gets none.
const MAX_CREWS: usize = 8;

/// The unit in which a crew's count holds its seats. The members are below it.
const SEAT: u64 = 1 << 32;

struct Crew<W> {
    /// The members and the free seats. It is 0 if the crew is not in use.
    count: AtomicU64,
    /// Only a crew's sole member writes this, while there are no seats. So nobody waits for it.
    work: RwLock<Option<W>>,
}

pub(super) struct Crews<W>([CachePadded<Crew<W>>; MAX_CREWS]);

/// A thread's place in a crew.
#[must_use]
pub(super) struct Member<'a, W>(&'a Crew<W>);

impl<W> Crews<W> {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| {
            Crew { count: AtomicU64::new(0), work: RwLock::new(None) }.into()
        }))
    }

    /// Makes this thread the first member of a crew, unless all crews are in use.
    pub fn open(&self, seats: usize, work: impl FnOnce() -> W) -> Option<Member<'_, W>> {
        let crew =
            self.0.iter().find(|crew| crew.count.compare_exchange(0, 1, SeqCst, SeqCst).is_ok())?;
        *crew.work.write() = Some(work());
        crew.count.fetch_add(seats as u64 * SEAT, SeqCst);
        Some(Member(crew))
    }

    /// Returns the number of free seats in all crews.
    pub fn seats(&self) -> usize {
        self.0.iter().map(|crew| (crew.count.load(SeqCst) / SEAT) as usize).sum()
    }

    pub fn join(&self) -> Option<Member<'_, W>> {
        let sit = |count: u64| (count >= SEAT).then(|| count - SEAT + 1);
        let crew = self.0.iter().find(|crew| crew.count.try_update(SeqCst, SeqCst, sit).is_ok())?;
        Some(Member(crew))
    }
}

impl<W> Member<'_, W> {
    /// Does this thread's share of the work, which must not panic, and leaves the crew. Returns the
    /// work if no other member is left.
    pub fn take_part(self, share: impl FnOnce(&W)) -> Option<W> {
        let Crew { count, work } = self.0;
        work.read().as_ref().map(share);
        // The last member stays until it has the work, so that nobody opens the crew before that.
        let members = count.update(SeqCst, SeqCst, |count| (count % SEAT - 1).max(1)) % SEAT;
        if members > 1 {
            return None;
        }
        let work = work.write().take();
        count.store(0, SeqCst);
        work
    }
}
