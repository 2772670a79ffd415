//! The hashes by which entries are found.

use std::fmt;
use std::hash::{Hash, Hasher};

use twox_hash::XxHash3_128;

/// A hash that is wide enough to stand for its input. Only the user can write to the cache, so it
/// need not withstand an attacker.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u128);

impl Key {
    pub fn of(value: impl Hash) -> Self {
        let mut builder = KeyBuilder::default();
        value.hash(&mut builder);
        builder.key()
    }

    /// Hashes many bytes, without copying them.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(XxHash3_128::oneshot(bytes))
    }

    #[must_use]
    pub fn and(self, more: impl Hash) -> Self {
        Self::of((self, more))
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Collects what is hashed, since hashing it all at once is faster than field by field.
#[derive(Default)]
pub struct KeyBuilder(Vec<u8>);

impl KeyBuilder {
    pub fn key(&self) -> Key {
        Key::of_bytes(&self.0)
    }
}

impl Hasher for KeyBuilder {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.key().0 as u64
    }
}
