//! The ways to run a host kernel: queued in a stream, in stream order on the calling thread,
//! staged, or at once.

use std::sync::Arc;

use super::{Custom, HostContext, HostKernel, Kind, Resources, from_packed};
use crate::task::Task;
use crate::{
    Device, Element, Error, Fill, Memory, Operation, Pageable, Result, Stream, Strided, Transfer,
};

impl Device {
    /// Makes a host kernel from a closure, which reaches memory and the workers through its
    /// context. The body may run on a worker, so it must not wait for other work. If it was queued,
    /// its error or panic becomes the sticky error.
    pub fn host_kernel(
        &self,
        name: &'static str,
        body: impl Fn(&HostContext) -> Result<()> + Send + Sync + 'static,
    ) -> HostKernel {
        let call_site = self.memory.call_site();
        HostKernel(Kind::Custom(Arc::new(Custom { name, call_site, body })))
    }

    /// Makes an operation that runs the host kernel once. Its error is sticky.
    pub fn host_operation(&self, kernel: HostKernel) -> Operation {
        let memory = Arc::clone(&self.memory);
        let options = self.options.clone();
        let scheduler = kernel.is_custom().then(|| Arc::clone(&self.scheduler));
        let call_site = (!kernel.is_custom()).then(|| memory.call_site()).flatten();
        Operation::job(Task::new(move |stream_clock| {
            let call_site = call_site.as_ref();
            let options = Some(&options);
            let scheduler = scheduler.as_ref();
            let resources =
                Resources { memory: &memory, options, scheduler, stream_clock, call_site };
            kernel.run(resources).map(|()| Vec::new())
        }))
    }

    /// Waits for the stream, and runs the host kernel on this thread as its next operation. The
    /// kernel's error is returned, and is not sticky.
    pub fn run_host_kernel(&self, stream: Stream, kernel: &HostKernel) -> Result<()> {
        let call_site = self.memory.call_site();
        self.in_order(stream, || {
            let stream_clock = self
                .memory
                .is_watched()
                .then(|| self.scheduler.inspect(|it| it.stream_clock(stream)))
                .flatten();
            kernel.run(Resources {
                stream_clock: stream_clock.as_deref(),
                call_site: call_site.as_ref(),
                ..self.resources()
            })
        })
    }

    /// Queues a copy whose source is read before this returns. If the stream has work to finish
    /// first, the bytes wait in a staging buffer.
    ///
    /// # Safety
    /// A pageable source must be valid for reads during the call.
    pub unsafe fn upload(
        &self,
        stream: Stream,
        transfer: Transfer,
        is_pageable: bool,
    ) -> Result<()> {
        let resources = self.resources();
        let pageable = Pageable { to: false, from: is_pageable };
        // Only queued work has a place in the order that a tool checks.
        if !self.memory.is_watched() && self.could_start(stream) {
            self.status()?;
            // SAFETY: the caller's promise.
            return unsafe { HostKernel::pageable_copy(transfer, pageable) }.run(resources);
        }
        let bytes = transfer.extent.iter().product::<u64>();
        let mut staged = Vec::new();
        staged.try_reserve_exact(bytes as usize).map_err(|_| Error::OutOfMemory(bytes))?;
        staged.resize(bytes as usize, 0_u8);
        let to = Strided::packed(staged.as_mut_ptr() as u64, transfer.extent);
        // SAFETY: the caller vouches for the source, and the buffer holds the packed box.
        let staging = unsafe {
            HostKernel::pageable_copy(
                Transfer { to, ..transfer },
                Pageable { to: true, ..pageable },
            )
        };
        staging.run(resources)?;
        let write = HostKernel(Kind::Write(transfer.target(), staged));
        self.enqueue(stream, self.host_operation(write))
    }

    /// Makes an operation that runs the copy once.
    ///
    /// # Safety
    /// Each pageable end stays valid until the operation has run or is dropped.
    pub unsafe fn transfer_operation(&self, transfer: Transfer, pageable: Pageable) -> Operation {
        // SAFETY: the caller's promise.
        self.host_operation(unsafe { HostKernel::pageable_copy(transfer, pageable) })
    }

    pub fn fill_operation(&self, fill: Fill) -> Operation {
        self.host_operation(HostKernel::fill(fill))
    }

    fn resources(&self) -> Resources<'_> {
        let scheduler = Some(&self.scheduler);
        Resources {
            memory: &self.memory,
            options: Some(&self.options),
            scheduler,
            stream_clock: None,
            call_site: None,
        }
    }
}

impl Memory {
    /// Runs the host kernel at once, on this thread alone and in no stream's order.
    fn run(&self, kernel: &HostKernel) -> Result<()> {
        kernel.run(Resources {
            memory: self,
            options: None,
            scheduler: None,
            stream_clock: None,
            call_site: None,
        })
    }

    /// Writes the bytes at once, in no stream's order.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let extent = [bytes.len() as u64, 1, 1];
        let transfer = from_packed(Strided::packed(address, extent), bytes, extent);
        // SAFETY: the slice outlives the kernel.
        self.run(&unsafe { HostKernel::pageable_copy(transfer, Pageable::SOURCE) })
    }

    /// Writes an element of 1, 2 or 4 bytes `count` times in a row, at once and in no stream's
    /// order.
    pub fn fill(&self, address: u64, element: &[u8], count: u64) -> Result<()> {
        self.run(&HostKernel::fill(Fill::linear(address, Element::new(element), count)))
    }
}
