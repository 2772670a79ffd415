//! Host kernels: host code that touches device memory in stream order, such as a copy, a fill or a
//! library's matrix product.
//!
//! What a copy or a fill reads and writes is known beforehand. A library's routine often learns it
//! only as it runs, from an array of pointers or a sparse matrix's indices, so it [borrows](Borrow)
//! each operand. Either way the tool is told, and a body has nothing to do but compute.

mod access;
mod context;
mod device;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

pub use self::access::{Access, Borrow, StridedRange, Use};
pub use self::context::HostContext;
use self::context::Resources;
use crate::tool::{CallSite, HostEvent};
use crate::{DefaultFloatMode, Extent, Fill, Pageable, Result, Strided, Transfer};

/// A name, and a body that can run any number of times.
///
/// [`Device::host_operation`](crate::Device::host_operation) queues one, and
/// [`Device::run_host_kernel`](crate::Device::run_host_kernel) runs one on the calling thread.
/// Clones share the body, so a graph can keep a host kernel and queue a clone for each launch.
#[derive(Clone)]
pub struct HostKernel(Kind);

/// Copies and fills are held by value, so that a small one needs no allocation.
#[derive(Clone)]
enum Kind {
    Copy(Transfer, Pageable),
    Fill(Fill),
    /// Writes bytes that the kernel owns. They hold the rows of the range, with no gaps.
    Write(StridedRange, Vec<u8>),
    Custom(Arc<Custom<Body>>),
}

type Body = dyn Fn(&HostContext) -> Result<()> + Send + Sync;

struct Custom<B: ?Sized> {
    name: &'static str,
    call_site: Option<CallSite>,
    body: B,
}

impl HostKernel {
    /// Makes a copy between two ranges that the device knows.
    pub fn copy(transfer: Transfer) -> Self {
        Self(Kind::Copy(transfer, Pageable::default()))
    }

    /// Makes a copy whose ends may be the host's pageable memory.
    ///
    /// # Safety
    /// Whenever this kernel or a clone of it runs, a pageable source must be valid for reads, and a
    /// pageable destination for writes.
    pub unsafe fn pageable_copy(transfer: Transfer, pageable: Pageable) -> Self {
        Self(Kind::Copy(transfer, pageable))
    }

    pub fn fill(fill: Fill) -> Self {
        Self(Kind::Fill(fill))
    }

    /// Makes a copy from bytes that the kernel owns. Cloning the kernel clones them.
    pub fn write(address: u64, bytes: Vec<u8>) -> Self {
        Self(Kind::Write(StridedRange::linear(address, bytes.len() as u64), bytes))
    }

    /// Makes a kernel that is not the program's to get right, such as a built-in operator of
    /// PyTorch. A tool hears of its operands, but does not count it as checked.
    pub fn unchecked(
        name: &'static str,
        body: impl Fn(&HostContext) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Custom(Arc::new(Custom { name, call_site: None, body })))
    }

    pub fn name(&self) -> &'static str {
        match &self.0 {
            Kind::Copy(..) | Kind::Write(..) => "copy",
            Kind::Fill(_) => "fill",
            Kind::Custom(custom) => custom.name,
        }
    }

    /// Returns what a copy or a fill does to device memory. Pageable memory is left out.
    pub fn access(&self) -> Option<Access> {
        match &self.0 {
            Kind::Copy(transfer, pageable) => Access::of_copy(*transfer, *pageable),
            Kind::Fill(fill) => Some(Access::Write(fill.target())),
            Kind::Write(target, _) => Some(Access::Write(*target)),
            Kind::Custom(_) => None,
        }
    }

    /// Whether the kernel may write to any memory that the device knows.
    pub fn writes(&self) -> bool {
        self.is_custom() || self.access().is_some_and(|access| access.written().is_some())
    }

    /// Returns where the program made the kernel, if a tool has noted that.
    pub fn call_site(&self) -> Option<&CallSite> {
        match &self.0 {
            Kind::Custom(custom) => custom.call_site.as_ref(),
            _ => None,
        }
    }

    /// Whether the body is a closure. Only such a body uses the workers, or is traced: the line of
    /// the call that asked for a copy or a fill says all that there is to say about it.
    fn is_custom(&self) -> bool {
        matches!(self.0, Kind::Custom(_))
    }

    /// Runs the body on this thread, and then reports the kernel to `--trace` and to the tool.
    /// Every way to run a host kernel ends here.
    fn run(&self, resources: Resources) -> Result<()> {
        let context = &HostContext { kernel: self, resources };
        let memory = resources.memory;
        let started = (self.is_custom() && context.is_traced()).then(Instant::now);
        let outcome = {
            let _no_page_moves = self.writes().then(|| memory.writers.read());
            self.run_body(context)
        };
        if let Some(started) = started {
            crate::launch::log::host_kernel(self.name(), outcome.is_err(), started.elapsed());
        }
        outcome?;
        let Resources { stream_clock, call_site, .. } = resources;
        memory.tell(HostEvent::KernelRan { kernel: self, stream_clock, call_site });
        Ok(())
    }

    fn run_body(&self, context: &HostContext) -> Result<()> {
        let memory = &context.resources.memory.raw;
        let threads = || context.thread_count();
        match &self.0 {
            // SAFETY: whoever made the kernel has vouched for its pageable ends.
            Kind::Copy(transfer, pageable) => unsafe { transfer.run(*pageable, memory, threads) },
            Kind::Fill(fill) => fill.run(memory, threads),
            Kind::Write(StridedRange { start, extent }, bytes) => {
                let transfer = from_packed(*start, bytes, *extent);
                // SAFETY: the kernel owns the source, which is as long as the range.
                unsafe { transfer.run(Pageable::SOURCE, memory, threads) }
            }
            Kind::Custom(custom) => {
                let _mode = DefaultFloatMode::enter();
                (custom.body)(context)
            }
        }
    }
}

impl fmt::Debug for HostKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ", self.name())?;
        formatter.debug_list().entries(self.access()).finish()
    }
}

/// Describes a copy from a buffer of the host's, which holds the rows with no gaps.
fn from_packed(to: Strided, bytes: &[u8], extent: Extent) -> Transfer {
    Transfer { to, from: Strided::packed(bytes.as_ptr() as u64, extent), extent }
}
