//! The state of the host's process and threads that the device depends on: the size of a stack, the
//! rights on pages, and the floating-point mode.

use std::arch::asm;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::Duration;

use ptxrun_machine::memory::PAGE_BYTES;

/// The frame of a compiled kernel with tens of thousands of registers fits in this.
const KERNEL_STACK_BYTES: usize = 4 << 20;
/// A main thread usually has this much, so a callback is unlikely to go deeper.
pub(crate) const MAIN_STACK_BYTES: usize = 8 << 20;

/// Whether kernels may run on this thread. A program can give its threads any size of stack.
pub(crate) fn has_stack_for_kernels() -> bool {
    thread_local!(static ENOUGH: bool = stack().len() >= KERNEL_STACK_BYTES);
    ENOUGH.with(|enough| *enough)
}

/// Leaves all but the top of this thread's stack out of core dumps. A dump holds each stack whole,
/// used or not, and each worker has a large one.
pub(crate) fn keep_deep_stack_out_of_core_dumps() {
    let stack = stack();
    let bytes =
        stack.len().saturating_sub(MAIN_STACK_BYTES) / PAGE_BYTES as usize * PAGE_BYTES as usize;
    // SAFETY: this changes no byte.
    unsafe { libc::madvise(stack.start as *mut _, bytes, libc::MADV_DONTDUMP) };
}

/// Returns the addresses of this thread's stack, or an empty range if they are unknown.
fn stack() -> Range<usize> {
    let mut attributes = MaybeUninit::uninit();
    let mut bottom = std::ptr::null_mut();
    let mut bytes = 0;
    // SAFETY: the attributes are read and destroyed only after they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    bottom.addr()..bottom.addr() + bytes
}

/// Returns the time that all threads of the process have run for.
pub(crate) fn processor_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Whether the process may read all of the range, and write it if `writes` is set.
pub(crate) fn may_access(range: Range<u64>, writes: bool) -> bool {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let rights = if writes { "rw" } else { "r" };
    let permitted = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, _) = rest.split_once(' ').filter(|(_, rest)| rest.starts_with(rights))?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    let extend = |end, mapping: Range<u64>| if mapping.contains(&end) { mapping.end } else { end };
    String::from_utf8_lossy(&maps).lines().filter_map(permitted).fold(range.start, extend)
        >= range.end
}

/// Sets the floating-point mode that Rust and the engines assume, until it is dropped. A program
/// built with `-ffast-math`, or one that calls `fesetround`, has another, and new threads inherit
/// it.
pub struct DefaultFloatMode {
    previous: u32,
}

/// The value of MXCSR that rounds to nearest, keeps subnormals and masks every exception.
const DEFAULT_MODE: u32 = 0x1f80;
const EXCEPTION_FLAGS: u32 = 0x3f;

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let mut previous = 0_u32;
        // SAFETY: this stores four bytes into `previous`.
        unsafe {
            asm!("stmxcsr [{}]", in(reg) &raw mut previous, options(nostack, preserves_flags))
        };
        if previous & !EXCEPTION_FLAGS != DEFAULT_MODE {
            set_float_mode(DEFAULT_MODE);
        }
        Self { previous }
    }
}

impl Drop for DefaultFloatMode {
    /// Restores the previous mode, and with it takes back any exception flags that kernels raised.
    fn drop(&mut self) {
        set_float_mode(self.previous);
    }
}

fn set_float_mode(mode: u32) {
    // SAFETY: the mode is the default, or the one that the caller had before.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack, readonly)) };
}
