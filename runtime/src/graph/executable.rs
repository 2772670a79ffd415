//! Launches a plan in a stream.

use std::convert::Infallible;
use std::sync::Arc;

use super::memory::Change;
use super::{Ledger, Misuse, Node, Plan, Role, Step};
use crate::{Device, Error, Event, Operation, Stream};

/// A plan that can be launched. Each launch follows the one before it, whatever their streams.
pub struct Executable<N> {
    pub plan: Arc<Plan<N>>,
    /// Whether a launch first frees what the one before it has left allocated.
    frees_on_launch: bool,
    /// The end of the latest launch.
    latest: Option<Event>,
}

impl<N: Node> Executable<N> {
    pub fn new(plan: Plan<N>, frees_on_launch: bool) -> Self {
        Self { plan: Arc::new(plan), frees_on_launch, latest: None }
    }

    /// Queues one run of the graph. `enqueue` puts a step in the stream, which is usually to queue
    /// its [`Step::operation`]. It is the caller's, since the caller owns the events that nodes
    /// record and wait for.
    pub fn launch<E: From<Error> + From<Misuse>>(
        &mut self,
        device: &Device,
        stream: Stream,
        ledger: &Ledger,
        mut enqueue: impl FnMut(&Step<N>) -> Result<(), E>,
    ) -> Result<(), E> {
        let changes = self.memory_changes();
        let mut initialisations = Vec::new();
        let mut owns_something = !changes.is_empty();
        self.plan.each_plan(&mut |plan| {
            initialisations.extend(plan.conditions.iter().filter_map(|it| it.initialisation()));
            owns_something |= !plan.conditions.is_empty() || plan.retained.is_some();
        });
        ledger.apply(&changes, self.frees_on_launch)?;
        if let Some(latest) = self.latest.take().filter(|latest| latest.time().is_none()) {
            device.wait_for_event(stream, &latest)?;
        }
        for operation in initialisations {
            device.enqueue(stream, operation)?;
        }
        // If a step is refused, those before it still run, and need what the plan owns.
        // A wait may order branches in a way that the edges do not show.
        let has_waits = || self.plan.steps.iter().any(|step| step.node.can_wait());
        let queued = if device.memory().is_watched() && !has_waits() {
            let mut branches = self.plan.branches(device.memory().fresh_id()).into_iter();
            let queued = branches.try_for_each(|(step, node)| {
                device.scheduler.enter_node(stream, Some(node));
                step.each(&mut enqueue)
            });
            device.scheduler.enter_node(stream, None);
            queued
        } else {
            self.plan.each(&mut enqueue)
        };
        if owns_something {
            device.enqueue(stream, Operation::keep(Arc::clone(&self.plan)))?;
        }
        self.latest = Some(device.record(stream)?);
        queued
    }

    fn memory_changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        let Ok(()) = self.plan.each::<Infallible>(&mut |step| {
            let role = step.node.role();
            if let Role::Allocate(memory) | Role::Free(memory) = role {
                let allocates = matches!(role, Role::Allocate(_));
                changes.push(Change { memory: Arc::clone(memory), allocates });
            }
            Ok(())
        });
        changes
    }
}
