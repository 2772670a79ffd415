//! Runs generated code: a driver for each tier, and the host that serves its requests.

mod host;
mod matrix;
mod phases;
mod request;
mod switch;
mod warps;

pub use phases::PhaseRunner;
pub use switch::Switch;
pub use warps::WarpScheduler;
