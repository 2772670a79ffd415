//! Stream-ordered allocation. An allocation is made at once; a free takes effect when its stream reaches
//! it, and until then only that stream can have the memory again.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::sharing::{PoolIdentity, Token};
use crate::{Allocation, Device, Error, Memory, MemoryKind, Operation, Result, Stream};

/// A number of bytes, and the most that it has been.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    pub current: u64,
    pub high: u64,
}

impl Gauge {
    pub fn add(&mut self, bytes: u64) {
        self.current += bytes;
        self.high = self.high.max(self.current);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUsage {
    pub used: Gauge,
    /// What is used, and what waits to be freed.
    pub reserved: Gauge,
}

#[derive(Default)]
struct Blocks {
    usage: PoolUsage,
    live: BTreeMap<u64, Allocation>,
    /// Whose free is queued: by size and number, with the stream.
    leaving: BTreeMap<(u64, u64), (Allocation, Stream)>,
}

impl Blocks {
    /// Does nothing if the block has been handed out again.
    fn release(&mut self, memory: &Memory, key: (u64, u64)) {
        if let Some((block, _)) = self.leaving.remove(&key) {
            self.usage.reserved.current -= key.0;
            memory.free_if_present(block);
        }
    }
}

pub struct Pool {
    kind: MemoryKind,
    limit: u64,
    is_shareable: bool,
    blocks: Mutex<Blocks>,
}

impl Pool {
    pub fn new(kind: MemoryKind, limit: u64, is_shareable: bool) -> Arc<Self> {
        Arc::new(Self { kind, limit, is_shareable, blocks: Mutex::default() })
    }

    pub fn usage<T>(&self, access: impl FnOnce(&mut PoolUsage) -> T) -> T {
        access(&mut self.blocks.lock().usage)
    }

    /// Completes the frees that a reset of the device has dropped from its streams.
    pub fn after_reset(&self, device: &Device) {
        let blocks = &mut *self.blocks.lock();
        let dropped = blocks.leaving.iter().filter(|(_, (_, stream))| stream.device() == device.ordinal());
        for key in Vec::from_iter(dropped.map(|(&key, _)| key)) {
            blocks.release(device.memory(), key);
        }
    }

    /// `device` is the one whose memory the pool holds.
    pub fn allocate(&self, device: &Device, stream: Stream, bytes: u64) -> Result<u64> {
        self.try_allocate(device, stream, bytes).or_else(|error| {
            // Frees that are queued may make room.
            let streams: Vec<Stream> =
                self.blocks.lock().leaving.values().map(|&(_, stream)| stream).collect();
            if streams.is_empty() {
                return Err(error);
            }
            streams.into_iter().try_for_each(|stream| device.synchronize_stream(stream))?;
            self.try_allocate(device, stream, bytes)
        })
    }

    fn try_allocate(&self, device: &Device, stream: Stream, bytes: u64) -> Result<u64> {
        let (blocks, memory) = (&mut *self.blocks.lock(), device.memory());
        let mut same_size = blocks.leaving.range((bytes, 0)..=(bytes, u64::MAX));
        let reusable = same_size.find(|(_, (_, freed_in))| *freed_in == stream).map(|(&key, _)| key);
        let block = match reusable.and_then(|key| blocks.leaving.remove(&key)) {
            Some((block, _)) => memory.enter(block.start, bytes, self.kind),
            None if blocks.usage.reserved.current.saturating_add(bytes) > self.limit => {
                return Err(Error::OutOfMemory(bytes));
            }
            None => {
                let block = memory.allocate_block(bytes, self.kind)?;
                if self.is_shareable && self.kind.is_visible_to_host() {
                    memory.prepare_for_export(block).inspect_err(|_| memory.free_if_present(block))?;
                }
                blocks.usage.reserved.add(bytes);
                block
            }
        };
        blocks.usage.used.add(bytes);
        blocks.live.insert(block.start, block);
        Ok(block.start)
    }

    /// Maps an allocation of the pool that this one stands for. It is freed like any other.
    pub fn import(&self, device: &Device, origin: PoolIdentity, token: Token) -> Result<u64> {
        let block = device.memory().import(token, Some(origin), self.kind)?;
        let blocks = &mut *self.blocks.lock();
        blocks.usage.reserved.add(block.bytes);
        blocks.usage.used.add(block.bytes);
        blocks.live.insert(block.start, block);
        Ok(block.start)
    }

    pub fn free(self: &Arc<Self>, device: &Device, stream: Stream, start: u64) -> Result<()> {
        let mut blocks = self.blocks.lock();
        let unknown = || Error::InvalidValue(format!("{start:#x} is not an allocation of the pool"));
        let block = blocks.live.remove(&start).ok_or_else(unknown)?;
        blocks.usage.used.current -= block.bytes;
        let key = (block.bytes, block.id);
        blocks.leaving.insert(key, (block, stream));
        drop(blocks);
        let (pool, memory) = (Arc::clone(self), Arc::clone(&device.memory));
        let release = Operation::task(move || {
            pool.blocks.lock().release(&memory, key);
            Ok(())
        });
        device.enqueue(stream, release)
    }
}
