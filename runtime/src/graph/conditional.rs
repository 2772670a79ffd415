//! Conditional nodes, which choose what to run by a word of device memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Node, Plan};
use crate::{Allocation, Device, Element, Fill, MemoryKind, Operation, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConditionalKind {
    /// Runs the first body if the word is not 0, and otherwise the second, if there is one.
    If,
    /// Runs the body for as long as the word is not 0.
    While,
    /// Runs the body that the word indexes, if there is one.
    Switch,
}

/// The word that a conditional node tests. Its address is the handle by which kernels set it.
pub struct Condition {
    word: Allocation,
    device: &'static Device,
    /// The value that the word is given at the start of each launch.
    default: Option<u32>,
    is_attached: AtomicBool,
}

impl Condition {
    pub fn new(device: &'static Device, default: Option<u32>) -> Result<Self> {
        // As a variable, the word outlasts a reset, as its graph does.
        let word = device.memory().allocate_block(4, MemoryKind::Variable)?;
        let condition = Self { word, device, default, is_attached: AtomicBool::new(false) };
        device.memory().write(word.start, &[0; 4])?;
        Ok(condition)
    }

    pub fn address(&self) -> u64 {
        self.word.start
    }

    /// Claims the condition for a node. Returns false if another node has it already.
    pub fn attach(&self) -> bool {
        !self.is_attached.swap(true, Relaxed)
    }

    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    /// Makes the operation that sets the default value, if there is one.
    pub(super) fn initialisation(&self) -> Option<Operation> {
        let fill = Fill::linear(self.address(), Element::new(&self.default?.to_le_bytes()), 1);
        Some(self.device.fill_operation(fill))
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        self.device.memory().free_if_present(self.word);
    }
}

/// Makes the operation of a conditional node. It reads the condition only when the stream reaches
/// it, and then stands for the operations of the chosen body. A loop appends itself to those.
pub(super) fn operation<N: Node>(
    device: &'static Device,
    kind: ConditionalKind,
    condition: u64,
    bodies: Vec<Arc<Plan<N>>>,
) -> Operation {
    Operation::deferred(move || {
        let mut word = [0; 4];
        device.memory().read(condition, &mut word)?;
        let value = u32::from_le_bytes(word) as usize;
        let chosen = match kind {
            ConditionalKind::If | ConditionalKind::While => usize::from(value == 0),
            ConditionalKind::Switch => value,
        };
        let mut operations = Vec::new();
        if let Some(body) = bodies.get(chosen) {
            body.each(&mut |step| step.operation().map(|next| operations.extend(next)))?;
            if kind == ConditionalKind::While {
                operations.push(operation(device, kind, condition, bodies));
            }
        }
        Ok(operations)
    })
}
