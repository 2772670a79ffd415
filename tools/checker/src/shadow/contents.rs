//! Tracks which bytes of global or shared memory hold a defined value.

use ptxrun_machine::lanes_of;
use ptxrun_machine::row::lanes_where;
use rustc_hash::FxHashMap;

use super::Origin;
use crate::footprint::{Bytes, LINE_BYTES};
use crate::race::{Entry, Offsets};

/// The defined bytes of one piece of memory. A line is named by its offset from the first line.
#[derive(Default)]
pub struct Contents {
    /// The defined bytes of each line. It is empty if all bytes count as defined, whatever is
    /// stored.
    defined: Vec<Bytes>,
    /// A lower bound on the number of leading lines that are defined throughout. Reads there need
    /// no look-up.
    whole_lines: usize,
    /// For each line, the bytes to which an undefined value was copied, and the latest one's
    /// origin.
    copies: FxHashMap<u64, (Bytes, Origin)>,
}

impl Contents {
    /// Makes this the shadow of `bytes` undefined bytes.
    pub fn reset(&mut self, bytes: u64) {
        // Zeros that are never touched take no memory.
        self.defined = vec![0; bytes.div_ceil(LINE_BYTES) as usize];
        self.whole_lines = 0;
        self.copies.clear();
    }

    pub fn shadow_bytes(&self) -> usize {
        size_of_val(&self.defined[..])
    }

    /// Whether all bytes of an access are defined. It must be aligned, and within the memory.
    #[inline(always)]
    pub fn are_defined(&mut self, entry: &Entry, offsets: &Offsets) -> bool {
        if self.defined.is_empty() {
            return true;
        }
        while self.defined.get(self.whole_lines) == Some(&Bytes::MAX) {
            self.whole_lines += 1;
        }
        let doubtful =
            lanes_where(|lane| offsets[lane] / LINE_BYTES as u32 >= self.whole_lines as u32);
        let words = bytemuck::cast_slice::<_, u64>(&self.defined);
        let bits = u64::MAX >> (64 - entry.size);
        lanes_of(entry.lanes & doubtful)
            .all(|lane| !words[offsets[lane] as usize / 64] >> (offsets[lane] % 64) & bits == 0)
    }

    /// Returns the undefined bytes of a line.
    #[inline]
    pub fn undefined(&self, line: u64) -> Bytes {
        self.defined.get((line / LINE_BYTES) as usize).map_or(0, |defined| !defined)
    }

    /// Returns where the value in these undefined bytes was copied from, or `None` if one of them
    /// was never written at all.
    pub fn origin(&self, line: u64, bytes: Bytes) -> Option<Origin> {
        self.copies.get(&line).filter(|(copied, _)| bytes & !copied == 0).map(|&(_, origin)| origin)
    }

    #[inline]
    pub fn define(&mut self, line: u64, bytes: Bytes) {
        if let Some(defined) = self.defined.get_mut((line / LINE_BYTES) as usize) {
            *defined |= bytes;
        }
    }

    /// Marks bytes as undefined. Without an origin, they are as if never written.
    pub fn undefine(&mut self, line: u64, bytes: Bytes, origin: Option<Origin>) {
        let Some(defined) =
            self.defined.get_mut((line / LINE_BYTES) as usize).filter(|_| bytes != 0)
        else {
            return;
        };
        *defined &= !bytes;
        self.whole_lines = self.whole_lines.min((line / LINE_BYTES) as usize);
        match origin {
            Some(origin) => {
                let copied = self.copies.get(&line).map_or(0, |it| it.0);
                self.copies.insert(line, (copied | bytes, origin));
            }
            None => {
                self.copies.get_mut(&line).into_iter().for_each(|(copied, _)| *copied &= !bytes)
            }
        }
    }
}
