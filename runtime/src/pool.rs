//! Stream-ordered allocation. An allocation is made at once; a free takes effect when its stream
//! reaches it, and until then only that stream can have the memory again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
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

/// How much memory a pool holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUsage {
    /// The bytes of the live allocations.
    pub used: Gauge,
    /// The bytes of the blocks that are in use, or wait to be freed.
    pub reserved: Gauge,
}

#[derive(Default)]
struct Blocks {
    usage: PoolUsage,
    /// The live allocations by their start, each with the size of its block.
    live: BTreeMap<u64, (Allocation, u64)>,
    /// The allocations whose free is queued, each with its stream. A key is the size of the block
    /// and the allocation's id.
    pending_frees: BTreeMap<(u64, u64), (Allocation, Stream)>,
}

impl Blocks {
    /// Completes a queued free. It does nothing if the block has been handed out again.
    fn release(&mut self, memory: &Memory, key: (u64, u64)) {
        if let Some((block, _)) = self.pending_frees.remove(&key) {
            self.usage.reserved.current -= key.0;
            memory.free_if_present(block);
        }
    }
}

/// A memory pool, as `cudaMallocAsync` allocates from.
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
        let dropped = blocks
            .pending_frees
            .iter()
            .filter(|(_, (_, stream))| stream.device() == device.ordinal());
        for key in Vec::from_iter(dropped.map(|(&key, _)| key)) {
            blocks.release(device.memory(), key);
        }
    }

    /// Allocates for use in a stream. `device` is the one whose memory the pool holds.
    pub fn allocate(&self, device: &Device, stream: Stream, bytes: u64) -> Result<u64> {
        self.try_allocate(device, stream, bytes).or_else(|error| {
            // Frees that are queued may make room.
            let streams: Vec<Stream> =
                self.blocks.lock().pending_frees.values().map(|&(_, stream)| stream).collect();
            if streams.is_empty() {
                return Err(error);
            }
            streams.into_iter().try_for_each(|stream| device.synchronize_stream(stream))?;
            self.try_allocate(device, stream, bytes)
        })
    }

    fn try_allocate(&self, device: &Device, stream: Stream, bytes: u64) -> Result<u64> {
        let blocks = &mut *self.blocks.lock();
        let memory = device.memory();
        let queued_in_stream = |sizes: RangeInclusive<u64>| {
            let mut candidates =
                blocks.pending_frees.range((*sizes.start(), 0)..=(*sizes.end(), u64::MAX));
            candidates
                .find(|(_, (_, freed_in))| *freed_in == stream)
                .map(|(&key, &(block, _))| (key, block))
        };
        let (block, size) = if let Some((key, block)) =
            queued_in_stream(memory.reusable_sizes(bytes))
        {
            blocks.pending_frees.remove(&key);
            (memory.add_allocation(block.start, bytes, self.kind), key.0)
        } else {
            let left = self.limit.saturating_sub(blocks.usage.reserved.current);
            if bytes > left {
                return Err(Error::OutOfMemory(bytes));
            }
            let is_growing =
                self.limit == u64::MAX && queued_in_stream(bytes / 2..=bytes).is_some();
            let size = if is_growing { memory.size_for_growth(bytes) } else { bytes };
            let block = memory.allocate_with_room(bytes, size, self.kind)?;
            if self.is_shareable && self.kind.is_visible_to_host() {
                let whole = Allocation { bytes: size, ..block };
                memory.prepare_for_export(whole).inspect_err(|_| memory.free_if_present(block))?;
            }
            blocks.usage.reserved.add(size);
            (block, size)
        };
        blocks.usage.used.add(bytes);
        blocks.live.insert(block.start, (block, size));
        Ok(block.start)
    }

    /// Maps an allocation of another process's pool, which this one stands for. It is freed like
    /// any other.
    pub fn import(&self, device: &Device, origin: PoolIdentity, token: Token) -> Result<u64> {
        let block = device.memory().import(token, Some(origin), self.kind)?;
        let blocks = &mut *self.blocks.lock();
        blocks.usage.reserved.add(block.bytes);
        blocks.usage.used.add(block.bytes);
        blocks.live.insert(block.start, (block, block.bytes));
        Ok(block.start)
    }

    /// Frees an allocation when the stream reaches this point.
    pub fn free(self: &Arc<Self>, device: &Device, stream: Stream, start: u64) -> Result<()> {
        let mut blocks = self.blocks.lock();
        let unknown =
            || Error::InvalidValue(format!("{start:#x} is not an allocation of the pool"));
        let (block, size) = blocks.live.remove(&start).ok_or_else(unknown)?;
        blocks.usage.used.current -= block.bytes;
        let key = (size, block.id);
        blocks.pending_frees.insert(key, (block, stream));
        drop(blocks);
        let pool = Arc::clone(self);
        let memory = Arc::clone(&device.memory);
        let release = Operation::task(move || {
            pool.blocks.lock().release(&memory, key);
            Ok(())
        });
        device.enqueue(stream, release)
    }
}
