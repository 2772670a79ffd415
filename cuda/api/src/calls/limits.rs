//! A device's limits, such as the sizes of the stack, of the heap and of the `printf` buffer.

use ptxrun_runtime::Device;
use ptxrun_runtime::launch::Limit;

use crate::state::architecture;
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result};

/// From this architecture on, no kernel can wait for its children.
const FIRST_WITHOUT_SYNC_DEPTH: u32 = 90;

fn named(device: &Device, limit: u32) -> Result<Limit> {
    match limit {
        0 => Ok(Limit::Stack),        // cudaLimitStackSize
        1 => Ok(Limit::PrintfBuffer), // cudaLimitPrintfFifoSize
        2 => Ok(Limit::Heap),         // cudaLimitMallocHeapSize
        3 if architecture::of(device).number < FIRST_WITHOUT_SYNC_DEPTH => Ok(Limit::SyncDepth),
        4 => Ok(Limit::PendingLaunches), // cudaLimitDevRuntimePendingLaunchCount
        5 => Ok(Limit::FetchGranularity), // cudaLimitMaxL2FetchGranularity
        6 => Ok(Limit::PersistingCache), // cudaLimitPersistingL2CacheSize
        3 | 7..=10 => Err(Failure::UNSUPPORTED_LIMIT),
        _ => Err(Failure::INVALID_VALUE),
    }
}

export! {
    fn cudaDeviceSetLimit | cudaThreadSetLimit | cuCtxSetLimit(call, limit: u32, bytes: u64) {
        let device = call.device()?;
        Ok(device.set_limit(named(device, limit)?, bytes)?)
    }

    fn cudaDeviceGetLimit | cudaThreadGetLimit | cuCtxGetLimit(call, bytes: Out<u64>, limit: u32) {
        let device = call.device()?;
        bytes.set(device.limit(named(device, limit)?))
    }
}
