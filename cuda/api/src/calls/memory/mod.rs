//! Allocating and registering memory. A host and a device address are the same number.

pub mod ipc;
pub mod managed;
pub mod mapping;
pub mod pitched;
pub mod pointer;
pub mod pool;

use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::graph::GRAPH_POOL;
use ptxrun_runtime::tool::HostEvent;
use ptxrun_runtime::{Allocation, Device, MemoryKind, Sharing};

use crate::state::PROCESS;
use crate::state::graph::capture;
use crate::state::memory::managed::forget_freed;
use crate::state::memory::{adopt, starting_at};
use crate::types::call::Call;
use crate::types::memory::{
    ATTACH_GLOBAL, ATTACH_HOST, MAPPED, PORTABLE, REGISTER_IO, REGISTER_READ_ONLY, WRITE_COMBINED,
};
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, require};

fn allocate(call: Call, address: Out<u64>, bytes: u64, kind: MemoryKind) -> Result {
    allocate_with_flags(call, address, bytes, kind, 0)
}

/// Allocates memory of one kind. For no bytes, the runtime API gives a null pointer and the driver
/// API refuses.
fn allocate_with_flags(
    call: Call, address: Out<u64>, bytes: u64, kind: MemoryKind, flags: u32,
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

pub fn free(call: Call, address: u64, kinds: &[MemoryKind]) -> Result {
    let device = call.device()?;
    if address == 0 {
        return Ok(());
    }
    let found = to_be_freed(device, address, kinds)?;
    if found.kind == MemoryKind::Device
        && found.label.pool == 0
        && PROCESS.hides_frees.load(Relaxed)
    {
        return Ok(device.free_when_idle(address)?);
    }
    capture::refuse_unsafe()?;
    if matches!(found.label.pool, 0 | GRAPH_POOL) {
        device.synchronize_family(None)?;
    }
    if found.label.pool != 0 {
        return pool::free_now(device, found);
    }
    device.memory().free(address)?;
    if found.kind.is_managed() {
        forget_freed(device);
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

    fn cudaHostRegister | cuMemHostRegister | cuMemHostRegister_v2(
        call, address: u64, bytes: u64, flags: u32,
    ) {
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
        let found =
            found.filter(|found| matches!(found.kind, MemoryKind::Pinned | MemoryKind::Registered));
        flags.set(found.ok_or(Failure::INVALID_VALUE)?.label.flags | MAPPED)
    }

    fn cuMemGetAddressRange_v2(call, start: Out<u64>, bytes: Out<u64>, address: u64) {
        let found = call.device()?.memory().find(address).ok_or(Failure::NOT_FOUND)?;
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
