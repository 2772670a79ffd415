//! Global and constant memory, and the ranges of host memory that the device may address.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use super::allocator::GRANULE;
use super::arena::{Arena, Books, HUGE_PAGE_BYTES, PAGE_BYTES, pages_of};
use super::budget::{Headroom, physical_bytes};
use super::holes::LARGE_BYTES;
use super::overwritten::{self, Overwritten};
use crate::texture::Textures;

const CONSTANT_BANK_BYTES: u64 = 256 << 20;
/// The addresses that an arena has beyond its memory, since programs reserve far more than they
/// map.
const SPARE_ADDRESSES: u64 = 1 << 40;

/// Where global memory and the constant bank start, each on a huge page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origins {
    pub global: u64,
    pub constant: u64,
}

impl Origins {
    /// Leaves the choice of addresses to the system.
    pub const ANY: Self = Self { global: 0, constant: 0 };
    /// Addresses that repeat from run to run. They are far from where Linux and AddressSanitizer
    /// put anything. ThreadSanitizer keeps them for itself, and the system then picks others.
    pub const FIXED: Self = Self { global: 0x2000_0000_0000, constant: 0x1f00_0000_0000 };
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error(
        "cannot reserve address space for device memory: {0}. Raise `ulimit -v` or `ulimit -d`"
    )]
    Reserve(std::io::ErrorKind),
    #[error("out of device memory: cannot allocate {0} bytes")]
    OutOfMemory(u64),
    #[error("{0:#x} is not the start of an allocation")]
    NotAllocated(u64),
    #[error("{bytes} bytes at {address:#x} are not memory that the device can use in this way")]
    BadRange { address: u64, bytes: u64 },
    #[error("the device can already address memory in the range at {0:#x}")]
    AlreadyRegistered(u64),
    #[error("{0:#x} is not the start of a registered range")]
    NotRegistered(u64),
}

#[derive(Clone, Copy, Debug)]
struct HostRange {
    end: u64,
    writable: bool,
}

type HostRanges = BTreeMap<u64, HostRange>;

/// All that every block can address. The host can touch an address only if it was allocated for
/// that.
#[derive(Debug)]
pub struct DeviceMemory {
    global: Arena,
    constant: Arena,
    capacity: u64,
    /// How far the arena's unused addresses exceed the memory that is left.
    surplus: AtomicI64,
    /// The highest offset that a kernel can know without being given a pointer to it.
    last_variable: AtomicU64,
    /// The host's ranges that are registered. Each access to one holds the read lock, so none
    /// outlives its registration.
    host_ranges: RwLock<HostRanges>,
    is_recorded: AtomicBool,
    pub textures: Textures,
}

/// Keeps allocations as they are while the process forks.
pub struct Forking<'a>(MutexGuard<'a, Books>);

impl Forking<'_> {
    /// Ends the fork in the child. The child can read the host's allocations, and its writes to
    /// them stay its own.
    pub fn finish_in_child(mut self) {
        self.0.mirror.enter_child();
    }
}

#[inline]
fn holds(range: Range<u64>, address: u64, bytes: u64) -> bool {
    range.start <= address && address <= range.end && bytes <= range.end - address
}

impl DeviceMemory {
    pub fn new() -> Result<Self, MemoryError> {
        Self::preferably_at(Origins::ANY)
    }

    /// Makes a device with as much memory as the host has, and touches none of it. Under a limit on
    /// what the process maps, it takes a part of what is left, and the program keeps the rest.
    pub fn preferably_at(origins: Origins) -> Result<Self, MemoryError> {
        let physical = physical_bytes();
        let room = Headroom::now();
        // Each byte takes two addresses, of which only its storage counts as data.
        let mut addresses =
            (physical + SPARE_ADDRESSES).min(room.addresses / 16 * 5).min(room.data / 2);
        loop {
            let capacity = physical.min(addresses / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
            let bank = CONSTANT_BANK_BYTES.min(addresses / 32).next_multiple_of(PAGE_BYTES);
            match Self::map(capacity, addresses - capacity, bank, origins) {
                // Sanitizers and Valgrind leave a program only some parts of the address space.
                Err(_) if addresses > HUGE_PAGE_BYTES => addresses /= 2,
                outcome => return outcome,
            }
        }
    }

    pub fn with_capacity(bytes: u64) -> Result<Self, MemoryError> {
        Self::map(bytes, 0, CONSTANT_BANK_BYTES, Origins::ANY)
    }

    fn map(bytes: u64, spare: u64, bank: u64, origins: Origins) -> Result<Self, MemoryError> {
        let capacity = bytes / GRANULE * GRANULE;
        let spare = spare / PAGE_BYTES * PAGE_BYTES;
        let global = Arena::new(capacity + spare, origins.global)?;
        global.prefer_huge_pages();
        Ok(Self {
            global,
            constant: Arena::new(bank, origins.constant)?,
            capacity,
            surplus: AtomicI64::new(spare as i64),
            last_variable: AtomicU64::new(0),
            host_ranges: RwLock::default(),
            is_recorded: AtomicBool::new(false),
            textures: Textures::default(),
        })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn available(&self) -> u64 {
        self.global
            .books()
            .allocator
            .available()
            .saturating_add_signed(-self.surplus.load(Ordering::Relaxed))
    }

    /// Counts memory that takes no addresses as used.
    pub(super) fn set_aside(&self, bytes: i64) {
        self.surplus.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Reserves addresses, but no memory. `alignment` must be a power of two.
    pub fn reserve(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        let offset = self.global.allocate(bytes, alignment)?;
        self.set_aside(-(bytes as i64));
        Ok(self.global.start + offset)
    }

    pub fn unreserve(&self, address: u64, bytes: u64) -> Result<(), MemoryError> {
        self.free(address).map(|()| self.set_aside(bytes as i64))
    }

    /// Allocates at a multiple of 256. Memory that is reused keeps its old contents.
    pub fn allocate(&self, bytes: u64) -> Result<u64, MemoryError> {
        self.allocate_aligned(bytes, GRANULE)
    }

    /// Allocates at a multiple of `alignment`, which must be a power of two.
    pub fn allocate_aligned(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        self.allocate_with(bytes, |bytes| self.global.allocate(bytes, alignment))
    }

    /// Takes whole pages, which the host can touch until they are freed.
    pub fn allocate_for_host(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        self.allocate_with(bytes, |bytes| self.global.allocate_for_host(bytes, alignment))
    }

    fn allocate_with(
        &self,
        bytes: u64,
        allocate: impl Fn(u64) -> Result<u64, MemoryError>,
    ) -> Result<u64, MemoryError> {
        if bytes > self.available() {
            return Err(MemoryError::OutOfMemory(bytes));
        }
        // A large block is padded, so that a pointer to its end is never the start of the next
        // block, and does not seem to dangle once that is freed.
        let padded = allocate(bytes + u64::from(bytes >= LARGE_BYTES));
        Ok(self.global.start + padded.or_else(|_| allocate(bytes))?)
    }

    /// Takes an allocation away from the host before it is freed.
    pub fn hide(&self, address: u64, bytes: u64) {
        let offset = address - self.global.start;
        self.global.books().mirror.hide(&pages_of(offset..offset + bytes.max(1)));
    }

    pub fn prepare_fork(&self) -> Forking<'_> {
        Forking(self.global.books())
    }

    /// Keeps an address that code has as a constant inside every [`Self::window`].
    pub fn note_variable(&self, address: u64) {
        self.last_variable.fetch_max(address - self.global.start, Ordering::Relaxed);
    }

    /// Gives the host all the freed memory that was kept for reuse.
    pub fn trim(&self) {
        self.global.trim();
    }

    pub fn free(&self, address: u64) -> Result<(), MemoryError> {
        self.global
            .free(address.wrapping_sub(self.global.start))
            .ok_or(MemoryError::NotAllocated(address))
    }

    /// Whether [`Self::export`] would have nothing to move.
    pub fn is_exported(&self, address: u64, bytes: u64) -> bool {
        let offset = address - self.global.start;
        self.global.is_exported(offset..offset + bytes)
    }

    /// Moves the pages of an allocation into a file, and returns that with the allocation's offset
    /// in it. A write to these pages meanwhile may be lost, even one to a neighbour.
    pub fn export(&self, address: u64, bytes: u64) -> std::io::Result<(Arc<File>, u64)> {
        let offset = address - self.global.start;
        Ok((self.global.export(offset..offset + bytes)?, offset))
    }

    /// The bytes asked for by the allocation, global or constant, that holds this host address.
    pub fn allocation(&self, address: u64) -> Option<Range<u64>> {
        [&self.global, &self.constant].into_iter().find_map(|arena| {
            let range = arena.books().allocator.containing(address.checked_sub(arena.start)?)?;
            Some(arena.start + range.start..arena.start + range.end)
        })
    }

    /// Allocates constant memory, and returns its offset in [`Self::constant_bank`].
    pub fn allocate_constant(&self, bytes: u64, alignment: u64) -> Result<u64, MemoryError> {
        self.constant.allocate(bytes, alignment)
    }

    pub fn free_constant(&self, offset: u64) -> Result<(), MemoryError> {
        self.constant.free(offset).ok_or(MemoryError::NotAllocated(offset))
    }

    /// Global memory up to its high-water mark. The range never shrinks or moves, starts on a page,
    /// and is at least a page long. Its storage is mapped for reading and writing, with a page of
    /// slack on each side.
    #[inline]
    pub fn accessible(&self) -> Range<u64> {
        self.global.used()
    }

    /// The start of [`Self::accessible`], for the fast path of a launch with these parameters. It
    /// leaves out large freed blocks, except below memory that the launch may use.
    pub fn window(
        &self,
        parameters: impl Iterator<Item = u64>,
        loads_pointers: bool,
    ) -> Range<u64> {
        let Range { start, end } = self.accessible();
        let pointers =
            parameters.filter(|word| (start..end).contains(word)).map(|pointer| pointer - start);
        let floor = match loads_pointers {
            true => self.global.last_offset(),
            false => self.last_variable.load(Ordering::Relaxed).min(self.global.last_offset()),
        };
        start..end.min(start.saturating_add(self.global.holes().limit(pointers, floor)))
    }

    /// Whether any of these bytes are in a large block that has been freed.
    pub(super) fn is_freed(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.global.start);
        self.accessible().contains(&address) && self.global.holes().touch(&(offset..offset + bytes))
    }

    /// The used part of the constant bank, with the guarantees of [`Self::accessible`]. These are
    /// global addresses too, as a pointer to a constant symbol is on a GPU.
    #[inline]
    pub fn constant_bank(&self) -> Range<u64> {
        self.constant.used()
    }

    /// Where the first byte of [`Self::accessible`] is kept. The others follow it.
    #[inline]
    pub fn global_storage(&self) -> *mut u8 {
        self.global.stored(self.global.start) as *mut u8
    }

    /// Returns where the first byte of [`Self::constant_bank`] is kept.
    #[inline]
    pub fn constant_storage(&self) -> *mut u8 {
        self.constant.stored(self.constant.start) as *mut u8
    }

    /// Whether the device has set any of these addresses aside, allocated or not.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.global.overlaps(range) || self.constant.overlaps(range)
    }

    /// Lets kernels address a range of the host's memory.
    ///
    /// # Safety
    /// The range must stay mapped, and writable if `writable` is set, until it is unregistered.
    pub unsafe fn register_host(
        &self,
        address: u64,
        bytes: u64,
        writable: bool,
    ) -> Result<(), MemoryError> {
        let end = address.checked_add(bytes).filter(|_| address != 0 && bytes != 0);
        let end = end.ok_or(MemoryError::BadRange { address, bytes })?;
        let mut ranges = self.host_ranges.write().unwrap_or_else(PoisonError::into_inner);
        if ranges.range(..end).next_back().is_some_and(|(_, range)| range.end > address)
            || self.overlaps(&(address..end))
        {
            return Err(MemoryError::AlreadyRegistered(address));
        }
        ranges.insert(address, HostRange { end, writable });
        Ok(())
    }

    /// Ends a registration, after the accesses that are under way. Later ones fault.
    pub fn unregister_host(&self, address: u64) -> Result<(), MemoryError> {
        let mut ranges = self.host_ranges.write().unwrap_or_else(PoisonError::into_inner);
        ranges.remove(&address).map(drop).ok_or(MemoryError::NotRegistered(address))
    }

    /// The registered range that holds this address.
    pub fn registration(&self, address: u64) -> Option<Range<u64>> {
        let ranges = self.host_ranges();
        let (&start, range) = ranges.range(..=address).next_back()?;
        (address < range.end).then_some(start..range.end)
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), MemoryError> {
        self.access(address, into.len() as u64, false, |source| {
            // SAFETY: `access` vouches for the source, and the slice is as long.
            unsafe { source.copy_to(into.as_mut_ptr(), into.len()) }
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.access(address, bytes.len() as u64, true, |target| {
            // SAFETY: `access` vouches for the target, and the slice is as long.
            unsafe { target.copy_from(bytes.as_ptr(), bytes.len()) }
        })
    }

    /// Copies between two ranges, which may overlap.
    pub fn copy(&self, target: u64, source: u64, bytes: u64) -> Result<(), MemoryError> {
        let ranges = self.host_ranges();
        let locate = |address, writes| {
            self.stored(address, bytes)
                .map_or_else(|| registered(&ranges, address, bytes, writes), Ok)
        };
        let source = locate(source, false)?;
        // SAFETY: each range is in an arena's storage, or is registered and held by the lock.
        unsafe { locate(target, true)?.copy_from(source, bytes as usize) };
        Ok(())
    }

    /// Writes `pattern` `count` times in a row.
    pub fn fill(&self, address: u64, pattern: &[u8], count: u64) -> Result<(), MemoryError> {
        let bytes = count.saturating_mul(pattern.len() as u64);
        self.access(address, bytes, true, |target| match pattern {
            [] => {}
            // SAFETY: `access` vouches for `bytes` bytes at the target.
            [first, rest @ ..] if rest.iter().all(|byte| byte == first) => unsafe {
                target.write_bytes(*first, bytes as usize)
            },
            _ => {
                let run = pattern.repeat(count.min(PAGE_BYTES) as usize);
                for at in (0..bytes as usize).step_by(run.len().max(1)) {
                    // SAFETY: likewise, and the last run is cut short to end with them.
                    unsafe {
                        target.add(at).copy_from(run.as_ptr(), run.len().min(bytes as usize - at))
                    };
                }
            }
        })
    }

    /// Calls `action` with a pointer that is good for this access until it returns. Kernels on
    /// other threads may be using the same bytes. `action` must not call back into this memory.
    #[inline]
    pub fn access<T>(
        &self,
        address: u64,
        bytes: u64,
        writes: bool,
        action: impl FnOnce(*mut u8) -> T,
    ) -> Result<T, MemoryError> {
        let ranges;
        let pointer = match self.stored(address, bytes) {
            Some(pointer) => pointer,
            None => {
                ranges = self.host_ranges();
                registered(&ranges, address, bytes, writes)?
            }
        };
        if writes && self.is_recorded.load(Ordering::Relaxed) {
            // SAFETY: the range is in an arena's storage, or is registered and held by the lock.
            unsafe { overwritten::note(address, pointer, bytes) };
        }
        Ok(action(pointer))
    }

    /// Runs `action`, and also returns what it has overwritten through [`Self::access`], in order.
    pub fn recording_writes<T>(&self, action: impl FnOnce() -> T) -> (T, Vec<Overwritten>) {
        self.is_recorded.store(true, Ordering::Relaxed);
        overwritten::during(action)
    }

    /// Where these bytes are kept, unless they are in a range of the host's, or nowhere.
    #[inline]
    pub(crate) fn stored(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        let arena = [&self.global, &self.constant]
            .into_iter()
            .find(|arena| holds(arena.used(), address, bytes))?;
        Some(arena.stored(address) as *mut u8)
    }

    fn host_ranges(&self) -> RwLockReadGuard<'_, HostRanges> {
        self.host_ranges.read().unwrap_or_else(PoisonError::into_inner)
    }
}

fn registered(
    ranges: &HostRanges,
    address: u64,
    bytes: u64,
    writes: bool,
) -> Result<*mut u8, MemoryError> {
    match ranges.range(..=address).next_back() {
        Some((&start, range))
            if holds(start..range.end, address, bytes) && (range.writable || !writes) =>
        {
            Ok(address as *mut u8)
        }
        _ => Err(MemoryError::BadRange { address, bytes }),
    }
}
