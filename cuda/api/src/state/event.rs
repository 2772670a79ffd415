//! Events, and where each was last recorded.

use std::sync::Arc;

use ptxrun_runtime::sharing::{Record, SharedEvent};
use ptxrun_runtime::{Device, Event, Stream};

use super::context::Context;
use super::graph::capture;
use super::handles::Handles;
use super::stream::StreamInfo;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::status::{Result, Status, require};

#[derive(Clone)]
pub enum Recording {
    Queued(Event),
    Captured(capture::Point),
}

#[derive(Clone)]
pub struct Slot {
    pub owner: Context,
    pub is_timed: bool,
    /// The latest recording in this process.
    pub recorded: Option<Recording>,
    pub shared: Option<Arc<SharedEvent>>,
}

impl Slot {
    pub fn add(is_timed: bool, shared: Option<SharedEvent>) -> Handle {
        EVENTS.add(Self {
            owner: Context::implied(),
            is_timed,
            recorded: None,
            shared: shared.map(Arc::new),
        })
    }
}

pub static EVENTS: Handles<Slot> = Handles::new();

pub fn destroy_where(is_doomed: impl Fn(Context) -> bool) {
    EVENTS.retain(|slot| !is_doomed(slot.owner));
}

/// An event can only be recorded in its own context.
pub fn require_in(event: Handle, context: Context) -> Result {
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

pub fn recording(call: Call, event: Handle) -> Result<Option<Record>> {
    call.ready()?;
    match EVENTS.get(event)? {
        Slot { recorded: Some(Recording::Captured(point)), .. } => Err(point.refusal()),
        Slot { shared: Some(shared), .. } => Ok(shared.latest()),
        Slot { recorded: Some(Recording::Queued(event)), .. } => Ok(Some(Record::Local(event))),
        Slot { recorded: None, .. } => Ok(None),
    }
}
