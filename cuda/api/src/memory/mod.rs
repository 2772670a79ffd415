//! Allocating and registering memory. A host and a device address are the same number.

pub mod ipc;
mod managed;
mod mapping;
mod pointer;
pub mod pool;

use ptxrun_runtime::tool::HostEvent;
use ptxrun_runtime::{Allocation, Device, MemoryKind, Sharing};

use crate::call::{Call, Out, require};
use crate::graph::capture;
use crate::graph::memory::GRAPH_POOL;
use crate::status::{Result, Status};
use crate::{context, device};

const ATTACH_GLOBAL: u32 = 1; // cudaMemAttachGlobal CU_MEM_ATTACH_GLOBAL
const ATTACH_HOST: u32 = 2; // cudaMemAttachHost CU_MEM_ATTACH_HOST
/// Pinned memory is always portable and mapped, and write-combining is a hint.
const PORTABLE: u32 = 1; // cudaHostAllocPortable cudaHostRegisterPortable
const MAPPED: u32 = 2; // cudaHostAllocMapped cudaHostRegisterMapped
const WRITE_COMBINED: u32 = 4; // cudaHostAllocWriteCombined
const REGISTER_IO: u32 = 4; // cudaHostRegisterIoMemory
const REGISTER_READ_ONLY: u32 = 8; // cudaHostRegisterReadOnly

/// `cudaMemLocation` and `CUmemLocation`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Location {
    kind: i32, // type
    id: i32,   // id
}

impl Location {
    const DEVICE: i32 = 1; // cudaMemLocationTypeDevice
    const HOST: i32 = 2; // cudaMemLocationTypeHost
    const HOST_NODE: i32 = 3; // cudaMemLocationTypeHostNuma
    const CURRENT_HOST_NODE: i32 = 4; // cudaMemLocationTypeHostNumaCurrent
    /// Where a number names a device.
    const HOST_ORDINAL: i32 = -1; // cudaCpuDeviceId
    const NO_ORDINAL: i32 = -2; // cudaInvalidDeviceId

    pub fn of_ordinal(ordinal: i32) -> Self {
        let kind = if ordinal == Self::HOST_ORDINAL { Self::HOST } else { Self::DEVICE };
        Self { kind, id: ordinal }
    }

    /// That of a device, or that of the host.
    pub fn ordinal(self) -> Result<i32> {
        match self.kind {
            Self::DEVICE => device::select(self.id).map(|_| self.id),
            Self::HOST | Self::CURRENT_HOST_NODE => Ok(Self::HOST_ORDINAL),
            Self::HOST_NODE if self.id >= 0 => Ok(Self::HOST_ORDINAL),
            _ => Err(Status::INVALID_VALUE),
        }
    }

    /// The device whose books memory at this location is in.
    pub fn device(self) -> Result<&'static Device> {
        device::select(self.ordinal()?.max(0))
    }
}

/// `cudaMemAccessDesc` and `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location, // location
    flags: u32,         // flags
}

impl Access {
    const NONE: u32 = 0; // cudaMemAccessFlagsProtNone
    const READ: u32 = 1; // cudaMemAccessFlagsProtRead
    const READ_WRITE: u32 = 3; // cudaMemAccessFlagsProtReadWrite

    /// Gives the location's ordinal and its flags.
    pub fn check(self) -> Result<(i32, u32)> {
        require(matches!(self.flags, Self::NONE | Self::READ | Self::READ_WRITE))?;
        Ok((self.location.ordinal()?, self.flags))
    }
}

pub fn after_reset(device: &Device) {
    pool::after_reset(device);
    managed::forget_freed(device);
}

/// Makes an allocation the current context's, which frees it when it is destroyed.
pub fn adopt(device: &Device, start: u64, flags: u32) -> u64 {
    device
        .memory()
        .relabel(start, |label| (label.context, label.flags) = (context::current(), flags));
    start
}

fn allocate(call: Call, address: Out<u64>, bytes: u64, kind: MemoryKind) -> Result {
    allocate_with_flags(call, address, bytes, kind, 0)
}

/// The runtime API gives a null pointer for no bytes; the driver API refuses.
fn allocate_with_flags(
    call: Call,
    address: Out<u64>,
    bytes: u64,
    kind: MemoryKind,
    flags: u32,
) -> Result {
    let device = call.device()?;
    require(bytes > 0 || !call.is_driver)?;
    capture::refuse_unsafe()?;
    address.set_with(|| {
        Ok(if bytes == 0 {
            0
        } else {
            adopt(device, device.memory().allocate(bytes, kind)?, flags)
        })
    })
}

fn starting_at(device: &Device, address: u64) -> Result<Allocation> {
    device
        .memory()
        .find(address)
        .filter(|found| found.start == address)
        .ok_or(Status::INVALID_VALUE)
}

fn to_be_freed(device: &Device, address: u64, kinds: &[MemoryKind]) -> Result<Allocation> {
    // What was opened by a handle is closed, and not freed.
    let can_free = |found: Allocation| match found.label.pool {
        0 => kinds.contains(&found.kind) && found.label.sharing != Sharing::Imported,
        _ => kinds.contains(&found.kind) || kinds.contains(&MemoryKind::Device),
    };
    let found =
        starting_at(device, address).and_then(|found| require(can_free(found)).map(|()| found));
    found.inspect_err(|_| device.memory().tell(HostEvent::BadFree(address)))
}

fn free(call: Call, address: u64, kinds: &[MemoryKind]) -> Result {
    let device = call.device()?;
    if address == 0 {
        return Ok(());
    }
    let found = to_be_freed(device, address, kinds)?;
    capture::refuse_unsafe()?;
    if matches!(found.label.pool, 0 | GRAPH_POOL) {
        device.synchronize_family(None)?;
    }
    if found.label.pool != 0 {
        return pool::free_now(device, found);
    }
    device.memory().free(address)?;
    if found.kind.is_managed() {
        managed::forget_freed(device);
    }
    Ok(())
}

export! {
    fn cudaMalloc | cuMemAlloc_v2(call, address: Out<u64>, bytes: u64) {
        allocate(call, address, bytes, MemoryKind::Device)
    }

    fn cudaMallocHost | cuMemAllocHost_v2(call, address: Out<u64>, bytes: u64) {
        allocate(call, address, bytes, MemoryKind::Pinned)
    }

    fn cudaHostAlloc | cuMemHostAlloc(call, address: Out<u64>, bytes: u64, flags: u32) {
        require(flags <= PORTABLE | MAPPED | WRITE_COMBINED)?;
        allocate_with_flags(call, address, bytes, MemoryKind::Pinned, flags)
    }

    fn cudaMallocManaged | cuMemAllocManaged(call, address: Out<u64>, bytes: u64, flags: u32) {
        require(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST))?;
        allocate(call, address, bytes, MemoryKind::Managed)
    }

    fn cudaFree | cuMemFree_v2(call, address: u64) {
        free(call, address, &[MemoryKind::Device, MemoryKind::Managed])
    }

    fn cudaFreeHost | cuMemFreeHost(call, address: u64) {
        free(call, address, &[MemoryKind::Pinned])
    }

    fn cudaHostRegister | cuMemHostRegister | cuMemHostRegister_v2(call, address: u64, bytes: u64, flags: u32) {
        let device = call.device()?;
        require(flags <= PORTABLE | MAPPED | REGISTER_IO | REGISTER_READ_ONLY)?;
        if flags & REGISTER_IO != 0 {
            return Err(call.not_implemented("registering I/O memory"));
        }
        // SAFETY: CUDA requires the program to keep the range mapped until it unregisters it.
        unsafe { device.memory().register(address, bytes, flags & REGISTER_READ_ONLY == 0) }?;
        adopt(device, address, flags);
        Ok(())
    }

    fn cudaHostUnregister | cuMemHostUnregister(call, address: u64) {
        let device = call.device()?;
        // The program may unmap the range next, so nothing may be using it.
        device.synchronize_family(None)?;
        Ok(device.memory().unregister(address)?)
    }

    fn cudaHostGetDevicePointer | cuMemHostGetDevicePointer_v2(
        call, mapped: Out<u64>, address: u64, flags: u32
    ) {
        let found = call.device()?.memory().find(address);
        require(flags == 0 && found.is_some_and(|found| found.kind.is_visible_to_host()))?;
        mapped.set(address)
    }

    fn cudaHostGetFlags | cuMemHostGetFlags(call, flags: Out<u32>, address: u64) {
        let found = call.device()?.memory().find(address);
        let found = found.filter(|found| matches!(found.kind, MemoryKind::Pinned | MemoryKind::Registered));
        flags.set(found.ok_or(Status::INVALID_VALUE)?.label.flags | MAPPED)
    }

    fn cuMemGetAddressRange_v2(call, start: Out<u64>, bytes: Out<u64>, address: u64) {
        let found = call.device()?.memory().find(address).ok_or(Status::NOT_FOUND)?;
        start.offer(found.start);
        bytes.offer(found.bytes);
        Ok(())
    }

    fn cudaMemGetInfo | cuMemGetInfo_v2(call, free: Out<u64>, total: Out<u64>) {
        let device = call.device()?;
        free.offer(device.memory().free_bytes());
        total.offer(device.properties().memory_bytes);
        Ok(())
    }
}
