//! The record of which loaded files have had their static runtime redirected.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::PROCESS;
use super::loader::Object;

/// The files that have been examined, by their path and address. One that was patched has one of
/// its patches, by which to tell whether it has been loaded afresh since.
pub type PatchedFiles = BTreeMap<(PathBuf, usize), Option<Patch>>;

pub fn key_of(object: &Object) -> (PathBuf, usize) {
    (object.path().into(), object.in_memory(0))
}

pub fn is_replaced(object: &Object) -> bool {
    PROCESS.patched_files.lock().get(&key_of(object)).is_some_and(Option::is_some)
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
