//! From images to modules: choosing, recovering and linking PTX.

pub mod cubin;
mod host_file;
mod obstacle;
mod ptx;
mod text;

pub use host_file::{HostFile, StaticRuntime, imports_like_the_runtime};
pub use obstacle::Obstacle;
pub use ptx::Ptx;
pub use text::{MAX_PTX_BYTES, check_size};
