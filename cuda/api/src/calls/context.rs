//! The calls that create, destroy, choose and describe contexts.

use std::sync::atomic::Ordering::Relaxed;

use crate::state::context::{Context, Settings, current, pop, push};
use crate::state::reset::destroy;
use crate::state::{PROCESS, devices, last_error};
use crate::types::Handle;
use crate::types::context::{API_VERSION, CreateParameters, check_flags};
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, require};

fn create(context: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    let ordinal = devices::select(ordinal)?.ordinal();
    check_flags(flags)?;
    context.set_with(|| {
        let created = Context { handle: PROCESS.contexts.created.add(ordinal), ordinal };
        created.set_flags(flags)?;
        push(created);
        Ok(created.handle)
    })
}

export! {
    fn cuCtxCreate | cuCtxCreate_v2(_, context: Out<Handle>, flags: u32, ordinal: i32) {
        create(context, flags, ordinal)
    }

    fn cuCtxCreate_v3(
        _, context: Out<Handle>, _affinities: usize, count: i32, flags: u32, ordinal: i32,
    ) {
        if count == 0 {
            create(context, flags, ordinal)
        } else {
            Err(Failure::UNSUPPORTED_AFFINITY)
        }
    }

    fn cuCtxCreate_v4(
        call, context: Out<Handle>, extra: Option<&CreateParameters>, flags: u32, ordinal: i32
    ) {
        match extra {
            Some(extra) if extra.affinity_count != 0 => Err(Failure::UNSUPPORTED_AFFINITY),
            Some(extra) if !extra.graphics.is_null() => {
                Err(call.not_implemented("sharing with graphics"))
            }
            _ => create(context, flags, ordinal),
        }
    }

    fn cuCtxDestroy | cuCtxDestroy_v2(_, handle: Handle) {
        destroy(handle)
    }

    fn cuCtxAttach(call, context: Out<Handle>, flags: u32) {
        call.device()?;
        require(flags == 0)?;
        context.set(current())?;
        Context::implied().settings(|settings| settings.attachments += 1);
        Ok(())
    }

    fn cuCtxDetach(_, handle: Handle) {
        let detach = |settings: &mut Settings| {
            settings.attachments.checked_sub(1).map(|fewer| settings.attachments = fewer).is_some()
        };
        let was_attached = Context::named(handle).is_ok_and(|context| context.settings(detach));
        if was_attached { Ok(()) } else { destroy(handle) }
    }

    fn cuDevicePrimaryCtxRetain(_, context: Out<Handle>, ordinal: i32) {
        let primary = Context::primary_of(ordinal)?;
        context.set(primary.handle)?;
        PROCESS.contexts.primaries[primary.ordinal].retains.fetch_add(1, Relaxed);
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(_, ordinal: i32) {
        let primary = Context::primary_of(ordinal)?;
        let retains = &PROCESS.contexts.primaries[primary.ordinal].retains;
        let release = |retains: u32| retains.checked_sub(1);
        retains.fetch_update(Relaxed, Relaxed, release).map_err(|_| Failure::INVALID_CONTEXT)?;
        if primary.is_live() { Ok(()) } else { primary.end() }
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(_, ordinal: i32) {
        Context::primary_of(ordinal)?.reset()
    }

    /// Resets the primary context. A context that the program created is not the runtime's to
    /// destroy.
    fn cudaDeviceReset | cudaThreadExit(_) {
        devices::device()?;
        let context = Context::implied();
        last_error::clear();
        if context.is_primary() { context.reset() } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(_, ordinal: i32, flags: u32) {
        Context::primary_of(ordinal)?.set_flags(flags)
    }

    fn cuDevicePrimaryCtxGetState(_, ordinal: i32, flags: Out<u32>, is_active: Out<i32>) {
        let primary = Context::primary_of(ordinal)?;
        flags.set(primary.settings(|settings| settings.flags))?;
        is_active.set(primary.is_live().into())
    }

    fn cuCtxSetCurrent(_, handle: Handle) {
        devices::device()?;
        if handle == 0 {
            pop();
            return Ok(());
        }
        Context::named(handle).map(Context::make_current)
    }

    fn cuCtxGetCurrent(_, context: Out<Handle>) {
        context.set(current())
    }

    fn cuCtxPushCurrent | cuCtxPushCurrent_v2(_, handle: Handle) {
        Context::named(handle).map(push)
    }

    fn cuCtxPopCurrent | cuCtxPopCurrent_v2(_, context: Out<Handle>) {
        pop().map(|popped| context.offer(popped.handle)).ok_or(Failure::INVALID_CONTEXT)
    }

    fn cuCtxGetDevice(call, ordinal: Out<i32>) {
        ordinal.set(Context::named_or_current(call, 0)?.ordinal as i32)
    }

    fn cuCtxGetDevice_v2(call, ordinal: Out<i32>, handle: Handle) {
        ordinal.set(Context::named_or_current(call, handle)?.ordinal as i32)
    }

    fn cuCtxGetId(call, handle: Handle, id: Out<u64>) {
        id.set(Context::named_or_current(call, handle)?.id())
    }

    fn cuCtxGetApiVersion(call, handle: Handle, version: Out<u32>) {
        Context::named_or_current(call, handle).and_then(|_| version.set(API_VERSION))
    }

    fn cuCtxGetExecAffinity(call, _affinity: usize, _kind: i32) {
        Context::named_or_current(call, 0).and(Err(Failure::UNSUPPORTED_AFFINITY))
    }

    fn cuCtxGetFlags(call, flags: Out<u32>) {
        flags.set(Context::named_or_current(call, 0)?.settings(|settings| settings.flags))
    }

    fn cuCtxSetFlags(call, flags: u32) {
        Context::named_or_current(call, 0)?.set_flags(flags)
    }
}
