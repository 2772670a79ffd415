//! The objects that kernels can name.
//!
//! Each host thread reads a snapshot of the table, and takes a new one only after a change.
//! So a fetch takes no lock and writes nothing that threads share.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Image, Outcome, Reference, Sampler};
use crate::fault::FaultKind;
use crate::memory::DeviceMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Texture,
    Sampler,
    Surface,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub image: Image,
    /// The settings of a texture. A surface does not use them.
    pub sampler: Sampler,
}

#[derive(Clone, Debug)]
struct Entry {
    object: Arc<Object>,
    has_memory: bool,
}

type Entries = FxHashMap<u64, Entry>;

#[derive(Debug, Default)]
pub struct Textures {
    entries: Mutex<Arc<Entries>>,
    /// The version of the table. Equal versions, even of different tables, have equal entries, and
    /// version 0 has none.
    version: AtomicU64,
    last_handle: AtomicU64,
}

impl Textures {
    /// Adds an object, and returns its handle. Handles count up from 1 and are never reused.
    pub fn add(&self, object: Object) -> u64 {
        let handle = self.last_handle.fetch_add(1, Ordering::Relaxed) + 1;
        self.bind(handle, object);
        handle
    }

    /// Makes the reference at this address stand for the object.
    pub fn bind(&self, handle: u64, object: Object) {
        self.change(|entries| {
            _ = entries.insert(handle, Entry { object: Arc::new(object), has_memory: true })
        });
    }

    /// Returns the objects whose memory is still allocated, by handle.
    pub fn objects(&self) -> Vec<(u64, Object)> {
        let entries = self.entries();
        let live = entries.iter().filter(|(_, entry)| entry.has_memory);
        let mut all: Vec<_> =
            live.map(|(&handle, entry)| (handle, (*entry.object).clone())).collect();
        all.sort_by_key(|&(handle, _)| handle);
        all
    }

    pub fn remove(&self, handle: u64) {
        self.change(|entries| _ = entries.remove(&handle));
    }

    /// Notes that an allocation has ended. Objects that show it fault from now on, and a reference
    /// in it is unbound.
    pub fn forget_memory(&self, allocation: u64) {
        let shows = |entry: &Entry| entry.has_memory && entry.object.image.allocation == allocation;
        if self.entries().iter().any(|(&handle, entry)| handle == allocation || shows(entry)) {
            self.change(|entries| {
                entries.remove(&allocation);
                entries
                    .values_mut()
                    .filter(|entry| shows(entry))
                    .for_each(|entry| entry.has_memory = false);
            });
        }
    }

    fn entries(&self) -> MutexGuard<'_, Arc<Entries>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Entries)) {
        static LAST_VERSION: AtomicU64 = AtomicU64::new(0);
        let mut entries = self.entries();
        change(Arc::make_mut(&mut entries));
        self.version.store(LAST_VERSION.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Release);
    }

    fn read<T>(&self, mut action: impl FnMut(&Entries) -> T) -> T {
        thread_local!(static SNAPSHOT: RefCell<(u64, Arc<Entries>)> = RefCell::default());
        let from_snapshot = SNAPSHOT.try_with(|snapshot| {
            let (version, entries) = &mut *snapshot.borrow_mut();
            if *version != self.version.load(Ordering::Acquire) {
                let current = self.entries();
                *version = self.version.load(Ordering::Relaxed);
                *entries = Arc::clone(&current);
            }
            action(entries)
        });
        // A thread that runs kernels while the process exits has lost its snapshot.
        from_snapshot.unwrap_or_else(|_| action(&self.entries()))
    }
}

/// Calls `action` with the object, or says why the handle cannot be used.
pub(super) fn with<T>(
    memory: &DeviceMemory,
    handle: u64,
    kind: Kind,
    action: impl Fn(&Object) -> Outcome<T>,
) -> Outcome<T> {
    memory.textures.read(|entries| {
        let noun = if kind == Kind::Surface { "surface" } else { "texture" };
        let problem = match entries.get(&handle).filter(|entry| entry.object.kind == kind) {
            Some(entry) if entry.has_memory => return action(&entry.object),
            Some(_) => format!("the memory of {noun} {handle:#x} has been freed"),
            None if Reference::at(memory, handle)
                .is_some_and(|reference| reference.kind == kind) =>
            {
                format!("nothing is bound to the {noun} reference at {handle:#x}")
            }
            None => format!("{handle:#x} is not a {noun} object, or has been destroyed"),
        };
        Err(FaultKind::BadOperand(problem))
    })
}

/// Calls `action` with the object, if the handle can be used.
#[inline(always)]
pub(super) fn with_usable<T>(
    memory: &DeviceMemory,
    handle: u64,
    kind: Kind,
    mut action: impl FnMut(&Object) -> Option<T>,
) -> Option<T> {
    memory.textures.read(|entries| {
        let entry = entries.get(&handle)?;
        if entry.has_memory && entry.object.kind == kind { action(&entry.object) } else { None }
    })
}

pub(super) fn kind_of(memory: &DeviceMemory, handle: u64) -> Option<Kind> {
    let object = memory.textures.read(|entries| Some(entries.get(&handle)?.object.kind));
    object.or_else(|| Some(Reference::at(memory, handle)?.kind))
}
