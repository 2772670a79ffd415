//! From images to modules: choosing, recovering and linking PTX.

pub mod cubin;
mod demands;
mod host_file;
mod image;
mod line_table;
mod obstacle;
mod originals;
mod ptx;
mod registers;
mod source_lines;
mod static_runtime;
mod text;

pub use demands::Demands;
pub use host_file::HostFile;
pub use image::Image;
pub(crate) use image::{Contents, unpack};
pub use obstacle::Obstacle;
pub use originals::keep_original;
pub use ptx::Ptx;
pub(crate) use ptx::{LARGE_COMPILED_BYTES, LinkInput};
pub use registers::RegisterCounts;
pub use static_runtime::{
    ArchiveError, Releases, RuntimeFunction, StaticRuntime, imports_like_the_runtime,
};
pub use text::MAX_PTX_BYTES;
