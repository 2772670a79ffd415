//! Executable graphs.

use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{Event, Operation};

use super::content::Content;
use super::memory;
use super::plan::{Plan, Step};
use crate::state::event;
use crate::state::handles::Handles;
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::graph::AUTO_FREE;
use crate::types::status::{Failure, Result};

pub struct Executable {
    /// The graph that was instantiated, which may be gone.
    pub graph: Handle,
    pub plan: Arc<Plan>,
    pub flags: u64,
    /// A launch follows the one before it, whatever their streams.
    pub latest: Option<Event>,
    pub _instance: Arc<()>,
}

pub static EXECUTABLES: Handles<Arc<Mutex<Executable>>> = Handles::new();

pub fn with<T>(
    call: Call,
    handle: Handle,
    access: impl FnOnce(&mut Executable) -> Result<T>,
) -> Result<T> {
    call.ready()?;
    access(&mut EXECUTABLES.get(handle).map_err(|_| Failure::INVALID_VALUE)?.lock())
}

pub fn with_step<T>(
    call: Call,
    handle: Handle,
    node: Handle,
    access: impl FnOnce(&mut Step) -> Result<T>,
) -> Result<T> {
    with(call, handle, |executable| {
        access(Arc::make_mut(&mut executable.plan).find(node).ok_or(Failure::INVALID_VALUE)?)
    })
}

impl Executable {
    pub fn launch(&mut self, call: Call, stream: ptxrun_runtime::Stream) -> Result {
        let device = call.ready()?;
        let mut changes = Vec::new();
        let mut initialisations = Vec::new();
        let mut owns_something = false;
        self.plan.each(&mut |step| {
            if let Content::Allocate(memory) | Content::Free(memory) = &step.content {
                changes.push((Arc::clone(memory), matches!(step.content, Content::Allocate(_))));
            }
            Ok::<(), Failure>(())
        })?;
        self.plan.each_plan(&mut |plan| {
            initialisations
                .extend(plan.conditions.iter().filter_map(|condition| condition.initialisation()));
            owns_something |= !plan.conditions.is_empty() || !plan.user_objects.is_empty();
        });
        memory::launch(&changes, self.flags & AUTO_FREE != 0)?;
        if let Some(latest) = self.latest.take().filter(|latest| latest.time().is_none()) {
            device.wait_for_event(stream, &latest)?;
        }
        initialisations.into_iter().try_for_each(|operation| device.enqueue(stream, operation))?;
        let queued = self.plan.each(&mut |step| match step.content {
            Content::Record(event) => event::record_in(device, event, stream),
            Content::Wait(event) => event::wait_in(call, event, stream),
            _ => Ok(step
                .operation()?
                .map_or(Ok(()), |operation| device.enqueue(stream, operation))?),
        });
        if owns_something || !changes.is_empty() {
            device.enqueue(stream, Operation::keep(Arc::clone(&self.plan)))?;
        }
        self.latest = Some(device.record(stream)?);
        queued
    }
}
