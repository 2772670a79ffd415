//! The structures that describe an array.

use super::format::DriverFormat;

/// `cudaExtent` and `cudaPos`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Triple(pub [u64; 3]);

/// `CUDA_ARRAY_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor2D {
    pub width: u64,
    pub height: u64,
    pub format: DriverFormat,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor3D {
    pub extent: [u64; 3],
    pub format: DriverFormat,
    pub flags: u32,
}
