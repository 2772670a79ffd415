//! Runs generated code: its context, the requests that it makes, and a driver for each tier.

mod host;
pub mod matrix;
mod phases;
mod request;
mod switch;
mod warps;

pub use host::{Context, MAILBOX_ROW_BYTES, MAILBOX_ROWS, Region, serve};
pub use phases::PhaseRunner;
pub use request::{AddressTerm, Argument, Job, Request, Target};
pub use switch::Switch;
pub use warps::WarpScheduler;
