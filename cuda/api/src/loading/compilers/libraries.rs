//! NVRTC and nvJitLink. As one is loaded, a wrapper takes the place of each function that takes
//! options, and of the one that takes nvJitLink's inputs.

use std::ffi::{CStr, c_char, c_void};

use ptxrun_runtime::loading::{Obstacle, keep_original};

use super::{LINE_INFO, keeps_ptx, strings};
use crate::calls::export::contain;
use crate::loading::rebind::{Register, rebind, stub};
use crate::state::errors;
use crate::state::loader::Object;

/// The signature of both `nvrtcCompileProgram` and `nvJitLinkCreate`.
pub type Compile = unsafe extern "C" fn(*mut c_void, i32, *const *const c_char) -> i32;

type AddData = unsafe extern "C" fn(*mut c_void, i32, *const u8, usize, *const c_char) -> i32;

/// A part of each wrapped function's name, its wrapper, and the wrapper's last argument. nvJitLink has
/// a name for each release, such as `__nvJitLinkCreate_13_0`.
const WRAPPERS: [(&str, *const (), Register); 3] = [
    ("nvrtcCompileProgram", compile as _, Register::Fourth),
    ("nvJitLinkCreate", create_link as _, Register::Fourth),
    ("nvJitLinkAddData", add_data as _, Register::Sixth),
];

/// Wraps the functions of an object, if it is a compiler. The object must be relocated, and its
/// constructors must not have run.
pub fn wrap_if_compiler(library: &Object) {
    if !Obstacle::is_compiler(&library.path().to_string_lossy()) {
        return;
    }
    let _already_reported = contain(&mut || {
        // A wrapper gets the real function as its last argument, since a process may have several
        // releases of one library.
        let wrap = |(name, wrapper, last): (_, *const (), _)| {
            rebind(library, name, |_, real| stub(last, real, wrapper as usize))
        };
        if let Err(cause) = WRAPPERS.into_iter().try_for_each(wrap) {
            let path = library.path().display();
            errors::report_once(format!("cannot make {path} keep the PTX in its cubins: {cause}"));
        }
        Ok(())
    });
}

/// NVRTC makes a cubin for a target such as `sm_80`, and only PTX for one such as `compute_80`.
unsafe extern "C" fn compile(
    program: *mut c_void, count: i32, options: *const *const c_char, real: Compile,
) -> i32 {
    let is_real_target = |option: &&CStr| {
        let option = option.to_string_lossy();
        option.rsplit(['=', ' ']).next().is_some_and(|value| value.starts_with("sm_"))
    };
    // SAFETY: the arguments are the caller's.
    unsafe {
        with_line_info(real, program, count, options, |given| given.iter().any(is_real_target))
    }
}

unsafe extern "C" fn create_link(
    handle: *mut c_void, count: i32, options: *const *const c_char, real: Compile,
) -> i32 {
    // SAFETY: the arguments are the caller's.
    unsafe { with_line_info(real, handle, count, options, |given| !given.contains(&c"-ptx")) }
}

unsafe extern "C" fn add_data(
    handle: *mut c_void, kind: i32, data: *const u8, bytes: usize, name: *const c_char,
    real: AddData,
) -> i32 {
    // SAFETY: the arguments are the caller's, and nvJitLink has accepted that many bytes.
    unsafe {
        let status = real(handle, kind, data, bytes, name);
        if status == 0 && !data.is_null() {
            keep_original(std::slice::from_raw_parts(data, bytes));
        }
        status
    }
}

/// # Safety
/// `real` can take these three arguments.
unsafe fn with_line_info(
    real: Compile, handle: *mut c_void, count: i32, options: *const *const c_char,
    makes_cubin: impl Fn(&[&CStr]) -> bool,
) -> i32 {
    // SAFETY: there are this many options, and ours are C strings too.
    unsafe {
        match strings(options, count.max(0) as usize) {
            Some(given) if count > 0 && makes_cubin(&given) && !keeps_ptx(&given) => {
                let all: Vec<_> = given.into_iter().chain([LINE_INFO]).map(CStr::as_ptr).collect();
                real(handle, count + 1, all.as_ptr())
            }
            _ => real(handle, count, options),
        }
    }
}
