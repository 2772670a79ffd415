//! The shadow of a thread block's shared memory.

use rustc_hash::FxHashMap;

use super::Contents;
use crate::code::{Code, SHARED_GAP};
use crate::finding::Memory;
use crate::footprint::{Bytes, LINE_BYTES, lines_of, within};
use crate::race::Access;
use crate::race::{AccessLog, Epoch, History, Kind, ReleaseSequence};

/// The shadow of one line of shared memory.
#[derive(Clone, Default)]
pub struct Line {
    /// The bytes that belong to a variable or to dynamic shared memory, and not to a gap.
    pub valid: Bytes,
    /// The bytes that an asynchronous copy is writing, which no thread may access yet.
    pub filling: Bytes,
    /// The bytes that an asynchronous copy is reading, which no thread may write yet.
    pub draining: Bytes,
    /// The number of products in flight that read some of the line.
    pub products: u16,
    /// The latest plain write of each byte, unless it is known that a proxy fence has followed.
    pub unfenced: Vec<Access>,
    history: History,
    /// The epoch of the block's barrier after which the history began.
    since: Epoch,
}

/// The log of the accesses since the block's last barrier, as long as all are of one kind.
///
/// In a tiled kernel, the phase that computes only reads the tile. Its log is dropped unread at the
/// next barrier.
#[derive(Default)]
pub struct FirstAccesses {
    log: AccessLog,
    kind: Option<Kind>,
    floor: Epoch,
    /// Whether an access has needed a history since that barrier, which ends the logging.
    are_over: bool,
}

impl FirstAccesses {
    /// Returns the log, if it can take an access of this kind. Accesses of the kind must not
    /// conflict with each other.
    #[inline(always)]
    pub fn since(&mut self, floor: Epoch, kind: Kind) -> Option<&mut AccessLog> {
        self.follow(floor);
        let goes_on = !self.are_over && *self.kind.get_or_insert(kind) == kind;
        Some(&mut self.log).filter(|log| goes_on && log.bytes() < AccessLog::MAX_BYTES)
    }

    /// Starts afresh if the block has passed another barrier.
    #[inline(always)]
    fn follow(&mut self, floor: Epoch) {
        if std::mem::replace(&mut self.floor, floor) != floor {
            self.log.clear();
            self.kind = None;
            self.are_over = false;
        }
    }
}

impl Line {
    /// Returns the history, which is emptied first if the block has passed another barrier.
    #[inline(always)]
    fn history(&mut self, floor: Epoch) -> &mut History {
        if std::mem::replace(&mut self.since, floor) != floor {
            self.history.clear();
        }
        &mut self.history
    }
}

#[derive(Default)]
pub struct Shared {
    pub lines: Vec<Line>,
    pub first_accesses: FirstAccesses,
    pub contents: Contents,
    /// The release sequences of shared memory, by address.
    pub sequences: FxHashMap<u64, ReleaseSequence>,
}

impl Shared {
    /// Makes the shadow for a launch, in which the gaps between variables are invalid.
    pub fn new(code: &Code, dynamic_bytes: u32) -> Self {
        let end = u64::from(code.program.static_shared_bytes) + u64::from(dynamic_bytes);
        let mut lines: Vec<_> =
            lines_of(0, end).map(|(_, valid)| Line { valid, ..Line::default() }).collect();
        let mut previous_end = 0;
        for (variable, _) in &code.shared_variables {
            for (line, _) in
                lines_of(previous_end, variable.end + u64::from(SHARED_GAP) - previous_end)
            {
                let gaps = within(line, previous_end, variable.end + u64::from(SHARED_GAP));
                lines[(line / LINE_BYTES) as usize].valid &=
                    !gaps | within(line, variable.start, variable.end);
            }
            previous_end = variable.end + u64::from(SHARED_GAP);
        }
        Self { lines, ..Self::default() }
    }

    /// Prepares the shadow for another thread block.
    pub fn reset(&mut self) {
        for line in &mut self.lines {
            line.history.clear();
            line.unfenced.clear();
            line.products = 0;
            line.filling = 0;
            line.draining = 0;
            line.since = 0;
        }
        self.contents.reset(self.lines.len() as u64 * LINE_BYTES);
        self.sequences.clear();
        self.first_accesses.follow(Epoch::MAX);
    }

    /// Returns a line's history, after replaying the log into the histories.
    ///
    /// Accesses before `barrier_epoch` are forgotten, so they must happen before every thread that
    /// can reach this memory. In a cluster other blocks can, and the caller passes 0.
    #[inline(always)]
    pub fn history(&mut self, line: u64, floor: Epoch) -> &mut History {
        self.first_accesses.follow(floor);
        let first = &mut self.first_accesses;
        let lines = &mut self.lines;
        if !std::mem::replace(&mut first.are_over, true)
            && let Some(kind) = first.kind
        {
            first.log.replay(kind, |line, it| {
                lines[(line / LINE_BYTES) as usize].history(floor).add_late(it)
            });
        }
        self.lines[(line / LINE_BYTES) as usize].history(floor)
    }

    /// Describes the shared variable that is nearest to an address.
    pub fn describe(code: &Code, dynamic_bytes: u32, address: i64) -> Option<Memory> {
        let start = u64::from(code.program.static_shared_bytes);
        let dynamic = (start..start + u64::from(dynamic_bytes), "dynamic shared memory".to_owned());
        let variables = code
            .shared_variables
            .iter()
            .map(|(range, name)| (range.clone(), format!("the shared variable `{name}`")));
        let is_used =
            dynamic_bytes > 0 || code.program.shared_offsets.len() > code.shared_variables.len();
        let distance = |(range, _): &(std::ops::Range<u64>, _)| {
            (range.start as i64 - address).max(address + 1 - range.end as i64)
        };
        let (range, description) =
            variables.chain(is_used.then_some(dynamic)).min_by_key(distance)?;
        let offset = address - range.start as i64;
        let bytes = range.end - range.start;
        Some(Memory { description, offset, bytes, allocated: Vec::new(), freed: Vec::new() })
    }
}
