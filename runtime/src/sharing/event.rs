//! Events that several processes record and wait for.
//!
//! A process keeps its events on a *board*, a file with one word for each. The word holds the
//! number of the event's latest record, and whether its stream has reached it. Until then the
//! recorder also holds a lock on the file's byte with that number. So records can end in any order,
//! and the system ends those of a process that dies.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapRaw};
use parking_lot::Mutex;
use ptxrun_machine::memory::file;

use super::exchange::Purpose;
use super::{Exchange, Token, refused};
use crate::stream::Scope;
use crate::{Device, Error, Event, FaultKind, Operation, Result, Stream};

const WORD_BYTES: u64 = 8;
/// The number of words in a board. The first counts its records, and each other can hold an event.
const WORDS: u64 = 1 << 17;
/// This bit of an event's word is set until the record is reached. Records have even numbers.
const PENDING: u64 = 1;
/// A wait sleeps for an eighth of the time that it has taken so far, up to this.
const LONGEST_NAP: Duration = Duration::from_micros(200);

struct Board {
    /// The board's file. The process must have no other descriptor of it, since closing one would
    /// drop all of its locks.
    file: Arc<File>,
    words: MmapRaw,
}

impl Board {
    fn new(file: File) -> io::Result<Arc<Self>> {
        let words = MmapRaw::map_raw(&file)?;
        words.advise(Advice::DontDump)?;
        Ok(Arc::new(Self { file: Arc::new(file), words }))
    }

    fn word(&self, slot: u64) -> &AtomicU64 {
        let count = self.words.len() / WORD_BYTES as usize;
        // SAFETY: the mapping is aligned, its file cannot shrink, and every process accesses it
        // atomically.
        let words =
            unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast::<AtomicU64>(), count) };
        &words[slot as usize]
    }

    /// Calls `fcntl` on the lock of a record. Returns the kind of lock that the system answers
    /// with.
    fn control(&self, command: i32, kind: i32, record: u64) -> io::Result<i32> {
        let mut lock = libc::flock {
            l_type: kind as i16,
            l_whence: 0,
            l_start: record as i64,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: each command that comes here takes a pointer to such a struct.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}

/// The boards that a process has mapped.
#[derive(Default)]
pub(super) struct Boards {
    /// The boards, by the name of the exchange that owns them.
    open: HashMap<u64, Arc<Board>>,
    /// The words of our own board that hold an event.
    slots: BTreeSet<u64>,
    last_slot: u64,
}

/// An interprocess event.
pub struct SharedEvent {
    board: Arc<Board>,
    slot: u64,
    /// The exchange and the key under which the event is exported. An imported event has none.
    home: Option<(Arc<Exchange>, u64)>,
    /// The latest record that was made through this handle, with its number.
    own: Mutex<Option<(u64, Event)>>,
}

/// A point in a stream of this process, or of another.
#[derive(Clone)]
pub enum Record {
    Local(Event),
    Foreign(ForeignRecord),
}

/// A record that is known only through a board, as those of other processes are.
#[derive(Clone)]
pub struct ForeignRecord {
    board: Arc<Board>,
    slot: u64,
    number: u64,
}

/// The lock of a record that its stream has yet to reach.
struct RecordLock(ForeignRecord);

impl RecordLock {
    /// Marks the record as reached, and releases its lock.
    fn fulfil(self) {
        let ForeignRecord { board, slot, number } = &self.0;
        let _unless_superseded =
            board.word(*slot).compare_exchange(number | PENDING, *number, SeqCst, SeqCst);
    }
}

impl Drop for RecordLock {
    fn drop(&mut self) {
        let _a_held_lock_can_be_released =
            self.0.board.control(libc::F_SETLK, libc::F_UNLCK, self.0.number);
    }
}

impl SharedEvent {
    pub fn new(device: &Device) -> Result<Self> {
        let exchange = &device.memory.exchange;
        let boards = &mut *exchange.boards.lock();
        let board = match boards.open.get(&exchange.name) {
            Some(board) => Arc::clone(board),
            None => file::create(WORDS * WORD_BYTES).and_then(Board::new).map_err(refused)?,
        };
        boards.open.insert(exchange.name, Arc::clone(&board));
        // A slot is reused as late as can be, since importers may still be waiting for its last
        // record.
        let mut slots = (boards.last_slot + 1..WORDS).chain(1..=boards.last_slot);
        let full =
            || Error::Exhausted(format!("a process can have {} interprocess events", WORDS - 1));
        let slot = slots.find(|&slot| boards.slots.insert(slot)).ok_or_else(full)?;
        boards.last_slot = slot;
        board.word(slot).store(0, SeqCst);
        let home = Some((Arc::clone(exchange), device.memory.fresh_id()));
        Ok(Self { board, slot, home, own: Mutex::default() })
    }

    /// Returns a token for other processes, or `None` for an event that was imported.
    pub fn export(&self) -> Option<Result<Token>> {
        let (exchange, key) = self.home.as_ref()?;
        let place = [self.slot * WORD_BYTES, WORD_BYTES];
        Some(exchange.offer(*key, Purpose::Event, Arc::clone(&self.board.file), place))
    }

    pub fn import(device: &Device, token: Token) -> Result<Self> {
        token.require(Purpose::Event)?;
        let exchange = &device.memory.exchange;
        let open = &mut exchange.boards.lock().open;
        open.retain(|&name, board| name == exchange.name || Arc::strong_count(board) > 1);
        let ([offset, _], file) = token.redeem(!open.contains_key(&token.process))?;
        if let Some(file) = file {
            open.insert(token.process, Board::new(file).map_err(refused)?);
        }
        let board = Arc::clone(&open[&token.process]);
        Ok(Self { board, slot: offset / WORD_BYTES, home: None, own: Mutex::default() })
    }

    /// Records the event in a stream. Every process sees this record as the latest once the call
    /// has returned.
    pub fn record(&self, device: &Device, stream: Stream) -> Result<Event> {
        let mut own = self.own.lock();
        let number = self.board.word(0).fetch_add(2, SeqCst) + 2;
        self.board.control(libc::F_SETLK, libc::F_WRLCK, number).map_err(refused)?;
        let lock = RecordLock(self.foreign(number));
        self.board.word(self.slot).store(number | PENDING, SeqCst);
        let scheduler = Arc::clone(&device.scheduler);
        let before = scheduler.inspect(|queues| queues.now(Scope::Stream(stream)));
        let publish = Operation::task(move || {
            // Another process may now tell the host of this work's end, in ways that a tool cannot
            // see.
            scheduler.query(|_| before);
            lock.fulfil();
            Ok(())
        });
        device.enqueue(stream, publish)?;
        Ok(own.insert((number, device.record(stream)?)).1.clone())
    }

    /// Returns the record that a wait which starts now waits for.
    pub fn latest(&self) -> Option<Record> {
        let own = self.own.lock();
        match (self.board.word(self.slot).load(SeqCst) & !PENDING, &*own) {
            (0, _) => None,
            (latest, Some((number, event))) if latest == *number => {
                Some(Record::Local(event.clone()))
            }
            (latest, _) => Some(Record::Foreign(self.foreign(latest))),
        }
    }

    fn foreign(&self, number: u64) -> ForeignRecord {
        ForeignRecord { board: Arc::clone(&self.board), slot: self.slot, number }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        if let Some((exchange, key)) = &self.home {
            exchange.withdraw(*key);
            exchange.boards.lock().slots.remove(&self.slot);
        }
    }
}

impl ForeignRecord {
    /// Whether the record's stream has reached it. Fails if the recorder has given up the work
    /// before it.
    pub fn is_reached(&self) -> Result<bool> {
        let word = self.board.word(self.slot);
        if word.load(SeqCst) == self.number {
            return Ok(true);
        }
        // Unlike `F_GETLK`, this also sees the locks of our own process, which may have opened the
        // event twice.
        if self.board.control(libc::F_OFD_GETLK, libc::F_WRLCK, self.number).map_err(refused)?
            != libc::F_UNLCK
        {
            return Ok(false);
        }
        if word.load(SeqCst) == self.number | PENDING { Err(Error::Abandoned) } else { Ok(true) }
    }

    pub fn synchronize(&self, device: &Device) -> Result<()> {
        let since = Instant::now();
        while !device.status().and_then(|()| self.is_reached())? {
            nap(since);
        }
        device.flush_output();
        Ok(())
    }

    /// Makes later work in the stream wait for the record. If it is never reached, the device
    /// fails.
    pub fn hold(self, device: &Device, stream: Stream) -> Result<()> {
        let since = Instant::now();
        let scheduler = Arc::clone(&device.scheduler);
        let is_reached = move || match self.is_reached() {
            Ok(false) => {
                // The nap keeps a worker's slot in the scheduler, which other streams may need.
                if scheduler.inspect(|queues| queues.demand(1)) == 0 {
                    nap(since);
                }
                Ok(false)
            }
            Err(error @ Error::Abandoned) => {
                let report = error.to_string();
                Err(Error::Fault { kind: FaultKind::Deadlock(report.clone()), report })
            }
            outcome => outcome,
        };
        device.enqueue(stream, Operation::poll(is_reached))
    }
}

/// Sleeps, to leave the core to the process that is waited for.
fn nap(since: Instant) {
    std::thread::sleep(LONGEST_NAP.min(since.elapsed() / 8));
}
