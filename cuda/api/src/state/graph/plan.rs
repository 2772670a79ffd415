//! A graph as it was instantiated. Its nodes run one after another, in an order that keeps every edge.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use ptxrun_runtime::{Device, Operation};

use super::conditional::Condition;
use super::content::Content;
use super::store::Store;
use super::update;
use super::user_object::References;
use crate::types::Handle;

// Why a graph cannot be instantiated.
pub const INVALID: u32 = 1; // cudaGraphInstantiateError
const CYCLIC: u32 = 2; // cudaGraphInstantiateInvalidStructure
const NOT_ALLOWED_IN_BODY: u32 = 3; // cudaGraphInstantiateNodeOperationNotSupported
const CONDITION_UNUSED: u32 = 5; // cudaGraphInstantiateConditionalHandleUnused
// Why an executable cannot be updated.
const TOPOLOGY_CHANGED: u32 = 2; // cudaGraphExecUpdateErrorTopologyChanged

/// `cudaGraphExecUpdateResultInfo` and `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Refusal {
    pub reason: u32,    // result
    pub node: Handle,   // errorNode
    dependency: Handle, // errorFromNode
}

impl Refusal {
    pub fn at(node: Handle, reason: u32) -> Self {
        Self { reason, node, dependency: 0 }
    }
}

#[derive(Clone)]
pub struct Step {
    /// The node of the graph that was instantiated.
    pub node: Handle,
    pub content: Content,
    device: &'static Device,
    dependencies: Vec<usize>,
    pub bodies: Vec<Arc<Plan>>,
    pub is_enabled: bool,
}

#[derive(Clone)]
pub struct Plan {
    /// In the order of their creation.
    steps: Vec<Step>,
    order: Vec<usize>,
    pub conditions: Vec<Arc<Condition>>,
    pub user_objects: References,
}

impl Plan {
    /// `is_conditional` says that the graph lies within a conditional node.
    pub fn of(store: &Store, graph: Handle, is_conditional: bool) -> Result<Self, Refusal> {
        let found = store.graph(graph).map_err(|_| Refusal::at(0, INVALID))?;
        let indices: BTreeMap<Handle, usize> = found.nodes.iter().copied().zip(0..).collect();
        let mut steps = Vec::new();
        for (handle, node) in store.nodes_of(graph).into_iter().flatten() {
            let content = node.content.clone();
            let kind = node.content.kind();
            if is_conditional
                && (content.is_memory()
                    || matches!(kind, Content::HOST | Content::WAIT | Content::RECORD))
            {
                return Err(Refusal::at(handle, NOT_ALLOWED_IN_BODY));
            }
            let nested = |&body| {
                Self::of(store, body, is_conditional || kind == Content::CONDITIONAL).map(Arc::new)
            };
            let bodies = content.bodies().iter().map(nested).collect::<Result<_, _>>()?;
            let dependencies =
                node.dependencies.iter().map(|dependency| indices[&dependency.node]).collect();
            steps.push(Step {
                node: handle,
                content,
                device: node.device,
                dependencies,
                bodies,
                is_enabled: true,
            });
        }
        if !found.conditions.iter().all(|condition| condition.is_attached()) {
            return Err(Refusal::at(0, CONDITION_UNUSED));
        }
        let order = order(&steps).ok_or(Refusal::at(0, CYCLIC))?;
        Ok(Self {
            steps,
            order,
            conditions: found.conditions.clone(),
            user_objects: found.user_objects.clone(),
        })
    }

    /// Visits the enabled steps in order, with those of a child graph in its place.
    pub fn each<E>(&self, visit: &mut impl FnMut(&Step) -> Result<(), E>) -> Result<(), E> {
        for step in
            self.order.iter().map(|&index| &self.steps[index]).filter(|step| step.is_enabled)
        {
            match step.content {
                Content::Child { .. } => step.bodies[0].each(visit)?,
                _ => visit(step)?,
            }
        }
        Ok(())
    }

    /// Visits this plan and all that are nested in it.
    pub fn each_plan(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.steps.iter().flat_map(|step| &step.bodies).for_each(|body| body.each_plan(visit));
    }

    /// For a conditional node's body.
    pub fn append_operations(&self, operations: &mut Vec<Operation>) -> ptxrun_runtime::Result<()> {
        self.each(&mut |step| step.operation().map(|operation| operations.extend(operation)))
    }

    pub fn find(&mut self, node: Handle) -> Option<&mut Step> {
        self.steps.iter_mut().find_map(|step| match step.node == node {
            true => Some(step),
            false => step.bodies.iter_mut().find_map(|body| Arc::make_mut(body).find(node)),
        })
    }

    /// The nodes that nothing depends on.
    fn exits(&self) -> Vec<usize> {
        let mut is_exit = vec![true; self.steps.len()];
        self.steps
            .iter()
            .flat_map(|step| &step.dependencies)
            .for_each(|&index| is_exit[index] = false);
        (0..self.steps.len()).filter(|&index| is_exit[index]).collect()
    }

    /// For each step of the other plan, its partner here. Exits pair up in order, and then dependencies do.
    fn partners(&self, new: &Self) -> Result<Vec<usize>, Refusal> {
        let old_exits = self.exits();
        let new_exits = new.exits();
        if self.steps.len() != new.steps.len() || old_exits.len() != new_exits.len() {
            let extra =
                new_exits.get(old_exits.len()).filter(|_| self.steps.len() == new.steps.len());
            return Err(Refusal::at(
                extra.map_or(0, |&index| new.steps[index].node),
                TOPOLOGY_CHANGED,
            ));
        }
        let mut partners = vec![None; new.steps.len()];
        let mut is_taken = vec![false; new.steps.len()];
        let mut pending: Vec<_> =
            old_exits.into_iter().zip(new_exits).map(|(old, index)| (old, index, 0)).collect();
        while let Some((old, index, dependent)) = pending.pop() {
            let before = &self.steps[old];
            let after = &new.steps[index];
            if partners[index] == Some(old) {
                continue;
            }
            if partners[index].replace(old).is_some() || std::mem::replace(&mut is_taken[old], true)
            {
                return Err(Refusal {
                    reason: TOPOLOGY_CHANGED,
                    node: dependent,
                    dependency: after.node,
                });
            }
            if before.dependencies.len() != after.dependencies.len() {
                return Err(Refusal::at(after.node, TOPOLOGY_CHANGED));
            }
            pending.extend(
                before
                    .dependencies
                    .iter()
                    .zip(&after.dependencies)
                    .map(|(&a, &b)| (a, b, after.node)),
            );
        }
        Ok(partners.into_iter().flatten().collect())
    }

    /// This plan with the parameters of another of the same shape.
    pub fn updated(&self, new: &Self) -> Result<Self, Refusal> {
        let mut steps = self.steps.clone();
        for (after, index) in new.steps.iter().zip(self.partners(new)?) {
            let step = &mut steps[index];
            step.check_update(&after.content).map_err(|reason| Refusal::at(after.node, reason))?;
            step.content = after.content.clone();
            for (body, new) in step.bodies.iter_mut().zip(&after.bodies) {
                *body = Arc::new(body.updated(new)?);
            }
        }
        Ok(Self {
            steps,
            order: self.order.clone(),
            conditions: new.conditions.clone(),
            user_objects: new.user_objects.clone(),
        })
    }
}

impl Step {
    /// `None` if it is nothing that a stream runs.
    pub fn operation(&self) -> ptxrun_runtime::Result<Option<Operation>> {
        Ok(match &self.content {
            Content::Action(action, _) => Some(action.clone().into_operation(self.device)?),
            Content::Conditional(conditional) => {
                Some(conditional.operation(self.device, self.bodies.clone()))
            }
            _ => None,
        })
    }

    pub fn check_update(&self, new: &Content) -> Result<(), u32> {
        update::check(self.device, &self.content, new)
    }
}

/// `None` for a cycle. A node that waits goes as late as it can, so that it holds up no other branch.
fn order(steps: &[Step]) -> Option<Vec<usize>> {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.dependencies.iter().for_each(|&dependency| dependents[dependency].push(index));
    }
    let mut unmet: Vec<usize> = steps.iter().map(|step| step.dependencies.len()).collect();
    let rank = |index: usize| Reverse((steps[index].content.can_wait(), index));
    let mut ready: BinaryHeap<_> =
        (0..steps.len()).filter(|&index| unmet[index] == 0).map(rank).collect();
    let mut order = Vec::new();
    while let Some(Reverse((_, index))) = ready.pop() {
        order.push(index);
        for &dependent in &dependents[index] {
            unmet[dependent] -= 1;
            ready.extend((unmet[dependent] == 0).then(|| rank(dependent)));
        }
    }
    (order.len() == steps.len()).then_some(order)
}
