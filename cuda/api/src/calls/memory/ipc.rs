//! The calls by which another process opens an allocation.

use ptxrun_runtime::{Allocation, MemoryKind, Sharing};

use crate::state::memory::ipc::{close, open};
use crate::types::ipc::{IpcHandle, LAZY_PEER_ACCESS};
use crate::types::pointers::Out;
use crate::types::status::{Failure, require};

/// Whether an allocation can have a handle. Only what `cudaMalloc` gave to this process can.
pub fn has_handle(found: Allocation) -> bool {
    found.kind == MemoryKind::Device
        && found.label.pool == 0
        && found.label.sharing != Sharing::Imported
}

export! {
    /// Any address in an allocation gives the handle of the whole.
    fn cudaIpcGetMemHandle | cuIpcGetMemHandle(call, handle: Out<IpcHandle>, address: u64) {
        let device = call.device()?;
        let found = device.memory().find(address).filter(|&found| has_handle(found));
        handle.set_with(|| Ok(IpcHandle::of(device.export(found.ok_or(Failure::INVALID_VALUE)?)?)))
    }

    fn cudaIpcOpenMemHandle | cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(
        call, address: Out<u64>, handle: IpcHandle, flags: u32
    ) {
        let device = call.device()?;
        require(flags == LAZY_PEER_ACCESS)?;
        address.set_with(|| open(device, handle.foreign_token(device)?))
    }

    fn cudaIpcCloseMemHandle | cuIpcCloseMemHandle(call, address: u64) {
        close(call.device()?, address)
    }
}
