//! The flags of allocations, and the structures that name a location and its access.

pub const ATTACH_GLOBAL: u32 = 1; // cudaMemAttachGlobal CU_MEM_ATTACH_GLOBAL
pub const ATTACH_HOST: u32 = 2; // cudaMemAttachHost CU_MEM_ATTACH_HOST
/// Pinned memory is always portable and mapped, and write-combining is a hint.
pub const PORTABLE: u32 = 1; // cudaHostAllocPortable cudaHostRegisterPortable
pub const MAPPED: u32 = 2; // cudaHostAllocMapped cudaHostRegisterMapped
pub const WRITE_COMBINED: u32 = 4; // cudaHostAllocWriteCombined
pub const REGISTER_IO: u32 = 4; // cudaHostRegisterIoMemory
pub const REGISTER_READ_ONLY: u32 = 8; // cudaHostRegisterReadOnly

/// `cudaMemLocation` and `CUmemLocation`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Location {
    pub kind: i32, // type
    pub id: i32,   // id
}

impl Location {
    pub const DEVICE: i32 = 1; // cudaMemLocationTypeDevice
    pub const HOST: i32 = 2; // cudaMemLocationTypeHost
    pub const HOST_NODE: i32 = 3; // cudaMemLocationTypeHostNuma
    pub const CURRENT_HOST_NODE: i32 = 4; // cudaMemLocationTypeHostNumaCurrent
    /// The ordinal that stands for the host, where a number names a device.
    pub const HOST_ORDINAL: i32 = -1; // cudaCpuDeviceId
    pub const NO_ORDINAL: i32 = -2; // cudaInvalidDeviceId

    pub fn of_ordinal(ordinal: i32) -> Self {
        let kind = if ordinal == Self::HOST_ORDINAL { Self::HOST } else { Self::DEVICE };
        Self { kind, id: ordinal }
    }
}

/// `cudaMemAccessDesc` and `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location, // location
    pub flags: u32,         // flags
}

impl Access {
    pub const NONE: u32 = 0; // cudaMemAccessFlagsProtNone
    pub const READ: u32 = 1; // cudaMemAccessFlagsProtRead
    pub const READ_WRITE: u32 = 3; // cudaMemAccessFlagsProtReadWrite
}
