//! Which bytes of some memory hold a value.

use ptxrun_machine::lanes_of;
use ptxrun_machine::row::lanes_where;
use rustc_hash::FxHashMap;

use super::Origin;
use crate::footprint::{Bytes, LINE_BYTES};
use crate::race::{Entry, Offsets};

/// Lines are named by their distance from the first.
#[derive(Default)]
pub struct Contents {
    /// Empty if all bytes count as written, whatever is stored.
    defined: Vec<Bytes>,
    /// At least so many lines at the start are defined throughout.
    whole_lines: usize,
    /// The bytes that hold a copy of an undefined value, and the origin of the line's latest.
    copies: FxHashMap<u64, (Bytes, Origin)>,
}

impl Contents {
    pub fn reset(&mut self, bytes: u64) {
        // Zeros that are never touched take no memory.
        self.defined = vec![0; bytes.div_ceil(LINE_BYTES) as usize];
        self.whole_lines = 0;
        self.copies.clear();
    }

    pub fn shadow_bytes(&self) -> usize {
        size_of_val(&self.defined[..])
    }

    /// The read is aligned, and within the memory.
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

    #[inline]
    pub fn undefined(&self, line: u64) -> Bytes {
        self.defined.get((line / LINE_BYTES) as usize).map_or(0, |defined| !defined)
    }

    /// None if one of these undefined bytes was never written at all.
    pub fn origin(&self, line: u64, bytes: Bytes) -> Option<Origin> {
        self.copies.get(&line).filter(|(copied, _)| bytes & !copied == 0).map(|&(_, origin)| origin)
    }

    #[inline]
    pub fn define(&mut self, line: u64, bytes: Bytes) {
        if let Some(defined) = self.defined.get_mut((line / LINE_BYTES) as usize) {
            *defined |= bytes;
        }
    }

    /// Without an origin, the bytes are as if never written.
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
