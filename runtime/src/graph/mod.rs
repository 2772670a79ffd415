//! The graph engine: how an instantiated graph is ordered, launched and updated.
//!
//! A [`Plan`] is a graph as it was instantiated, and an [`Executable`] launches one in a stream.
//! The engine is generic over the [`Node`], since only the C library knows how a program described
//! a node, and must be able to give that description back.

mod conditional;
mod executable;
mod memory;
mod plan;
mod update;

use std::sync::Arc;

pub use self::conditional::{Condition, ConditionalKind};
pub use self::executable::Executable;
pub use self::memory::{GRAPH_POOL, GraphMemory, Ledger, Misuse};
pub use self::plan::{Cycle, Plan, Step};
pub use self::update::TopologyChanged;
use crate::{Device, Operation, Result};

/// The caller's name for a node, which errors refer to.
pub type NodeId = usize;

/// The caller's name for a graph.
pub type GraphId = usize;

/// What the engine needs to know of a node.
pub trait Node: Clone + Send + Sync + 'static {
    fn role(&self) -> Role<'_>;

    /// Whether the node waits for something outside the graph, such as an event.
    fn can_wait(&self) -> bool;

    /// Makes the operation for one run of a [`Role::Work`] node, if it needs any.
    fn operation(&self, device: &'static Device) -> Result<Option<Operation>>;
}

/// The part that a node plays in a launch.
pub enum Role<'a> {
    /// Anything that the engine only has to queue, such as a kernel or a host kernel.
    Work,
    /// The node runs its one body.
    Child,
    /// The node runs the body that the word at `condition` chooses.
    Conditional {
        kind: ConditionalKind,
        condition: u64,
    },
    Allocate(&'a Arc<GraphMemory>),
    Free(&'a Arc<GraphMemory>),
}
