//! The runtime API's execution contexts. There are no green ones, so each is a device's primary
//! context.

use super::{device, stream};
use crate::state::context::Context;
use crate::types::Handle;
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, require};

fn named(handle: Handle) -> Result<Context> {
    require(handle != 0).and_then(|()| Context::named(handle))
}

export! {
    fn cudaDeviceGetExecutionCtx(_, context: Out<Handle>, ordinal: i32) {
        let primary = Context::primary_of(ordinal)?;
        primary.hold_for_runtime();
        context.set(primary.handle)
    }

    fn cudaExecutionCtxGetDevice(_, ordinal: Out<i32>, context: Handle) {
        ordinal.set(named(context)?.ordinal as i32)
    }

    fn cudaExecutionCtxGetId(_, context: Handle, id: Out<u64>) {
        id.set(named(context)?.id())
    }

    fn cudaExecutionCtxStreamCreate(
        call, stream: Out<Handle>, context: Handle, flags: u32, priority: i32,
    ) {
        named(context)?.within(|| stream::create(call, stream, flags, priority))
    }

    fn cudaExecutionCtxSynchronize(call, context: Handle) {
        device::synchronize(call, named(context)?.handle)
    }

    /// Only a green context may be destroyed.
    fn cudaExecutionCtxDestroy(_, context: Handle) {
        named(context).and(Err(Failure::INVALID_VALUE))
    }
}
