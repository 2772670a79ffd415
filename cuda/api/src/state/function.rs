//! Finds the kernel behind any kind of handle, and keeps the names of kernels.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::Kernel;

use super::{library, module};
use crate::types::Handle;
use crate::types::status::{Result, Status};

/// Either API takes the other's handles.
pub fn kernel(function: Handle) -> Result<Arc<Kernel>> {
    module::kernel(function).or_else(|_| library::kernel(function))
}

/// A name is kept for good, once for all the kernels that have it.
pub fn lasting(name: &str) -> Result<*const c_char> {
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let name = CString::new(name).map_err(|_| Status::INVALID_VALUE)?;
    let mut names = NAMES.lock();
    names.insert(name.clone());
    names.get(&name).map(|kept| kept.as_ptr()).ok_or(Status::UNKNOWN)
}
