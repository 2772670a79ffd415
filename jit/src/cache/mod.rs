//! A cache on disk, for values that take long to make from the same input.
//!
//! An entry is a file whose name is a hash of its key, of this build and of the processor. It is
//! written under another name and then renamed, so no process takes a lock, or sees half of one. A
//! checksum stands in for `fsync`: what a crash or anything else has damaged reads as missing.
//!
//! Nothing here reports an error, since a caller can always make the value again.

mod folder;
mod identity;
mod key;

use std::convert::Infallible;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::folder::Folder;
pub use self::folder::private_folder;
pub use self::key::{Key, KeyBuilder};

pub struct Cache {
    path: PathBuf,
    max_bytes: u64,
    /// The folder and the key of this build on this processor. A process that compiles nothing
    /// never makes the folder.
    opened: OnceLock<Option<(Folder, Key)>>,
    has_failed_to_write: AtomicBool,
    hits: AtomicU64,
}

impl Cache {
    pub fn new(path: PathBuf, max_bytes: u64) -> Self {
        let (opened, has_failed_to_write, hits) = Default::default();
        Self { path, max_bytes, opened, has_failed_to_write, hits }
    }

    /// Returns the folder, and the name that an entry has in it.
    fn locate(&self, key: Key) -> Option<(&Folder, Key)> {
        let open = || {
            let identity = identity::of_build_and_processor()?;
            Some((Folder::open(&self.path, self.max_bytes).ok()?, identity))
        };
        let (folder, identity) = self.opened.get_or_init(open).as_ref()?;
        Some((folder, identity.and(key)))
    }

    /// Returns the value that was put under this key, which must have had this type.
    fn get<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let (folder, name) = self.locate(key)?;
        let entry = folder.read(name).ok()?;
        let (value, stated) = entry.split_last_chunk()?;
        let is_whole = checksum(name, value) == *stated;
        let value = is_whole.then(|| postcard::from_bytes(value).ok())??;
        self.hits.fetch_add(1, Relaxed);
        Some(value)
    }

    fn put(&self, key: Key, value: &impl Serialize) {
        if !self.has_failed_to_write.load(Relaxed)
            && let Some((folder, name)) = self.locate(key)
            && let Ok(mut entry) = postcard::to_allocvec(value)
        {
            entry.extend(checksum(name, &entry));
            self.has_failed_to_write.fetch_or(folder.write(name, &entry).is_err(), Relaxed);
        }
    }

    /// Returns how many values this process has found in the cache.
    pub fn hits(&self) -> u64 {
        self.hits.load(Relaxed)
    }
}

/// Covers the name too, so that a copy of another entry does not pass.
fn checksum(name: Key, value: &[u8]) -> [u8; 16] {
    name.and(Key::of_bytes(value)).to_bytes()
}

/// Where one value belongs in a cache, if there is a cache.
#[derive(Clone, Default)]
pub struct Entry(Option<(Arc<Cache>, Key)>);

impl Entry {
    /// Calls `key` only if there is a cache.
    pub fn new(cache: Option<&Arc<Cache>>, key: impl FnOnce() -> Option<Key>) -> Self {
        Self(cache.and_then(|cache| Some((cache.clone(), key()?))))
    }

    /// Returns the entry of a value that depends on `more` too.
    #[must_use]
    pub fn and(&self, more: impl Hash) -> Self {
        Self(self.0.as_ref().map(|(cache, key)| (cache.clone(), key.and(more))))
    }

    /// Puts a value that is worth making only for a cache.
    pub fn put_with<T: Serialize>(&self, make: impl FnOnce() -> T) {
        if self.0.is_some() {
            self.put(&make());
        }
    }

    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        self.0.as_ref().and_then(|(cache, key)| cache.get(*key))
    }

    pub fn put(&self, value: &impl Serialize) {
        self.0.iter().for_each(|(cache, key)| cache.put(*key, value));
    }

    /// Returns the value from the cache, or else makes it and puts it there.
    pub fn get_or_make<T: Serialize + DeserializeOwned>(&self, make: impl FnOnce() -> T) -> T {
        let Ok(value) = self.get_or_try(|| Ok::<_, Infallible>(make()));
        value
    }

    /// Like [`Self::get_or_make`]. An error is not kept.
    pub fn get_or_try<T: Serialize + DeserializeOwned, E>(
        &self,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.get().map_or_else(|| make().inspect(|value| self.put(value)), Ok)
    }
}
