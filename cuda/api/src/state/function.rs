//! Finds the kernel behind any kind of handle, and keeps the names of kernels.

use std::ffi::{CString, c_char};
use std::sync::Arc;

use ptxrun_runtime::Kernel;

use super::{PROCESS, library, module};
use crate::types::Handle;
use crate::types::status::{Failure, Result};

/// Finds the kernel of a handle. Either API takes the other's handles.
pub fn kernel(function: Handle) -> Result<Arc<Kernel>> {
    module::kernel(function).or_else(|_| library::kernel(function))
}

/// Like [`kernel`], for a call that only reads or sets its attributes.
pub fn probed_kernel(function: Handle) -> Result<Arc<Kernel>> {
    module::kernel(function).or_else(|_| library::probed_kernel(function))
}

/// Returns a name as a C string that is never freed. It is kept once for all the kernels that have
/// it.
pub fn lasting(name: &str) -> Result<*const c_char> {
    let name = CString::new(name).map_err(|_| Failure::INVALID_VALUE)?;
    let mut names = PROCESS.kernel_names.lock();
    names.insert(name.clone());
    names.get(&name).map(|kept| kept.as_ptr()).ok_or(Failure::UNKNOWN)
}
