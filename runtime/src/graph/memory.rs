//! The memory that graphs allocate.
//!
//! An allocation has its address from the creation of its node on, since later nodes are given that
//! address. It is *live* from a launch until it is freed. Both are judged in the order of the
//! host's calls, and not as the stream runs. A node that follows a free in its graph may get the
//! same block.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::GraphId;
use crate::{Allocation, Device, Gauge, MAX_DEVICES, MemoryKind, Result};

/// Stands in place of a pool's handle in the label of a graph's memory.
pub const GRAPH_POOL: usize = 1;

/// A use of a graph's memory that CUDA forbids.
#[derive(Debug, thiserror::Error)]
pub enum Misuse {
    #[error("the memory is still allocated from an earlier launch")]
    StillLive,
    #[error("the memory is not allocated")]
    NotLive,
    #[error("another node frees the memory already")]
    FreedTwice,
    #[error("the memory was lost in a reset")]
    Lost,
}

/// A piece of device memory that the allocations of one graph use in turn.
struct Block {
    allocation: Allocation,
    device: &'static Device,
}

impl Block {
    fn has_survived_resets(&self) -> bool {
        let found = self.device.memory().find(self.allocation.start);
        found.is_some_and(|found| found.id == self.allocation.id)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.device.memory().free_if_present(self.allocation);
    }
}

/// The memory of one allocation node.
pub struct GraphMemory {
    block: Arc<Block>,
    pub bytes: u64,
    /// The graph that allocates the memory, and then those that free it.
    graphs: Mutex<Vec<GraphId>>,
}

impl GraphMemory {
    pub fn address(&self) -> u64 {
        self.block.allocation.start
    }

    pub fn allocated_in(&self, graph: GraphId) {
        self.graphs.lock().push(graph);
    }

    pub fn is_owned_by(&self, graph: GraphId) -> bool {
        self.graphs.lock().first() == Some(&graph)
    }

    /// Notes a free node. Either the graph that owns the memory frees it, or other graphs do, each
    /// once.
    pub fn freed_in(&self, graph: GraphId) -> Result<(), Misuse> {
        let mut graphs = self.graphs.lock();
        let (&owner, freers) = graphs.split_first().ok_or(Misuse::NotLive)?;
        if freers.iter().any(|&freer| freer == graph || freer == owner || graph == owner) {
            return Err(Misuse::FreedTwice);
        }
        graphs.push(graph);
        Ok(())
    }
}

/// One allocation or free that a launch makes.
pub(super) struct Change {
    pub memory: Arc<GraphMemory>,
    pub allocates: bool,
}

/// Tracks the memory of all graphs, on all devices.
pub struct Ledger(Mutex<Accounts>);

struct Accounts {
    /// The latest allocation node that was given each address.
    latest: BTreeMap<u64, Weak<GraphMemory>>,
    live: BTreeMap<u64, Arc<GraphMemory>>,
    usage: [Gauge; MAX_DEVICES],
}

impl Accounts {
    fn release(&mut self, address: u64) -> Option<Arc<GraphMemory>> {
        let memory = self.live.remove(&address)?;
        self.usage[memory.block.device.ordinal()].current -= memory.bytes;
        Some(memory)
    }

    fn is_latest(&self, memory: &Arc<GraphMemory>) -> bool {
        self.latest.get(&memory.address()).is_some_and(|it| it.as_ptr() == Arc::as_ptr(memory))
    }
}

impl Ledger {
    #[allow(clippy::new_without_default, reason = "a ledger is a static, so this must be const")]
    pub const fn new() -> Self {
        Self(Mutex::new(Accounts {
            latest: BTreeMap::new(),
            live: BTreeMap::new(),
            usage: [Gauge { current: 0, high: 0 }; MAX_DEVICES],
        }))
    }

    /// Makes the memory of a new allocation node. `freed` is what its graph frees before that
    /// node, the nearest first.
    pub fn allocate(
        &self,
        device: &'static Device,
        kind: MemoryKind,
        bytes: u64,
        freed: &[Arc<GraphMemory>],
    ) -> Result<Arc<GraphMemory>> {
        // The lock is held throughout, so that two threads cannot both take one freed block.
        let mut accounts = self.0.lock();
        let unclaimed = freed.iter().filter(|memory| accounts.is_latest(memory));
        let block = find_block(device, kind, bytes, unclaimed.map(|it| &it.block).collect())?;
        let memory = Arc::new(GraphMemory { block, bytes, graphs: Mutex::default() });
        accounts.latest.retain(|_, memory| memory.strong_count() > 0);
        accounts.latest.insert(memory.address(), Arc::downgrade(&memory));
        Ok(memory)
    }

    /// Returns the memory of the latest allocation node that was given this address.
    pub fn find(&self, address: u64) -> Option<Arc<GraphMemory>> {
        self.0.lock().latest.get(&address)?.upgrade()
    }

    /// Frees live memory outside any graph. The caller keeps the result until queued work is done
    /// with it.
    pub fn free(&self, address: u64) -> Result<Arc<GraphMemory>, Misuse> {
        self.0.lock().release(address).ok_or(Misuse::NotLive)
    }

    /// Applies a launch's allocations and frees in order, or none of them if one is not allowed.
    pub(super) fn apply(&self, changes: &[Change], frees_first: bool) -> Result<(), Misuse> {
        let mut accounts = self.0.lock();
        let mut is_live = BTreeMap::new();
        for &Change { ref memory, allocates } in changes {
            let address = memory.address();
            let was_live = is_live.insert(address, allocates);
            match (was_live.unwrap_or(accounts.live.contains_key(&address)), allocates) {
                _ if !memory.block.has_survived_resets() => return Err(Misuse::Lost),
                (true, true) if !frees_first => return Err(Misuse::StillLive),
                (false, false) => return Err(Misuse::NotLive),
                _ => {}
            }
        }
        for Change { memory, allocates } in changes {
            accounts.release(memory.address());
            if *allocates {
                accounts.usage[memory.block.device.ordinal()].add(memory.bytes);
                accounts.live.insert(memory.address(), Arc::clone(memory));
            }
        }
        Ok(())
    }

    /// Returns the bytes that are live on the device, and their high-water mark.
    pub fn usage(&self, device: &Device) -> Gauge {
        self.0.lock().usage[device.ordinal()]
    }

    pub fn reset_high_water_mark(&self, device: &Device) {
        let usage = &mut self.0.lock().usage[device.ordinal()];
        usage.high = usage.current;
    }

    /// Releases the memory of all graphs on a device that has been reset.
    pub fn after_reset(&self, device: &Device) {
        device.memory().release(|allocation| allocation.label.pool == GRAPH_POOL);
        let mut accounts = self.0.lock();
        accounts.live.retain(|_, memory| memory.block.device.ordinal() != device.ordinal());
        accounts.usage[device.ordinal()] = Gauge::default();
    }
}

/// Takes the smallest of the freed blocks that fits, or else allocates one.
fn find_block(
    device: &'static Device,
    kind: MemoryKind,
    bytes: u64,
    mut freed: Vec<&Arc<Block>>,
) -> Result<Arc<Block>> {
    let memory = device.memory();
    freed.retain(|it| it.device.ordinal() == device.ordinal() && it.allocation.kind == kind);
    let sizes = memory.reusable_sizes(bytes);
    let fitting =
        freed.iter().filter(|it| sizes.contains(&it.allocation.bytes) && it.has_survived_resets());
    if let Some(block) = fitting.min_by_key(|it| it.allocation.bytes) {
        return Ok(Arc::clone(block));
    }
    // A buffer that grows a little in each step would otherwise leave a block behind each time.
    let is_growing = freed.iter().any(|it| (bytes / 2..bytes).contains(&it.allocation.bytes));
    let size = if is_growing { memory.size_for_growth(bytes) } else { bytes };
    let allocation = memory.allocate_block(size, kind)?;
    memory.relabel(allocation.start, |label| label.pool = GRAPH_POOL);
    Ok(Arc::new(Block { allocation, device }))
}
