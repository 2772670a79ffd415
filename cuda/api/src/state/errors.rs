//! Tells the user of errors, and keeps the sticky error.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::Error;

use super::{PROCESS, devices, log};
use crate::types::status::{Failure, Status};

/// Prints what the code alone cannot say, and makes a kernel's fault the sticky error. A failure
/// has no effect until it is passed here, which the boundary of each call does.
#[cold]
pub fn raise(failure: Failure) -> Status {
    let status = failure.status();
    let Failure::Runtime(error) = failure else { return status };
    log::add(&error.to_string());
    match *error {
        Error::Fault { .. } => raise_fault(status, &error),
        Error::InvalidPtx(_)
        | Error::InvalidTensorMap(_)
        | Error::UnsupportedPtxVersion(_)
        | Error::InvalidFatbin(_)
        | Error::NoPtx
        | Error::NoImageForDevice(_)
        | Error::NotImplemented(_)
        | Error::Exhausted(_)
        | Error::InvalidHandle(_)
        | Error::Abandoned
        | Error::Internal(_) => report_once(error.to_string()),
        _ => {}
    }
    status
}

fn raise_fault(status: Status, fault: &Error) {
    if PROCESS.flags.sticky_error.swap(status.0, Relaxed) == 0 {
        // What the kernel printed before it failed comes ahead of the report.
        if let Ok(device) = devices::device() {
            device.flush_output();
        }
        report(&fault.to_string());
    }
}

/// Returns the code of the fault that the program has been told of, if there is one.
pub fn sticky_error() -> Option<Status> {
    Some(Status(PROCESS.flags.sticky_error.load(Relaxed))).filter(|&it| it != Status::SUCCESS)
}

pub fn clear_sticky_error() {
    PROCESS.flags.sticky_error.store(0, Relaxed);
}

/// Prints a message unless it has been printed before, since a program that ignores an error may
/// meet it again on every call.
pub fn report_once(message: String) {
    if PROCESS.reported.lock().insert(message.clone()) {
        report(&message);
    }
}

/// Prints a line on standard error, under ptxrun's name.
pub fn report(message: &str) {
    write_error(format!("ptxrun: {message}\n").as_bytes());
}

pub fn write_error(text: &[u8]) {
    let _nowhere_to_complain = std::io::stderr().write_all(text);
}
