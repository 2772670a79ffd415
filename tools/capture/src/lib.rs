//! Saves launches as files, and replays them. `docs/capture.md` defines the format.
//!
//! A replay puts memory at the addresses that it had, so no pointer needs to be found or changed.
//!
//! Internal to ptxrun: this API changes without notice.

mod code;
mod compare;
mod format;
mod reach;
mod record;
mod replay;
mod textures;

pub use format::{Capture, is_capture};
pub use record::{FOLDER_VARIABLE, KERNEL_VARIABLE, Recorder};
pub use replay::Replay;
