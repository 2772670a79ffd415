//! What happens as the process ends.

use std::time::Duration;

use crate::calls::export::contain;
use crate::state::PROCESS;
use crate::state::devices::{device, has_started};
use crate::state::errors::report;

/// How long kernels that nobody waited for may delay the end of the process.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// Runs after the program's own destructors, which may still call CUDA.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    let _already_reported = contain(&mut || {
        if !has_started() {
            return Ok(());
        }
        let synchronized = device()?.synchronize_family(Some(EXIT_GRACE));
        device()?.finish_tool();
        if let Some(Err(error)) = PROCESS.compiler_trace.get().map(|trace| trace.finish()) {
            report(&error.to_string());
            // SAFETY: flushing all of C's streams and ending the process need nothing of the
            // caller.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(2);
            }
        }
        Ok(synchronized?)
    });
}
