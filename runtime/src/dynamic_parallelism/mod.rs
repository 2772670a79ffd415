//! Dynamic parallelism: launches from the device.
//!
//! A grid writes requests into a queue of its own. When it has ended they run in its place in the
//! stream, in the order in which they were made, and those of the tail stream last.

pub(crate) mod library;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_machine::decode::FUNCTION_SPACING;

use crate::launch::Limit;
use crate::{
    Configuration, Device, Dim3, Element, Error, FaultKind, Fill, HostKernel, Kernel, MemoryKind,
    Operation, Result, Transfer,
};

/// A kernel that reaches this function needs a queue.
pub(crate) const QUEUE_FUNCTION: &str = "__ptxrun_queue";

// A queue starts with four words: the counts of slots taken, of requests made and of errors, and
// the capacity. From byte 64 on it has 4096 errors of 16 bytes, and then the slots. `library.ptx`
// has these numbers too.
const CAPACITY_OFFSET: u64 = 12;
const FIRST_SLOT: u64 = 64 + 4096 * 16;
const HEADER_BYTES: u64 = 64;
const MAX_PARAMETER_BYTES: u64 = 4096;
const SLOT_BYTES: u64 = HEADER_BYTES + MAX_PARAMETER_BYTES;
/// A queue has at least this many slots. A GPU gets by with fewer, since it starts children while
/// their parent runs.
const MIN_CAPACITY: u64 = 16384;

/// The kind of a request for a launch. A kind that is neither this nor `COPY` is a fill.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const TAIL_STREAM: u64 = 3;

/// The kernels that a kernel's descendants have launched, by address.
pub(crate) type Descendants = Mutex<HashMap<u64, Arc<Kernel>>>;

/// The header of a slot. It holds the request's sequence number, or 0 if it was not submitted, and
/// then its kind, stream, kernel, grid, block and shared memory.
struct SlotHeader([u8; HEADER_BYTES as usize]);

impl SlotHeader {
    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    fn long(&self, offset: usize) -> u64 {
        u64::from(self.word(offset + 4)) << 32 | u64::from(self.word(offset))
    }

    fn shape(&self, offset: usize) -> Dim3 {
        Dim3::new(self.word(offset), self.word(offset + 4), self.word(offset + 8))
    }
}

/// The device memory into which one grid writes its requests.
struct Queue {
    device: &'static Device,
    block: crate::Allocation,
    capacity: u64,
    /// The kernel that the host launched.
    root: Arc<Kernel>,
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.device.memory.free_if_present(self.block);
    }
}

impl Queue {
    fn new(device: &'static Device, root: Arc<Kernel>) -> Result<Self> {
        let capacity = device.limit(Limit::PendingLaunches).clamp(MIN_CAPACITY, u32::MAX.into());
        let block =
            device.memory.allocate_block(FIRST_SLOT + capacity * SLOT_BYTES, MemoryKind::Device)?;
        device.memory.fill(block.start, &[0], FIRST_SLOT)?;
        device.memory.write(block.start + CAPACITY_OFFSET, &(capacity as u32).to_le_bytes())?;
        Ok(Self { device, block, capacity, root })
    }

    fn header(&self, address: u64) -> Result<SlotHeader> {
        let mut header = SlotHeader([0; HEADER_BYTES as usize]);
        self.device.memory.read(address, &mut header.0).map(|()| header)
    }

    /// Reads the requests of a grid that has ended, as operations in the order in which they run.
    fn requests(self) -> Result<Vec<Operation>> {
        let taken = u64::from(self.header(self.block.start)?.word(0)).min(self.capacity);
        let slots = (0..taken).map(|index| self.block.start + FIRST_SLOT + index * SLOT_BYTES);
        let mut requests = slots
            .map(|slot| Ok((self.header(slot)?, slot + HEADER_BYTES)))
            .collect::<Result<Vec<_>>>()?;
        requests.retain(|(header, _)| header.word(0) != 0);
        requests.sort_by_key(|(header, _)| (header.long(8) == TAIL_STREAM, header.word(0)));
        requests.iter().map(|(header, parameters)| self.operation(header, *parameters)).collect()
    }

    fn operation(&self, header: &SlotHeader, parameters_at: u64) -> Result<Operation> {
        let device = self.device;
        let memory = self.device.memory();
        if header.word(4) != KERNEL {
            let [to, source, bytes] =
                self.header(parameters_at).map(|values| [0, 8, 16].map(|at| values.long(at)))?;
            if bytes == 0 {
                return Ok(Operation::keep(()));
            }
            return Ok(device.host_operation(match header.word(4) {
                COPY => HostKernel::copy(Transfer::linear(to, source, bytes)),
                _ => HostKernel::fill(Fill::linear(to, Element::new(&[source as u8]), bytes)),
            }));
        }
        let root = Arc::clone(&self.root);
        let kernel = self.kernel_at(header.long(16))?;
        let configuration =
            Configuration::new(header.shape(24), header.shape(36), header.word(48).into());
        kernel.validate(&configuration).map_err(refusal)?;
        let mut parameters = vec![0; kernel.parameter_bytes()];
        memory.read(parameters_at, &mut parameters)?;
        Ok(device.grid_with_children(root, kernel, configuration, parameters))
    }

    fn kernel_at(&self, address: u64) -> Result<Arc<Kernel>> {
        let module = &self.root.module;
        let mut known = self.root.descendants.lock();
        if let Some(kernel) = known.get(&address) {
            return Ok(Arc::clone(kernel));
        }
        let is_there = |id: ptx_parser::FunctionId| {
            module.addresses.function_base + u64::from(id.0) * FUNCTION_SPACING == address
        };
        let id = module.parsed.kernels().map(|(id, _)| id).find(|&id| is_there(id));
        let unknown = || {
            Error::NotImplemented(format!(
                "a launch from the device of {address:#x}, outside its module,"
            ))
        };
        let kernel = Arc::new(Kernel::new(Arc::clone(module), id.ok_or_else(unknown)?)?);
        if kernel.parameter_bytes() as u64 > MAX_PARAMETER_BYTES {
            return Err(Error::NotImplemented(
                "a launch from the device with over 4 KiB of arguments".into(),
            ));
        }
        known.insert(address, Arc::clone(&kernel));
        Ok(kernel)
    }
}

/// Turns the refusal of a child's launch into a fault, since the parent has ended and cannot be
/// told.
fn refusal(error: Error) -> Error {
    match error {
        Error::InvalidValue(cause)
        | Error::InvalidCluster(cause)
        | Error::TooManyRegisters(cause) => Error::Fault {
            kind: FaultKind::Trap,
            report: format!("a launch from the device has failed: {cause}"),
        },
        other => other,
    }
}

impl Device {
    /// Like [`Self::launch_operation`], for a kernel that may launch others.
    pub fn nesting_launch_operation(
        &'static self,
        kernel: Arc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
    ) -> Result<Operation> {
        if !kernel.needs_queue()? {
            return self.launch_operation(&kernel, configuration, parameters);
        }
        kernel.validate(&configuration)?;
        Ok(self.grid_with_children(Arc::clone(&kernel), kernel, configuration, parameters))
    }

    /// Makes an operation that runs a grid, and then all that it launches.
    fn grid_with_children(
        &'static self,
        root: Arc<Kernel>,
        kernel: Arc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
    ) -> Operation {
        Operation::deferred(move || {
            let queue = kernel.needs_queue()?.then(|| Queue::new(self, root)).transpose()?;
            let address = queue.as_ref().map_or(0, |queue| queue.block.start);
            let grid = self.grid_operation(&kernel, configuration, parameters, address)?;
            Ok([grid]
                .into_iter()
                .chain(queue.map(|queue| Operation::deferred(|| queue.requests())))
                .collect())
        })
    }
}
