//! A device's properties, as numbered attributes and as `cudaDeviceProp`.

use std::ffi::c_char;

use ptxrun_bridge::identity::{self, NAME};
use ptxrun_runtime::{Device, Properties};

use crate::state::{architecture, devices};
use crate::types::pointers::{Out, OutList, Text};
use crate::types::properties::Fields::{Ints, OldInt, Sizes};
use crate::types::properties::{ATTRIBUTE_END, FIELDS, FIELDS_SINCE_13};
use crate::types::status::{Failure, require};

/// Returns a device's attribute. Both APIs number them alike. Features that are not named here are
/// absent, and read as 0.
fn attribute(device: &Device, attribute: i32) -> u32 {
    let properties = device.properties();
    // To ask for the architecture fixes it, so only the attributes that depend on it do.
    let architecture = || architecture::of(device);
    let has_clusters = || u32::from(architecture().has_clusters());
    match attribute {
        1 => Properties::MAX_BLOCK_THREADS, // cudaDevAttrMaxThreadsPerBlock
        2..=4 => Properties::MAX_BLOCK.axis(attribute as u8 - 2), // cudaDevAttrMaxBlockDimX
        5..=7 => Properties::MAX_GRID.axis(attribute as u8 - 5), // cudaDevAttrMaxGridDimX
        8 => Properties::DEFAULT_SHARED_BYTES, // cudaDevAttrMaxSharedMemoryPerBlock
        9 => 64 << 10,                      // cudaDevAttrTotalConstantMemory
        10 => 32,                           // cudaDevAttrWarpSize
        11 => i32::MAX as u32,              // cudaDevAttrMaxPitch
        12 => 65536,                        // cudaDevAttrMaxRegistersPerBlock
        13 => 1_000_000,                    // cudaDevAttrClockRate
        14 => 512,                          // cudaDevAttrTextureAlignment
        15 => 1,                            // cudaDevAttrGpuOverlap
        16 => properties.multiprocessors,   // cudaDevAttrMultiProcessorCount
        19 => 1,                            // cudaDevAttrCanMapHostMemory
        30 => 512,                          // cudaDevAttrSurfaceAlignment
        31 => 1,                            // cudaDevAttrConcurrentKernels
        33 => bus(device),                  // cudaDevAttrPciBusId
        36 => 1_000_000,                    // cudaDevAttrMemoryClockRate
        37 => 128,                          // cudaDevAttrGlobalMemoryBusWidth
        38 => 1 << 20,                      // cudaDevAttrL2CacheSize
        39 => architecture().threads_per_multiprocessor, // cudaDevAttrMaxThreadsPerMultiProcessor
        40 => 2,                            // cudaDevAttrAsyncEngineCount
        41 => 1,                            // cudaDevAttrUnifiedAddressing
        51 => 32,                           // cudaDevAttrTexturePitchAlignment
        75 => architecture().number / 10,   // cudaDevAttrComputeCapabilityMajor
        76 => architecture().number % 10,   // cudaDevAttrComputeCapabilityMinor
        78 => 1,                            // cudaDevAttrStreamPrioritiesSupported
        79 => 1,                            // cudaDevAttrGlobalL1CacheSupported
        80 => 1,                            // cudaDevAttrLocalL1CacheSupported
        81 => architecture().shared_bytes_per_multiprocessor, // cudaDevAttrMaxSharedMemoryPerMultiprocessor
        82 => 65536,                   // cudaDevAttrMaxRegistersPerMultiprocessor
        83 => 1,                       // cudaDevAttrManagedMemory
        85 => device.ordinal() as u32, // cudaDevAttrMultiGpuBoardGroupID
        86 => 1,                       // cudaDevAttrHostNativeAtomicSupported
        87 => 2,                       // cudaDevAttrSingleToDoublePrecisionPerfRatio
        89 => 1,                       // cudaDevAttrConcurrentManagedAccess
        91 => 1,                       // cudaDevAttrCanUseHostPointerForRegisteredMem
        95 => 1,                       // cudaDevAttrCooperativeLaunch
        97 => architecture().max_shared_bytes(), // cudaDevAttrMaxSharedMemoryPerBlockOptin
        99 => 1,                       // cudaDevAttrHostRegisterSupported
        101 => 1,                      // cudaDevAttrDirectManagedMemAccessFromHost
        102 => 1,                      // CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        103 => 1, // CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
        106 => architecture().blocks_per_multiprocessor, // cudaDevAttrMaxBlocksPerMultiprocessor
        111 => architecture().reserved_shared_bytes(), // cudaDevAttrReservedSharedMemoryPerBlock
        113 => 1, // cudaDevAttrHostRegisterReadOnlySupported
        115 => 1, // cudaDevAttrMemoryPoolsSupported
        119 => 1, // cudaDevAttrMemoryPoolSupportedHandleTypes
        120 => has_clusters(), // cudaDevAttrClusterLaunch
        122 => 1, // CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS
        123 => 1, // CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR
        125 => 1, // cudaDevAttrIpcEventSupport
        126 => 1, // cudaDevAttrMemSyncDomainCount
        127 => has_clusters(), // CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED
        131 => -1_i32 as u32, // cudaDevAttrNumaId
        134 => -1_i32 as u32, // cudaDevAttrHostNumaId
        141 => 1, // CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        142 => 1, // cudaDevAttrHostNumaMemoryPoolsSupported
        144 => 1, // cudaDevAttrHostMemoryPoolsSupported
        145 => 1, // CU_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        _ => ptxrun_runtime::texture::limits::attribute(attribute).unwrap_or(0),
    }
}

fn bus(device: &Device) -> u32 {
    identity::bus(devices::unit_of(device))
}

fn device_properties(device: &Device, is_cuda12: bool) -> Vec<u8> {
    let (size, newer) = if is_cuda12 { (1032, &[][..]) } else { (1008, FIELDS_SINCE_13) };
    let mut all = NAME.as_bytes().to_vec();
    all.resize(256, 0);
    all.extend(identity::uuid(devices::unit_of(device)));
    // The identifiers for Windows stay 0.
    all.resize(288, 0);
    all.extend(device.properties().memory_bytes.to_le_bytes());
    for fields in FIELDS.iter().chain(newer) {
        let (numbers, width) = match fields {
            Ints(numbers) => (*numbers, 4),
            Sizes(numbers) => (*numbers, 8),
            OldInt(number) if is_cuda12 => (std::slice::from_ref(number), 4),
            OldInt(_) => continue,
        };
        all.resize(all.len().next_multiple_of(width), 0);
        for &number in numbers {
            all.extend(&u64::from(attribute(device, number)).to_le_bytes()[..width]);
        }
    }
    all.resize(size, 0);
    all
}

export! {
    fn cudaGetDeviceProperties(_, result: OutList<u8>, ordinal: i32) {
        result.write(device_properties(devices::select(ordinal)?, false))
    }

    fn cudaGetDeviceProperties_v2(_, result: OutList<u8>, ordinal: i32) {
        result.write(device_properties(devices::select(ordinal)?, true))
    }

    fn cuDeviceGetProperties(_, result: Out<[u32; 14]>, ordinal: i32) {
        let device = devices::select(ordinal)?;
        result.set(
            [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14].map(|number| attribute(device, number)),
        )
    }

    fn cudaDeviceGetAttribute | cuDeviceGetAttribute(
        _, value: Out<u32>, number: i32, ordinal: i32,
    ) {
        let device = devices::select(ordinal)?;
        require((1..ATTRIBUTE_END).contains(&number))?;
        value.set(attribute(device, number))
    }

    fn cuDeviceGetName(_, name: OutList<c_char>, capacity: i32, ordinal: i32) {
        devices::select(ordinal)?;
        name.write_text(NAME, capacity)
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(_, uuid: Out<[u8; 16]>, ordinal: i32) {
        uuid.set(identity::uuid(devices::unit_of(devices::select(ordinal)?)))
    }

    fn cudaDeviceGetPCIBusId | cuDeviceGetPCIBusId(
        _, text: OutList<c_char>, capacity: i32, ordinal: i32,
    ) {
        text.write_text(&format!("0000:{:02X}:00.0", bus(devices::select(ordinal)?)), capacity)
    }

    fn cudaDeviceGetByPCIBusId | cuDeviceGetByPCIBusId(_, ordinal: Out<i32>, text: Text) {
        let devices = devices::devices()?;
        let text = text.get()?;
        for device in devices {
            if identity::has_bus_id(devices::unit_of(device), text).ok_or(Failure::INVALID_VALUE)? {
                return ordinal.set(device.ordinal() as i32);
            }
        }
        Err(Failure::INVALID_DEVICE)
    }

    /// A device is in no fabric, and so in none of its cliques.
    fn cuDeviceGetCliqueCount(_, count: Out<u64>, ordinal: i32) {
        devices::select(ordinal)?;
        count.set(0)
    }

    fn cuDeviceGetCliqueInfo(_, _cliques: u64, count: Out<u64>, ordinal: i32) {
        devices::select(ordinal)?;
        count.set(0)
    }

    fn cuDeviceTotalMem_v2(_, bytes: Out<u64>, ordinal: i32) {
        bytes.set(devices::select(ordinal)?.properties().memory_bytes)
    }

    fn cuDeviceComputeCapability(_, major: Out<u32>, minor: Out<u32>, ordinal: i32) {
        let architecture = architecture::of(devices::select(ordinal)?).number;
        major.set(architecture / 10)?;
        minor.set(architecture % 10)
    }

    /// A context cannot be limited to some of the multiprocessors.
    fn cuDeviceGetExecAffinitySupport(_, is_supported: Out<i32>, _kind: i32, ordinal: i32) {
        devices::select(ordinal)?;
        is_supported.set(0)
    }
}
