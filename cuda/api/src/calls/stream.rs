//! Streams, and the host functions that run in them.

use ptxrun_runtime::Stream;

use crate::state::action::Action;
use crate::state::call::as_callback;
use crate::state::owned;
use crate::state::stream::{OwnedStream, get_attribute, set_attribute};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::pointers::{List, Out, OutList};
use crate::types::status::{Failure, Result, Status, require};
use crate::types::stream::{
    HostFunction, NON_BLOCKING, SPIN_WAIT, StreamCallback, attribute_bytes,
};

pub fn create(call: Call, result: Out<Handle>, flags: u32, priority: i32) -> Result {
    let device = call.device()?;
    require(flags <= NON_BLOCKING)?;
    let stream = device.create_stream(flags != NON_BLOCKING).with_priority(priority);
    result.set_with(|| Ok(owned::add(OwnedStream(stream))))
}

export! {
    fn cudaStreamCreate(call, stream: Out<Handle>) {
        create(call, stream, 0, 0)
    }

    fn cudaStreamCreateWithFlags | cuStreamCreate(call, stream: Out<Handle>, flags: u32) {
        create(call, stream, flags, 0)
    }

    fn cudaStreamCreateWithPriority | cuStreamCreateWithPriority(
        call, stream: Out<Handle>, flags: u32, priority: i32
    ) {
        create(call, stream, flags, priority)
    }

    fn cudaDeviceGetStreamPriorityRange | cuCtxGetStreamPriorityRange(
        call, least: Out<i32>, greatest: Out<i32>,
    ) {
        call.device()?;
        least.offer(*Stream::PRIORITIES.end());
        greatest.offer(*Stream::PRIORITIES.start());
        Ok(())
    }

    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz | cuStreamGetPriority
    | cuStreamGetPriority_ptsz(
        call, stream: Handle, priority: Out<i32>,
    ) {
        priority.set(call.stream_info(stream)?.stream.priority())
    }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz | cuStreamGetFlags | cuStreamGetFlags_ptsz(
        call, stream: Handle, flags: Out<u32>
    ) {
        flags.set(if call.stream_info(stream)?.stream.is_blocking() { 0 } else { NON_BLOCKING })
    }

    fn cudaStreamGetId | cudaStreamGetId_ptsz | cuStreamGetId | cuStreamGetId_ptsz(
        call, stream: Handle, id: Out<u64>
    ) {
        id.set(call.stream_info(stream)?.stream.number())
    }

    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz | cuStreamGetDevice | cuStreamGetDevice_ptsz(
        call, stream: Handle, ordinal: Out<i32>
    ) {
        ordinal.set(call.stream_info(stream)?.owner.ordinal as i32)
    }

    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(call, stream: Handle, context: Out<Handle>) {
        context.set(call.stream_info(stream)?.owner.handle)
    }

    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(
        call, stream: Handle, context: Out<Handle>, green: Out<Handle>,
    ) {
        context.offer(call.stream_info(stream)?.owner.handle);
        green.offer(0);
        Ok(())
    }

    /// No stream belongs to a green context, since there are none.
    fn cuStreamGetGreenCtx(call, stream: Handle, green: Out<Handle>) {
        call.stream_info(stream)?;
        green.set(0)
    }

    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz | cuStreamGetAttribute
    | cuStreamGetAttribute_ptsz(
        call, stream: Handle, attribute: u32, value: OutList<u8>,
    ) {
        value.write(get_attribute(call.stream_info(stream)?.stream, attribute)?)
    }

    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz | cuStreamSetAttribute
    | cuStreamSetAttribute_ptsz(
        call, stream: Handle, attribute: u32, value: List<u8>,
    ) {
        set_attribute(call, stream, attribute, value.read(attribute_bytes(attribute)?)?)
    }

    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz
        | cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz(call, to: Handle, from: Handle) {
        let from = call.stream_info(from)?.stream;
        let mut values =
            (0..=10).filter_map(|number| Some((number, get_attribute(from, number).ok()?)));
        values.try_for_each(|(number, value)| set_attribute(call, to, number, value))
    }

    /// Destroys a stream. Work that is already in it still runs.
    fn cudaStreamDestroy | cuStreamDestroy | cuStreamDestroy_v2(call, stream: Handle) {
        call.ready()?;
        owned::destroy::<OwnedStream>(stream)
    }

    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz | cuStreamSynchronize
    | cuStreamSynchronize_ptsz(
        call, stream: Handle,
    ) {
        let stream = call.stream(stream)?;
        Ok(call.ready()?.synchronize_stream(stream)?)
    }

    fn cudaStreamQuery | cudaStreamQuery_ptsz | cuStreamQuery | cuStreamQuery_ptsz(
        call, stream: Handle,
    ) {
        let stream = call.stream(stream)?;
        call.poll(|device| device.is_idle(stream))
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz | cuLaunchHostFunc | cuLaunchHostFunc_ptsz(
        call, stream: Handle, function: Option<HostFunction>, data: usize
    ) {
        call.enqueue(stream, Action::Host(function.ok_or(Failure::INVALID_VALUE)?, data))
    }

    fn cudaLaunchHostFunc_v2 | cudaLaunchHostFunc_v2_ptsz | cuLaunchHostFunc_v2
    | cuLaunchHostFunc_v2_ptsz(
        call, stream: Handle, function: Option<HostFunction>, data: usize, waiting: u32,
    ) {
        require(waiting <= SPIN_WAIT)?;
        call.enqueue(stream, Action::Host(function.ok_or(Failure::INVALID_VALUE)?, data))
    }

    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz | cuStreamAddCallback
    | cuStreamAddCallback_ptsz(
        call, stream: Handle, callback: Option<StreamCallback>, data: usize, flags: u32,
    ) {
        let device = call.ready()?;
        let callback = callback.filter(|_| flags == 0).ok_or(Failure::INVALID_VALUE)?;
        let operation = device.callback_operation(move |outcome| {
            let status = outcome.map_or_else(|error| Status::of(&error), |()| Status::SUCCESS);
            as_callback(|| callback(stream, status, data));
        });
        Ok(device.enqueue(call.stream(stream)?, operation)?)
    }
}
