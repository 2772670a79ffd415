//! Where the descriptors of `wgmma` put the tiles of a factor. A kernel has few different ones, so
//! the addresses are worked out once for each.

use std::collections::hash_map::Entry;
use std::ops::Range;

use ptxrun_machine::matrix::{Descriptor, LINE_BYTES, LINES, Row};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Fault;
use crate::abi::{Factor, Source};

/// Beyond this many tables, all are forgotten.
const MAX_TABLES: usize = 512;

/// Identifies a factor, a warp's part of it, and the values of its descriptors.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Key {
    factor: usize,
    first: usize,
    descriptors: SmallVec<[u64; 8]>,
}

pub struct Table {
    /// The addresses of the lines of each tile.
    pub lines: Vec<[u32; LINES]>,
    /// The bytes of shared memory that hold them all.
    pub range: Range<usize>,
}

#[derive(Default)]
pub struct Tables(FxHashMap<Key, Table>);

impl Key {
    /// `first` is the number along `m` or `n` of the first tile.
    #[inline]
    pub fn new(factor: &Factor, first: usize, rows: &[Row]) -> Self {
        let bits = |&row: &usize| u64::from(rows[row][0]) | u64::from(rows[row + 1][0]) << 32;
        let descriptors = factor.descriptors.iter().map(bits).collect();
        Self { factor: std::ptr::from_ref(factor).addr(), first, descriptors }
    }
}

impl Tables {
    /// Returns the table for a key that was made of this factor and these rows.
    pub fn get(
        &mut self,
        key: &Key,
        factor: &Factor,
        rows: &[Row],
        shared_bytes: usize,
    ) -> Result<&Table, Fault> {
        if self.0.len() > MAX_TABLES {
            self.0.clear();
        }
        Ok(match self.0.entry(key.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Table::new(factor, key.first, rows, shared_bytes)?),
        })
    }
}

impl Table {
    #[inline(never)]
    fn new(
        factor: &Factor,
        first: usize,
        rows: &[Row],
        shared_bytes: usize,
    ) -> Result<Self, Fault> {
        let mut all = Vec::with_capacity(factor.tiles.len());
        for &tile in &factor.tiles {
            let Source::Described { descriptor, major, across, along_k, location } = tile else {
                unreachable!("descriptors give all tiles of a factor, or none")
            };
            let descriptor = Descriptor::new(&rows[descriptor..], major);
            let lines = descriptor.lines(first + usize::from(across), along_k.into());
            if lines.iter().any(|&line| line as usize + LINE_BYTES > shared_bytes) {
                return Err((descriptor.beyond(lines, shared_bytes), location));
            }
            all.push(lines);
        }
        let starts = || all.as_flattened().iter().map(|&line| line as usize);
        let range = starts().min().unwrap_or(0)..starts().max().map_or(0, |last| last + LINE_BYTES);
        Ok(Self { lines: all, range })
    }
}
