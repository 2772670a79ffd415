//! Events.

use std::sync::Arc;

use ptxrun_runtime::sharing::{Record, SharedEvent};
use ptxrun_runtime::{Device, Event, Stream};

use crate::call::{Call, Out, require};
use crate::context::Context;
use crate::graph::{Content, capture};
use crate::handles::{Handle, Handles};
use crate::memory::ipc::IpcHandle;
use crate::status::{Result, Status};
use crate::stream::StreamInfo;

const BLOCKING_SYNC: u32 = 1; // cudaEventBlockingSync CU_EVENT_BLOCKING_SYNC
const DISABLE_TIMING: u32 = 2; // cudaEventDisableTiming CU_EVENT_DISABLE_TIMING
const INTERPROCESS: u32 = 4; // cudaEventInterprocess CU_EVENT_INTERPROCESS
/// In a capture, the event becomes a node of the graph and not an edge.
const EXTERNAL: u32 = 1; // cudaEventRecordExternal cudaEventWaitExternal

#[derive(Clone)]
enum Recording {
    Queued(Event),
    Captured(capture::Point),
}

#[derive(Clone)]
struct Slot {
    owner: Context,
    is_timed: bool,
    /// The latest recording in this process.
    recorded: Option<Recording>,
    shared: Option<Arc<SharedEvent>>,
}

impl Slot {
    fn add(is_timed: bool, shared: Option<SharedEvent>) -> Handle {
        EVENTS.add(Self {
            owner: Context::implied(),
            is_timed,
            recorded: None,
            shared: shared.map(Arc::new),
        })
    }
}

static EVENTS: Handles<Slot> = Handles::new();

pub fn destroy_where(is_doomed: impl Fn(Context) -> bool) {
    EVENTS.retain(|slot| !is_doomed(slot.owner));
}

fn create(call: Call, event: Out<Handle>, flags: u32) -> Result {
    let device = call.device()?;
    let is_timed = flags & DISABLE_TIMING == 0;
    let is_shared = flags & INTERPROCESS != 0;
    require(flags <= BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS && !(is_timed && is_shared))?;
    event.set_with(|| {
        Ok(Slot::add(is_timed, is_shared.then(|| SharedEvent::new(device)).transpose()?))
    })
}

/// An event can only be recorded in its own context.
fn require_in(event: Handle, context: Context) -> Result {
    if EVENTS.get(event)?.owner == context { Ok(()) } else { Err(Status::INVALID_HANDLE) }
}

pub fn existing(call: Call, event: Handle) -> Result<Handle> {
    call.ready()?;
    EVENTS.get(event).map(|_| event)
}

/// An event that a launch records must be neither timed nor shared with other processes.
pub fn require_plain(event: Handle) -> Result {
    let slot = EVENTS.get(event)?;
    require(!slot.is_timed && slot.shared.is_none())
}

fn note(event: Handle, recording: Recording) -> Result {
    EVENTS.update(event, |slot| slot.recorded = Some(recording))
}

pub fn record(call: Call, event: Handle, stream: Handle) -> Result {
    let StreamInfo { stream, owner } = call.stream_info(stream)?;
    require_in(event, owner)?;
    match capture::point(stream)? {
        Some(point) => note(event, Recording::Captured(point)),
        None => record_in(call.ready()?, event, stream),
    }
}

pub fn record_in(device: &Device, event: Handle, stream: Stream) -> Result {
    let recorded = match EVENTS.get(event)?.shared {
        Some(shared) => shared.record(device, stream),
        None => device.record(stream),
    };
    note(event, Recording::Queued(recorded?))
}

pub fn wait_in(call: Call, event: Handle, stream: Stream) -> Result {
    let device = call.ready()?;
    Ok(match recording(call, event)? {
        Some(Record::Local(event)) => device.wait_for_event(stream, &event),
        Some(Record::Foreign(record)) => record.hold(device, stream),
        None => Ok(()),
    }?)
}

fn add_node(call: Call, stream: Handle, content: Content) -> Result {
    if !call.is_capturing(stream)? {
        return Err(Status::ILLEGAL_STATE);
    }
    capture::add(call.stream_info(stream)?.stream, content)
}

fn recording(call: Call, event: Handle) -> Result<Option<Record>> {
    call.ready()?;
    match EVENTS.get(event)? {
        Slot { recorded: Some(Recording::Captured(point)), .. } => Err(point.refusal()),
        Slot { shared: Some(shared), .. } => Ok(shared.latest()),
        Slot { recorded: Some(Recording::Queued(event)), .. } => Ok(Some(Record::Local(event))),
        Slot { recorded: None, .. } => Ok(None),
    }
}

fn timed(call: Call, event: Handle) -> Result<Event> {
    match recording(call, event)? {
        Some(Record::Local(recorded)) if EVENTS.get(event)?.is_timed => Ok(recorded),
        _ => Err(Status::INVALID_HANDLE),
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
        EVENTS.remove(event).map(drop)
    }

    fn cudaEventRecord | cudaEventRecord_ptsz | cuEventRecord | cuEventRecord_ptsz(
        call, event: Handle, stream: Handle
    ) {
        record(call, event, stream)
    }

    fn cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz
        | cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(call, event: Handle, stream: Handle, flags: u32) {
        require(flags <= EXTERNAL)?;
        if flags == EXTERNAL {
            return add_node(call, stream, Content::Record(existing(call, event)?));
        }
        record(call, event, stream)
    }

    fn cuCtxRecordEvent | cudaExecutionCtxRecordEvent(call, context: Handle, event: Handle) {
        let context = Context::named_or_current(call, context)?;
        // The runtime API asks only for the same device.
        let owner = EVENTS.get(event)?.owner;
        require_in(event, if !call.is_driver && owner.ordinal == context.ordinal { owner } else { context })?;
        capture::refuse_on_device(context.ordinal)?;
        let device = context.device()?;
        record_in(device, event, device.stream_after_all()?)
    }

    fn cuCtxWaitEvent | cudaExecutionCtxWaitEvent(call, context: Handle, event: Handle) {
        let device = Context::named_or_current(call, context)?.device()?;
        let recorded = recording(call, event);
        capture::refuse_on_device(device.ordinal())?;
        recorded.map_err(|it| if it == Status::CAPTURED_EVENT { Status::CAPTURE_UNSUPPORTED } else { it })?;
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
        let shared = EVENTS.get(event)?.shared;
        handle.set_with(|| Ok(IpcHandle::of(shared.and_then(|it| it.export()).ok_or(Status::INVALID_HANDLE)??)))
    }

    fn cudaIpcOpenEventHandle | cuIpcOpenEventHandle(call, event: Out<Handle>, handle: IpcHandle) {
        let device = call.device()?;
        event.set_with(|| Ok(Slot::add(false, Some(SharedEvent::import(device, handle.foreign_token(device)?)?))))
    }

    fn cudaEventElapsedTime | cudaEventElapsedTime_v2 | cuEventElapsedTime | cuEventElapsedTime_v2(
        call, milliseconds: Out<f32>, start: Handle, end: Handle
    ) {
        let (start, end) = timed(call, start)?.time().zip(timed(call, end)?.time()).ok_or(Status::NOT_READY)?;
        let seconds = (end.duration_since(start)).as_secs_f64() - start.duration_since(end).as_secs_f64();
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
        if let Some(Recording::Captured(point)) = EVENTS.get(event)?.recorded {
            return point.join(stream);
        }
        if recording(call, event)?.is_some() && capture::is_capturing(stream)? {
            return capture::refuse_outside_event(stream);
        }
        wait_in(call, event, stream)
    }
}
