//! The record of which loaded files have had their static runtime redirected.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::loader::Object;

/// By an object's path and address, a patch that was made in it, if any.
pub static VISITED: Mutex<BTreeMap<(PathBuf, usize), Option<Patch>>> = Mutex::new(BTreeMap::new());

pub fn key_of(object: &Object) -> (PathBuf, usize) {
    (object.path().into(), object.in_memory(0))
}

pub fn is_replaced(object: &Object) -> bool {
    VISITED.lock().get(&key_of(object)).is_some_and(Option::is_some)
}

#[derive(Clone)]
pub struct Patch {
    pub address: usize,
    pub code: Vec<u8>,
}

impl Patch {
    pub fn is_in(&self, object: &Object) -> bool {
        object.code(self.address, self.code.len()).is_some_and(|code| code == self.code)
    }
}
