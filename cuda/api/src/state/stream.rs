//! The streams behind handles, and their attributes.

use std::cell::Cell;

use ptxrun_runtime::{Device, MAX_DEVICES, Stream};

use super::context::Context;
use super::graph::capture;
use super::{PROCESS, owned};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::launch::Hints;
use crate::types::status::{Failure, Result};
use crate::types::stream::{INHERITED, LEGACY, PER_THREAD, PRIORITY, attribute_bytes};

/// A stream that the program has created. Work that is in it when it is dropped still runs.
pub struct OwnedStream(pub Stream);

impl Drop for OwnedStream {
    fn drop(&mut self) {
        capture::abandon(|origin| origin == self.0);
        PROCESS.stream_hints.lock().retain(|&(stream, _), _| stream != self.0.number());
    }
}

/// What a stream's handle stands for.
#[derive(Clone, Copy)]
pub struct StreamInfo {
    pub stream: Stream,
    pub owner: Context,
}

thread_local! {
    static OWN_STREAMS: [Cell<Option<Stream>>; MAX_DEVICES]
        = const { [const { Cell::new(None) }; MAX_DEVICES] };
}

impl Call {
    /// Resolves a stream for a call that puts no work in it and does not wait for it.
    pub fn stream_info(self, handle: Handle) -> Result<StreamInfo> {
        if handle > PER_THREAD {
            self.ready()?;
            return owned::read(handle, |&OwnedStream(stream), owner| StreamInfo { stream, owner });
        }
        let device = self.device()?;
        let stream = match (handle, self.per_thread) {
            (LEGACY, _) | (0, false) => device.legacy_stream(),
            _ => OWN_STREAMS.with(|all| {
                let own = all[device.ordinal()].get().unwrap_or_else(|| device.create_stream(true));
                all[device.ordinal()].set(Some(own));
                own
            }),
        };
        Ok(StreamInfo { stream, owner: Context::implied() })
    }

    /// Resolves a stream for a call that cannot be captured.
    pub fn stream(self, handle: Handle) -> Result<Stream> {
        let stream = self.stream_info(handle)?.stream;
        capture::refuse(stream).map(|()| stream)
    }

    pub fn is_capturing(self, handle: Handle) -> Result<bool> {
        capture::is_capturing(self.stream_info(handle)?.stream)
    }

    /// The answer to a query about work that may still be running.
    pub fn poll(self, is_done: impl FnOnce(&Device) -> bool) -> Result {
        let device = self.ready()?;
        let is_done = is_done(device);
        device.status()?;
        if is_done {
            device.flush_output();
            return Ok(());
        }
        // The caller is probably spinning, on a core that a worker needs.
        std::thread::yield_now();
        Err(Failure::NOT_READY)
    }
}

pub fn get_attribute(stream: Stream, attribute: u32) -> Result<Vec<u8>> {
    let bytes = attribute_bytes(attribute)?;
    let unset = || match attribute {
        3 => 1_u32.to_le_bytes().to_vec(), // cudaLaunchAttributeSynchronizationPolicy
        PRIORITY => stream.priority().to_le_bytes().to_vec(),
        _ => vec![0; bytes],
    };
    Ok(PROCESS
        .stream_hints
        .lock()
        .get(&(stream.number(), attribute))
        .cloned()
        .unwrap_or_else(unset))
}

/// Gives a launch that is captured the stream's attributes, where it has none of its own.
pub fn pass_on_attributes(stream: Stream, hints: &mut Hints) -> Result {
    for attribute in INHERITED {
        let mut bytes = get_attribute(stream, attribute)?;
        bytes.resize(size_of::<[u32; 16]>(), 0);
        let words = bytes.as_chunks().0;
        hints
            .entry(attribute)
            .or_insert(std::array::from_fn(|index| u32::from_le_bytes(words[index])));
    }
    Ok(())
}

pub fn set_attribute(call: Call, handle: Handle, attribute: u32, value: Vec<u8>) -> Result {
    let stream = call.stream_info(handle)?.stream;
    match (attribute, value.first_chunk()) {
        (PRIORITY, Some(&priority)) if handle > PER_THREAD => {
            return owned::update(handle, |owned: &mut OwnedStream| {
                owned.0 = stream.with_priority(i32::from_le_bytes(priority))
            });
        }
        _ => PROCESS.stream_hints.lock().insert((stream.number(), attribute), value),
    };
    Ok(())
}
