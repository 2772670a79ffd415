//! The objects that a context owns. Each cleans up after itself when it is dropped, so it ends in
//! the same way whether the program destroys it or its context.
//!
//! To add a kind of object, add a line to `resources!`. A reset needs no change.

use rustc_hash::FxHashMap;

use super::context::Context;
use super::event::EventState;
use super::module::OwnedModule;
use super::stream::OwnedStream;
use super::texture::array::ArrayEntry;
use super::texture::object::OwnedObject;
use super::{PROCESS, handles};
use crate::types::Handle;
use crate::types::status::{Failure, Result};

/// A kind of object that has a table in [`Resources`].
pub trait Owned: Sized + 'static {
    fn table(resources: &Resources) -> &FxHashMap<Handle, Self>;
    fn table_mut(resources: &mut Resources) -> &mut FxHashMap<Handle, Self>;
}

macro_rules! resources {
    ($($field:ident: $type:ty,)*) => {
        /// What the program has made in one context. Allocations are not here: the device lists
        /// them, each labelled with its context.
        #[derive(Default)]
        pub struct Resources {
            $($field: FxHashMap<Handle, $type>,)*
        }

        $(impl Owned for $type {
            fn table(resources: &Resources) -> &FxHashMap<Handle, Self> {
                &resources.$field
            }

            fn table_mut(resources: &mut Resources) -> &mut FxHashMap<Handle, Self> {
                &mut resources.$field
            }
        })*
    };
}

resources! {
    streams: OwnedStream,
    events: EventState,
    arrays: ArrayEntry,
    textures: OwnedObject,
    modules: OwnedModule,
}

/// Gives the object to the current context, under a fresh handle.
pub fn add<T: Owned>(object: T) -> Handle {
    let handle = handles::fresh();
    insert(handle, object);
    handle
}

/// Gives the object to the current context, under a handle that it has already.
pub fn insert<T: Owned>(handle: Handle, object: T) {
    let mut states = PROCESS.contexts.states.write();
    T::table_mut(&mut states.entry(Context::implied()).or_default().resources)
        .insert(handle, object);
}

/// Passes an object and its owner to `read`, which runs under the lock of all the contexts.
///
/// A handle is valid whichever context is current, so this tries each. Most programs have one.
pub fn read<T: Owned, R>(handle: Handle, read: impl FnOnce(&T, Context) -> R) -> Result<R> {
    let states = PROCESS.contexts.states.read();
    let found = states
        .iter()
        .find_map(|(&owner, state)| Some((T::table(&state.resources).get(&handle)?, owner)));
    found.map(|(object, owner)| read(object, owner)).ok_or(Failure::INVALID_HANDLE)
}

/// Passes an object to `change`, which runs under the lock of all the contexts.
pub fn update<T: Owned>(handle: Handle, change: impl FnOnce(&mut T)) -> Result {
    let mut states = PROCESS.contexts.states.write();
    let found =
        states.values_mut().find_map(|state| T::table_mut(&mut state.resources).get_mut(&handle));
    found.map(change).ok_or(Failure::INVALID_HANDLE)
}

/// Takes an object from its context, and drops it.
pub fn destroy<T: Owned>(handle: Handle) -> Result {
    let mut states = PROCESS.contexts.states.write();
    let removed =
        states.values_mut().find_map(|state| T::table_mut(&mut state.resources).remove(&handle));
    // The object's destructor may take other locks.
    drop(states);
    removed.map(drop).ok_or(Failure::INVALID_HANDLE)
}
