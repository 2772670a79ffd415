//! Runs generated code: a driver for each tier, and the host that serves its requests.

mod autotuner;
mod copy;
mod host;
mod matrix;
mod phases;
mod policy;
mod request;
mod stopwatch;
mod sums;
mod switch;
mod warps;

pub use phases::PhaseRunner;
pub use policy::{Policy, Specialiser};
pub use switch::Switch;
pub use warps::WarpScheduler;
