//! The calls that create, record and wait for events.

use ptxrun_runtime::Event;
use ptxrun_runtime::sharing::{Record, SharedEvent};

use crate::state::context::Context;
use crate::state::event::{
    EventState, Recording, existing, record, record_in, recording, require_in, wait_in,
};
use crate::state::graph::capture;
use crate::state::graph::content::Content;
use crate::state::{event, owned};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::event::{BLOCKING_SYNC, DISABLE_TIMING, EXTERNAL, INTERPROCESS};
use crate::types::ipc::IpcHandle;
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, Status, require};

fn create(call: Call, event: Out<Handle>, flags: u32) -> Result {
    let device = call.device()?;
    let is_timed = flags & DISABLE_TIMING == 0;
    let is_shared = flags & INTERPROCESS != 0;
    require(flags <= BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS && !(is_timed && is_shared))?;
    event.set_with(|| {
        Ok(event::create(is_timed, is_shared.then(|| SharedEvent::new(device)).transpose()?))
    })
}

fn add_node(call: Call, stream: Handle, content: Content) -> Result {
    if !call.is_capturing(stream)? {
        return Err(Failure::ILLEGAL_STATE);
    }
    capture::add(call.stream_info(stream)?.stream, content)
}

fn timed(call: Call, event: Handle) -> Result<Event> {
    match recording(call, event)? {
        Some(Record::Local(recorded)) if event::get(event)?.is_timed => Ok(recorded),
        _ => Err(Failure::INVALID_HANDLE),
    }
}

export! {
    fn cudaEventCreate(call, event: Out<Handle>) {
        create(call, event, 0)
    }

    fn cudaEventCreateWithFlags | cuEventCreate(call, event: Out<Handle>, flags: u32) {
        create(call, event, flags)
    }

    fn cudaEventDestroy | cuEventDestroy | cuEventDestroy_v2(call, event: Handle) {
        call.ready()?;
        owned::destroy::<EventState>(event)
    }

    fn cudaEventRecord | cudaEventRecord_ptsz | cuEventRecord | cuEventRecord_ptsz(
        call, event: Handle, stream: Handle
    ) {
        record(call, event, stream)
    }

    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz | cuEventRecordWithFlags
    | cuEventRecordWithFlags_ptsz(
        call, event: Handle, stream: Handle, flags: u32,
    ) {
        require(flags <= EXTERNAL)?;
        if flags == EXTERNAL {
            return add_node(call, stream, Content::Record(existing(call, event)?));
        }
        record(call, event, stream)
    }

    fn cuCtxRecordEvent | cudaExecutionCtxRecordEvent(call, context: Handle, event: Handle) {
        let context = Context::named_or_current(call, context)?;
        // The runtime API asks only for the same device.
        let owner = event::owner(event)?;
        require_in(
            event,
            if !call.is_driver && owner.ordinal == context.ordinal { owner } else { context },
        )?;
        capture::refuse_on_device(context.ordinal)?;
        let device = context.device()?;
        record_in(device, event, device.stream_after_all()?)
    }

    fn cuCtxWaitEvent | cudaExecutionCtxWaitEvent(call, context: Handle, event: Handle) {
        let device = Context::named_or_current(call, context)?.device()?;
        let recorded = recording(call, event);
        capture::refuse_on_device(device.ordinal())?;
        recorded.map_err(|it| {
            if it.status() == Status::CAPTURED_EVENT { Failure::CAPTURE_UNSUPPORTED } else { it }
        })?;
        let stream = device.create_stream(false);
        wait_in(call, event, stream).map(|()| device.order_all_after(stream))
    }

    fn cudaEventQuery | cuEventQuery(call, event: Handle) {
        match recording(call, event)? {
            Some(Record::Local(event)) => call.poll(|device| device.has_reached(&event)),
            Some(Record::Foreign(record)) => {
                let is_reached = record.is_reached()?;
                call.poll(|_| is_reached)
            }
            None => call.poll(|_| true),
        }
    }

    fn cudaEventSynchronize | cuEventSynchronize(call, event: Handle) {
        let device = call.ready()?;
        Ok(match recording(call, event)? {
            Some(Record::Local(event)) => device.synchronize_event(&event),
            Some(Record::Foreign(record)) => record.synchronize(device),
            None => Ok(()),
        }?)
    }

    fn cudaIpcGetEventHandle | cuIpcGetEventHandle(call, handle: Out<IpcHandle>, event: Handle) {
        call.ready()?;
        let shared = event::get(event)?.shared;
        handle.set_with(|| {
            Ok(IpcHandle::of(shared.and_then(|it| it.export()).ok_or(Failure::INVALID_HANDLE)??))
        })
    }

    fn cudaIpcOpenEventHandle | cuIpcOpenEventHandle(call, event: Out<Handle>, handle: IpcHandle) {
        let device = call.device()?;
        event.set_with(|| {
            Ok(event::create(
                false,
                Some(SharedEvent::import(device, handle.foreign_token(device)?)?),
            ))
        })
    }

    fn cudaEventElapsedTime | cudaEventElapsedTime_v2 | cuEventElapsedTime | cuEventElapsedTime_v2(
        call, milliseconds: Out<f32>, start: Handle, end: Handle
    ) {
        let (start, end) =
            timed(call, start)?.time().zip(timed(call, end)?.time()).ok_or(Failure::NOT_READY)?;
        let seconds =
            (end.duration_since(start)).as_secs_f64() - start.duration_since(end).as_secs_f64();
        milliseconds.set((seconds * 1e3) as f32)
    }

    fn cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz | cuStreamWaitEvent | cuStreamWaitEvent_ptsz(
        call, stream: Handle, event: Handle, flags: u32
    ) {
        require(flags <= EXTERNAL)?;
        if flags == EXTERNAL {
            return add_node(call, stream, Content::Wait(existing(call, event)?));
        }
        let stream = call.stream_info(stream)?.stream;
        if let Some(Recording::Captured(point)) = event::get(event)?.recorded {
            return point.join(stream);
        }
        if recording(call, event)?.is_some() && capture::is_capturing(stream)? {
            return capture::refuse_outside_event(stream);
        }
        wait_in(call, event, stream)
    }
}
