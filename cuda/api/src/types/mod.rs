//! CUDA's structures, constants and status codes, and the conversions that need no state.

pub mod array;
pub mod atomics;
pub mod batch_3d;
pub mod call;
pub mod capture;
pub mod context;
pub mod copy;
pub mod cupti;
pub mod device;
pub mod entry_points;
pub mod event;
pub mod format;
pub mod function;
pub mod graph;
pub mod ipc;
pub mod jit_options;
pub mod launch;
pub mod launch_attributes;
pub mod managed;
pub mod mapping;
pub mod memory;
pub mod module;
pub mod pointer_attributes;
pub mod pointers;
pub mod pool;
pub mod properties;
pub mod region;
pub mod status;
pub mod status_names;
pub mod stream;
pub mod tensor_map;
pub mod texture;
pub mod user_object;
pub mod values;

pub type Handle = usize;

/// The CUDA release whose interface this is.
pub const VERSION: i32 = 13050;

/// The last release of CUDA 12, whose interface this is too.
pub const VERSION_12: i32 = 12090;
