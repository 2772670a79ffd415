//! Host kernels: host code that touches device memory in stream order, such as a copy, a fill or a
//! library's matrix product.
//!
//! A host kernel declares what it reads and writes. Whatever has to know that learns it from the
//! declaration, in [`HostKernel::run`], so a body has nothing to do but compute.

mod access;
mod context;
mod device;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

pub use self::access::{Access, StridedRange};
pub use self::context::HostContext;
use crate::tool::HostEvent;
use crate::{DefaultFloatMode, Extent, Fill, Pageable, Result, Strided, Transfer};

/// A name, a list of accesses to device memory, and a body that can run any number of times.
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
    name: Cow<'static, str>,
    accesses: Vec<Access>,
    body: B,
}

impl HostKernel {
    /// Makes a host kernel from a closure, which reaches memory and the workers through its
    /// context.
    ///
    /// `accesses` must cover all the device memory that the body touches. A range that it updates
    /// in place is listed twice, as a read and then as a write. The body may run on a worker, so it
    /// must not wait for other work. If it was queued, its error or panic becomes the sticky error.
    ///
    /// ```ignore
    /// let y = StridedRange::linear(address, 4 * count);
    /// let scale = HostKernel::new("scale", [Access::Read(y), Access::Write(y)], move |context| {
    ///     let values = context.pointer_mut(y)?.cast::<f32>();
    ///     // Multiply `count` values, perhaps in `context.parallel_for`.
    ///     Ok(())
    /// });
    /// device.enqueue(stream, device.host_operation(scale))?;
    /// ```
    pub fn new(
        name: impl Into<Cow<'static, str>>,
        accesses: impl Into<Vec<Access>>,
        body: impl Fn(&HostContext) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Custom(Arc::new(Custom { name: name.into(), accesses: accesses.into(), body })))
    }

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

    pub fn name(&self) -> &str {
        match &self.0 {
            Kind::Copy(..) | Kind::Write(..) => "copy",
            Kind::Fill(_) => "fill",
            Kind::Custom(custom) => &custom.name,
        }
    }

    /// Returns what each run does to device memory, in order. Pageable memory is left out.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        let (single, declared) = match &self.0 {
            Kind::Copy(transfer, pageable) => (Access::of_copy(*transfer, *pageable), &[][..]),
            Kind::Fill(fill) => (Some(Access::Write(fill.target())), &[][..]),
            Kind::Write(target, _) => (Some(Access::Write(*target)), &[][..]),
            Kind::Custom(custom) => (None, &custom.accesses[..]),
        };
        single.into_iter().chain(declared.iter().copied())
    }

    /// Whether the kernel writes to any memory that the device knows.
    pub fn writes(&self) -> bool {
        self.accesses().any(|access| access.written().is_some())
    }

    /// Whether the body is a closure. Only such a body uses the workers, or is traced: the line of
    /// the call that asked for a copy or a fill says all that there is to say about it.
    fn is_custom(&self) -> bool {
        matches!(self.0, Kind::Custom(_))
    }

    /// Runs the body on this thread, and then reports the kernel to `--trace` and to the tool.
    /// Every way to run a host kernel ends here.
    fn run(&self, context: &HostContext) -> Result<()> {
        let started = (self.is_custom() && context.is_traced()).then(Instant::now);
        let outcome = {
            let _no_page_moves = self.writes().then(|| context.memory.writers.read());
            self.run_body(context)
        };
        if let Some(started) = started {
            crate::launch::log::host_kernel(self.name(), outcome.is_err(), started.elapsed());
        }
        outcome?;
        context.memory.tell(HostEvent::KernelRan(self));
        Ok(())
    }

    fn run_body(&self, context: &HostContext) -> Result<()> {
        let memory = &context.memory.raw;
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
        formatter.debug_list().entries(self.accesses()).finish()
    }
}

/// Describes a copy from a buffer of the host's, which holds the rows with no gaps.
fn from_packed(to: Strided, bytes: &[u8], extent: Extent) -> Transfer {
    Transfer { to, from: Strided::packed(bytes.as_ptr() as u64, extent), extent }
}
