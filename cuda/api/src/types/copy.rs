//! The directions and attributes of copies.

use super::memory::Location;
use super::status::{Failure, Result};

pub const HOST_TO_HOST: u32 = 0; // cudaMemcpyHostToHost
pub const HOST_TO_DEVICE: u32 = 1; // cudaMemcpyHostToDevice
pub const DEVICE_TO_HOST: u32 = 2; // cudaMemcpyDeviceToHost
pub const DEVICE_TO_DEVICE: u32 = 3; // cudaMemcpyDeviceToDevice
pub const INFERRED: u32 = 4; // cudaMemcpyDefault

/// A copy with an array or a variable at one end can involve the host only in the `natural`
/// direction.
pub fn restricted(direction: u32, natural: u32) -> Result<u32> {
    if [natural, DEVICE_TO_DEVICE, INFERRED].contains(&direction) {
        Ok(direction)
    } else {
        Err(Failure::INVALID_DIRECTION)
    }
}

/// `cudaMemcpyAttributes` and `CUmemcpyAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Attributes {
    pub source_order: u32, // srcAccessOrder
    source: Location,      // srcLocHint
    destination: Location, // dstLocHint
    pub flags: u32,        // flags
}

impl Attributes {
    pub const IN_STREAM_ORDER: u32 = 1; // cudaMemcpySrcAccessOrderStream
    pub const DURING_THE_CALL: u32 = 2; // cudaMemcpySrcAccessOrderDuringApiCall
    pub const AT_ANY_TIME: u32 = 3; // cudaMemcpySrcAccessOrderAny
    pub const PREFER_OVERLAP: u32 = 1; // cudaMemcpyFlagPreferOverlapWithCompute
}
