//! The process's devices, what they say to the user, and what happens at load, fork and exit.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use ptxrun_runtime::{
    COMPILER_PASSES, Channel, Device, Error, Forking, Options, Trace, TraceOptions,
};

use crate::call::contain;
use crate::context::Context;
use crate::status::{Result, Status};
use crate::visible;

/// How long kernels that nobody waited for may delay the end of the process.
const EXIT_GRACE: Duration = Duration::from_millis(500);

struct Machine {
    devices: Vec<Device>,
    /// For each device, its number among those that are hidden too.
    units: Vec<usize>,
    launches_block: bool,
}

static MACHINE: OnceLock<Result<Machine>> = OnceLock::new();
static TRACE: OnceLock<Arc<Trace>> = OnceLock::new();
/// A child of `fork` has the device's memory but not its threads.
static FORKED: AtomicBool = AtomicBool::new(false);
/// The code of the fault that the program has been told of, or 0.
static STICKY: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Starts the devices on first use.
fn machine() -> Result<&'static Machine> {
    if FORKED.load(Relaxed) {
        return Err(Status::NOT_INITIALIZED);
    }
    MACHINE.get_or_init(start).as_ref().map_err(|&status| status)
}

pub fn devices() -> Result<&'static [Device]> {
    Ok(&machine()?.devices)
}

/// The calling thread's current device.
pub fn device() -> Result<&'static Device> {
    Ok(&devices()?[Context::implied().ordinal])
}

pub fn unit_of(device: &Device) -> usize {
    machine().map_or(0, |machine| machine.units[device.ordinal()])
}

pub fn launches_block() -> bool {
    machine().is_ok_and(|machine| machine.launches_block)
}

pub fn has_started() -> bool {
    MACHINE.get().is_some()
}

fn start() -> Result<Machine> {
    thread_local!(static FORKING: Cell<Option<Forking<'static>>> = const { Cell::new(None) });
    extern "C" fn before_fork() {
        let first = MACHINE.get().and_then(|machine| machine.as_ref().ok()?.devices.first());
        let _an_ending_thread_forks_without =
            FORKING.try_with(|it| it.set(first.map(|device| device.memory().prepare_fork())));
    }
    extern "C" fn in_parent() {
        let _nothing_was_held = FORKING.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
        if let Ok(Some(forking)) = FORKING.try_with(Cell::take) {
            forking.finish_in_child();
        }
    }
    // SAFETY: the child's handler takes no lock and allocates nothing, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    let refuse = |error: Error| {
        report_once(error.to_string());
        if matches!(error, Error::Exhausted(_)) {
            Status::OUT_OF_MEMORY
        } else {
            Status::NOT_INITIALIZED
        }
    };
    let first = start_first_device().map_err(refuse)?;
    let units = visible::units(first.options().devices.map_or(1, usize::from))?;
    let mut devices: Vec<Device> =
        (1..units.len()).map(|ordinal| first.sibling(ordinal as u8)).collect();
    devices.insert(0, first);
    let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
    Ok(Machine { devices, units, launches_block })
}

fn start_first_device() -> ptxrun_runtime::Result<Device> {
    let device = Device::with_tool(
        Options::from_environment()?,
        show,
        ptxrun_tools::from_environment()?,
        None,
    )?;
    let trace = TraceOptions::from_environment()?.start(COMPILER_PASSES, &mut device.hooks())?;
    TRACE.get_or_init(|| trace);
    Ok(device)
}

pub fn sticky_error() -> Result {
    match Status(STICKY.load(Relaxed)) {
        Status::SUCCESS => Ok(()),
        status => Err(status),
    }
}

pub fn clear_sticky_error() {
    STICKY.store(0, Relaxed);
}

pub fn report_fault(status: Status, fault: &Error) {
    if STICKY.swap(status.0, Relaxed) == 0 {
        if let Ok(device) = device() {
            device.flush_output();
        }
        report(&fault.to_string());
    }
}

/// A program that ignores an error may meet it again on every call.
pub fn report_once(message: String) {
    static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if REPORTED.lock().insert(message.clone()) {
        report(&message);
    }
}

fn report(message: &str) {
    write_error(format!("ptxrun: {message}\n").as_bytes());
}

fn write_error(text: &[u8]) {
    let _nowhere_to_complain = std::io::stderr().write_all(text);
}

/// Kernels print through C's `stdout`, which keeps their text in order with the program's.
fn show(channel: Channel, text: &[u8]) {
    match channel {
        // SAFETY: the slice is valid, and `stdout` is C's own stream.
        Channel::Output => unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
            libc::fflush(stdout);
        },
        Channel::Error => write_error(text),
    }
}

/// Runs after the program's own destructors, which may still call CUDA.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    let _already_reported = contain(|| {
        if !has_started() {
            return Ok(());
        }
        let synchronized = device()?.synchronize_family(Some(EXIT_GRACE));
        device()?.finish_tool();
        if let Some(Err(error)) = TRACE.get().map(|trace| trace.finish()) {
            report(&error.to_string());
            // SAFETY: flushing all of C's streams and ending the process need nothing of the caller.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(2);
            }
        }
        Ok(synchronized?)
    });
}
