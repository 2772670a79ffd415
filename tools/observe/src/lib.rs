//! What the tools that observe the emulator share.
//!
//! - [`link`] connects a tool inside a process to the command.
//! - [`run_launch`] runs a launch under a tool's observer.
//! - A [`Listing`] maps a decoded instruction back to its PTX, its source and its regions.
//! - [`dwarf`] describes source variables and their types.
//! - [`PerBlock`] and [`Partings`] are state that several observers keep.
//!
//! Internal to ptxrun: this API changes without notice.

mod cache;
pub mod dwarf;
mod executions;
pub mod link;
mod listing;
mod module;
mod nan;
mod partings;
mod per_block;
mod run;
mod text;

pub use cache::{Listings, PreparedKernels};
pub use executions::Executions;
pub use listing::{FunctionListing, Listing};
pub use module::{ModuleListing, Parsed, Position};
pub use nan::{Birth, births_of_nans, is_nan};
pub use partings::{Parting, Partings};
pub use per_block::PerBlock;
pub use run::{Monitor, Outcome, is_selected, run_launch};
pub use text::{base_name, file_uri, is_library, lane_ranges, line_range, read_text, short_name};
