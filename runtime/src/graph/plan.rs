//! A graph as it was instantiated. Its nodes run one after another, in a topological order.

use std::any::Any;
use std::sync::Arc;

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;
use petgraph::visit::DfsPostOrder;

use super::{Condition, Node, NodeId, Role, conditional};
use crate::tool::GraphNode;
use crate::{Device, Operation, Result};
use std::collections::HashMap;

#[derive(Debug, thiserror::Error)]
#[error("the graph has a cycle")]
pub struct Cycle;

/// One node of a [`Plan`].
#[derive(Clone)]
pub struct Step<N> {
    pub id: NodeId,
    pub node: N,
    pub device: &'static Device,
    /// The indices of the steps that must run first.
    pub dependencies: Vec<usize>,
    /// The graphs that a child or conditional node holds.
    pub bodies: Vec<Arc<Plan<N>>>,
    pub is_enabled: bool,
}

/// The nodes of a graph, with the order in which they run. Queued launches share a plan, so a
/// change is made to a copy.
#[derive(Clone)]
pub struct Plan<N> {
    /// The steps, in the order of their creation.
    pub(super) steps: Vec<Step<N>>,
    /// The indices of the steps, in the order in which they run.
    pub(super) order: Vec<usize>,
    pub(super) conditions: Vec<Arc<Condition>>,
    /// What must live until the last launch has ended, such as the program's user objects.
    pub(super) retained: Option<Arc<dyn Any + Send + Sync>>,
}

impl<N: Node> Plan<N> {
    pub fn new(
        steps: Vec<Step<N>>,
        conditions: Vec<Arc<Condition>>,
        retained: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Self, Cycle> {
        Ok(Self { order: order(&steps)?, steps, conditions, retained })
    }

    /// Finds the step of a node, in this plan or a nested one.
    pub fn find(&mut self, id: NodeId) -> Option<&mut Step<N>> {
        self.steps.iter_mut().find_map(|step| match step.id == id {
            true => Some(step),
            false => step.bodies.iter_mut().find_map(|body| Arc::make_mut(body).find(id)),
        })
    }

    /// Visits the enabled steps in order, with those of a child graph in its place.
    pub(super) fn each<E>(
        &self,
        visit: &mut impl FnMut(&Step<N>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.order.iter().try_for_each(|&index| self.steps[index].each(visit))
    }

    /// Returns the place of each step among the branches, in the order in which they run. The steps
    /// of a child graph share its place.
    pub(super) fn branches(&self, launch: u64) -> Vec<(&Step<N>, Arc<GraphNode>)> {
        let mut nodes = HashMap::<usize, Arc<GraphNode>>::new();
        let mut lengths = Vec::new();
        let place = |&index: &usize| {
            let step = &self.steps[index];
            let mut counts = vec![0; lengths.len()];
            for dependency in &step.dependencies {
                counts
                    .iter_mut()
                    .zip(&nodes[dependency].counts)
                    .for_each(|(own, &other)| *own = other.max(*own));
            }
            let chain = (0..lengths.len())
                .find(|&chain| counts[chain] == lengths[chain])
                .unwrap_or(lengths.len());
            for all in [&mut counts, &mut lengths] {
                all.resize(all.len().max(chain + 1), 0);
                all[chain] += 1;
            }
            let node = Arc::new(GraphNode { launch, chain, counts });
            nodes.insert(index, Arc::clone(&node));
            (step, node)
        };
        self.order.iter().map(place).collect()
    }

    /// Visits this plan and all that are nested in it.
    pub(super) fn each_plan(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.steps.iter().flat_map(|step| &step.bodies).for_each(|body| body.each_plan(visit));
    }
}

impl<N: Node> Step<N> {
    /// Visits the step if it is enabled, or else those of its child graph.
    pub(super) fn each<E>(&self, visit: &mut impl FnMut(&Self) -> Result<(), E>) -> Result<(), E> {
        match self.node.role() {
            _ if !self.is_enabled => Ok(()),
            Role::Child => self.bodies[0].each(visit),
            _ => visit(self),
        }
    }

    /// Makes the operation for one run of the step, if a stream has anything to do for it.
    pub fn operation(&self) -> Result<Option<Operation>> {
        match self.node.role() {
            Role::Work => self.node.operation(self.device),
            Role::Conditional { kind, condition } => {
                Ok(Some(conditional::operation(self.device, kind, condition, self.bodies.clone())))
            }
            Role::Child | Role::Allocate(_) | Role::Free(_) => Ok(None),
        }
    }
}

/// Sorts the steps topologically.
///
/// One stream runs them all, so a node that waits holds up every later one, even on another
/// branch, and that branch may be what it waits for. So each wait goes after all the steps that do
/// not need it. Apart from that, steps keep the order of their creation.
fn order<N: Node>(steps: &[Step<N>]) -> Result<Vec<usize>, Cycle> {
    let mut needs = DiGraph::<(), (), usize>::default();
    steps.iter().for_each(|_| _ = needs.add_node(()));
    for (index, step) in steps.iter().enumerate() {
        needs.extend_with_edges(step.dependencies.iter().map(|&dependency| (index, dependency)));
    }
    toposort(&needs, None).map_err(|_| Cycle)?;

    // The order that `toposort` finds is arbitrary. A postorder from each step in turn only brings
    // forward the dependencies that were created after the step.
    let mut order = Vec::new();
    let mut search = DfsPostOrder::empty(&needs);
    for root in needs.node_indices() {
        search.move_to(root);
        order.extend(std::iter::from_fn(|| search.next(&needs)).map(|node| node.index()));
    }

    // The waits are numbered from 1. No step's last wait is earlier than that of a dependency, so
    // a stable sort by it leaves the order topological.
    let mut last_wait = vec![0; steps.len()];
    let mut waits = 0;
    for &index in &order {
        let step = &steps[index];
        last_wait[index] = if step.node.can_wait() {
            waits += 1;
            waits
        } else {
            step.dependencies.iter().map(|&dependency| last_wait[dependency]).max().unwrap_or(0)
        };
    }
    order.sort_by_key(|&index| last_wait[index]);
    Ok(order)
}
