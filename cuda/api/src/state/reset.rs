//! What happens when a context is destroyed or reset.
//!
//! A context's state is one value, so to end the context is to drop that. The last context of a
//! device also resets the device, which frees its memory and clears a fault.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::Device;

use super::context::{self, Context, ContextState};
use super::owned::Resources;
use super::{PROCESS, devices, errors, graph, library, memory};
use crate::types::Handle;
use crate::types::status::{Failure, Result};

/// Destroys a context that `cuCtxCreate` made.
pub fn destroy(handle: Handle) -> Result {
    devices::device()?;
    let ordinal = PROCESS.contexts.created.remove(handle).map_err(|_| Failure::INVALID_CONTEXT)?;
    if context::current() == handle {
        context::pop();
    }
    Context { handle, ordinal }.end()
}

impl Context {
    /// Ends a primary context, whoever has retained it. It starts afresh when it is next used.
    pub fn reset(self) -> Result {
        PROCESS.contexts.primaries[self.ordinal].is_held_by_runtime.store(false, Relaxed);
        self.end()
    }

    /// Destroys all that the program has made and set in the context.
    pub fn end(self) -> Result {
        let device = self.device()?;
        self.within(|| {
            // A program may end with a reset and no synchronisation, and expect its kernels to
            // have run. A fault does not fail the reset and so never reaches the call's boundary,
            // but the user should still learn of it.
            let fault = device.synchronize().err().map(|fault| errors::raise(fault.into()));
            let resets_device = !self.shares_device() || (fault.is_some() && self.is_primary());
            let state = self.take_state();
            if resets_device {
                device.reset();
                drop((state, take_resources_on(self.ordinal)));
                after_device_reset(device);
            } else {
                device.memory().release(|allocation| allocation.label.context == self.handle);
                drop(state);
            }
            if resets_device || self.is_primary() { library::reset_variables() } else { Ok(()) }
        })
    }

    fn take_state(self) -> Option<ContextState> {
        let mut states = PROCESS.contexts.states.write();
        for other in states.values_mut() {
            other.settings.peers.remove(&self.handle);
        }
        states.remove(&self)
    }
}

/// Takes the resources of all the contexts of a device. The contexts keep their settings.
fn take_resources_on(ordinal: usize) -> Vec<Resources> {
    let mut states = PROCESS.contexts.states.write();
    let on_device = states.iter_mut().filter(|(context, _)| context.ordinal == ordinal);
    on_device.map(|(_, state)| mem::take(&mut state.resources)).collect()
}

/// Pools and graphs belong to no context, so they stay. But what they had in progress on the device
/// is gone.
fn after_device_reset(device: &Device) {
    memory::after_reset(device);
    PROCESS.graphs.memory.after_reset(device);
    graph::capture::abandon(|origin| origin.device() == device.ordinal());
    device.memory().trim();
    errors::clear_sticky_error();
}
