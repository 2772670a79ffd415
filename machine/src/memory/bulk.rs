//! Accesses of a block that are wider than a register.

use super::block::check_alignment;
use super::{BlockMemory, atomic};
use crate::fault::{BadAccess, FaultKind};
use crate::space::{Space, WINDOW_BYTES};

fn aligned(access: BadAccess, alignment: u32) -> Result<(), FaultKind> {
    check_alignment(BadAccess { bytes: alignment, ..access })
        .map_err(|_| FaultKind::MisalignedAddress(access))
}

impl BlockMemory<'_> {
    /// Bytes of the shared memory of any block of the cluster.
    pub fn shared_range(
        &mut self,
        address: u64,
        bytes: u32,
        alignment: u32,
        writes: bool,
    ) -> Result<&mut [u8], FaultKind> {
        let address = address % WINDOW_BYTES;
        let access = self.attempt(Space::Shared, address, bytes, writes);
        if address + u64::from(bytes) > self.shared.end(address) {
            return Err(FaultKind::IllegalAddress(access));
        }
        aligned(access, alignment)?;
        Ok(&mut self.shared.at_mut(address)[..bytes as usize])
    }

    pub fn read_global(
        &self,
        address: u64,
        alignment: u32,
        into: &mut [u8],
    ) -> Result<(), FaultKind> {
        let access = self.attempt(Space::Global, address, into.len() as u32, false);
        if !into.is_empty() {
            self.refuse_freed(access)?;
            self.launch
                .memory
                .read(address, into)
                .map_err(|_| FaultKind::IllegalAddress(access))?;
        }
        aligned(access, alignment)
    }

    pub fn write_global(&self, address: u64, alignment: u32, data: &[u8]) -> Result<(), FaultKind> {
        let access = self.attempt(Space::Global, address, data.len() as u32, true);
        aligned(access, alignment)?;
        if data.is_empty() {
            return Ok(());
        }
        self.refuse_freed(access)?;
        self.launch.memory.write(address, data).map_err(|_| FaultKind::IllegalAddress(access))
    }

    /// Atomically replaces 16 bytes at a generic address by what `next` makes of them, and returns
    /// them.
    pub fn update_wide(
        &mut self,
        generic: u64,
        next: impl Fn(u128) -> u128,
    ) -> Result<u128, FaultKind> {
        let access = self.admit(Space::Generic, generic, 16, true)?;
        match access.space {
            Space::Shared => {
                let old = self.load_wide(0, Space::Generic, generic)?;
                self.store_wide(0, Space::Generic, generic, next(old)).map(|()| old)
            }
            Space::Global => {
                // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
                self.in_global(access, |cell| unsafe { atomic::update_wide(cell, next) })
            }
            _ => Err(FaultKind::InvalidAddressSpace(access)),
        }
    }
}
