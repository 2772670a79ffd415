//! The calls that make conditions, and the parameters of conditional nodes.

use std::sync::Arc;

use ptxrun_runtime::graph::{Condition, ConditionalKind};

use super::parameters::Parameters;
use crate::state::graph::content::{Conditional, Content};
use crate::state::graph::store::{Node, store};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::graph::{ASSIGN_DEFAULT, ConditionalParameters, IF, MAX_CASES, SWITCH, WHILE};
use crate::types::pointers::{List, Out};
use crate::types::status::{Failure, Result, require};

impl Parameters for ConditionalParameters {
    fn content(&self, _: Call) -> Result<Content> {
        let Self { condition, kind, size, .. } = *self;
        let kind = match (kind, size) {
            (IF, 1..=2) => ConditionalKind::If,
            (WHILE, 1) => ConditionalKind::While,
            (SWITCH, 1..=MAX_CASES) => ConditionalKind::Switch,
            _ => return Err(Failure::INVALID_VALUE),
        };
        Ok(Content::Conditional(Conditional { kind, condition, bodies: vec![0; size as usize] }))
    }

    fn of(node: &mut Node) -> Option<Self> {
        let Content::Conditional(Conditional { kind, condition, bodies }) = &node.content else {
            return None;
        };
        Some(Self {
            condition: *condition,
            kind: match kind {
                ConditionalKind::If => IF,
                ConditionalKind::While => WHILE,
                ConditionalKind::Switch => SWITCH,
            },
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
        let condition = Condition::new(device, (flags == ASSIGN_DEFAULT).then_some(default))?;
        let address = condition.address();
        conditions.push(Arc::new(condition));
        Ok(address)
    })
}

export! {
    fn cudaGraphConditionalHandleCreate(
        call, handle: Out<u64>, graph: Handle, default: u32, flags: u32,
    ) {
        create(call, handle, graph, default, flags)
    }

    fn cudaGraphConditionalHandleCreate_v2 | cuGraphConditionalHandleCreate(
        call, handle: Out<u64>, graph: Handle, _context: Handle, default: u32, flags: u32
    ) {
        create(call, handle, graph, default, flags)
    }
}
