//! Holds what kernels print until the host next waits for the device, as a GPU does.

use std::io::Write;

use parking_lot::Mutex;
use ptxrun_machine::console::{Channel, Console};

/// More text than this is shown early, where a GPU would drop it.
const MAX_HELD_BYTES: usize = 1 << 20;

pub(crate) type Show = Box<dyn Fn(Channel, &[u8]) + Send + Sync>;

pub(crate) struct Output {
    /// The text that is yet to be shown, for each channel.
    held: Mutex<[Vec<u8>; 2]>,
    show: Show,
}

impl Output {
    pub fn new(show: Show) -> Self {
        Self { held: Mutex::default(), show }
    }

    pub fn flush(&self) {
        for (channel, text) in
            [Channel::Output, Channel::Error].into_iter().zip(self.held.lock().iter_mut())
        {
            if !text.is_empty() {
                (self.show)(channel, text);
                text.clear();
            }
        }
    }
}

impl Console for Output {
    fn write(&self, channel: Channel, text: &[u8]) {
        let held = &mut self.held.lock()[channel as usize];
        held.extend_from_slice(text);
        if held.len() > MAX_HELD_BYTES {
            (self.show)(channel, held);
            held.clear();
        }
    }
}

/// Shows kernels' text on Rust's standard output and standard error.
pub fn show_on_standard_streams(channel: Channel, text: &[u8]) {
    let _a_kernel_cannot_be_told = match channel {
        Channel::Output => {
            std::io::stdout().write_all(text).and_then(|()| std::io::stdout().flush())
        }
        Channel::Error => std::io::stderr().write_all(text),
    };
}
