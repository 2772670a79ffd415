//! Leads the calls of a library of NVIDIA's that we replace, such as cuBLAS, to ours.
//!
//! `LD_LIBRARY_PATH` mostly makes the loader take ours in the first place. But a `DT_RPATH` beats
//! it, and Python packages open their libraries by path. Preloading ours would win over both, and
//! cost every process their loading. So NVIDIA's file is let in, and turned into a list of our
//! functions before any of its code has run.

use std::error::Error;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ptxrun_bridge::REFUSE;
use ptxrun_bridge::libraries::replacement_for;

use super::rebind::{Register, rebind, stub};
use crate::calls::export::contain;
use crate::state::errors;
use crate::state::loader::{Object, owner_of};

/// Replaces an object, if we have a library for it. The object must be relocated, and its
/// constructors must not have run.
pub fn replace_if_known(object: &Object) {
    let is_ours = || memchr::memmem::find(object.names(), REFUSE.to_bytes()).is_some();
    let path = object.path().to_string_lossy();
    let Some(link) = replacement_for(&path).filter(|_| !is_ours()) else { return };
    let _already_reported = contain(&mut || {
        if let Err(cause) = replace(object, link) {
            errors::report_once(format!("cannot replace {path}: {cause}"));
        }
        Ok(())
    });
}

fn replace(theirs: &Object, link: &str) -> Result<(), Box<dyn Error>> {
    let path = Path::new(&owner_of(replace as *const () as usize)).with_file_name(link);
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and so is the loader's message for a failure.
    let ours = unsafe {
        match libc::dlopen(path.as_ptr(), libc::RTLD_NOW) {
            handle if handle.is_null() => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy())?,
            handle => handle,
        }
    };
    // SAFETY: the handle is never closed, and the name is a C string.
    let find = |name: &CStr| unsafe { libc::dlsym(ours, name.as_ptr()) } as usize;
    // Each name of these libraries starts like the file's, as `cublasSgemm` and `nvmlInit` do.
    let common = if link.starts_with("libcu") { "cu" } else { "nvml" };
    rebind(theirs, common, |name, _| {
        let name = CString::new(name)?;
        match find(&name) {
            // A release that is newer than ours has further functions.
            0 => stub(Register::First, name.into_raw() as usize, find(REFUSE)),
            function => Ok(function),
        }
    })?;
    // Nothing of the library will run, and its constructors would register its kernels.
    Ok(theirs.skip_constructors()?)
}
