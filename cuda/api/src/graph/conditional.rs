//! Conditional nodes. A condition is a word of device memory, and its handle is that word's address.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ptxrun_runtime::{Allocation, Device, Element, Fill, MemoryKind, Operation};

use super::content::Content;
use super::parameters::Parameters;
use super::plan::Plan;
use super::store::{Node, Store, store};
use crate::call::{Call, Out, require};
use crate::handles::Handle;
use crate::list::List;
use crate::status::{Result, Status};

const IF: u32 = 0; // cudaGraphCondTypeIf CU_GRAPH_COND_TYPE_IF
const WHILE: u32 = 1; // cudaGraphCondTypeWhile CU_GRAPH_COND_TYPE_WHILE
const SWITCH: u32 = 2; // cudaGraphCondTypeSwitch CU_GRAPH_COND_TYPE_SWITCH
const ASSIGN_DEFAULT: u32 = 1; // cudaGraphCondAssignDefault CU_GRAPH_COND_ASSIGN_DEFAULT
const MAX_CASES: u32 = 1 << 16;

pub struct Condition {
    word: Allocation,
    device: &'static Device,
    /// What it is when a launch starts.
    default: Option<u32>,
    is_attached: AtomicBool,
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
    condition: u64,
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

/// The start of `cudaConditionalNodeParams` and `CUDA_CONDITIONAL_NODE_PARAMS`.
#[repr(C)]
pub struct ConditionalParameters {
    condition: u64,       // handle
    kind: u32,            // type
    size: u32,            // size
    bodies: List<Handle>, // phGraph_out
}

impl Parameters for ConditionalParameters {
    fn content(&self, _: Call) -> Result<Content> {
        require(matches!(
            (self.kind, self.size),
            (IF, 1..=2) | (WHILE, 1) | (SWITCH, 1..=MAX_CASES)
        ))?;
        let Self { condition, kind, size, .. } = *self;
        Ok(Content::Conditional(Conditional { kind, condition, bodies: vec![0; size as usize] }))
    }

    fn of(node: &mut Node) -> Option<Self> {
        let Content::Conditional(Conditional { kind, condition, bodies }) = &node.content else {
            return None;
        };
        Some(Self {
            condition: *condition,
            kind: *kind,
            size: bodies.len() as u32,
            bodies: List::lent(bodies),
        })
    }
}

fn create(call: Call, handle: Out<u64>, graph: Handle, default: u32, flags: u32) -> Result {
    let device = call.ready()?;
    require(flags <= ASSIGN_DEFAULT)?;
    handle.set_with(|| {
        let mut store = store()?;
        let conditions = &mut store.graph_mut(graph)?.conditions;
        // As a variable, it outlasts a reset, as its graph does.
        let word = device.memory().allocate_block(4, MemoryKind::Variable)?;
        let default = (flags == ASSIGN_DEFAULT).then_some(default);
        conditions.push(Arc::new(Condition {
            word,
            device,
            default,
            is_attached: AtomicBool::new(false),
        }));
        device.memory().write(word.start, &[0; 4]).map_err(Status::from).map(|()| word.start)
    })
}

export! {
    fn cudaGraphConditionalHandleCreate(call, handle: Out<u64>, graph: Handle, default: u32, flags: u32) {
        create(call, handle, graph, default, flags)
    }

    fn cudaGraphConditionalHandleCreate_v2 | cuGraphConditionalHandleCreate(
        call, handle: Out<u64>, graph: Handle, _context: Handle, default: u32, flags: u32
    ) {
        create(call, handle, graph, default, flags)
    }
}
