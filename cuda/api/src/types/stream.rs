//! The handles, flags, attributes and callbacks of streams.

use super::Handle;
use super::status::{Failure, Result, Status};

pub type HostFunction = extern "C" fn(data: usize);

pub const LEGACY: Handle = 1; // cudaStreamLegacy CU_STREAM_LEGACY
pub const PER_THREAD: Handle = 2; // cudaStreamPerThread CU_STREAM_PER_THREAD
pub const NON_BLOCKING: u32 = 1; // cudaStreamNonBlocking CU_STREAM_NON_BLOCKING
pub const SPIN_WAIT: u32 = 1; // cudaHostTaskSpinWait

pub const PRIORITY: u32 = 8; // cudaLaunchAttributePriority
/// The attributes that both streams and kernel nodes have.
pub const INHERITED: [u32; 4] = [1, PRIORITY, 9, 10];

/// The size of the value of an attribute that streams have.
pub fn attribute_bytes(attribute: u32) -> Result<usize> {
    Ok(match attribute {
        1 => 32, // cudaLaunchAttributeAccessPolicyWindow
        3 => 4,  // cudaLaunchAttributeSynchronizationPolicy
        PRIORITY => 4,
        9 => 2,  // cudaLaunchAttributeMemSyncDomainMap
        10 => 4, // cudaLaunchAttributeMemSyncDomain
        _ => return Err(Failure::INVALID_VALUE),
    })
}

pub type StreamCallback = extern "C" fn(Handle, Status, data: usize);
