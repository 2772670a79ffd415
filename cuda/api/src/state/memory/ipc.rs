//! The allocations of other processes that this one has opened by a handle.

use std::collections::BTreeMap;

use ptxrun_runtime::sharing::Token;
use ptxrun_runtime::{Allocation, Device, MemoryKind};

use super::{adopt, starting_at};
use crate::state::{PROCESS, context};
use crate::types::status::{Failure, Result};

/// The open allocations by their token and the device's ordinal, each with the number of times that
/// it is open.
pub type OpenedAllocations = BTreeMap<(Token, usize), (Allocation, u64)>;

/// Gives the allocation as it is now, unless it has ended with its context.
fn still_open(device: &Device, opened: Allocation) -> Option<Allocation> {
    device.memory().find(opened.start).filter(|found| found.id == opened.id)
}

pub fn open(device: &Device, token: Token) -> Result<u64> {
    let mut opened = PROCESS.opened_allocations.lock();
    let key = (token, device.ordinal());
    if let Some((allocation, count)) = opened.get_mut(&key)
        && let Some(found) = still_open(device, *allocation)
    {
        if found.label.context != context::current() {
            return Err(Failure::INVALID_CONTEXT);
        }
        *count += 1;
        return Ok(found.start);
    }
    let allocation = device.memory().import(token, None, MemoryKind::Device)?;
    opened.insert(key, (allocation, 1));
    Ok(adopt(device, allocation.start, 0))
}

pub fn close(device: &Device, address: u64) -> Result {
    let mut opened = PROCESS.opened_allocations.lock();
    let id = starting_at(device, address)?.id;
    let entry = opened.iter_mut().find(|(_, (allocation, _))| allocation.id == id);
    let (&key, (_, count)) = entry.ok_or(Failure::INVALID_VALUE)?;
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
