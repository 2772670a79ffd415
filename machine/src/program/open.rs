//! Open programs, which get a function only when a thread first calls it through a pointer.
//!
//! A library such as NCCL has one table of all its functions, which are too many to decode. An
//! engine that meets an unknown pointer asks for a larger program, and goes on in that. The
//! functions that it had keep their numbers and their instructions.

use std::sync::{Arc, OnceLock};

use super::{Callee, FunctionId, Program};
use crate::fault::FaultKind;

/// Makes a program that has the function at an address too.
#[derive(Clone)]
pub struct Loader(pub Arc<dyn Fn(u64) -> Result<Program, FaultKind> + Send + Sync>);

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Loader")
    }
}

impl Program {
    pub fn is_open(&self) -> bool {
        self.loader.is_some()
    }

    /// Whether a call may lead to a function that the program does not have yet.
    pub fn may_load(&self, callee: &Callee) -> bool {
        self.is_open()
            && matches!(callee, Callee::Indirect { candidates, .. } if candidates.is_empty())
    }

    /// Returns the function at an address, if it takes and returns these numbers of words. Returns
    /// `None` if the program does not have it yet.
    pub fn pointed_to(
        &self,
        address: u64,
        words: [usize; 2],
    ) -> Result<Option<FunctionId>, FaultKind> {
        let mut functions = (0..).map(FunctionId).zip(&self.functions);
        match functions.find(|(_, function)| function.address == Some(address)) {
            Some((_, it)) if [it.parameters.len(), it.results.len()] != words => {
                Err(FaultKind::BadCallTarget(address))
            }
            found => Ok(found.map(|(id, _)| id)),
        }
    }

    /// Returns what an engine has made of the next larger program. If `next` is empty, `prepare`
    /// makes that from one with the function at `address`. Otherwise it may still lack the function.
    pub fn successor<'a, T>(
        &self,
        address: u64,
        next: &'a OnceLock<Box<T>>,
        prepare: impl FnOnce(Arc<Program>) -> Result<T, FaultKind>,
    ) -> Result<&'a T, FaultKind> {
        if let Some(next) = next.get() {
            return Ok(next);
        }
        let Loader(load) = self.loader.as_ref().ok_or(FaultKind::BadCallTarget(address))?;
        let prepared = prepare(Arc::new(load(address)?))?;
        Ok(next.get_or_init(|| Box::new(prepared)))
    }
}
