//! Memory that a graph allocates. It has its address from the node's creation on, and is live from a launch
//! until it is freed. Both are judged in the order of the host's calls. A node that follows a free in its
//! graph may get the same block.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, Device, Gauge, MAX_DEVICES, MemoryKind, Operation, Stream};

use super::content::Content;
use super::store::{Dependency, store};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::memory::Access;
use crate::types::pool::PoolProperties;
use crate::types::status::{Failure, Result, require};

/// In place of a pool's handle in the label of such memory.
pub const GRAPH_POOL: Handle = 1;

/// An allocation looks at this many of the nodes before it, so that building a graph takes linear time.
const SEARCHED_NODES: usize = 2048;

/// What the allocations of one graph use in turn.
struct Block {
    allocation: Allocation,
    device: &'static Device,
}

pub struct GraphMemory {
    block: Arc<Block>,
    pub bytes: u64,
    pub properties: PoolProperties,
    pub access: Vec<Access>,
    /// The graph that allocates it, and then those that free it.
    graphs: Mutex<Vec<Handle>>,
}

pub struct Books {
    known: BTreeMap<u64, Weak<GraphMemory>>,
    live: BTreeMap<u64, Arc<GraphMemory>>,
    pub usage: [Gauge; MAX_DEVICES],
}

pub static BOOKS: Mutex<Books> = Mutex::new(Books {
    known: BTreeMap::new(),
    live: BTreeMap::new(),
    usage: [Gauge { current: 0, high: 0 }; MAX_DEVICES],
});

impl Drop for Block {
    fn drop(&mut self) {
        self.device.memory().free_if_present(self.allocation);
    }
}

impl Block {
    fn has_survived_resets(&self) -> bool {
        self.device
            .memory()
            .find(self.allocation.start)
            .is_some_and(|found| found.id == self.allocation.id)
    }
}

impl GraphMemory {
    pub fn address(&self) -> u64 {
        self.block.allocation.start
    }

    pub fn allocated_in(&self, graph: Handle) {
        self.graphs.lock().push(graph);
    }

    /// Either its own graph frees it, or others do; each once.
    pub fn freed_in(&self, graph: Handle) -> Result {
        let mut graphs = self.graphs.lock();
        let (owner, freers) = graphs.split_first().ok_or(Failure::INVALID_VALUE)?;
        require(
            !freers.contains(&graph)
                && !freers.contains(owner)
                && (graph != *owner || freers.is_empty()),
        )?;
        graphs.push(graph);
        Ok(())
    }
}

/// Applies a launch's allocations (true) and frees in order, or none of them if one is not allowed.
pub fn launch(changes: &[(Arc<GraphMemory>, bool)], frees_first: bool) -> Result {
    let mut books = BOOKS.lock();
    let mut after = BTreeMap::new();
    for (memory, allocates) in changes {
        let address = memory.address();
        let was_live =
            after.insert(address, *allocates).unwrap_or(books.live.contains_key(&address));
        require(
            memory.block.has_survived_resets()
                && (was_live != *allocates || (was_live && frees_first)),
        )?;
    }
    for (memory, allocates) in changes {
        books.release(memory.address());
        if *allocates {
            books.usage[memory.block.device.ordinal()].add(memory.bytes);
            books.live.insert(memory.address(), Arc::clone(memory));
        }
    }
    Ok(())
}

impl Books {
    fn release(&mut self, address: u64) -> Option<Arc<GraphMemory>> {
        let memory = self.live.remove(&address)?;
        self.usage[memory.block.device.ordinal()].current -= memory.bytes;
        Some(memory)
    }
}

/// Frees it outside any graph.
pub fn free(device: &Device, stream: Stream, address: u64) -> Result {
    let memory = BOOKS.lock().release(address).ok_or(Failure::INVALID_VALUE)?;
    Ok(device.enqueue(stream, Operation::keep(memory))?)
}

pub fn after_reset(device: &Device) {
    device.memory().release(|allocation| allocation.label.pool == GRAPH_POOL);
    let mut books = BOOKS.lock();
    books.live.retain(|_, memory| memory.block.device.ordinal() != device.ordinal());
    books.usage[device.ordinal()] = Gauge::default();
}

/// The blocks that their graph has freed before these nodes end, and has not allocated again, the nearest first.
fn freed_before(after: &[Dependency]) -> Result<Vec<Arc<Block>>> {
    let store = store()?;
    let books = BOOKS.lock();
    let mut pending = VecDeque::from_iter(after);
    let mut seen = BTreeSet::new();
    let mut blocks = Vec::new();
    while let Some(next) = pending.pop_front().filter(|_| seen.len() < SEARCHED_NODES) {
        if !seen.insert(next.node) {
            continue;
        }
        let node = store.node(next.node)?;
        pending.extend(&node.dependencies);
        if let Content::Free(memory) = &node.content
            && memory.graphs.lock().first() == Some(&node.graph)
            && books
                .known
                .get(&memory.address())
                .is_some_and(|last| last.as_ptr() == Arc::as_ptr(memory))
        {
            blocks.push(Arc::clone(&memory.block));
        }
    }
    Ok(blocks)
}

fn find_block(
    device: &'static Device,
    kind: MemoryKind,
    bytes: u64,
    after: &[Dependency],
) -> Result<Arc<Block>> {
    let memory = device.memory();
    let mut freed = freed_before(after)?;
    freed.retain(|block| {
        block.device.ordinal() == device.ordinal() && block.allocation.kind == kind
    });
    let fitting =
        freed.iter().filter(|block| memory.reusable_sizes(bytes).contains(&block.allocation.bytes));
    if let Some(block) = fitting
        .filter(|block| block.has_survived_resets())
        .min_by_key(|block| block.allocation.bytes)
    {
        return Ok(Arc::clone(block));
    }
    let is_growing = freed.iter().any(|block| (bytes / 2..bytes).contains(&block.allocation.bytes));
    let allocation = memory
        .allocate_block(if is_growing { memory.size_for_growth(bytes) } else { bytes }, kind)?;
    memory.relabel(allocation.start, |label| label.pool = GRAPH_POOL);
    Ok(Arc::new(Block { allocation, device }))
}

/// The memory of a node that will depend on the nodes in `after`.
pub fn allocate_node(
    properties: PoolProperties,
    access: Vec<Access>,
    bytes: u64,
    after: &[Dependency],
) -> Result<Arc<GraphMemory>> {
    // Two threads must not both take one freed block.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (device, kind) = properties.private_memory()?;
    require(bytes > 0)?;
    access.iter().try_for_each(|access| access.check().map(drop))?;
    let _turn = ONE_AT_A_TIME.lock();
    let block = find_block(device, kind, bytes, after)?;
    let memory =
        Arc::new(GraphMemory { block, bytes, properties, access, graphs: Mutex::default() });
    let known = &mut BOOKS.lock().known;
    known.retain(|_, memory| memory.strong_count() > 0);
    known.insert(memory.address(), Arc::downgrade(&memory));
    Ok(memory)
}

pub fn free_node(call: Call, address: u64) -> Result<Content> {
    call.ready()?;
    BOOKS
        .lock()
        .known
        .get(&address)
        .and_then(Weak::upgrade)
        .map(Content::Free)
        .ok_or(Failure::INVALID_VALUE)
}
