//! What happens when a context is destroyed or reset.

use std::sync::atomic::Ordering::Relaxed;

use super::context::{CREATED, Context, PRIMARIES, SETTINGS, current, pop};
use super::graph::{capture, memory};
use super::{devices, errors, event, library, module, stream, texture};
use crate::types::Handle;
use crate::types::status::{Result, Status};

impl Context {
    /// Destroys all that the program has made in it.
    pub fn end(self) -> Result {
        let mut all = SETTINGS.lock();
        all.remove(&self.handle);
        for settings in all.values_mut() {
            settings.peers.remove(&self.handle);
        }
        drop(all);
        self.within(|| clear(self))
    }

    pub fn reset(self) -> Result {
        PRIMARIES[self.ordinal].is_held_by_runtime.store(false, Relaxed);
        self.end()
    }
}

pub fn destroy(handle: Handle) -> Result {
    devices::device()?;
    let ordinal = CREATED.remove(handle).map_err(|_| Status::INVALID_CONTEXT)?;
    if current() == handle {
        pop();
    }
    Context { handle, ordinal }.end()
}

/// Destroys what the context, which is current, has made. The last context of a device takes all with it.
pub fn clear(context: Context) -> Result {
    let device = context.device()?;
    // A program may end with a reset and no synchronisation, and expect its kernels to have run.
    let has_failed = device.synchronize().map_err(Status::from).is_err();
    if context.has_company() && !(has_failed && context.is_primary()) {
        device.memory().release(|allocation| allocation.label.context == context.handle);
        stream::destroy_where(|owner| owner == context);
        event::destroy_where(|owner| owner == context);
        texture::destroy_where(device, |owner| owner == context);
        module::unload_where(|owner| owner == context);
        return if context.is_primary() { library::reset_variables() } else { Ok(()) };
    }
    device.reset();
    stream::destroy_where(|owner| owner.ordinal == context.ordinal);
    event::destroy_where(|owner| owner.ordinal == context.ordinal);
    texture::destroy_where(device, |owner| owner.ordinal == context.ordinal);
    super::memory::after_reset(device);
    memory::after_reset(device);
    capture::abandon(|origin| origin.device() == context.ordinal);
    module::unload_where(|owner| owner.ordinal == context.ordinal);
    device.memory().trim();
    errors::clear_sticky_error();
    library::reset_variables()
}
