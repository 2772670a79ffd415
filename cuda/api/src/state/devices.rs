//! The process's devices: how they start on first use, and what a `fork` does to them.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::{COMPILER_PASSES, Channel, Device, Error, Forking, Options, TraceOptions};

use super::context::Context;
use super::errors::{report_once, write_error};
use super::{PROCESS, visible};
use crate::types::status::{Failure, Result, Status};

/// The devices that the program sees.
pub struct Machine {
    devices: Vec<Device>,
    /// For each device, its number among those that are hidden too.
    units: Vec<usize>,
    launches_block: bool,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Starts the devices on first use.
fn machine() -> Result<&'static Machine> {
    if PROCESS.flags.is_forked.load(Relaxed) {
        return Err(Failure::NOT_INITIALIZED);
    }
    PROCESS.machine.get_or_init(start).as_ref().map_err(|&status| Failure::Code(status))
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
    PROCESS.machine.get().is_some()
}

fn start() -> Result<Machine, Status> {
    thread_local!(static FORKING: Cell<Option<Forking<'static>>> = const { Cell::new(None) });
    extern "C" fn before_fork() {
        let first =
            PROCESS.machine.get().and_then(|machine| machine.as_ref().ok()?.devices.first());
        let _an_ending_thread_forks_without =
            FORKING.try_with(|it| it.set(first.map(|device| device.memory().prepare_fork())));
    }
    extern "C" fn in_parent() {
        let _nothing_was_held = FORKING.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        PROCESS.flags.is_forked.store(true, Relaxed);
        if let Ok(Some(forking)) = FORKING.try_with(Cell::take) {
            forking.finish_in_child();
        }
    }
    // SAFETY: the child's handler takes no lock and allocates nothing, and the library is never
    // unloaded.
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
    PROCESS.compiler_trace.get_or_init(|| trace);
    Ok(device)
}

/// Prints a kernel's text. It goes through C's `stdout`, which keeps it in order with the
/// program's.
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

/// Tells a user whose program has chosen a second device, as the second rank of a job does, that
/// there can be more than one.
pub fn offer_more(ordinal: i32) {
    if ordinal == 1 && device().is_ok_and(|device| device.options().devices.is_none()) {
        report_once(
            "the program has chosen device 1, and there is only device 0. \
             To have a device for each of N ranks, run with `--devices N`, or set PTXRUN_DEVICES=N"
                .into(),
        );
    }
}

pub fn select(ordinal: i32) -> Result<&'static Device> {
    let devices = devices()?;
    usize::try_from(ordinal)
        .ok()
        .and_then(|ordinal| devices.get(ordinal))
        .ok_or(Failure::INVALID_DEVICE)
}
