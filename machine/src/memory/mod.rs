//! The memory that kernels can address: the device's, and each resident block's own.

mod allocator;
mod arena;
mod atomic;
mod block;
mod budget;
mod buffer;
mod bulk;
mod device;
mod exports;
pub mod file;
mod heap;
mod holes;
mod idle;
mod mirror;
mod overwritten;
mod pages;
mod shared;
mod slabs;
mod system;

pub use arena::PAGE_BYTES;
pub use atomic::update as update_global;
pub use block::{BlockMemory, local_offset};
pub use budget::{Headroom, cgroup_limit, physical_bytes};
pub use buffer::SLACK_BYTES;
pub use device::{DeviceMemory, Forking, MemoryError, Origins};
pub use heap::Heap;
pub use overwritten::Overwritten;
pub use pages::Pages;
pub use shared::{ClusterMemory, SharedMemory};
