//! The variables that a program registers before `main`.

use std::sync::Arc;

use ptxrun_runtime::{Allocation, Error, MemoryKind};

use super::PROCESS;
use super::library::Library;
use super::loader::Object;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::status::{Failure, Result};

pub struct Variable {
    pub library: Arc<Library>,
    pub name: String,
    /// The address of the pointer through which the host reaches a managed variable.
    pub pointer: Option<usize>,
}

/// A managed variable of code that is unregistered. Destructors that run later may still use it
/// through the file's pointer, so it stays in memory for as long as that pointer does.
pub struct Lingering {
    pub _library: Arc<Library>,
    pub pointer: usize,
    pub address: usize,
}

/// The word at this address, if it lies in a file that is loaded.
pub fn word_in_file(address: usize) -> Option<usize> {
    let mut word = None;
    Object::visit_until(&mut |object| {
        word = object.word(address);
        word.is_some()
    });
    word
}

impl Variable {
    pub fn allocation(&self) -> Result<Allocation> {
        self.library.module()?.module.variable(&self.name).map_err(|error| match error {
            Error::NotFound(_) => Failure::INVALID_SYMBOL,
            error => error.into(),
        })
    }
}

pub fn variable(call: Call, stand_in: Handle) -> Result<Allocation> {
    let device = call.device()?;
    match PROCESS.variables.get(stand_in) {
        Ok(variable) => variable.allocation(),
        // The host names a managed variable by its real address.
        Err(_) => (device.memory().find(stand_in as u64))
            .filter(|found| found.start == stand_in as u64)
            .filter(|found| found.kind == MemoryKind::ManagedVariable)
            .ok_or(Failure::INVALID_SYMBOL),
    }
}

/// Returns a library's managed variables, each with the address of its pointer.
pub fn managed_variables(library: Handle) -> impl Iterator<Item = (Arc<Variable>, usize)> {
    let variables = PROCESS
        .variables
        .values()
        .into_iter()
        .filter(move |variable| variable.library.handle == library);
    variables.filter_map(|variable| variable.pointer.map(|pointer| (variable, pointer)))
}
