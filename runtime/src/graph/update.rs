//! Gives a plan the parameters of another graph of the same topology.

use std::mem;
use std::sync::Arc;

use super::{Node, NodeId, Plan, Step};

/// The place where the new graph's topology differs, as far as it can be named.
#[derive(Debug, thiserror::Error)]
#[error("the graph's topology has changed")]
pub struct TopologyChanged {
    pub node: Option<NodeId>,
    /// The dependency of `node` that does not match.
    pub dependency: Option<NodeId>,
}

impl<N: Node> Plan<N> {
    /// Returns this plan with the nodes of `new`. `check` is given each step with its partner in
    /// `new`, and may refuse the change.
    pub fn updated<E: From<TopologyChanged>>(
        &self,
        new: &Self,
        check: &impl Fn(&Step<N>, &Step<N>) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut steps = self.steps.clone();
        for (after, index) in new.steps.iter().zip(self.partners(new)?) {
            let step = &mut steps[index];
            check(step, after)?;
            step.node = after.node.clone();
            for (body, new) in step.bodies.iter_mut().zip(&after.bodies) {
                *body = Arc::new(body.updated(new, check)?);
            }
        }
        Ok(Self {
            steps,
            order: self.order.clone(),
            conditions: new.conditions.clone(),
            retained: new.retained.clone(),
        })
    }

    /// Returns the steps that nothing depends on.
    fn sinks(&self) -> Vec<usize> {
        let mut is_sink = vec![true; self.steps.len()];
        for &dependency in self.steps.iter().flat_map(|step| &step.dependencies) {
            is_sink[dependency] = false;
        }
        (0..self.steps.len()).filter(|&index| is_sink[index]).collect()
    }

    /// Returns, for each step of `new`, the index of its partner here. CUDA does not search for an
    /// isomorphism: sinks pair up in order, and then the dependencies of each pair do.
    fn partners(&self, new: &Self) -> Result<Vec<usize>, TopologyChanged> {
        let old_sinks = self.sinks();
        let new_sinks = new.sinks();
        if self.steps.len() != new.steps.len() {
            return Err(TopologyChanged { node: None, dependency: None });
        }
        if old_sinks.len() != new_sinks.len() {
            let node = new_sinks.get(old_sinks.len()).map(|&index| new.steps[index].id);
            return Err(TopologyChanged { node, dependency: None });
        }
        let mut partners = vec![None; new.steps.len()];
        let mut is_taken = vec![false; new.steps.len()];
        let mut pending: Vec<_> =
            old_sinks.into_iter().zip(new_sinks).map(|(old, index)| (old, index, None)).collect();
        while let Some((old, index, dependent)) = pending.pop() {
            let before = &self.steps[old];
            let after = &new.steps[index];
            if partners[index] == Some(old) {
                continue;
            }
            if partners[index].replace(old).is_some() || mem::replace(&mut is_taken[old], true) {
                return Err(TopologyChanged { node: dependent, dependency: Some(after.id) });
            }
            if before.dependencies.len() != after.dependencies.len() {
                return Err(TopologyChanged { node: Some(after.id), dependency: None });
            }
            let pairs = before.dependencies.iter().zip(&after.dependencies);
            pending.extend(pairs.map(|(&old, &index)| (old, index, Some(after.id))));
        }
        Ok(partners.into_iter().flatten().collect())
    }
}
