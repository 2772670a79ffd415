//! The shadow of a block's shared memory.

use rustc_hash::FxHashMap;

use super::Contents;
use crate::code::{Code, SHARED_GAP};
use crate::finding::Memory;
use crate::footprint::{Bytes, LINE_BYTES, lines_of, within};
use crate::race::{Channel, History, Time};

#[derive(Clone, Default)]
pub struct Line {
    pub valid: Bytes,
    /// What asynchronous copies have yet to write, and to read.
    pub filling: Bytes,
    pub draining: Bytes,
    history: History,
    /// The floor when the history began.
    since: Time,
}

#[derive(Default)]
pub struct Shared {
    pub lines: Vec<Line>,
    pub contents: Contents,
    /// By address.
    pub channels: FxHashMap<u64, Channel>,
}

impl Shared {
    pub fn new(code: &Code, dynamic_bytes: u32) -> Self {
        let end = u64::from(code.program.static_shared_bytes) + u64::from(dynamic_bytes);
        let mut lines: Vec<_> =
            lines_of(0, end).map(|(_, valid)| Line { valid, ..Line::default() }).collect();
        let mut previous_end = 0;
        for (variable, _) in &code.shared_variables {
            for (line, _) in lines_of(previous_end, variable.end + u64::from(SHARED_GAP) - previous_end) {
                let gaps = within(line, previous_end, variable.end + u64::from(SHARED_GAP));
                lines[(line / LINE_BYTES) as usize].valid &=
                    !gaps | within(line, variable.start, variable.end);
            }
            previous_end = variable.end + u64::from(SHARED_GAP);
        }
        Self { lines, ..Self::default() }
    }

    pub fn reset(&mut self) {
        for line in &mut self.lines {
            line.history.clear();
            (line.filling, line.draining, line.since) = (0, 0, 0);
        }
        self.contents.reset(self.lines.len() as u64 * LINE_BYTES);
        self.channels.clear();
    }

    /// All that may access the line come after what was done before `floor`.
    #[inline(always)]
    pub fn history(&mut self, line: u64, floor: Time) -> &mut History {
        let Line { history, since, .. } = &mut self.lines[(line / LINE_BYTES) as usize];
        if std::mem::replace(since, floor) != floor {
            history.clear();
        }
        history
    }

    /// The variable that is nearest to an address.
    pub fn describe(code: &Code, dynamic_bytes: u32, address: i64) -> Option<Memory> {
        let start = u64::from(code.program.static_shared_bytes);
        let dynamic = (start..start + u64::from(dynamic_bytes), "dynamic shared memory".to_owned());
        let variables = code
            .shared_variables
            .iter()
            .map(|(range, name)| (range.clone(), format!("the shared variable `{name}`")));
        let is_used = dynamic_bytes > 0 || code.program.shared_offsets.len() > code.shared_variables.len();
        let distance = |(range, _): &(std::ops::Range<u64>, _)| {
            (range.start as i64 - address).max(address + 1 - range.end as i64)
        };
        let (range, description) = variables.chain(is_used.then_some(dynamic)).min_by_key(distance)?;
        let (offset, bytes) = (address - range.start as i64, range.end - range.start);
        Some(Memory { description, offset, bytes, allocated: Vec::new(), freed: Vec::new() })
    }
}
