//! The attributes of a kernel, by number and as a structure.

pub const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;

pub const PREFERRED_CARVEOUT: i32 = 9;
pub const CLUSTER_WIDTH: i32 = 11;
pub const CLUSTER_DEPTH: i32 = 13;
pub const LARGE_CLUSTERS: i32 = 14;
pub const CLUSTER_POLICY: i32 = 15;
pub const SHARED_MODE: i32 = 17;

#[derive(Default)]
#[repr(C)]
pub struct Attributes {
    pub shared_bytes: u64,
    pub constant_bytes: u64,
    pub local_bytes: u64,
    pub max_threads: i32,
    pub registers: i32,
    pub ptx_target: i32,
    pub binary_target: i32,
    pub caches_globals: i32,
    pub max_dynamic_shared_bytes: i32,
    pub preferred_carveout: i32,
    pub needs_cluster: i32,
    pub cluster: [i32; 3],
    pub cluster_policy: i32,
    pub large_clusters: i32,
    pub updates_nodes: i32,
    pub shared_mode: i32,
    pub reserved: [i32; 14],
}

pub const LOADED: i32 = 1;
