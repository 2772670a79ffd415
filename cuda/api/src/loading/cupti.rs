//! Makes NVIDIA's profiling library, CUPTI, answer that it is not supported.
//!
//! It works through the driver's private tables, and overflows the stack when it finds none. Even
//! the call that gives its version asks for them, so none of its code may run.

use std::ffi::{c_char, c_int};

use super::rebind::rebind;
use crate::calls::export::contain;
use crate::state::errors;
use crate::state::loader::Object;

const SUCCESS: c_int = 0;
const INVALID_PARAMETER: c_int = 1;
const NOT_SUPPORTED: c_int = 27;

/// Replaces the functions of an object, if it is CUPTI. The object must be relocated, and its
/// constructors must not have run.
pub fn disable_if_cupti(object: &Object) {
    let path = object.path();
    if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcupti.so")) {
        return;
    }
    let _already_reported = contain(&mut || {
        let outcome = rebind(object, "", |name, _| Ok(substitute(name) as usize));
        if let Err(cause) = outcome.and_then(|()| Ok(object.skip_constructors()?)) {
            errors::report_once(format!("cannot disable {}: {cause}", path.display()));
        }
        Ok(())
    });
}

fn substitute(name: &str) -> *const () {
    match name {
        "cuptiGetResultString" | "cuptiGetErrorMessage" => describe as _,
        _ if name.starts_with("cupti") => refuse as _,
        _ => decline as _,
    }
}

extern "C" fn describe(result: c_int, text: Option<&mut *const c_char>) -> c_int {
    let Some(text) = text else { return INVALID_PARAMETER };
    let (name, status) = match result {
        SUCCESS => (c"CUPTI_SUCCESS", SUCCESS),
        INVALID_PARAMETER => (c"CUPTI_ERROR_INVALID_PARAMETER", SUCCESS),
        NOT_SUPPORTED => (c"CUPTI_ERROR_NOT_SUPPORTED", SUCCESS),
        _ => (c"<unknown>", INVALID_PARAMETER),
    };
    *text = name.as_ptr();
    status
}

extern "C" fn refuse() -> c_int {
    errors::report_once(
        "CUPTI is not implemented, so this profiler sees no work of the device. \
         To profile kernels, use `ptxrun profile`"
            .into(),
    );
    NOT_SUPPORTED
}

/// Stands for the functions by which NVTX attaches a tool. With this answer, NVTX does without.
extern "C" fn decline() -> c_int {
    0
}
