//! Turns a graph of the store into a plan that the runtime's engine can run.

use std::sync::Arc;

use ptxrun_runtime::graph::{self, Cycle};
use rustc_hash::FxHashMap;

use super::content::Content;
use super::store::Store;
use crate::types::Handle;
use crate::types::graph::{CONDITION_UNUSED, CYCLIC, INVALID, NOT_ALLOWED_IN_BODY, Refusal};

pub type Plan = graph::Plan<Content>;
pub type Step = graph::Step<Content>;

impl Store {
    pub fn instantiate(&self, graph: Handle) -> Result<Plan, Refusal> {
        self.plan(graph, false)
    }

    /// Makes the plan of a graph. `is_conditional` says that it lies within a conditional node.
    fn plan(&self, graph: Handle, is_conditional: bool) -> Result<Plan, Refusal> {
        let found = self.graph(graph).map_err(|_| Refusal::at(0, INVALID))?;
        let indices: FxHashMap<Handle, usize> = found.nodes.iter().copied().zip(0..).collect();
        let mut steps = Vec::new();
        for (handle, node) in self.nodes_of(graph).into_iter().flatten() {
            let content = &node.content;
            let kind = content.kind();
            let needs_host = matches!(kind, Content::HOST | Content::WAIT | Content::RECORD);
            if is_conditional && (needs_host || content.is_memory()) {
                return Err(Refusal::at(handle, NOT_ALLOWED_IN_BODY));
            }
            let is_conditional = is_conditional || kind == Content::CONDITIONAL;
            let nested = |&body| self.plan(body, is_conditional).map(Arc::new);
            steps.push(Step {
                id: handle,
                node: content.clone(),
                device: node.device,
                dependencies: node.dependencies.iter().map(|it| indices[&it.node]).collect(),
                bodies: content.bodies().iter().map(nested).collect::<Result<_, _>>()?,
                is_enabled: true,
            });
        }
        if !found.conditions.iter().all(|condition| condition.is_attached()) {
            return Err(Refusal::at(0, CONDITION_UNUSED));
        }
        let objects = &found.user_objects;
        let retained = (!objects.is_empty()).then(|| Arc::new(objects.clone()) as _);
        Plan::new(steps, found.conditions.clone(), retained).map_err(|Cycle| Refusal::at(0, CYCLIC))
    }
}
