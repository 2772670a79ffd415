//! Launches with attributes.

use super::submit;
use crate::state::event;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::launch::{Arguments, Extra};
use crate::types::launch_attributes::Extended;
use crate::types::status::{Failure, Result};

impl<Bytes: Copy + Into<u64>> Extended<Bytes> {
    fn launch(&self, call: Call, function: Handle, arguments: Arguments, extra: Extra) -> Result {
        let (configuration, hints, events) = self.configuration(call)?;
        events.iter().copied().try_for_each(event::require_plain)?;
        submit(call, self.stream, function, configuration, hints, (arguments, extra))?;
        events.into_iter().try_for_each(|event| event::record(call, event, self.stream))
    }
}

export! {
    fn cudaLaunchKernelExC | cudaLaunchKernelExC_ptsz(
        call, launch: Option<&Extended<u64>>, function: Handle, arguments: Arguments
    ) {
        launch.ok_or(Failure::INVALID_VALUE)?.launch(call, function, arguments, Extra::NONE)
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        call, launch: Option<&Extended<u32>>, function: Handle, arguments: Arguments, extra: Extra
    ) {
        launch.ok_or(Failure::INVALID_VALUE)?.launch(call, function, arguments, extra)
    }
}
