//! What a virtual device lacks: modes that are off, links that are not there, and sensors.

use std::time::SystemTime;

use ptxrun_common::{Address, Out, Result, export};

use crate::identity::Gpu;
use crate::system::System;
use crate::{NOT_SUPPORTED, answer, read_version};

/// For each of these, 0 means "off", "none", "unknown" or the default.
#[export(
    "nvmlDeviceGet{Compute,Persistence,Display,Virtualization,Accounting}Mode",
    "nvmlDeviceGet{Brand,DisplayActive,MultiGpuBoard,MaxMigDeviceCount,NumFans}",
    "nvmlDeviceIsMigDeviceHandle"
)]
fn get_off(_device: Gpu, value: Out<u32>) -> Result {
    value.set(0)
}

#[export("nvmlDeviceGetMigMode")]
fn get_mig_mode(_device: Gpu, current: Out<u32>, pending: Out<u32>) -> Result {
    current.set(0).and(pending.set(0))
}

/// All zeros say that there is no confidential computing.
#[export("nvmlSystemGetConfComputeState")]
fn get_confidential_state(_system: System, state: Out<[u32; 3]>) -> Result {
    state.set([0; 3])
}

#[export("nvmlSystemGetConfComputeSettings")]
fn get_confidential_settings(_system: System, settings: Out<[u32; 5]>) -> Result {
    settings.set([read_version(settings.0, &[(1, size_of::<[u32; 5]>())])?, 0, 0, 0, 0])
}

/// A GPU answers so for what it cannot measure, and programs expect that.
#[export(
    "nvmlDeviceGet{Temperature,TemperatureV,TemperatureThreshold,MarginTemperature}",
    "nvmlDeviceGet{ThermalSettings,FanSpeed,FanSpeed_v2,FanSpeedRPM}",
    "nvmlDeviceGetPower{Usage,State,Source,ManagementMode,ManagementLimit}",
    "nvmlDeviceGetPowerManagement{DefaultLimit,LimitConstraints}",
    "nvmlDeviceGet{EnforcedPowerLimit,TotalEnergyConsumption,PerformanceState,ViolationStatus}",
    "nvmlDeviceGet{Clock,ClockInfo,MaxClockInfo,ApplicationsClock,DefaultApplicationsClock}",
    "nvmlDeviceGetSupported{Memory,Graphics}Clocks",
    "nvmlDeviceGet{Current,Supported}Clocks{Event,Throttle}Reasons",
    "nvmlDeviceGet{UtilizationRates,ProcessUtilization,ProcessesUtilizationInfo,Samples}",
    "nvmlDeviceGet{Encoder,Decoder,Jpg,Ofa}Utilization",
    "nvmlDeviceGet{EccMode,DefaultEccMode,TotalEccErrors,MemoryErrorCounter,BAR1MemoryInfo}",
    "nvmlDeviceGetPcie{Throughput,ReplayCounter,Speed,LinkMaxSpeed}",
    "nvmlDeviceGetNvLink{State,Version,Capability,RemoteDeviceType,RemotePciInfo,RemotePciInfo_v2}",
    "nvmlDeviceGet{Serial,BoardPartNumber,VbiosVersion,InforomVersion,InforomImageVersion}",
    "nvmlDeviceGet{NumaNodeId,MemoryAffinity,C2cModeInfoV,PlatformInfo,MigDeviceHandleByIndex}"
)]
fn get_unmeasured(_device: Gpu) -> Result {
    Err(answer(NOT_SUPPORTED, "a virtual device has none"))
}

/// All zeros say that the device is in no NVLink fabric.
#[export("nvmlDeviceGetGpuFabricInfo")]
fn get_fabric_info(_device: Gpu, info: Out<[u32; 7]>) -> Result {
    info.set([0; 7])
}

#[export("nvmlDeviceGetGpuFabricInfoV")]
fn get_versioned_fabric_info(_device: Gpu, info: Address) -> Result {
    let mut words = [0; 10];
    words[0] = read_version(info, &[(2, 36), (3, 40)])?;
    let bytes = words[0] as u8;
    info.write(&words[..usize::from(bytes) / 4])
}

/// An `nvmlFieldValue_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Field {
    id: u32,
    scope: u32,
    /// Microseconds since 1970.
    timestamp: u64,
    latency: u64,
    value_type: u32,
    status: i32,
    value: u64,
}

#[export("nvmlDeviceGetFieldValues")]
fn get_field_values(_device: Gpu, count: usize, values: Address) -> Result {
    /// The fields that count a device's links to GPUs, to switches and to the processor.
    const LINK_COUNTS: [u32; 3] = [91, 147, 170];
    const UNSIGNED_INT: u32 = 1;
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let mut fields = values.read::<Field>(count)?;
    for field in &mut fields {
        let status = if LINK_COUNTS.contains(&field.id) { 0 } else { NOT_SUPPORTED };
        *field =
            Field { timestamp, latency: 0, value_type: UNSIGNED_INT, status, value: 0, ..*field };
    }
    values.write(&fields)
}
