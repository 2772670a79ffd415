//! Read logs, which replace histories while a launch only reads an allocation.
//!
//! Most inputs of a kernel are never written by it. If the launch is ordered after all earlier
//! writes, its plain reads can race only with a write that is yet to come. So they are logged, and
//! move into the histories only if such a write does come.
//!
//! Sealing keeps the log small. In a matrix product every block of a row reads the same elements,
//! and only the first block's reads are kept.

use ptxrun_machine::lanes_of;
use ptxrun_runtime::tool::StreamClock;

use super::{AccessLog, Entry, Epoch, Offsets, ThreadBlockId};

const PAGE_WORDS: usize = 256;

/// A set of bytes of an allocation, as a bitmap whose pages are allocated on demand.
#[derive(Default)]
struct Marks {
    pages: Vec<Option<Box<[u64; PAGE_WORDS]>>>,
    /// The memory that the pages take.
    bytes: usize,
}

/// Returns the page, the word and the bits for some bytes. They must lie within one word of the
/// bitmap, as those of an aligned access do.
#[inline(always)]
fn locate(offset: u32, size: u8) -> (usize, usize, u64) {
    let word = offset as usize / 64;
    (word / PAGE_WORDS, word % PAGE_WORDS, u64::MAX >> (64 - size) << (offset % 64))
}

/// Cuts a range of bytes into offsets and sizes that [`locate`] takes.
#[inline(always)]
fn pieces(start: u32, bytes: u32) -> impl Iterator<Item = (u32, u8)> {
    let last = start + (bytes - 1);
    (start / 64..last / 64 + 1).map(move |word| {
        let first = start.max(64 * word);
        (first, (last.min(64 * word + 63) - first) as u8 + 1)
    })
}

impl Marks {
    /// Whether all these bytes are in the set.
    #[inline(always)]
    fn has(&self, offset: u32, size: u8) -> bool {
        let (page, word, bits) = locate(offset, size);
        matches!(self.pages.get(page), Some(Some(page)) if bits & !page[word] == 0)
    }

    /// Adds the bytes, and returns whether any of them is new.
    #[inline(always)]
    fn add(&mut self, offset: u32, size: u8) -> bool {
        let (page, word, bits) = locate(offset, size);
        let word = match self.pages.get_mut(page) {
            Some(Some(page)) => &mut page[word],
            _ => &mut self.add_page(page)[word],
        };
        bits & !std::mem::replace(word, *word | bits) != 0
    }

    #[cold]
    fn add_page(&mut self, page: usize) -> &mut [u64; PAGE_WORDS] {
        self.pages.resize_with(self.pages.len().max(page + 1), || None);
        self.bytes += size_of::<[u64; PAGE_WORDS]>();
        self.pages[page].insert(Box::new([0; PAGE_WORDS]))
    }
}

/// One launch's plain reads of one allocation.
#[derive(Default)]
pub struct ReadLog {
    launch: u32,
    /// The reads of thread blocks that have ended.
    ended: AccessLog,
    /// The reads of resident thread blocks.
    running: AccessLog,
    /// The bytes of the [sealed](super) reads, which stand for any further read of them.
    sealed: Marks,
    /// The memory that the reads in `ended` take which are not sealed.
    unsealed_bytes: usize,
}

impl ReadLog {
    /// Logs a read, unless sealed ones stand for it. Returns whether it is the first of the
    /// resident blocks, in which case the caller must later call [`Self::end_block`].
    #[inline(always)]
    pub fn add(&mut self, read: Entry, offsets: &Offsets) -> bool {
        let was_empty = self.running.is_empty();
        let is_sealed = match read.row_bytes() {
            Some(bytes) => {
                pieces(offsets[0], bytes).all(|(offset, size)| self.sealed.has(offset, size))
            }
            None => lanes_of(read.lanes).all(|lane| self.sealed.has(offsets[lane], read.size)),
        };
        if !is_sealed {
            self.running.push(read, offsets);
        }
        was_empty && !self.running.is_empty()
    }

    /// Moves a block's reads to `ended`, and seals those since its last release. Of those, only the
    /// ones that seal new bytes are kept. Returns whether other resident blocks have reads.
    pub fn end_block(&mut self, block: ThreadBlockId, released: Epoch) -> bool {
        let mut others = AccessLog::default();
        for (read, offsets) in self.running.iter() {
            if read.block != block {
                others.push_whole(read, offsets);
            } else if read.time < released {
                self.ended.push_whole(read, offsets);
                self.unsealed_bytes += size_of_val(&read) + size_of_val(offsets);
            } else if let Some(bytes) = read.row_bytes() {
                let added = pieces(offsets[0], bytes)
                    .filter(|&(offset, size)| self.sealed.add(offset, size));
                if added.count() > 0 {
                    self.ended.push_whole(read, offsets);
                }
            } else {
                self.ended.push_some(read, offsets, |offset| self.sealed.add(offset, read.size));
            }
        }
        self.running.clear();
        if !others.is_empty() {
            self.running = others;
        }
        !self.running.is_empty()
    }

    /// Whether the log may grow. Sealed reads need no limit, since each has a byte of its own.
    #[inline]
    fn has_room(&self, allocation_bytes: u64) -> bool {
        self.running.bytes() < AccessLog::MAX_BYTES
            && self.unsealed_bytes < AccessLog::MAX_BYTES + 4 * allocation_bytes as usize
    }

    pub fn logs(&self) -> [&AccessLog; 2] {
        [&self.ended, &self.running]
    }

    /// Whether this log has a sealed read of every byte that the other has read.
    fn covers(&self, other: &Self) -> bool {
        let mut reads = other.logs().into_iter().flat_map(AccessLog::iter);
        reads.all(|(read, kept)| {
            read.spread(kept).all(|(_, offset)| self.sealed.has(offset, read.size))
        })
    }
}

/// The kind of access that a launch is about to record in an allocation's histories.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Reads,
    Writes,
}

/// The read logs of one allocation.
///
/// A method that returns logs has given them up, and the caller must replay them into the
/// histories.
#[derive(Default)]
pub struct ReadLogs {
    all: Vec<ReadLog>,
    /// The launches that have written the allocation, less those that a later writer follows.
    writers: Vec<u32>,
    /// The launch that [`Self::make_ready`] was last called for, unless a log has begun since.
    user: Option<(u32, Need)>,
}

impl ReadLogs {
    /// Returns the launch's log, if it has one.
    #[inline(always)]
    pub fn of(&mut self, launch: u32) -> Option<&mut ReadLog> {
        self.all.iter_mut().rfind(|read_log| read_log.launch == launch)
    }

    /// Returns the launch's log, if it has one that may still grow.
    #[inline(always)]
    pub fn with_room(&mut self, launch: u32, allocation_bytes: u64) -> Option<&mut ReadLog> {
        self.of(launch).filter(|read_log| read_log.has_room(allocation_bytes))
    }

    /// Whether the histories already hold every logged read that such an access may race with.
    #[inline(always)]
    pub fn are_ready_for(&self, launch: u32, need: Need) -> bool {
        self.user.is_some_and(|user| user.0 == launch && user.1 >= need)
    }

    /// Starts a log for the launch, if it is ordered after all writes.
    ///
    /// So that logs do not pile up, a stream keeps only this one and that of its latest finished
    /// launch. Older ones are dropped if that one covers them, and are otherwise returned.
    pub fn admit(&mut self, launch: u32, launches: &[(StreamClock, bool)]) -> Vec<ReadLog> {
        let own = &launches[launch as usize].0;
        let stream_clock = |launch: u32| &launches[launch as usize].0;
        if self.of(launch).is_some()
            || self.writers.iter().any(|&it| it == launch || !own.follows(stream_clock(it)))
        {
            return Vec::new();
        }
        self.all.retain(|read_log| !own.has_retired(stream_clock(read_log.launch)));
        let is_before = |it: &mut ReadLog| {
            stream_clock(it.launch).chain() == own.chain() && launches[it.launch as usize].1
        };
        let mut earlier: Vec<_> = self.all.extract_if(.., is_before).collect();
        if let Some(latest) = earlier.pop() {
            earlier.retain(|read_log| !latest.covers(read_log));
            self.all.push(latest);
        }
        self.all.push(ReadLog { launch, ..ReadLog::default() });
        self.user = None;
        earlier
    }

    /// Gives up the launch's own log, since it now uses the histories. Before a write, also gives
    /// up the logs of the launches that are not ordered before it.
    pub fn make_ready(
        &mut self,
        launch: u32,
        need: Need,
        launches: &[(StreamClock, bool)],
    ) -> Vec<ReadLog> {
        let own = &launches[launch as usize].0;
        let stream_clock = |launch: u32| &launches[launch as usize].0;
        self.user = Some((launch, need));
        self.all.retain(|read_log| !own.has_retired(stream_clock(read_log.launch)));
        if need == Need::Writes {
            self.writers.retain(|&writer| !own.follows(stream_clock(writer)));
            self.writers.push(launch);
        }
        let is_needed = |it: &mut ReadLog| {
            it.launch == launch || need == Need::Writes && !own.follows(stream_clock(it.launch))
        };
        self.all.extract_if(.., is_needed).collect()
    }

    /// Gives up the logs of the chosen launches.
    pub fn give_up(&mut self, is_chosen: impl Fn(u32) -> bool) -> Vec<ReadLog> {
        self.all.extract_if(.., |it| is_chosen(it.launch)).collect()
    }

    /// Returns the memory that all logs take.
    pub fn bytes(&self) -> usize {
        self.all.iter().map(|it| it.ended.bytes() + it.running.bytes() + it.sealed.bytes).sum()
    }
}
