//! Memory that a graph allocates. It has its address from the node's creation on, and is live from a launch
//! until it is freed. Both are judged in the order of the host's calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ptxrun_runtime::{Allocation, Device, Gauge, MAX_DEVICES, Operation, Stream};

use super::content::Content;
use super::parameters::Parameters;
use super::store::Node;
use crate::call::{Call, Out, require};
use crate::device;
use crate::handles::Handle;
use crate::list::List;
use crate::memory::Access;
use crate::memory::pool::PoolProperties;
use crate::status::{Result, Status};

/// In place of a pool's handle in the label of such memory.
pub const GRAPH_POOL: Handle = 1;

const USED: i32 = 0; // cudaGraphMemAttrUsedMemCurrent
const USED_HIGH: i32 = 1; // cudaGraphMemAttrUsedMemHigh
const RESERVED: i32 = 2; // cudaGraphMemAttrReservedMemCurrent
const RESERVED_HIGH: i32 = 3; // cudaGraphMemAttrReservedMemHigh

pub struct GraphMemory {
    block: Allocation,
    device: &'static Device,
    properties: PoolProperties,
    access: Vec<Access>,
    /// The graph that allocates it, and then those that free it.
    graphs: Mutex<Vec<Handle>>,
}

struct Books {
    known: BTreeMap<u64, Weak<GraphMemory>>,
    live: BTreeMap<u64, Arc<GraphMemory>>,
    usage: [Gauge; MAX_DEVICES],
}

static BOOKS: Mutex<Books> = Mutex::new(Books {
    known: BTreeMap::new(),
    live: BTreeMap::new(),
    usage: [Gauge { current: 0, high: 0 }; MAX_DEVICES],
});

impl Drop for GraphMemory {
    fn drop(&mut self) {
        self.device.memory().free_if_present(self.block);
    }
}

impl GraphMemory {
    pub fn address(&self) -> u64 {
        self.block.start
    }

    pub fn allocated_in(&self, graph: Handle) {
        self.graphs.lock().push(graph);
    }

    /// Either its own graph frees it, or others do; each once.
    pub fn freed_in(&self, graph: Handle) -> Result {
        let mut graphs = self.graphs.lock();
        let (owner, freers) = graphs.split_first().ok_or(Status::INVALID_VALUE)?;
        require(
            !freers.contains(&graph) && !freers.contains(owner) && (graph != *owner || freers.is_empty()),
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
        let was_live = after.insert(address, *allocates).unwrap_or(books.live.contains_key(&address));
        let survived_resets =
            memory.device.memory().find(address).is_some_and(|found| found.id == memory.block.id);
        require(survived_resets && (was_live != *allocates || (was_live && frees_first)))?;
    }
    for (memory, allocates) in changes {
        books.release(memory.address());
        if *allocates {
            books.usage[memory.device.ordinal()].add(memory.block.bytes);
            books.live.insert(memory.address(), Arc::clone(memory));
        }
    }
    Ok(())
}

impl Books {
    fn release(&mut self, address: u64) -> Option<Arc<GraphMemory>> {
        let memory = self.live.remove(&address)?;
        self.usage[memory.device.ordinal()].current -= memory.block.bytes;
        Some(memory)
    }
}

/// Frees it outside any graph.
pub fn free(device: &Device, stream: Stream, address: u64) -> Result {
    let memory = BOOKS.lock().release(address).ok_or(Status::INVALID_VALUE)?;
    Ok(device.enqueue(stream, Operation::keep(memory))?)
}

pub fn after_reset(device: &Device) {
    device.memory().release(|allocation| allocation.label.pool == GRAPH_POOL);
    let mut books = BOOKS.lock();
    books.live.retain(|_, memory| memory.device.ordinal() != device.ordinal());
    books.usage[device.ordinal()] = Gauge::default();
}

pub fn allocate_node(
    properties: PoolProperties,
    access: Vec<Access>,
    bytes: u64,
) -> Result<Arc<GraphMemory>> {
    let (device, kind) = properties.private_memory()?;
    require(bytes > 0)?;
    access.iter().try_for_each(|access| access.check().map(drop))?;
    let block = device.memory().allocate_block(bytes, kind)?;
    device.memory().relabel(block.start, |label| label.pool = GRAPH_POOL);
    let memory = Arc::new(GraphMemory { block, device, properties, access, graphs: Mutex::default() });
    let known = &mut BOOKS.lock().known;
    known.retain(|_, memory| memory.strong_count() > 0);
    known.insert(block.start, Arc::downgrade(&memory));
    Ok(memory)
}

pub fn free_node(call: Call, address: u64) -> Result<Content> {
    call.ready()?;
    BOOKS.lock().known.get(&address).and_then(Weak::upgrade).map(Content::Free).ok_or(Status::INVALID_VALUE)
}

/// `cudaMemAllocNodeParams`, `cudaMemAllocNodeParamsV2` and `CUDA_MEM_ALLOC_NODE_PARAMS_v1`.
#[repr(C)]
pub struct AllocateParameters {
    properties: PoolProperties, // poolProps
    access: List<Access>,       // accessDescs
    access_count: usize,        // accessDescCount
    bytes: u64,                 // bytesize
    address: u64,               // dptr
}

impl AllocateParameters {
    pub fn learn_address(&mut self, content: &Content) {
        if let Content::Allocate(memory) = content {
            self.address = memory.address();
        }
    }
}

impl Parameters for AllocateParameters {
    fn content(&self, _: Call) -> Result<Content> {
        allocate_node(self.properties, self.access.read(self.access_count)?, self.bytes)
            .map(Content::Allocate)
    }

    fn of(node: &mut Node) -> Option<Self> {
        let Content::Allocate(memory) = &node.content else { return None };
        let (access, access_count) = (List::lent(&memory.access), memory.access.len());
        let Allocation { start: address, bytes, .. } = memory.block;
        Some(Self { properties: memory.properties, access, access_count, bytes, address })
    }
}

export! {
    /// Nothing is reserved beyond what is used.
    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(_, ordinal: i32, attribute: i32, value: Out<u64>) {
        let ordinal = device::select(ordinal)?.ordinal();
        let usage = BOOKS.lock().usage[ordinal];
        match attribute {
            USED | RESERVED => value.set(usage.current),
            USED_HIGH | RESERVED_HIGH => value.set(usage.high),
            _ => Err(Status::INVALID_VALUE),
        }
    }

    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(
        _, ordinal: i32, attribute: i32, value: Option<&u64>
    ) {
        let ordinal = device::select(ordinal)?.ordinal();
        require(matches!(attribute, USED_HIGH | RESERVED_HIGH) && value == Some(&0))?;
        let usage = &mut BOOKS.lock().usage[ordinal];
        usage.high = usage.current;
        Ok(())
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(_, ordinal: i32) {
        device::select(ordinal).map(drop)
    }
}
