//! Makes the compilers that a program runs keep the PTX in their cubins, which they do if asked for
//! line information.
//!
//! Such a cubin has the same machine code, so a client's cache of them also serves a GPU.

mod inline_asm;
mod jit_link;
pub mod libraries;
mod ptxas;

use std::ffi::{CStr, c_char};

const LINE_INFO: &CStr = c"-lineinfo";

/// The options, any of which makes a compiler keep the PTX.
const KEEPS_PTX: [&CStr; 6] =
    [LINE_INFO, c"--generate-line-info", c"-generate-line-info", c"-g", c"-G", c"--device-debug"];

fn keeps_ptx(options: &[&CStr]) -> bool {
    options.iter().any(|option| KEEPS_PTX.contains(option))
}

/// Reads a list of C strings. Returns `None` if one is null, which is for the compiler to refuse.
///
/// # Safety
///
/// `list` must be null, or have this many pointers, each null or a C string.
unsafe fn strings<'a>(list: *const *const c_char, count: usize) -> Option<Vec<&'a CStr>> {
    // SAFETY: the caller's promise.
    (0..count)
        .map(|index| unsafe {
            Some(CStr::from_ptr(list.as_ref().map(|_| *list.add(index))?.as_ref()?))
        })
        .collect()
}
