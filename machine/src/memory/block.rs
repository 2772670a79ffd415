//! Memory as the threads of one resident block see it.

use std::cell::RefCell;
use std::ops::Range;

use super::buffer::Buffer;
use super::{SharedMemory, atomic};
use crate::WARP_SIZE;
use crate::compute::Type;
use crate::fault::{BadAccess, FaultKind};
use crate::launch::Launch;
use crate::program::{AtomicOp, Program};
use crate::space::{Space, WINDOW_BYTES};

/// Where a byte of a thread's stack is in [`BlockMemory::local_mut`]. A warp's stacks are
/// interleaved by 32-bit word, so that lanes at the same local address are neighbours.
#[inline]
pub fn local_offset(stack_bytes: u32, thread: u32, address: u64) -> usize {
    let thread = thread as usize;
    let address = address as usize;
    thread / WARP_SIZE * WARP_SIZE * stack_bytes as usize
        + (address / 4 * WARP_SIZE + thread % WARP_SIZE) * 4
        + address % 4
}

/// Owns a block's shared and local memory, and reaches the other spaces through the launch. A block
/// finds whatever the one before it left.
#[derive(Clone)]
pub struct BlockMemory<'a> {
    pub(super) launch: &'a Launch,
    pub shared: SharedMemory,
    local: Buffer,
    window: Range<u64>,
    stack_bytes: u32,
    /// The accesses so far, while [`Self::tracing`] runs.
    trace: Option<RefCell<Vec<BadAccess>>>,
}

#[inline]
fn read(source: &[u8], bytes: u32) -> u64 {
    match bytes {
        4 => bytemuck::pod_read_unaligned::<u32>(&source[..4]).into(),
        8 => bytemuck::pod_read_unaligned(&source[..8]),
        2 => bytemuck::pod_read_unaligned::<u16>(&source[..2]).into(),
        _ => source[0].into(),
    }
}

#[inline]
fn write(target: &mut [u8], bytes: u32, value: u64) {
    let value = value.to_le_bytes();
    match bytes {
        4 => target[..4].copy_from_slice(&value[..4]),
        8 => target[..8].copy_from_slice(&value),
        2 => target[..2].copy_from_slice(&value[..2]),
        _ => target[0] = value[0],
    }
}

impl<'a> BlockMemory<'a> {
    pub fn new(program: &Program, launch: &'a Launch) -> Self {
        let lanes = (launch.block.volume() as usize).next_multiple_of(WARP_SIZE);
        Self {
            launch,
            // Compilers widen a load of the last elements to a whole vector.
            shared: SharedMemory::new(
                (program.static_shared_bytes as usize + launch.dynamic_shared_bytes as usize)
                    .next_multiple_of(16),
            ),
            local: Buffer::new(lanes * program.stack_bytes.next_multiple_of(4) as usize),
            window: launch.memory.window(launch.double_words(), program.loads_pointers),
            stack_bytes: program.stack_bytes,
            trace: None,
        }
    }

    /// Runs `action`, and also returns the accesses that it has tried, in order.
    pub fn tracing<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> (T, Vec<BadAccess>) {
        self.trace = Some(RefCell::default());
        (action(self), self.trace.take().unwrap_or_default().into_inner())
    }

    #[inline]
    pub(super) fn attempt(
        &self,
        space: Space,
        address: u64,
        bytes: u32,
        writes: bool,
    ) -> BadAccess {
        let access = BadAccess { space, address, bytes, writes };
        self.trace.iter().for_each(|trace| trace.borrow_mut().push(access));
        access
    }

    /// The global addresses that an engine's fast path may admit. Memory that is allocated later is
    /// not among them.
    #[inline]
    pub fn window(&self) -> Range<u64> {
        self.window.clone()
    }

    /// Where these bytes are kept, if they are in the window and no tool needs to hear of the access.
    #[inline]
    pub(crate) fn untraced_global(&self, address: u64, bytes: u64) -> Option<*const u8> {
        let offset = address.checked_sub(self.window.start)?;
        (self.trace.is_none() && address.checked_add(bytes)? <= self.window.end)
            .then(|| self.launch.memory.global_storage().cast_const().wrapping_add(offset as usize))
    }

    #[inline]
    pub(super) fn refuse_freed(&self, access: BadAccess) -> Result<(), FaultKind> {
        let bytes = u64::from(access.bytes);
        let is_freed = access.address.saturating_add(bytes) > self.window.end
            && self.launch.memory.is_freed(access.address, bytes);
        if is_freed { Err(FaultKind::IllegalAddress(access)) } else { Ok(()) }
    }

    /// Returns the block's shared memory: the static variables, and then the dynamic part.
    #[inline]
    pub fn shared_mut(&mut self) -> &mut [u8] {
        self.shared.own.bytes_mut()
    }

    /// The stacks of whole warps, laid out as [`local_offset`] says.
    #[inline]
    pub fn local_mut(&mut self) -> &mut [u8] {
        self.local.bytes_mut()
    }

    /// The start and size of shared memory, and the start of local memory, for an engine's fast
    /// paths.
    #[inline]
    pub fn pointers(&mut self) -> (*mut u8, usize, *mut u8) {
        (self.shared.own.pointer(), self.shared.own.length, self.local.pointer())
    }

    /// Tests the bounds, then the alignment, of a whole access.
    #[inline]
    pub fn check(
        &self,
        space: Space,
        address: u64,
        bytes: u32,
        writes: bool,
    ) -> Result<(), FaultKind> {
        let access = self.admit(space, address, bytes, writes)?;
        if access.space == Space::Global { self.in_global(access, |_| ()) } else { Ok(()) }
    }

    /// Reads 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn load(
        &self,
        thread: u32,
        space: Space,
        address: u64,
        bytes: u32,
    ) -> Result<u64, FaultKind> {
        let access = self.admit(space, address, scalar_size(bytes), false)?;
        let at = access.address;
        match access.space {
            Space::Shared => Ok(read(self.shared.at(at), bytes)),
            Space::Param => Ok(read(&self.launch.parameters[at as usize..], bytes)),
            Space::Local => {
                let word =
                    |at, bytes| read(&self.local.bytes()[self.local_offset(thread, at)..], bytes);
                Ok(if bytes == 8 { word(at, 4) | word(at + 4, 4) << 32 } else { word(at, bytes) })
            }
            Space::Const => {
                let pointer = self.launch.memory.constant_storage().wrapping_add(at as usize);
                // SAFETY: `admit` found the access aligned and inside the bank, which is always
                // mapped.
                Ok(unsafe { atomic::load(pointer, access.bytes) })
            }
            // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
            _ => self.in_global(access, |pointer| unsafe { atomic::load(pointer, access.bytes) }),
        }
    }

    /// Writes the low 1, 2, 4 or 8 bytes of `value`.
    #[inline]
    pub fn store(
        &mut self,
        thread: u32,
        space: Space,
        address: u64,
        bytes: u32,
        value: u64,
    ) -> Result<(), FaultKind> {
        let access = self.admit(space, address, scalar_size(bytes), true)?;
        match access.space {
            Space::Shared => write(self.shared.at_mut(access.address), bytes, value),
            Space::Local => {
                for word in 0..u64::from(bytes.div_ceil(4)) {
                    let at = self.local_offset(thread, access.address + 4 * word);
                    write(&mut self.local_mut()[at..], bytes.min(4), value >> (32 * word));
                }
            }
            // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
            _ => self.in_global(access, |pointer| unsafe {
                atomic::store(pointer, access.bytes, value)
            })?,
        }
        Ok(())
    }

    /// Reads 16 bytes. Other blocks see them as one access, which CUB's scans rely on.
    pub fn load_wide(&self, thread: u32, space: Space, address: u64) -> Result<u128, FaultKind> {
        let access = self.admit(space, address, 16, false)?;
        if access.space == Space::Global {
            // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
            return self.in_global(access, |pointer| unsafe { atomic::load_wide(pointer) });
        }
        let half = |at| self.load(thread, access.space, access.address + at, 8).map(u128::from);
        Ok(half(0)? | half(8)? << 64)
    }

    /// Writes 16 bytes as one access.
    pub fn store_wide(
        &mut self,
        thread: u32,
        space: Space,
        address: u64,
        value: u128,
    ) -> Result<(), FaultKind> {
        let access = self.admit(space, address, 16, true)?;
        if access.space == Space::Global {
            // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
            return self.in_global(access, |pointer| unsafe { atomic::store_wide(pointer, value) });
        }
        self.store(thread, access.space, access.address, 8, value as u64)?;
        self.store(thread, access.space, access.address + 8, 8, (value >> 64) as u64)
    }

    /// Runs an atomic, and returns the old value. As on a GPU, only global and shared memory have
    /// atomics.
    #[inline]
    pub fn atomic(
        &mut self,
        space: Space,
        address: u64,
        op: AtomicOp,
        ty: Type,
        operands: [u64; 2],
    ) -> Result<u64, FaultKind> {
        let access = self.admit(space, address, ty.width().bytes(), true)?;
        match access.space {
            // One host thread runs the whole block, so plain accesses are atomic.
            Space::Shared => {
                let cell = self.shared.at_mut(access.address);
                let old = read(cell, access.bytes);
                write(cell, access.bytes, op.apply(ty, old, operands, false));
                Ok(old)
            }
            Space::Global => {
                // SAFETY: `in_global` passes a pointer that is aligned and good for this access.
                self.in_global(access, |cell| unsafe { atomic::update(cell, op, ty, operands) })
            }
            _ => Err(FaultKind::InvalidAddressSpace(access)),
        }
    }

    #[inline]
    fn local_offset(&self, thread: u32, address: u64) -> usize {
        local_offset(self.stack_bytes, thread, address)
    }

    /// Resolves the space and tests the access, except a global one, which is left to `in_global`.
    #[inline]
    pub(super) fn admit(
        &self,
        space: Space,
        address: u64,
        bytes: u32,
        writes: bool,
    ) -> Result<BadAccess, FaultKind> {
        let (space, address) = match space {
            Space::Generic => Space::resolve(address),
            Space::Global => (space, address),
            _ => (space, address % WINDOW_BYTES),
        };
        let access = self.attempt(space, address, bytes, writes);
        let size = match space {
            Space::Generic | Space::Global => return Ok(access),
            Space::Shared => self.shared.end(address),
            Space::Local => self.stack_bytes.into(),
            Space::Const | Space::Param if writes => 0,
            Space::Const => {
                let bank = self.launch.memory.constant_bank();
                bank.end - bank.start
            }
            Space::Param => self.launch.parameters.len() as u64,
        };
        if address + u64::from(bytes) > size {
            return Err(FaultKind::IllegalAddress(access));
        }
        check_alignment(access).map(|()| access)
    }

    #[inline]
    pub(super) fn in_global<T>(
        &self,
        access: BadAccess,
        action: impl FnOnce(*mut u8) -> T,
    ) -> Result<T, FaultKind> {
        self.refuse_freed(access)?;
        let aligned = |pointer| check_alignment(access).map(|()| action(pointer));
        let outcome =
            self.launch.memory.access(access.address, access.bytes.into(), access.writes, aligned);
        outcome.map_err(|_| FaultKind::IllegalAddress(access))?
    }
}

/// Rounds a size to one that can be accessed, so that the size that is tested is the size that is
/// accessed, whatever a caller asks for.
#[inline]
fn scalar_size(bytes: u32) -> u32 {
    bytes.min(8).next_power_of_two()
}

#[inline]
pub(super) fn check_alignment(access: BadAccess) -> Result<(), FaultKind> {
    let aligned = access.address & u64::from(access.bytes.saturating_sub(1)) == 0;
    if aligned { Ok(()) } else { Err(FaultKind::MisalignedAddress(access)) }
}
