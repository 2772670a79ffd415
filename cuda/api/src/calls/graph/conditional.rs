//! The calls that make conditions, and the parameters of conditional nodes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ptxrun_runtime::MemoryKind;

use super::parameters::Parameters;
use crate::state::graph::conditional::{Condition, Conditional};
use crate::state::graph::content::Content;
use crate::state::graph::store::{Node, store};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::graph::{ASSIGN_DEFAULT, ConditionalParameters, IF, MAX_CASES, SWITCH, WHILE};
use crate::types::pointers::{List, Out};
use crate::types::status::{Failure, Result, require};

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

pub fn create(call: Call, handle: Out<u64>, graph: Handle, default: u32, flags: u32) -> Result {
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
        device.memory().write(word.start, &[0; 4]).map_err(Failure::from).map(|()| word.start)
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
