//! The flags and settings of a device.

/// Host memory can always be mapped, as on every GPU with unified addressing.
pub const MAP_HOST: u32 = 8; // cudaDeviceMapHost
pub const FLAGS_ARE_VALID: u32 = 1; // cudaInitDeviceFlagsAreValid
pub const LAST_CACHE_PREFERENCE: u32 = 3; // cudaFuncCachePreferEqual CU_FUNC_CACHE_PREFER_EQUAL
pub const FOUR_BYTE_BANKS: u32 = 1; // cudaSharedMemBankSizeFourByte CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE
pub const EIGHT_BYTE_BANKS: u32 = 2; // cudaSharedMemBankSizeEightByte
