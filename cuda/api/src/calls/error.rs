//! The calls that give the last error, and the names and descriptions of status codes.

use std::ffi::{CStr, c_char};

use crate::state::errors;
use crate::state::last_error::Instance;
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, Status};
use crate::types::status_names;

const UNRECOGNIZED: &CStr = c"unrecognized error code";

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(status: Status) -> *const c_char {
    status.name(status_names::RUNTIME).unwrap_or(UNRECOGNIZED).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> *const c_char {
    status.text(status_names::RUNTIME).unwrap_or(UNRECOGNIZED).as_ptr()
}

export! {
    fn cuGetErrorName(_, status: Status, name: Out<*const c_char>) {
        give(status.name(status_names::DRIVER), name)
    }

    fn cuGetErrorString(_, status: Status, text: Out<*const c_char>) {
        give(status.text(status_names::DRIVER), text)
    }
}

fn give(text: Option<&'static CStr>, out: Out<*const c_char>) -> Result {
    out.set(text.map_or(std::ptr::null(), CStr::as_ptr))?;
    text.map(drop).ok_or(Failure::INVALID_VALUE)
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    let own = Instance::of_this_call().error();
    errors::sticky_error().unwrap_or(own)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    let own = Instance::of_this_call().take_error();
    errors::sticky_error().unwrap_or(own)
}
