//! Tells a tool what the host does to memory, and lays allocations out so that stray accesses show.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_machine::memory::DeviceMemory;

use super::{Attachment, StreamClock};
use crate::{Allocation, Borrow, HostKernel};

/// This many bytes after each allocation stay unused, so that an overrun hits no neighbour.
pub(crate) const RED_ZONE_BYTES: u64 = 1024;
/// The addresses of this much freed memory are not given out again.
const QUARANTINE_BYTES: u64 = 256 << 20;

/// Something that the host has done to device memory.
#[derive(Clone, Copy, Debug)]
pub enum HostEvent<'a> {
    Allocated(Allocation),
    /// The allocation that starts here was freed.
    Freed(u64),
    /// Other processes may write to the allocation that starts here, from now on.
    Shared(u64),
    /// The program tried to free this address, and was refused.
    BadFree(u64),
    /// A host kernel has run without an error.
    KernelRan {
        kernel: &'a HostKernel,
        /// Its place in stream order, if it has one.
        stream_clock: Option<&'a StreamClock>,
        /// Where the program has asked for it, if it is a copy or a fill.
        call_site: Option<&'a CallSite>,
    },
    /// An allocation has been given a label.
    Relabelled(Allocation),
    /// The program has set what the kernels of a device may do to some memory.
    Granted {
        device: usize,
        to: Holder,
        rights: Rights,
    },
    /// A queued host kernel is about to use an operand.
    Borrowed {
        kernel: &'a HostKernel,
        stream_clock: &'a StreamClock,
        borrow: Borrow,
    },
    /// A host kernel has found nonsense in an operand, such as an index outside its matrix.
    BadData {
        kernel: &'a HostKernel,
        cause: &'a str,
    },
    /// A library has refused a call for one of its arguments. This is the message.
    BadArgument(&'a str),
}

/// Memory to which a device gets rights as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// What the device with this ordinal has allocated outside pools.
    Peer(usize),
    /// The pool with this handle.
    Pool(usize),
    /// The mapping that starts at this address.
    Mapping(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    #[default]
    None,
    Read,
    Write,
}

impl Rights {
    /// Converts `CUmemAccess_flags`.
    pub fn of_flags(flags: u32) -> Self {
        match flags {
            0 => Self::None,
            1 => Self::Read,
            _ => Self::Write,
        }
    }
}

/// A tool's own note of where the program has called a library.
pub type CallSite = Arc<dyn Any + Send + Sync>;

/// The link from the allocator to a tool that watches the host.
pub(crate) struct Watch {
    attachment: Arc<Attachment>,
    /// The start and size of each freed block that is held back, the oldest first, and their total
    /// size.
    quarantine: Mutex<(VecDeque<(u64, u64)>, u64)>,
}

impl Watch {
    /// Returns `None` unless the tool watches the host.
    pub fn new(attachment: &Arc<Attachment>) -> Option<Arc<Self>> {
        let watch =
            || Arc::new(Self { attachment: Arc::clone(attachment), quarantine: Mutex::default() });
        attachment.tool.watches_host().then(watch)
    }

    pub fn tell(&self, event: HostEvent) {
        self.attachment.tool.host_event(event);
    }

    pub fn call_site(&self) -> Option<CallSite> {
        self.attachment.tool.call_site()
    }

    /// Holds a freed allocation back, so that a use after the free hits no new allocation.
    pub fn quarantine(&self, memory: &DeviceMemory, Allocation { start, bytes, .. }: Allocation) {
        memory.hide(start, bytes);
        let (held, total) = &mut *self.quarantine.lock();
        held.push_back((start, bytes + RED_ZONE_BYTES));
        *total += bytes + RED_ZONE_BYTES;
        while *total > QUARANTINE_BYTES
            && let Some((start, bytes)) = held.pop_front()
        {
            *total -= bytes;
            let _only_we_free_it = memory.free(start);
        }
    }
}
