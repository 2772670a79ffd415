//! Allocations that other processes open by a handle, and what all ways of sharing have in common.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};

use parking_lot::Mutex;
use ptxrun_runtime::sharing::{Note, Token};
use ptxrun_runtime::{Allocation, Device, MemoryKind, Sharing};

use super::{Location, adopt};
use crate::call::{Call, Out, require};
use crate::context::{self, Context};
use crate::process;
use crate::status::{Result, Status};

const LAZY_PEER_ACCESS: u32 = 1; // cudaIpcMemLazyEnablePeerAccess CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
pub const DESCRIPTOR: u32 = 1; // cudaMemHandleTypePosixFileDescriptor CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
const FABRIC: u32 = 8; // cudaMemHandleTypeFabric CU_MEM_HANDLE_TYPE_FABRIC

/// `cudaIpcMemHandle_t`, `cudaIpcEventHandle_t`, `cudaMemPoolPtrExportData`, `CUipcMemHandle`,
/// `CUipcEventHandle` and `CUmemPoolPtrExportData`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle {
    bytes: [u8; 64], // reserved
}

impl IpcHandle {
    pub fn of(token: Token) -> Self {
        Self { bytes: token.to_bytes() }
    }

    pub fn token(self) -> Result<Token> {
        Ok(Token::from_bytes(self.bytes)?)
    }

    /// A process cannot open its own memory and events.
    pub fn foreign_token(self, device: &Device) -> Result<Token> {
        let token = self.token()?;
        if device.memory().has_exported(token) { Err(Status::INVALID_CONTEXT) } else { Ok(token) }
    }
}

/// Whether memory with these types of handle can be shared.
pub fn is_shareable(call: Call, handle_types: u32, location: Location) -> Result<bool> {
    if handle_types == 0 {
        return Ok(false);
    }
    require(matches!(location.kind, Location::DEVICE | Location::HOST_NODE))?;
    require_descriptor(call, handle_types).map(|()| true)
}

pub fn require_descriptor(call: Call, handle_types: u32) -> Result {
    if handle_types & !DESCRIPTOR == FABRIC {
        return Err(call.not_implemented("a fabric handle"));
    }
    require(handle_types == DESCRIPTOR)
}

/// The descriptor becomes the program's, to close.
pub fn give_descriptor(result: Out<i32>, export: impl FnOnce() -> Result<OwnedFd>) -> Result {
    result.set_with(|| export().map(OwnedFd::into_raw_fd))
}

/// A program passes a descriptor in place of a pointer, and keeps it.
pub fn with_descriptor<T>(
    number: usize,
    import: impl FnOnce(BorrowedFd) -> Result<T>,
) -> Result<T> {
    let number = i32::try_from(number).map_err(|_| Status::INVALID_VALUE)?;
    // SAFETY: it is not negative, and the program keeps it open during the call. Calls on one that is not
    // open only fail.
    import(unsafe { BorrowedFd::borrow_raw(number) })
}

impl Location {
    /// Processes can number the devices differently, so this names a device by its unit.
    pub fn to_note(self) -> Result<Note> {
        let id = if self.kind == Self::DEVICE {
            process::unit_of(self.device()?) as i32
        } else {
            self.id
        };
        Ok((self.kind as u64) << 32 | u64::from(id as u32))
    }

    /// Gives nothing for a device that this process does not see.
    pub fn from_note(note: Note) -> Option<Self> {
        let location = Self { kind: (note >> 32) as i32, id: note as i32 };
        if location.kind != Self::DEVICE {
            return Some(location);
        }
        let ordinal = process::devices()
            .ok()?
            .iter()
            .position(|it| process::unit_of(it) == location.id as usize);
        ordinal.map(|ordinal| Self::of_ordinal(ordinal as i32))
    }

    /// The current device stands in for one that this process does not see.
    pub fn or_current(seen: Option<Self>) -> Self {
        seen.unwrap_or_else(|| Self::of_ordinal(Context::implied().ordinal as i32))
    }
}

/// Only what `cudaMalloc` gave to this process has a handle.
pub fn has_handle(found: Allocation) -> bool {
    found.kind == MemoryKind::Device
        && found.label.pool == 0
        && found.label.sharing != Sharing::Imported
}

/// By the token and the device's ordinal, each with the number of times that it is open.
static OPENED: Mutex<BTreeMap<(Token, usize), (Allocation, u64)>> = Mutex::new(BTreeMap::new());

/// Gives the allocation as it is now, unless it has ended with its context.
fn still_open(device: &Device, opened: Allocation) -> Option<Allocation> {
    device.memory().find(opened.start).filter(|found| found.id == opened.id)
}

fn open(device: &Device, token: Token) -> Result<u64> {
    let mut opened = OPENED.lock();
    let key = (token, device.ordinal());
    if let Some((allocation, count)) = opened.get_mut(&key)
        && let Some(found) = still_open(device, *allocation)
    {
        if found.label.context != context::current() {
            return Err(Status::INVALID_CONTEXT);
        }
        *count += 1;
        return Ok(found.start);
    }
    let allocation = device.memory().import(token, None, MemoryKind::Device)?;
    opened.insert(key, (allocation, 1));
    Ok(adopt(device, allocation.start, 0))
}

fn close(device: &Device, address: u64) -> Result {
    let mut opened = OPENED.lock();
    let id = super::starting_at(device, address)?.id;
    let entry = opened.iter_mut().find(|(_, (allocation, _))| allocation.id == id);
    let (&key, (_, count)) = entry.ok_or(Status::INVALID_VALUE)?;
    *count -= 1;
    if *count > 0 {
        return Ok(());
    }
    opened.remove(&key);
    drop(opened);
    // Work that is queued may still use the memory.
    device.synchronize_family(None)?;
    Ok(device.memory().free(address)?)
}

export! {
    /// Any address in an allocation gives the handle of the whole.
    fn cudaIpcGetMemHandle | cuIpcGetMemHandle(call, handle: Out<IpcHandle>, address: u64) {
        let device = call.device()?;
        let found = device.memory().find(address).filter(|&found| has_handle(found));
        handle.set_with(|| Ok(IpcHandle::of(device.export(found.ok_or(Status::INVALID_VALUE)?)?)))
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
