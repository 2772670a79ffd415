//! What the tools that observe the emulator share: the link to the command, and the way from a decoded
//! instruction back to its PTX, its source and its regions.
//!
//! Internal to ptxrun: this API changes without notice.

mod cache;
pub mod dwarf;
pub mod link;
mod listing;
mod module;
mod partings;
mod per_block;
mod run;
mod text;

pub use cache::{Listings, PreparedKernels};
pub use listing::{FunctionListing, Listing};
pub use module::{ModuleListing, Position};
pub use partings::{Parting, Partings};
pub use per_block::PerBlock;
pub use run::{Monitor, Outcome, is_selected, run_launch};
pub use text::{base_name, lane_ranges, line_range, read_text};
