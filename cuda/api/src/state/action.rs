//! What a stream runs, as a value that has been checked and can be run any number of times.

use std::sync::Arc;

use ptxrun_runtime::{Configuration, Device, Fill, HostKernel, Kernel, Operation};

use super::call::as_callback;
use super::copy::CheckedCopy;
use super::graph::capture;
use super::{devices, profiling, stream};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::launch::Hints;
use crate::types::status::{Failure, Result};
use crate::types::stream::HostFunction;
use crate::types::values::{BARRIER, ValueOperation};

#[derive(Clone)]
pub struct KernelLaunch {
    /// The handle by which the program knows the kernel.
    pub function: Handle,
    pub kernel: Arc<Kernel>,
    pub configuration: Configuration,
    pub parameters: Vec<u8>,
    /// The attributes with which a graph's node for this launch starts.
    pub hints: Hints,
}

#[derive(Clone)]
pub enum Action {
    Kernel(KernelLaunch),
    /// A routine of a replaced library, such as cuBLAS.
    Library(HostKernel),
    Copy(CheckedCopy),
    Fill(Fill),
    Host(HostFunction, usize),
    Values(Vec<ValueOperation>),
}

impl Action {
    pub fn into_operation(self, device: &'static Device) -> ptxrun_runtime::Result<Operation> {
        Ok(match self {
            Self::Kernel(launch) => device.nesting_launch_operation(
                launch.kernel,
                launch.configuration,
                launch.parameters,
            )?,
            Self::Library(kernel) => device.host_operation(kernel),
            Self::Copy(copy) => copy.operation(device),
            Self::Fill(fill) => device.fill_operation(fill),
            // Unlike a stream callback, a host function is skipped after a fault.
            Self::Host(function, data) => device.callback_operation(move |status| {
                if status.is_ok() {
                    as_callback(|| function(data));
                }
            }),
            Self::Values(all) => Operation::deferred(move || {
                Ok(all.into_iter().filter_map(|each| each.operation(device)).collect())
            }),
        })
    }
}

impl Call {
    /// Runs the action in the stream, or makes it a node if the stream is capturing.
    pub fn enqueue(self, handle: Handle, mut action: Action) -> Result {
        let device = self.ready()?;
        let stream = self.stream_info(handle)?.stream;
        let is_launch = matches!(action, Action::Kernel(_) | Action::Library(_));
        if let Action::Kernel(launch) = &action
            && (launch.kernel.device() != stream.device() || device.ordinal() != stream.device())
        {
            return Err(Failure::INVALID_HANDLE);
        }
        if capture::is_capturing(stream)? {
            if let Action::Kernel(launch) = &mut action {
                launch.kernel.validate(&launch.configuration)?;
                stream::pass_on_attributes(stream, &mut launch.hints)?;
            }
            profiling::miss("graphs");
            return capture::add(stream, action.into());
        }
        // An operator has run before it is queued, so events would not measure it.
        if is_launch && profiling::is_on() && self.name != "ptxrun_queue_operator" {
            profiling::launch(self, device, (handle, stream), action)?;
        } else {
            device.enqueue(stream, action.into_operation(device)?)?;
        }
        if is_launch && devices::launches_block() {
            device.synchronize_stream(stream)?;
        } else if is_launch {
            device.wait_for_tool(stream);
        }
        Ok(())
    }
}

impl ValueOperation {
    pub fn operation(self, device: &'static Device) -> Option<Operation> {
        let memory = device.memory();
        let write = move || memory.write(self.address, &self.value.to_le_bytes()[..self.bytes()]);
        let is_met = move || {
            let mut word = [0; 8];
            memory.read(self.address, &mut word[..self.bytes()])?;
            Ok(self.is_met_by(u64::from_le_bytes(word)))
        };
        (self.kind != BARRIER)
            .then(|| if self.is_wait() { Operation::poll(is_met) } else { Operation::task(write) })
    }
}
