//! The advice that a program has given about each page of managed memory.

use std::collections::BTreeMap;
use std::ops::Range;

use ptxrun_runtime::{Allocation, Device};

use crate::state::PROCESS;
use crate::types::call::Call;
use crate::types::memory::Location;
use crate::types::status::{Failure, Result, require};

const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Default)]
pub struct Advice {
    pub is_read_mostly: bool,
    pub preferred: Location,
    pub prefetched: Location,
    /// A bit for each location that accesses the page. The host has bit 0, and the devices those
    /// above.
    pub accessors: u32,
}

/// For the start and id of each allocation, the advice that holds from a page up to the next page
/// in the map.
pub type AdviceByAllocation = BTreeMap<(u64, u64), BTreeMap<u64, Advice>>;

pub fn forget_freed(device: &Device) {
    PROCESS
        .advice
        .lock()
        .retain(|&(start, id), _| device.memory().find(start).is_some_and(|found| found.id == id));
}

pub fn managed(call: Call, address: u64, bytes: u64) -> Result<Allocation> {
    let found = call.ready()?.memory().find(address);
    found
        .filter(|found| found.kind.is_managed() && found.holds(address, bytes))
        .ok_or(Failure::INVALID_VALUE)
}

/// Visits the advice of the pages that the range touches.
pub fn visit(call: Call, address: u64, bytes: u64, visitor: impl FnMut(&mut Advice)) -> Result {
    let found = managed(call, address, bytes)?;
    require(bytes > 0)?;
    let pages: Range<u64> = address / PAGE_BYTES..(address + bytes).div_ceil(PAGE_BYTES);
    let mut all = PROCESS.advice.lock();
    let runs = all.entry((found.start, found.id)).or_default();
    for edge in [pages.start, pages.end] {
        let before = runs.range(..=edge).next_back().map(|(_, &advice)| advice);
        runs.insert(edge, before.unwrap_or_default());
    }
    runs.range_mut(pages).map(|(_, advice)| advice).for_each(visitor);
    Ok(())
}
