//! Device memory as programs see it: allocations of several kinds. Nothing here waits for streams.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use ptxrun_machine::memory::{DeviceMemory, Forking, MemoryError, Origins, PAGE_BYTES};

use crate::sharing::Exchange;
use crate::tool::{CallSite, HostEvent, RED_ZONE_BYTES, Watch};
use crate::{Error, Result, host};

/// No process has memory from this address on. The windows of the generic address space lie above
/// it.
const HOST_ADDRESS_END: u64 = 1 << 56;
/// Textures need this alignment, so every allocation that is at least this large gets it.
const TEXTURE_ALIGNMENT: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Managed,
    /// Host memory that the device allocated.
    Pinned,
    /// Host memory that the program allocated.
    Registered,
    /// A module's global or constant variable.
    Variable,
    ManagedVariable,
    /// Pages that the program mapped at addresses that it reserved.
    Mapped,
}

impl MemoryKind {
    /// Whether a program may dereference it on the host.
    pub fn is_visible_to_host(self) -> bool {
        !matches!(self, Self::Device | Self::Variable | Self::Mapped)
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedVariable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub start: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    /// The ordinal of the device that made the allocation.
    pub device: u8,
    /// A number that no other allocation has had.
    pub id: u64,
    pub label: Label,
}

/// What the CUDA library notes about an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub context: usize,
    pub pool: usize,
    pub flags: u32,
    pub synchronous: bool,
    pub sharing: Sharing,
}

/// Whether other processes can reach an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    #[default]
    Private,
    Exported,
    /// The allocation is a mapping of another process's.
    Imported,
}

impl Allocation {
    /// Whether the whole range lies within the allocation.
    pub fn holds(self, address: u64, bytes: u64) -> bool {
        address
            .checked_sub(self.start)
            .and_then(|offset| offset.checked_add(bytes))
            .is_some_and(|end| end <= self.bytes)
    }
}

/// One device's view of the memory of its whole family. What it allocates belongs to that device.
#[derive(Clone)]
pub struct Memory {
    pub(crate) raw: Arc<DeviceMemory>,
    allocations: Arc<RwLock<BTreeMap<u64, Allocation>>>,
    next_id: Arc<AtomicU64>,
    pub(crate) device: u8,
    watch: Option<Arc<Watch>>,
    pub(crate) exchange: Arc<Exchange>,
    /// Each host kernel that writes holds this for reading, so that an export can keep it off the
    /// pages that it moves.
    pub(crate) writers: Arc<RwLock<()>>,
}

impl From<MemoryError> for Error {
    fn from(error: MemoryError) -> Self {
        match error {
            MemoryError::Reserve(_) => Self::Exhausted(error.to_string()),
            MemoryError::OutOfMemory(bytes) => Self::OutOfMemory(bytes),
            MemoryError::NotAllocated(_) | MemoryError::BadRange { .. } => {
                Self::InvalidValue(error.to_string())
            }
            MemoryError::AlreadyRegistered(_) => Self::AlreadyRegistered,
            MemoryError::NotRegistered(_) => Self::NotRegistered,
        }
    }
}

impl Memory {
    pub(crate) fn new(origins: Origins, watch: Option<Arc<Watch>>) -> Result<Self> {
        Ok(Self {
            raw: Arc::new(DeviceMemory::preferably_at(origins)?),
            allocations: Arc::default(),
            next_id: Arc::new(AtomicU64::new(1)),
            device: 0,
            watch,
            exchange: Exchange::new(),
            writers: Arc::default(),
        })
    }

    pub(crate) fn of_device(&self, device: u8) -> Self {
        Self { device, ..self.clone() }
    }

    /// Informs a tool that watches the host.
    pub fn tell(&self, event: HostEvent) {
        self.watch.iter().for_each(|watch| watch.tell(event));
    }

    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    /// Returns where the host finds a range that the device can use. It stays there until it is
    /// freed.
    pub fn host_address(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        self.raw.access(address, bytes, false, |pointer| pointer).ok()
    }

    pub(crate) fn call_site(&self) -> Option<CallSite> {
        self.watch.as_ref()?.call_site()
    }

    /// Returns the addresses that an allocation of this size takes, with its red zone if it gets
    /// one.
    pub(crate) fn footprint(&self, bytes: u64) -> u64 {
        bytes.max(1).saturating_add(if self.watch.is_some() { RED_ZONE_BYTES } else { 0 })
    }

    pub fn free_bytes(&self) -> u64 {
        self.raw.available()
    }

    /// Gives the host all the freed memory that was kept for reuse.
    pub fn trim(&self) {
        self.raw.trim();
    }

    pub fn prepare_fork(&self) -> Forking<'_> {
        self.raw.prepare_fork()
    }

    /// Allocates memory with arbitrary contents, and returns its address.
    pub fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        Ok(self.allocate_block(bytes, kind)?.start)
    }

    pub fn allocate_block(&self, bytes: u64, kind: MemoryKind) -> Result<Allocation> {
        self.allocate_with_room(bytes, bytes, kind)
    }

    /// Allocates `bytes` in a block of `room` bytes, which a pool can reuse for a larger
    /// allocation.
    pub(crate) fn allocate_with_room(
        &self,
        bytes: u64,
        room: u64,
        kind: MemoryKind,
    ) -> Result<Allocation> {
        let alignment = if room >= TEXTURE_ALIGNMENT { TEXTURE_ALIGNMENT } else { 1 };
        Ok(self.add_allocation(self.allocate_raw(room, alignment, kind)?, bytes, kind))
    }

    /// Returns the sizes of the freed blocks that may be reused for so many bytes. A tool needs the
    /// exact bounds.
    pub fn reusable_sizes(&self, bytes: u64) -> RangeInclusive<u64> {
        bytes..=if self.watch.is_some() { bytes } else { bytes.saturating_mul(2) }
    }

    /// Returns the size for a block that follows a smaller one. It has room to spare, so that a
    /// buffer which keeps growing needs few blocks.
    pub fn size_for_growth(&self, bytes: u64) -> u64 {
        let size = bytes.saturating_add(bytes / 2);
        if self.reusable_sizes(bytes).contains(&size) && size <= self.free_bytes() / 4 {
            size
        } else {
            bytes
        }
    }

    /// Changes the label of the allocation that starts here.
    pub fn relabel(&self, start: u64, change: impl FnOnce(&mut Label)) {
        let changed = self.allocations.write().get_mut(&start).map(|allocation| {
            change(&mut allocation.label);
            *allocation
        });
        changed.into_iter().for_each(|allocation| self.tell(HostEvent::Relabelled(allocation)));
    }

    /// Frees the allocation, unless a reset has.
    pub fn free_if_present(&self, allocation: Allocation) {
        if self.find(allocation.start).is_some_and(|found| found.id == allocation.id) {
            let _it_is_gone_either_way = self.free(allocation.start);
        }
    }

    pub(crate) fn allocate_variable(
        &self,
        bytes: u64,
        alignment: u64,
        kind: MemoryKind,
    ) -> Result<Allocation> {
        let start = self.allocate_raw(bytes, alignment, kind)?;
        self.raw.note_variable(start);
        Ok(self.add_allocation(start, bytes, kind))
    }

    fn allocate_raw(&self, bytes: u64, alignment: u64, kind: MemoryKind) -> Result<u64> {
        let footprint = self.footprint(bytes);
        Ok(match kind.is_visible_to_host() {
            true => self.raw.allocate_for_host(footprint, alignment),
            false => self.raw.allocate_aligned(footprint, alignment),
        }?)
    }

    pub(crate) fn allocate_constant(&self, bytes: u64, alignment: u64) -> Result<Allocation> {
        let offset = self.raw.allocate_constant(self.footprint(bytes), alignment)?;
        Ok(self.add_allocation(
            self.raw.constant_bank().start + offset,
            bytes,
            MemoryKind::Variable,
        ))
    }

    pub fn free(&self, start: u64) -> Result<()> {
        let mut allocations = self.allocations.write();
        let bank = self.raw.constant_bank();
        let found = allocations.get(&start).copied().ok_or(MemoryError::NotAllocated(start));
        if bank.contains(&start) {
            self.raw.free_constant(start - bank.start)?;
        } else if let Ok(
            found @ Allocation { label: Label { sharing: Sharing::Imported, .. }, .. },
        ) = found
        {
            self.release_import(found)?;
        } else if let Some(watch) = &self.watch {
            watch.quarantine(&self.raw, found?);
        } else {
            self.raw.free(start)?;
        }
        self.remove(&mut allocations, start);
        Ok(())
    }

    /// Lets kernels address a range of the host's memory.
    ///
    /// # Safety
    /// The range must stay mapped, and writable if `writable` is set, until it is unregistered.
    pub unsafe fn register(&self, start: u64, bytes: u64, writable: bool) -> Result<()> {
        if !host::may_access(start..start.saturating_add(bytes), writable) {
            return Err(MemoryError::BadRange { address: start, bytes }.into());
        }
        // SAFETY: the caller's promise.
        unsafe { self.raw.register_host(start, bytes, writable) }?;
        self.add_allocation(start, bytes, MemoryKind::Registered);
        Ok(())
    }

    pub fn unregister(&self, start: u64) -> Result<()> {
        let mut allocations = self.allocations.write();
        self.raw.unregister_host(start)?;
        self.remove(&mut allocations, start);
        Ok(())
    }

    /// Returns the allocations of the whole family, in the order of their addresses.
    pub fn allocations(&self) -> Vec<Allocation> {
        self.allocations.read().values().copied().collect()
    }

    /// Returns the allocation that holds this address.
    pub fn find(&self, address: u64) -> Option<Allocation> {
        let nearest =
            self.allocations.read().range(..=address).next_back().map(|(_, &found)| found);
        nearest.filter(|found| found.holds(address, 1))
    }

    /// Whether the address is one of the device's that the host would fault on.
    pub fn is_device_only(&self, address: u64) -> bool {
        self.raw.overlaps(&(address..address.saturating_add(1)))
            && !self.find(address).is_some_and(|found| found.kind.is_visible_to_host())
    }

    /// Returns the kind of the allocation that holds the range, or `None` if it is the host's own
    /// memory. A range that overruns its allocation, has been freed or is not mapped is an error.
    pub fn classify(&self, address: u64, bytes: u64) -> Result<Option<MemoryKind>> {
        let end = address.saturating_add(bytes);
        match self.find(address) {
            Some(found) if found.holds(address, bytes) => Ok(Some(found.kind)),
            Some(found) if self.end_of_mappings(found.start, end) >= end => Ok(Some(found.kind)),
            None if end < HOST_ADDRESS_END
                && !self.raw.overlaps(&(address..end))
                && is_mapped(address, bytes) =>
            {
                Ok(None)
            }
            _ => Err(MemoryError::BadRange { address, bytes }.into()),
        }
    }

    /// Returns where the run of adjacent mappings from `start` ends. The search stops at `limit`.
    fn end_of_mappings(&self, mut start: u64, limit: u64) -> u64 {
        while let Some(next) =
            self.find(start).filter(|next| next.kind == MemoryKind::Mapped && start < limit)
        {
            start += next.bytes;
        }
        start
    }

    /// Reads the bytes at once, in no stream's order. No tool is told, so a tool may call this.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        Ok(self.raw.read(address, into)?)
    }

    /// Frees and unregisters the chosen ones among this device's allocations. Variables belong to
    /// their modules and mappings to the process, so they stay.
    pub fn release(&self, is_chosen: impl Fn(&Allocation) -> bool) {
        for allocation in self
            .allocations()
            .iter()
            .filter(|found| found.device == self.device && is_chosen(found))
        {
            let _it_is_gone_either_way = match allocation.kind {
                MemoryKind::Variable | MemoryKind::ManagedVariable | MemoryKind::Mapped => continue,
                MemoryKind::Registered => self.unregister(allocation.start),
                _ => self.free(allocation.start),
            };
        }
    }

    pub(crate) fn fresh_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Adds a range to the table of allocations, in place of any that starts at the same address.
    pub(crate) fn add_allocation(&self, start: u64, bytes: u64, kind: MemoryKind) -> Allocation {
        let id = self.fresh_id();
        let allocation =
            Allocation { start, bytes, kind, device: self.device, id, label: Label::default() };
        self.withdraw(self.allocations.write().insert(start, allocation));
        self.tell(HostEvent::Allocated(allocation));
        allocation
    }

    /// Removes an allocation from the table, without freeing its memory.
    pub(crate) fn forget(&self, start: u64) {
        self.remove(&mut self.allocations.write(), start);
    }

    fn remove(&self, allocations: &mut BTreeMap<u64, Allocation>, start: u64) {
        self.raw.textures.forget_memory(start);
        self.withdraw(allocations.remove(&start));
        self.tell(HostEvent::Freed(start));
    }

    /// Keeps other processes from opening an allocation that has ended.
    fn withdraw(&self, ended: Option<Allocation>) {
        if let Some(ended) = ended.filter(|ended| ended.label.sharing == Sharing::Exported) {
            self.exchange.withdraw(ended.id);
        }
    }
}

/// Whether the process has pages throughout the range.
fn is_mapped(address: u64, bytes: u64) -> bool {
    let page = address / PAGE_BYTES * PAGE_BYTES;
    let length = bytes.saturating_add(address % PAGE_BYTES);
    // SAFETY: with this flag the call does nothing but check the range.
    length < HOST_ADDRESS_END
        && unsafe { libc::msync(page as *mut _, length as usize, libc::MS_ASYNC) } == 0
}

/// Global memory that lives as long as one launch.
pub(crate) struct GridWorkspace {
    memory: Arc<DeviceMemory>,
    pub address: u64,
}

impl GridWorkspace {
    pub fn of_size(memory: &Memory, bytes: u64) -> Result<Self> {
        Ok(Self { memory: Arc::clone(&memory.raw), address: memory.raw.allocate(bytes)? })
    }

    /// Makes what a cooperative launch synchronises its grid through: two words, which are the
    /// workspace's own size and a barrier that starts at 0.
    pub fn for_grid_barrier(memory: &Memory) -> Result<Self> {
        let contents = [8_u32, 0].map(u32::to_le_bytes).concat();
        let workspace = Self::of_size(memory, 8)?;
        memory.write(workspace.address, &contents)?;
        Ok(workspace)
    }
}

impl Drop for GridWorkspace {
    fn drop(&mut self) {
        let _only_we_free_it = self.memory.free(self.address);
    }
}
