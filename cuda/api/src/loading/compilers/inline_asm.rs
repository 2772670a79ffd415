//! Gives all of an `asm` statement the source line at which it stands.
//!
//! LLVM counts a line on for each line of such a statement. Triton writes each load as one, so a
//! load would be reported below its place. The comments that show this do not reach the cubin.

use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd};

use memchr::memmem;

const BEGIN: &[u8] = b"// begin inline asm";
const END: &[u8] = b"// end inline asm";
const LOCATION: &[u8] = b"\n\t.loc\t";

/// Returns the path of a mended copy, if this argument of `ptxas` is a file that needs one.
pub fn mended(argument: &OsStr) -> Option<String> {
    // To read a pipe would take its text from `ptxas`.
    std::fs::metadata(argument).ok().filter(|status| status.is_file())?;
    let mut text = std::fs::read(argument).ok()?;
    let surplus: Vec<_> = memmem::find_iter(&text, BEGIN)
        .flat_map(|start| {
            let length = memmem::find(&text[start..], END).unwrap_or(0);
            memmem::find_iter(&text[start..][..length], LOCATION).skip(1).map(move |at| start + at)
        })
        .collect();
    surplus.first()?;
    surplus.into_iter().for_each(|at| text[at + 1..][..2].copy_from_slice(b"//"));
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let mut copy = unsafe {
        let descriptor = libc::memfd_create(c"ptx".as_ptr(), 0);
        (descriptor >= 0).then(|| std::fs::File::from_raw_fd(descriptor))?
    };
    copy.write_all(&text).ok()?;
    Some(format!("/proc/self/fd/{}", copy.into_raw_fd()))
}
