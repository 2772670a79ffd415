//! From images to modules: choosing, recovering and linking PTX.

pub mod cubin;
mod host_file;
mod line_table;
mod obstacle;
mod ptx;
mod source_lines;
mod static_runtime;
mod text;

pub use host_file::HostFile;
pub use obstacle::Obstacle;
pub use ptx::Ptx;
pub use static_runtime::{Releases, RuntimeFunction, StaticRuntime, imports_like_the_runtime};
pub use text::{MAX_PTX_BYTES, check_size};
