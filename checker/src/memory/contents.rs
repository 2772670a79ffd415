//! Which bytes of some memory hold a value.

use rustc_hash::FxHashMap;

use super::Origin;
use crate::footprint::{Bytes, LINE_BYTES};

/// Lines are named by their distance from the first.
#[derive(Default)]
pub struct Contents {
    /// Empty if all bytes count as written, whatever is stored.
    defined: Vec<Bytes>,
    /// The bytes that hold a copy of an undefined value, and the origin of the line's latest.
    copies: FxHashMap<u64, (Bytes, Origin)>,
}

impl Contents {
    pub fn reset(&mut self, bytes: u64) {
        // Zeros that are never touched take no memory.
        self.defined = vec![0; bytes.div_ceil(LINE_BYTES) as usize];
        self.copies.clear();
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
        let Some(defined) = self.defined.get_mut((line / LINE_BYTES) as usize).filter(|_| bytes != 0) else {
            return;
        };
        *defined &= !bytes;
        match origin {
            Some(origin) => {
                let copied = self.copies.get(&line).map_or(0, |it| it.0);
                self.copies.insert(line, (copied | bytes, origin));
            }
            None => self.copies.get_mut(&line).into_iter().for_each(|(copied, _)| *copied &= !bytes),
        }
    }
}
