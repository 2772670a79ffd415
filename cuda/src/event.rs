//! Events.

use ptxrun_runtime::{Device, Event, Stream};

use crate::call::{Call, Out, require};
use crate::context::Context;
use crate::graph::{Content, capture};
use crate::handles::{Handle, Handles};
use crate::status::{Result, Status};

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
    /// The latest recording.
    recorded: Option<Recording>,
}

static EVENTS: Handles<Slot> = Handles::new();

pub fn destroy_where(is_doomed: impl Fn(Context) -> bool) {
    EVENTS.retain(|slot| !is_doomed(slot.owner));
}

fn create(call: Call, event: Out<Handle>, flags: u32) -> Result {
    call.device()?;
    require(flags <= BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS)?;
    if flags & INTERPROCESS != 0 {
        return Err(call.not_implemented("an event for other processes"));
    }
    let slot = Slot { owner: Context::implied(), is_timed: flags & DISABLE_TIMING == 0, recorded: None };
    event.set_with(|| Ok(EVENTS.add(slot)))
}

/// An event can only be recorded on its own device.
fn require_on(event: Handle, ordinal: usize) -> Result {
    if EVENTS.get(event)?.owner.ordinal == ordinal { Ok(()) } else { Err(Status::INVALID_HANDLE) }
}

pub fn existing(call: Call, event: Handle) -> Result<Handle> {
    call.ready()?;
    EVENTS.get(event).map(|_| event)
}

fn note(event: Handle, recording: Recording) -> Result {
    EVENTS.update(event, |slot| slot.recorded = Some(recording))
}

pub fn record(call: Call, event: Handle, stream: Handle) -> Result {
    let stream = call.stream_info(stream)?.stream;
    require_on(event, stream.device())?;
    match capture::point(stream)? {
        Some(point) => note(event, Recording::Captured(point)),
        None => record_in(call.ready()?, event, stream),
    }
}

pub fn record_in(device: &Device, event: Handle, stream: Stream) -> Result {
    note(event, Recording::Queued(device.record(stream)?))
}

pub fn wait_in(call: Call, event: Handle, stream: Stream) -> Result {
    let device = call.ready()?;
    Ok(recording(call, event)?.map_or(Ok(()), |event| device.wait_for_event(stream, &event))?)
}

fn add_node(call: Call, stream: Handle, content: Content) -> Result {
    if !call.is_capturing(stream)? {
        return Err(Status::ILLEGAL_STATE);
    }
    capture::add(call.stream_info(stream)?.stream, content)
}

fn recording(call: Call, event: Handle) -> Result<Option<Event>> {
    call.ready()?;
    match EVENTS.get(event)?.recorded {
        Some(Recording::Queued(event)) => Ok(Some(event)),
        Some(Recording::Captured(point)) => Err(point.refusal()),
        None => Ok(None),
    }
}

fn timed(call: Call, event: Handle) -> Result<Event> {
    let recorded = recording(call, event)?;
    let is_timed = EVENTS.get(event)?.is_timed;
    recorded.filter(|_| is_timed).ok_or(Status::INVALID_HANDLE)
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

    fn cuCtxRecordEvent(call, context: Handle, event: Handle) {
        let device = Context::named_or_current(call, context)?.device()?;
        require_on(event, device.ordinal())?;
        capture::refuse_on_device(device.ordinal())?;
        note(event, Recording::Queued(device.record_all()?))
    }

    fn cudaEventQuery | cuEventQuery(call, event: Handle) {
        let recorded = recording(call, event)?;
        call.poll(|device| recorded.is_none_or(|event| device.has_reached(&event)))
    }

    fn cudaEventSynchronize | cuEventSynchronize(call, event: Handle) {
        let device = call.ready()?;
        Ok(recording(call, event)?.map_or(Ok(()), |event| device.synchronize_event(&event))?)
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
        match EVENTS.get(event)?.recorded {
            Some(Recording::Captured(point)) => point.join(stream),
            Some(_) if capture::is_capturing(stream)? => capture::refuse_outside_event(stream),
            Some(_) => wait_in(call, event, stream),
            None => Ok(()),
        }
    }
}
