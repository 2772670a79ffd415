//! Control-flow and data-flow analyses.
//!
//! They see a function as numbered blocks and values, so parsed PTX, decoded programs and the JIT's
//! SSA share one implementation of each. All are pure and deterministic, and none recurses.
//!
//! Internal to ptxrun: this API changes without notice.

mod block_id;
mod boundaries;
mod cfg;
mod dominators;
pub mod hooks;
mod joins;
mod liveness;
mod loops;
mod patterns;
mod regions;
mod schedule;
mod sets;
mod sweeps;
#[cfg(test)]
mod tests;
pub mod uniformity;

pub use block_id::BlockId;
pub use boundaries::{Boundary, Edge};
pub use cfg::Cfg;
pub use dominators::Dominators;
pub use joins::join_points;
pub use liveness::Liveness;
pub use loops::{Loop, LoopForest};
pub use regions::{Region, RegionKind, RegionTree};
pub use schedule::{Schedule, Step, Transfer};
