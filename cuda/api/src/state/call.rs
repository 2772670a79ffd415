//! What a call needs of the process's state before it may go on.

use std::cell::Cell;

use ptxrun_runtime::{DefaultFloatMode, Device};

use super::{context, devices, errors, sanitizers};
use crate::types::call::Call;
use crate::types::status::{Failure, Result};

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

impl Call {
    /// The device, for a call that needs a working context.
    pub fn device(self) -> Result<&'static Device> {
        let device = self.ready()?;
        context::require_current(self)?;
        Ok(device)
    }

    /// The device, for a call whose arguments say which context they belong to.
    pub fn ready(self) -> Result<&'static Device> {
        let device = devices::device()?;
        if IN_CALLBACK.get() {
            return Err(Failure::NOT_PERMITTED);
        }
        errors::sticky_error().map_or(Ok(device), |status| Err(Failure::Code(status)))
    }
}

/// Runs a stream callback, in which CUDA calls are not permitted.
pub fn as_callback(callback: impl FnOnce()) {
    let _mode = DefaultFloatMode::enter();
    IN_CALLBACK.set(true);
    sanitizers::watch_callback(callback);
    IN_CALLBACK.set(false);
}
