//! The type of a basic block's number.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Serialize;

/// Identifies a basic block by its number within one function.
///
/// A table with an entry for each basic block is a plain `Vec` or slice, which a `BlockId` indexes
/// directly. It prints and serialises as the bare number, and its default is the entry.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct BlockId(usize);

impl BlockId {
    /// The basic block at which a function starts.
    pub const ENTRY: Self = Self(0);

    /// Stands for no basic block. It is greater than every other, and lies outside every table.
    pub const INVALID: Self = Self(usize::MAX);

    #[inline]
    pub const fn new(index: usize) -> Self {
        Self(index)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0
    }

    /// Returns the basic block with the next number, which need not exist.
    #[inline]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// Returns the basic blocks of a function that has `count` of them, in ascending order.
    #[inline]
    pub fn all(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    /// Pairs each entry of a table with the basic block that it belongs to.
    pub fn enumerate<T>(table: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Self, T)> {
        (0..).map(Self).zip(table)
    }
}

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// Prints the bare number, because dumps of IR show terminators and lists of blocks with `{:?}`.
impl fmt::Debug for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> Index<BlockId> for [T] {
    type Output = T;

    fn index(&self, block: BlockId) -> &T {
        &self[block.0]
    }
}

impl<T> IndexMut<BlockId> for [T] {
    fn index_mut(&mut self, block: BlockId) -> &mut T {
        &mut self[block.0]
    }
}

impl<T> Index<BlockId> for Vec<T> {
    type Output = T;

    fn index(&self, block: BlockId) -> &T {
        &self[block.0]
    }
}

impl<T> IndexMut<BlockId> for Vec<T> {
    fn index_mut(&mut self, block: BlockId) -> &mut T {
        &mut self[block.0]
    }
}
