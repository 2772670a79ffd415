//! What a stream runs, as a value that has been checked and can be run any number of times.

use std::collections::BTreeMap;
use std::sync::Arc;

use ptxrun_runtime::{Configuration, Device, Fill, Kernel, Operation};

use crate::call::{Call, as_callback};
use crate::copy::CheckedCopy;
use crate::graph::capture;
use crate::handles::Handle;
use crate::status::{Result, Status};
use crate::stream::values::ValueOperation;
use crate::{process, stream};

pub type HostFunction = extern "C" fn(data: usize);

/// The values of launch attributes, by their numbers.
pub type Hints = BTreeMap<u32, [u32; 16]>;

#[derive(Clone)]
pub struct KernelLaunch {
    /// What the program calls the kernel.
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
    pub fn enqueue(self, stream: Handle, mut action: Action) -> Result {
        let device = self.ready()?;
        let stream = self.stream_info(stream)?.stream;
        let is_launch = matches!(action, Action::Kernel(_));
        if let Action::Kernel(launch) = &action
            && (launch.kernel.device() != stream.device() || device.ordinal() != stream.device())
        {
            return Err(Status::INVALID_HANDLE);
        }
        if capture::is_capturing(stream)? {
            if let Action::Kernel(launch) = &mut action {
                launch.kernel.validate(&launch.configuration)?;
                stream::pass_on_attributes(stream, &mut launch.hints)?;
            }
            return capture::add(stream, action.into());
        }
        device.enqueue(stream, action.into_operation(device)?)?;
        if is_launch && process::launches_block() {
            device.synchronize_stream(stream)?;
        } else if is_launch {
            device.wait_for_tool(stream);
        }
        Ok(())
    }
}
