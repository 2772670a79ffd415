//! Adds the option to `ptxas`, which inherits this library when a program runs it, directly or
//! through nvcc.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{LINE_INFO, inline_asm, keeps_ptx, strings};
use crate::state::errors;

/// The option that drops the PTX again. Triton gives it if `TRITON_DISABLE_LINE_INFO` is set, as
/// `torch.compile` does by itself.
const DROPS_PTX: [&CStr; 2] = [c"-suppress-debug-info", c"--suppress-debug-info"];

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, *const *const c_char) = at_load;

/// Starts `ptxas` again if its arguments must change. glibc gives a constructor those of `main`.
unsafe extern "C" fn at_load(count: c_int, arguments: *const *const c_char) {
    // SAFETY: these are the process's arguments.
    let all = unsafe {
        (count > 0 && is_ptxas(CStr::from_ptr(*arguments)))
            .then(|| strings(arguments, count as usize))
    };
    let Some([program, given @ ..]) = all.as_ref().and_then(Option::as_deref) else { return };
    let mut wanted = given.to_vec();
    wanted.retain(|option| !DROPS_PTX.contains(option));
    if !keeps_ptx(&wanted) {
        wanted.insert(0, LINE_INFO);
    }
    let mend =
        |option| inline_asm::mended(word(option)).map_or(word(option).into(), OsString::from);
    let wanted: Vec<_> = wanted.into_iter().map(mend).collect();
    if !wanted.iter().eq(given.iter().map(|option| word(option))) {
        let cause = Command::new("/proc/self/exe").arg0(word(program)).args(wanted).exec();
        errors::report_once(format!("cannot make ptxas keep the PTX in its cubin: {cause}"));
    }
}

/// Whether a program is `ptxas`, or a variant such as Triton's `ptxas-blackwell`.
fn is_ptxas(program: &CStr) -> bool {
    let name = program.to_bytes().rsplit(|&byte| byte == b'/').next();
    name.is_some_and(|name| name == b"ptxas" || name.starts_with(b"ptxas-"))
}

fn word(text: &CStr) -> &OsStr {
    OsStr::from_bytes(text.to_bytes())
}
