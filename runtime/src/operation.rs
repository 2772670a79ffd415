//! The kinds of work that a stream can hold.

use std::sync::Arc;

use crate::queues::{Job, Work};
use crate::task::{Poll, Task};
use crate::{
    Configuration, Device, Error, Fill, Kernel, Pageable, Result, Stream, Strided, Transfer,
};

/// Work that is ready for [`Device::enqueue`], and runs once.
pub struct Operation(pub(crate) Work);

impl Operation {
    pub(crate) fn job(job: impl Job + 'static) -> Self {
        Self(Work::Job { job: Arc::new(job), running: 0 })
    }

    /// Runs on a worker, so it must not wait. Its error is sticky.
    pub fn task(action: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self::deferred(|| action().map(|()| Vec::new()))
    }

    /// Keeps the value alive until the work before it is done.
    pub fn keep(value: impl Send + 'static) -> Self {
        Self::task(move || {
            drop(value);
            Ok(())
        })
    }

    /// Decides, when its turn comes, which operations take its place.
    pub fn deferred(decide: impl FnOnce() -> Result<Vec<Self>> + Send + 'static) -> Self {
        Self::job(Task::new(decide))
    }

    /// Holds its stream until the condition is true.
    pub fn poll(condition: impl Fn() -> Result<bool> + Send + Sync + 'static) -> Self {
        Self::job(Poll::new(condition))
    }
}

impl Device {
    /// `parameters` holds each argument at its parameter's offset.
    pub fn launch_operation(
        &self,
        kernel: &Arc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
    ) -> Result<Operation> {
        if kernel.needs_queue()? {
            return Err(Error::NotImplemented(
                "a launch from the device outside a CUDA program".into(),
            ));
        }
        self.grid(kernel, configuration, parameters, 0)
    }

    /// # Safety
    /// Each pageable end stays valid until the operation has run or is dropped.
    pub unsafe fn transfer_operation(&self, transfer: Transfer, pageable: Pageable) -> Operation {
        let memory = Arc::clone(&self.memory);
        let options = self.options;
        // SAFETY: the caller's promise.
        Operation::task(move || unsafe { memory.transfer(transfer, pageable, &options) })
    }

    pub fn fill_operation(&self, fill: Fill) -> Operation {
        let memory = Arc::clone(&self.memory);
        let options = self.options;
        Operation::task(move || memory.fill_box(fill, &options))
    }

    /// Runs the callback on a thread of its own, with the sticky error if there is one by then.
    pub fn callback_operation(
        &self,
        callback: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Operation {
        let output = Arc::clone(&self.output);
        Operation(Work::Callback(Box::new(move |status| {
            output.flush();
            callback(status);
        })))
    }

    /// Queues a copy whose source is read before this returns.
    ///
    /// # Safety
    /// A pageable source may be read during the call.
    pub unsafe fn upload(
        &self,
        stream: Stream,
        transfer: Transfer,
        is_pageable: bool,
    ) -> Result<()> {
        let pageable = Pageable { to: false, from: is_pageable };
        let options = self.options;
        if self.could_start(stream) {
            self.status()?;
            // SAFETY: the caller's promise.
            return unsafe { self.memory.transfer(transfer, pageable, &options) };
        }
        let bytes = transfer.extent.iter().product::<u64>();
        let mut staged = Vec::new();
        staged.try_reserve_exact(bytes as usize).map_err(|_| Error::OutOfMemory(bytes))?;
        staged.resize(bytes as usize, 0_u8);
        let packed = Strided::packed(staged.as_mut_ptr() as u64, transfer.extent);
        // SAFETY: the caller vouches for the source, and the buffer holds the packed box.
        unsafe {
            self.memory.transfer(
                Transfer { to: packed, ..transfer },
                Pageable { to: true, ..pageable },
                &options,
            )
        }?;
        let memory = Arc::clone(&self.memory);
        let copy = Operation::task(move || {
            let from = Strided { address: staged.as_ptr() as u64, ..packed };
            // SAFETY: the task owns the buffer.
            unsafe {
                memory.transfer(
                    Transfer { from, ..transfer },
                    Pageable { to: false, from: true },
                    &options,
                )
            }
        });
        self.enqueue(stream, copy)
    }
}
