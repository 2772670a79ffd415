//! Conditional nodes. A condition is a word of device memory, and its handle is that word's address.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ptxrun_runtime::{Allocation, Device, Element, Fill, Operation};

use super::plan::Plan;
use super::store::Store;
use crate::types::Handle;
use crate::types::graph::{SWITCH, WHILE};
use crate::types::status::{Result, require};

pub struct Condition {
    pub word: Allocation,
    pub device: &'static Device,
    /// What it is when a launch starts.
    pub default: Option<u32>,
    pub is_attached: AtomicBool,
}

impl Condition {
    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    pub fn initialisation(&self) -> Option<Operation> {
        let fill = Fill::linear(self.word.start, Element::new(&self.default?.to_le_bytes()), 1);
        Some(self.device.fill_operation(fill))
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        self.device.memory().free_if_present(self.word);
    }
}

#[derive(Clone)]
pub struct Conditional {
    pub kind: u32,
    pub condition: u64,
    /// Nulls until it is attached.
    pub bodies: Vec<Handle>,
}

impl Conditional {
    /// Claims the condition, which must be of this graph or of one around it, and makes the bodies.
    pub fn attach(&mut self, store: &mut Store, graph: Handle) -> Result {
        let known = store.lineage(graph).filter_map(|graph| store.graph(graph).ok());
        let condition = known
            .flat_map(|graph| &graph.conditions)
            .find(|found| found.word.start == self.condition);
        require(condition.is_some_and(|condition| !condition.is_attached.swap(true, Relaxed)))?;
        self.bodies.fill_with(|| store.create(Some(graph)));
        Ok(())
    }

    /// Reads the condition when its turn comes.
    pub fn operation(&self, device: &'static Device, bodies: Vec<Arc<Plan>>) -> Operation {
        let this = self.clone();
        Operation::deferred(move || {
            let mut word = [0; 4];
            device.memory().read(this.condition, &mut word)?;
            let value = u32::from_le_bytes(word) as usize;
            let chosen = if this.kind == SWITCH { value } else { (value == 0).into() };
            let mut operations = Vec::new();
            if let Some(body) = bodies.get(chosen) {
                body.append_operations(&mut operations)?;
                operations.extend((this.kind == WHILE).then(|| this.operation(device, bodies)));
            }
            Ok(operations)
        })
    }
}
