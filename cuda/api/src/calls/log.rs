//! The calls that read the error log.

use crate::state::log::Callback;
use crate::state::{PROCESS, handles};
use crate::types::Handle;
use crate::types::pointers::{Out, OutList, Text};
use crate::types::status::{Failure, Result, require};

/// The most bytes that CUDA writes into a buffer.
const MAX_DUMP_BYTES: usize = 25_600;

/// Passes the messages from the iterator on to `write`, and then advances the iterator.
fn dump(iterator: Option<&mut u32>, room: usize, write: impl FnOnce(&str) -> Result) -> Result {
    let log = PROCESS.log.lock();
    let first = iterator.as_deref().copied().unwrap_or(0);
    write(&log.since(first, room).ok_or(Failure::INVALID_VALUE)?)?;
    if let Some(iterator) = iterator {
        *iterator = log.end;
    }
    Ok(())
}

export! {
    fn cuLogsRegisterCallback | cudaLogsRegisterCallback(
        _, callback: Option<Callback>, data: usize, handle: Out<Handle>,
    ) {
        let callback = callback.ok_or(Failure::INVALID_VALUE)?;
        let fresh = handles::fresh();
        PROCESS.log.lock().callbacks.insert(fresh, (callback, data));
        handle.offer(fresh);
        Ok(())
    }

    fn cuLogsUnregisterCallback | cudaLogsUnregisterCallback(_, handle: Handle) {
        require(PROCESS.log.lock().callbacks.remove(&handle).is_some())
    }

    fn cuLogsCurrent | cudaLogsCurrent(_, iterator: Out<u32>, flags: u32) {
        require(flags == 0)?;
        iterator.set(PROCESS.log.lock().end)
    }

    fn cuLogsDumpToFile | cudaLogsDumpToFile(
        _, iterator: Option<&mut u32>, path: Text, flags: u32,
    ) {
        require(flags == 0)?;
        let path = path.get()?;
        dump(iterator, usize::MAX, |text| require(std::fs::write(path, text).is_ok()))
    }

    fn cuLogsDumpToMemory | cudaLogsDumpToMemory(
        _, iterator: Option<&mut u32>, buffer: OutList<u8>, size: Option<&mut usize>, flags: u32,
    ) {
        let size = size.filter(|_| flags == 0).ok_or(Failure::INVALID_VALUE)?;
        let capacity = std::mem::take(size).min(MAX_DUMP_BYTES);
        require(capacity > 0)?;
        dump(iterator, capacity - 1, |text| {
            buffer.write(text.bytes().chain([0]))?;
            *size = text.len();
            Ok(())
        })
    }
}
