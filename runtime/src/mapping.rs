//! Virtual memory management: ranges of addresses, and the pages that are mapped into them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use ptxrun_machine::memory::Pages;

use crate::MAX_DEVICES;
use crate::sharing::{Note, Subject, create_described, open_described, refused};
use crate::tool::HostEvent;
use crate::tool::{Holder, Rights};
use crate::{Error, Memory, MemoryKind, Result};

/// This key stands for the host, where others are the ordinals of devices.
const HOST: i32 = -1;
/// This bit of the access flags allows writes.
const MAY_WRITE: u32 = 2;

/// Memory that has no address until it is mapped. `T` is what the caller knows of it.
pub struct Physical<T> {
    pages: Pages,
    pub bytes: u64,
    pub description: T,
}

/// Physical memory that is mapped at a range of addresses.
pub struct Mapping<T> {
    pub start: u64,
    pub bytes: u64,
    pub physical: Arc<Physical<T>>,
    /// The access flags of each device, by ordinal, and of the host. 0 allows nothing.
    pub access: BTreeMap<i32, u32>,
}

/// The reservations of a process, and their mappings.
pub struct AddressSpace<T> {
    /// The size of each reservation, by its start.
    reservations: BTreeMap<u64, u64>,
    mappings: BTreeMap<u64, Mapping<T>>,
}

fn invalid(start: u64, bytes: u64, reason: &str) -> Error {
    Error::InvalidValue(format!("{bytes} bytes at {start:#x} {reason}"))
}

impl Memory {
    /// Allocates physical memory. It can be exported if it is given a note for its importers.
    pub fn create_physical<T>(
        &self,
        bytes: u64,
        note: Option<Note>,
        description: T,
    ) -> Result<Arc<Physical<T>>> {
        if bytes > self.free_bytes() {
            return Err(Error::OutOfMemory(bytes));
        }
        let file =
            note.map(|note| create_described(Subject::Pages, bytes, [note, 0, 0])).transpose()?;
        Ok(Arc::new(Physical { pages: Pages::new(&self.raw, bytes, file)?, bytes, description }))
    }

    pub fn import_physical<T>(
        &self,
        descriptor: BorrowedFd,
        describe: impl FnOnce(Note) -> T,
    ) -> Result<Arc<Physical<T>>> {
        let (file, bytes, [note, ..]) = open_described(Subject::Pages, descriptor)?;
        let description = describe(note);
        Ok(Arc::new(Physical {
            pages: Pages::new(&self.raw, bytes, Some(file))?,
            bytes,
            description,
        }))
    }
}

impl<T> Physical<T> {
    /// Returns a descriptor that keeps the memory alive, even after this process has ended.
    pub fn export(&self) -> Result<OwnedFd> {
        let private = || Error::InvalidValue("the memory was not created to be exported".into());
        Ok(self.pages.file().ok_or_else(private)?.try_clone().map_err(refused)?.into())
    }
}

impl<T> AddressSpace<T> {
    pub const EMPTY: Self = Self { reservations: BTreeMap::new(), mappings: BTreeMap::new() };

    pub fn reserve(&mut self, memory: &Memory, bytes: u64, alignment: u64) -> Result<u64> {
        let start = memory.raw.reserve(bytes, alignment)?;
        self.reservations.insert(start, bytes);
        Ok(start)
    }

    pub fn unreserve(&mut self, memory: &Memory, start: u64, bytes: u64) -> Result<()> {
        if self.reservations.get(&start) != Some(&bytes) || self.is_any_mapped(start..start + bytes)
        {
            return Err(invalid(start, bytes, "are not a reservation without mappings"));
        }
        self.reservations.remove(&start);
        Ok(memory.raw.unreserve(start, bytes)?)
    }

    pub fn map(&mut self, start: u64, bytes: u64, physical: Arc<Physical<T>>) -> Result<()> {
        let end = start.saturating_add(bytes);
        let mut covered = start;
        // Reservations that touch count as one.
        while let Some(reservation) = self.reservation(covered).filter(|_| covered < end) {
            covered = reservation.end;
        }
        if covered < end || bytes > physical.bytes || self.is_any_mapped(start..end) {
            return Err(invalid(start, bytes, "cannot take this mapping"));
        }
        physical.pages.map(start, bytes)?;
        self.mappings.insert(start, Mapping { start, bytes, physical, access: BTreeMap::new() });
        Ok(())
    }

    pub fn unmap(&mut self, memory: &Memory, start: u64, bytes: u64) -> Result<()> {
        for start in self.whole_mappings(start, bytes)? {
            memory.forget(start);
            self.mappings.remove(&start);
        }
        Ok(memory.raw.unmap(start, bytes)?)
    }

    /// Sets the access flags of the mappings that make up the range. Copies can name a mapping
    /// while some location has access to it. `owner` finds the device that the pages belong to.
    pub fn set_access<'a>(
        &mut self,
        range: Range<u64>,
        access: &[(i32, u32)],
        owner: impl Fn(&T) -> &'a Memory,
    ) -> Result<()> {
        self.whole_mappings(range.start, range.end - range.start)?;
        for (&start, mapping) in self.mappings.range_mut(range) {
            let memory = owner(&mapping.physical.description);
            mapping.access.extend(access.iter().copied());
            match mapping.access.get(&HOST) {
                None => {}
                Some(0) => memory.raw.hide_mapping(start, mapping.bytes)?,
                Some(flags) => {
                    memory.raw.show_mapping(start, mapping.bytes, flags & MAY_WRITE != 0)?
                }
            }
            if mapping.access.values().any(|&flags| flags != 0) {
                memory.add_allocation(start, mapping.bytes, MemoryKind::Mapped);
                for device in 0..MAX_DEVICES {
                    let rights = mapping
                        .access
                        .get(&(device as i32))
                        .map_or(Rights::None, |&it| Rights::of_flags(it));
                    memory.tell(HostEvent::Granted { device, to: Holder::Mapping(start), rights });
                }
                if mapping.physical.pages.file().is_some() {
                    memory.tell(HostEvent::Shared(start));
                }
            } else {
                memory.forget(start);
            }
        }
        Ok(())
    }

    pub fn reservation(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &bytes) = self.reservations.range(..=address).next_back()?;
        (address - start < bytes).then_some(start..start + bytes)
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping<T>> {
        let (&start, mapping) = self.mappings.range(..=address).next_back()?;
        (address - start < mapping.bytes).then_some(mapping)
    }

    fn is_any_mapped(&self, range: Range<u64>) -> bool {
        self.mapping(range.start).is_some() || self.mappings.range(range).next().is_some()
    }

    /// Returns the starts of the mappings that make up exactly this range.
    fn whole_mappings(&self, start: u64, bytes: u64) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        let mut covered = 0;
        while let Some(mapping) = self.mappings.get(&(start + covered)).filter(|_| covered < bytes)
        {
            starts.push(mapping.start);
            covered += mapping.bytes;
        }
        if covered == bytes && bytes > 0 {
            Ok(starts)
        } else {
            Err(invalid(start, bytes, "are not whole mappings"))
        }
    }
}
