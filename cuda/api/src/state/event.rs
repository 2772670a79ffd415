//! Events, and where each was last recorded.

use std::sync::Arc;

use ptxrun_runtime::sharing::{Record, SharedEvent};
use ptxrun_runtime::{Device, Event, Stream};

use super::context::Context;
use super::graph::capture;
use super::owned;
use super::stream::StreamInfo;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::status::{Failure, Result, require};

#[derive(Clone)]
pub enum Recording {
    Queued(Event),
    Captured(capture::Point),
}

/// What an event's handle stands for.
#[derive(Clone)]
pub struct EventState {
    pub is_timed: bool,
    /// The latest recording in this process.
    pub recorded: Option<Recording>,
    /// The part that other processes see, if it is an interprocess event.
    pub shared: Option<Arc<SharedEvent>>,
}

/// Makes an event in the current context.
pub fn create(is_timed: bool, shared: Option<SharedEvent>) -> Handle {
    owned::add(EventState { is_timed, recorded: None, shared: shared.map(Arc::new) })
}

pub fn get(event: Handle) -> Result<EventState> {
    owned::read(event, |state: &EventState, _| state.clone())
}

pub fn owner(event: Handle) -> Result<Context> {
    owned::read(event, |_: &EventState, owner| owner)
}

/// An event can only be recorded in its own context.
pub fn require_in(event: Handle, context: Context) -> Result {
    if owner(event)? == context { Ok(()) } else { Err(Failure::INVALID_HANDLE) }
}

pub fn existing(call: Call, event: Handle) -> Result<Handle> {
    call.ready()?;
    owner(event).map(|_| event)
}

/// An event that a launch records must be neither timed nor shared with other processes.
pub fn require_plain(event: Handle) -> Result {
    let state = get(event)?;
    require(!state.is_timed && state.shared.is_none())
}

fn note(event: Handle, recording: Recording) -> Result {
    owned::update(event, |state: &mut EventState| state.recorded = Some(recording))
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
    let recorded = match get(event)?.shared {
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
    match get(event)? {
        EventState { recorded: Some(Recording::Captured(point)), .. } => Err(point.refusal()),
        EventState { shared: Some(shared), .. } => Ok(shared.latest()),
        EventState { recorded: Some(Recording::Queued(event)), .. } => {
            Ok(Some(Record::Local(event)))
        }
        EventState { recorded: None, .. } => Ok(None),
    }
}
