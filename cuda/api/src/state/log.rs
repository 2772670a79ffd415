//! The error log, in which a program can read why its calls have failed.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_char;
use std::fs::OpenOptions;
use std::io::{self, Write};

use super::PROCESS;
use crate::types::Handle;

/// CUDA keeps this many messages.
const MAX_MESSAGES: usize = 100;
const LEVEL_ERROR: u32 = 0;
const LOSS_NOTICE: &str = "[CUDA][W] Earlier messages are left out\n";

pub type Callback = unsafe extern "C" fn(usize, u32, *mut c_char, usize);

pub struct Log {
    /// The latest messages, each with its prefix and its line end.
    messages: VecDeque<String>,
    /// The number that the next message gets.
    pub end: u32,
    /// Each callback with its first argument.
    pub callbacks: BTreeMap<Handle, (Callback, usize)>,
}

impl Log {
    pub const EMPTY: Self = Self { messages: VecDeque::new(), end: 0, callbacks: BTreeMap::new() };

    /// Returns the messages from number `first` on, or the latest of them that fit in `room` bytes.
    /// Returns `None` if there are some, and none fits.
    pub fn since(&self, first: u32, room: usize) -> Option<String> {
        let wanted = self.end.wrapping_sub(first) as usize;
        let latest = |count: usize| {
            let notice = if count < wanted { LOSS_NOTICE } else { "" };
            let messages = self.messages.range(self.messages.len() - count..);
            [notice].into_iter().chain(messages.map(String::as_str)).collect::<String>()
        };
        let counts = wanted.min(1)..=wanted.min(self.messages.len());
        counts.rev().map(latest).find(|text| text.len() <= room)
    }
}

/// Adds a message, and passes it to the callbacks and to the file that `CUDA_LOG_FILE` names.
#[cold]
pub fn add(message: &str) {
    let line = format!("[CUDA][E] {message}\n");
    let _nowhere_to_complain = write_to_named_file(&line);
    let mut log = PROCESS.log.lock();
    if log.messages.len() == MAX_MESSAGES {
        log.messages.pop_front();
    }
    log.messages.push_back(line);
    log.end = log.end.wrapping_add(1);
    // A callback may call the library.
    let callbacks: Vec<_> = log.callbacks.values().copied().collect();
    drop(log);
    for (callback, data) in callbacks {
        let mut text = [message.as_bytes(), &[0]].concat();
        // SAFETY: the program has registered the function for this data, and the text is a C string.
        unsafe { callback(data, LEVEL_ERROR, text.as_mut_ptr().cast(), message.len()) };
    }
}

fn write_to_named_file(line: &str) -> io::Result<()> {
    let Some(name) = std::env::var_os("CUDA_LOG_FILE") else { return Ok(()) };
    let bytes = line.as_bytes();
    match name.to_str() {
        Some("stdout") => io::stdout().write_all(bytes),
        Some("stderr") => io::stderr().write_all(bytes),
        _ => OpenOptions::new().create(true).append(true).open(name)?.write_all(bytes),
    }
}
