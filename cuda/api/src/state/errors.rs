//! Tells the user of errors, and keeps the sticky error.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use parking_lot::Mutex;
use ptxrun_runtime::Error;

use super::devices::device;
use crate::types::status::{Result, Status};

/// The code of the fault that the program has been told of, or 0.
static STICKY: AtomicI32 = AtomicI32::new(0);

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

pub fn report(message: &str) {
    write_error(format!("ptxrun: {message}\n").as_bytes());
}

pub fn write_error(text: &[u8]) {
    let _nowhere_to_complain = std::io::stderr().write_all(text);
}
