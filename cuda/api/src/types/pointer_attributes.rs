//! The structures and numbers by which a program asks about an address.

use ptxrun_runtime::MemoryKind;

pub const UNREGISTERED: i32 = 0; // cudaMemoryTypeUnregistered
const HOST: i32 = 1; // cudaMemoryTypeHost CU_MEMORYTYPE_HOST
pub const DEVICE: i32 = 2; // cudaMemoryTypeDevice CU_MEMORYTYPE_DEVICE
const MANAGED: i32 = 3; // cudaMemoryTypeManaged

pub const HOST_POINTER: i32 = 4; // CU_POINTER_ATTRIBUTE_HOST_POINTER
pub const SYNCHRONOUS: i32 = 6; // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS

/// The start of `cudaPointerAttributes`.
#[repr(C)]
pub struct PointerAttributes {
    pub kind: i32,           // type
    pub device: i32,         // device
    pub device_pointer: u64, // devicePointer
    pub host_pointer: u64,   // hostPointer
}

/// CUDA 13 adds a field to the attributes.
#[repr(C)]
pub struct LocatedAttributes {
    pub common: PointerAttributes,
    pub locality_domain: i32,
}

pub const NO_LOCALITY_DOMAIN: i32 = -1;

pub fn memory_type(kind: MemoryKind) -> i32 {
    match kind {
        MemoryKind::Pinned | MemoryKind::Registered => HOST,
        MemoryKind::Device | MemoryKind::Variable | MemoryKind::Mapped => DEVICE,
        MemoryKind::Managed | MemoryKind::ManagedVariable => MANAGED,
    }
}
