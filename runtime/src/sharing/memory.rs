//! Allocations that other processes open. Both ends have them in their arenas, where kernels are
//! fastest.

use std::fs::File;
use std::sync::Arc;

use ptxrun_machine::memory::PAGE_BYTES;

use super::exchange::Purpose;
use super::{PoolIdentity, Token, refused};
use crate::tool::HostEvent;
use crate::{Allocation, Device, Error, Memory, MemoryKind, Result, Sharing};

impl Device {
    /// Lets other processes open an allocation. Memory that the host can see must come from a
    /// shareable pool, which has moved its pages already.
    pub fn export(&self, allocation: Allocation) -> Result<Token> {
        let Allocation { start, bytes, id, label, .. } = allocation;
        let memory = self.memory();
        let (file, offset) = if memory.raw.is_exported(start, bytes) {
            memory.move_pages(allocation)
        } else {
            // Only the device's work writes to these pages, since memory that the host can see has
            // its own.
            self.scheduler.while_paused(|| {
                let _no_host_copies = memory.writers.write();
                memory.move_pages(allocation)
            })
        }?;
        let token =
            memory.exchange.offer(id, Purpose::Memory(label.pool as u64), file, [offset, bytes])?;
        memory.share(start, Sharing::Exported);
        Ok(token)
    }
}

impl Memory {
    /// Makes a new allocation's pages shareable before the host can write to them, which nothing
    /// can pause.
    pub(crate) fn prepare_for_export(&self, allocation: Allocation) -> Result<()> {
        self.move_pages(allocation).map(drop)
    }

    fn move_pages(&self, allocation: Allocation) -> Result<(Arc<File>, u64)> {
        self.raw.export(allocation.start, allocation.bytes).map_err(refused)
    }

    /// Whether the token comes from this very family of devices.
    pub fn has_exported(&self, token: Token) -> bool {
        token.process == self.exchange.name
    }

    /// Maps an export, which must be one of this pool's, or of none. It takes addresses here, and
    /// no memory.
    pub fn import(
        &self,
        token: Token,
        pool: Option<PoolIdentity>,
        kind: MemoryKind,
    ) -> Result<Allocation> {
        token.require(Purpose::Memory(pool.map_or(0, |pool| pool.number)))?;
        if pool.is_some_and(|pool| pool.process != token.process) {
            return Err(Error::InvalidValue("the pointer was exported from another pool".into()));
        }
        let ([offset, bytes], Some(file)) = token.redeem(true)? else {
            unreachable!("a file was wanted")
        };
        let lead = offset % PAGE_BYTES;
        let pages = self.reserved_for_import(lead, bytes);
        let first = self.raw.reserve(pages, PAGE_BYTES)?;
        let mapped = (lead + bytes).next_multiple_of(PAGE_BYTES);
        let show = |()| {
            if kind.is_visible_to_host() {
                self.raw.show_mapping(first, mapped, true)
            } else {
                Ok(())
            }
        };
        if let Err(error) = self.raw.map_file(first, mapped, &file, offset - lead).and_then(show) {
            self.raw.unmap(first, mapped)?;
            self.raw.unreserve(first, pages)?;
            return Err(error.into());
        }
        let allocation = self.add_allocation(first + lead, bytes, kind);
        self.share(allocation.start, Sharing::Imported);
        Ok(allocation)
    }

    pub(crate) fn release_import(&self, Allocation { start, bytes, .. }: Allocation) -> Result<()> {
        let lead = start % PAGE_BYTES;
        let pages = self.reserved_for_import(lead, bytes);
        self.raw.unmap(start - lead, pages)?;
        Ok(self.raw.unreserve(start - lead, pages)?)
    }

    fn reserved_for_import(&self, lead: u64, bytes: u64) -> u64 {
        (lead + self.footprint(bytes)).next_multiple_of(PAGE_BYTES)
    }

    fn share(&self, start: u64, sharing: Sharing) {
        self.relabel(start, |label| label.sharing = sharing);
        self.tell(HostEvent::Shared(start));
    }
}
