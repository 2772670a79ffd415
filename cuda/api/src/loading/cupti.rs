//! Leads the calls of NVIDIA's profiling library, CUPTI, to ours.
//!
//! It works through the driver's private tables, and overflows the stack when it finds none. Even
//! the call that gives its version asks for them, so none of its code may run.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;

use super::rebind::{Register, rebind, stub};
use crate::calls::cupti;
use crate::calls::export::contain;
use crate::state::errors;
use crate::state::loader::Object;

/// Replaces the functions of an object, if it is CUPTI. The object must be relocated, and its
/// constructors must not have run.
pub fn replace_if_cupti(object: &Object) {
    let path = object.path();
    if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcupti.so")) {
        return;
    }
    let _already_reported = contain(&mut || {
        let outcome = rebind(object, "", |name, _| substitute(name));
        if let Err(cause) = outcome.and_then(|()| Ok(object.skip_constructors()?)) {
            errors::report_once(format!("cannot replace {}: {cause}", path.display()));
        }
        Ok(())
    });
}

fn substitute(name: &str) -> io::Result<usize> {
    match cupti::implementation(name) {
        Some(function) => Ok(function as usize),
        None if name.starts_with("cupti") => {
            let name = CString::new(name)?.into_raw();
            stub(Register::First, name as usize, refuse as *const () as usize)
        }
        None => Ok(decline as *const () as usize),
    }
}

unsafe extern "C" fn refuse(name: *const c_char) -> c_int {
    // SAFETY: the stub passes a C string that is never freed.
    cupti::refuse(&unsafe { CStr::from_ptr(name) }.to_string_lossy())
}

/// Stands for the other functions by which NVTX attaches a tool. With this answer, it does without.
extern "C" fn decline() -> c_int {
    0
}
