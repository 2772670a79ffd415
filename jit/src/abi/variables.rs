//! The table through which code reaches its module's global variables.
//!
//! Their addresses differ between runs. Decoding has made them immediates, so an immediate that
//! points into the arena is taken apart: its upper bits go into the table, and only their index and
//! the lower bits into the code and its key. A number that merely looks like an address keeps its
//! value too.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use ptxrun_machine::program::Program;
use rustc_hash::FxHashMap;

use crate::cache::{Key, KeyBuilder};

#[derive(Default)]
pub struct Variables {
    pub bases: Vec<u64>,
    indices: FxHashMap<u64, usize>,
}

impl Variables {
    /// The alignment of each base. Allocations have it too, so a base lies in its address's.
    pub const ALIGNMENT: u64 = 256;

    /// Finds the addresses that a program has in this range. Also returns a key for all the rest of
    /// the program.
    pub fn of(program: &Program, arena: Range<u64>) -> (Self, Key) {
        let mut finder = Finder { arena, found: Self::default(), rest: KeyBuilder::default() };
        program.hash(&mut finder);
        (finder.found, finder.rest.key())
    }

    /// Returns the index of an immediate's base, and the distance from that, if it is an address.
    pub fn split(&self, bits: u64) -> Option<(usize, u64)> {
        let distance = bits % Self::ALIGNMENT;
        Some((*self.indices.get(&(bits - distance))?, distance))
    }
}

/// Meets each immediate as the program is hashed, since those are its only `u64`s that can lie in
/// the arena.
struct Finder {
    arena: Range<u64>,
    found: Variables,
    rest: KeyBuilder,
}

impl Hasher for Finder {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.rest.write(bytes);
    }

    /// Takes an access's offset, which stays in the code as it is.
    fn write_i64(&mut self, offset: i64) {
        self.rest.write_i64(offset);
    }

    fn write_u64(&mut self, bits: u64) {
        let Variables { bases, indices } = &mut self.found;
        let base = bits - bits % Variables::ALIGNMENT;
        let index = self.arena.contains(&base).then(|| {
            *indices.entry(base).or_insert_with(|| {
                bases.push(base);
                bases.len() - 1
            })
        });
        (index, if index.is_some() { bits - base } else { bits }).hash(&mut self.rest);
    }

    fn finish(&self) -> u64 {
        self.rest.finish()
    }
}
