//! The launches that only read an allocation, each with a journal in place of histories.

use ptxrun_machine::lanes_of;
use ptxrun_runtime::tool::StreamClock;

use super::{BlockId, Entry, Journal, Offsets, Time};

const PAGE_WORDS: usize = 256;

/// A bit for each byte of an allocation.
#[derive(Default)]
struct Marks {
    pages: Vec<Option<Box<[u64; PAGE_WORDS]>>>,
    bytes: usize,
}

/// The page, word and bits of bytes that lie within one word of marks, as those of an aligned access do.
#[inline(always)]
fn locate(offset: u32, size: u8) -> (usize, usize, u64) {
    let word = offset as usize / 64;
    (word / PAGE_WORDS, word % PAGE_WORDS, u64::MAX >> (64 - size) << (offset % 64))
}

/// Cuts a row into offsets and sizes that [`locate`] takes.
#[inline(always)]
fn pieces(start: u32, bytes: u32) -> impl Iterator<Item = (u32, u8)> {
    let last = start + (bytes - 1);
    (start / 64..last / 64 + 1).map(move |word| {
        let first = start.max(64 * word);
        (first, (last.min(64 * word + 63) - first) as u8 + 1)
    })
}

impl Marks {
    #[inline(always)]
    fn has(&self, offset: u32, size: u8) -> bool {
        let (page, word, bits) = locate(offset, size);
        matches!(self.pages.get(page), Some(Some(page)) if bits & !page[word] == 0)
    }

    /// Whether any of the bytes is new.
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

#[derive(Default)]
pub struct Reader {
    launch: u32,
    ended: Journal,
    /// That of resident blocks.
    running: Journal,
    /// The bytes of reads that no other block can come after. Whatever races with one more read races with those.
    sealed: Marks,
    /// The size of the other reads of blocks that have ended.
    unsealed_bytes: usize,
}

impl Reader {
    /// Whether this is the first read of the resident blocks.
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

    /// What the block has read since `released` is sealed. Returns whether resident blocks have other reads.
    pub fn end_block(&mut self, block: BlockId, released: Time) -> bool {
        let mut others = Journal::default();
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

    #[inline]
    fn has_room(&self, allocation_bytes: u64) -> bool {
        self.running.bytes() < Journal::MAX_BYTES
            && self.unsealed_bytes < Journal::MAX_BYTES + 4 * allocation_bytes as usize
    }

    pub fn journals(&self) -> [&Journal; 2] {
        [&self.ended, &self.running]
    }

    fn covers(&self, other: &Self) -> bool {
        let mut reads = other.journals().into_iter().flat_map(Journal::iter);
        reads.all(|(read, kept)| {
            read.spread(kept).all(|(_, offset)| self.sealed.has(offset, read.size))
        })
    }
}

/// What a launch needs of an allocation's histories.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Reads,
    Writes,
}

/// Methods that return readers leave it to the caller to put their reads into the histories.
#[derive(Default)]
pub struct Readers {
    all: Vec<Reader>,
    /// The launches whose writes a later one may not come after.
    writers: Vec<u32>,
    /// The latest launch that has used the histories.
    user: Option<(u32, Need)>,
}

impl Readers {
    #[inline(always)]
    pub fn of(&mut self, launch: u32) -> Option<&mut Reader> {
        self.all.iter_mut().rfind(|reader| reader.launch == launch)
    }

    #[inline(always)]
    pub fn with_room(&mut self, launch: u32, allocation_bytes: u64) -> Option<&mut Reader> {
        self.of(launch).filter(|reader| reader.has_room(allocation_bytes))
    }

    #[inline(always)]
    pub fn are_ready_for(&self, launch: u32, need: Need) -> bool {
        self.user.is_some_and(|user| user.0 == launch && user.1 >= need)
    }

    /// Gives the launch a journal, if it comes after all writes. A stream keeps those of two launches.
    pub fn admit(&mut self, launch: u32, launches: &[(StreamClock, bool)]) -> Vec<Reader> {
        let own = &launches[launch as usize].0;
        let stream_clock = |launch: u32| &launches[launch as usize].0;
        if self.of(launch).is_some()
            || self.writers.iter().any(|&it| it == launch || !own.follows(stream_clock(it)))
        {
            return Vec::new();
        }
        self.all.retain(|reader| !own.has_retired(stream_clock(reader.launch)));
        let is_before = |it: &mut Reader| {
            stream_clock(it.launch).stream == own.stream && launches[it.launch as usize].1
        };
        let mut earlier: Vec<_> = self.all.extract_if(.., is_before).collect();
        if let Some(latest) = earlier.pop() {
            earlier.retain(|reader| !latest.covers(reader));
            self.all.push(latest);
        }
        self.all.push(Reader { launch, ..Reader::default() });
        self.user = None;
        earlier
    }

    /// Ends the launch's own journal, and before a write also those that it may race with.
    pub fn make_ready(
        &mut self,
        launch: u32,
        need: Need,
        launches: &[(StreamClock, bool)],
    ) -> Vec<Reader> {
        let own = &launches[launch as usize].0;
        let stream_clock = |launch: u32| &launches[launch as usize].0;
        self.user = Some((launch, need));
        self.all.retain(|reader| !own.has_retired(stream_clock(reader.launch)));
        if need == Need::Writes {
            self.writers.retain(|&writer| !own.follows(stream_clock(writer)));
            self.writers.push(launch);
        }
        let is_needed = |it: &mut Reader| {
            it.launch == launch || need == Need::Writes && !own.follows(stream_clock(it.launch))
        };
        self.all.extract_if(.., is_needed).collect()
    }

    pub fn bytes(&self) -> usize {
        self.all.iter().map(|it| it.ended.bytes() + it.running.bytes() + it.sealed.bytes).sum()
    }
}
