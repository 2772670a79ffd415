//! The flags of events.

pub const BLOCKING_SYNC: u32 = 1; // cudaEventBlockingSync CU_EVENT_BLOCKING_SYNC
pub const DISABLE_TIMING: u32 = 2; // cudaEventDisableTiming CU_EVENT_DISABLE_TIMING
pub const INTERPROCESS: u32 = 4; // cudaEventInterprocess CU_EVENT_INTERPROCESS
/// In a capture, the event becomes a node of the graph and not an edge.
pub const EXTERNAL: u32 = 1; // cudaEventRecordExternal cudaEventWaitExternal
