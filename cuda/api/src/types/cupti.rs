//! The structures and constants of CUPTI, NVIDIA's profiling library.

use std::ffi::{c_char, c_void};

use super::Handle;

pub const DRIVER_DOMAIN: u32 = 1;
pub const RESOURCE_DOMAIN: u32 = 3;
pub const NVTX_DOMAIN: u32 = 5;

pub const LAUNCH_KERNEL: (u32, &str) = (307, "cuLaunchKernel");
/// The ids of the callbacks around launches.
pub const LAUNCHES: [(u32, &str); 9] = [
    (115, "cuLaunch"),
    (116, "cuLaunchGrid"),
    (117, "cuLaunchGridAsync"),
    LAUNCH_KERNEL,
    (442, "cuLaunchKernel_ptsz"),
    (477, "cuLaunchCooperativeKernel"),
    (478, "cuLaunchCooperativeKernel_ptsz"),
    (652, "cuLaunchKernelEx"),
    (653, "cuLaunchKernelEx_ptsz"),
];
pub const LAUNCH_ON_MANY_DEVICES: u32 = 480;
/// The ids of the callbacks around the calls that begin a capture, end one, or launch a graph.
pub const GRAPH_CALLS: [u32; 10] = [495, 496, 497, 498, 514, 515, 539, 540, 720, 721];
/// The ids of the callbacks for a node that is created or cloned.
pub const GRAPH_NODES: [u32; 2] = [13, 20];
pub const RANGE_PUSH: u32 = 8;
pub const RANGE_POP: u32 = 11;

pub const CONCURRENT_KERNEL: u32 = 10;

pub type Callback = extern "C" fn(data: usize, domain: u32, id: u32, details: *const c_void);
pub type RequestBuffer = extern "C" fn(&mut *mut Record, bytes: &mut usize, records: &mut usize);
pub type ReturnBuffer = extern "C" fn(Handle, stream: u32, *mut Record, bytes: usize, used: usize);

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct CallDetails {
    pub is_exit: u32,
    pub function: *const c_char,
    pub arguments: *const usize,
    pub status: *const i32,
    pub kernel: *const c_char,
    pub context: Handle,
    pub context_id: u32,
    pub correlation_data: *mut u64,
    pub correlation: u32,
}

/// `CUpti_ActivityKernel`, each version of which extends the one before.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub kind: u32,
    pub cache_configuration: u16,
    pub registers: u16,
    pub global_cache_configuration: [u32; 2],
    pub start: u64,
    pub end: u64,
    pub completed: u64,
    pub device: u32,
    pub context_id: u32,
    pub stream: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub local_bytes: u32,
    pub total_local_bytes: u32,
    pub correlation: u32,
    pub grid_id: u64,
    pub name: usize,
    /// These stay zero, which says that the launch is in no graph.
    pub later_fields: [u64; 18],
}
