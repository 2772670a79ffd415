//! A kernel's attributes.

use ptxrun_runtime::{Device, Kernel};

use crate::state::architecture;
use crate::state::function::{kernel, probed_kernel};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::device::{EIGHT_BYTE_BANKS, LAST_CACHE_PREFERENCE};
use crate::types::function::{
    Attributes, CLUSTER_DEPTH, CLUSTER_POLICY, CLUSTER_WIDTH, LARGE_CLUSTERS,
    MAX_DYNAMIC_SHARED_BYTES, PREFERRED_CARVEOUT, SHARED_MODE,
};
use crate::types::launch_attributes::allows_more;
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, require};

fn attributes(device: &Device, function: Handle) -> Result<Attributes> {
    let kernel = probed_kernel(function)?;
    let usage = kernel.usage()?;
    let cluster = kernel.required_cluster();
    let set = *kernel.attributes();
    Ok(Attributes {
        shared_bytes: usage.static_shared_bytes.into(),
        constant_bytes: usage.constant_bytes,
        local_bytes: usage.local_bytes.into(),
        max_threads: kernel.max_threads() as i32,
        registers: usage.registers as i32,
        ptx_target: usage.target as i32,
        binary_target: architecture::of(device).number as i32,
        max_dynamic_shared_bytes: usage.max_dynamic_shared_bytes as i32,
        preferred_carveout: set.carveout.map_or(-1, i32::from),
        needs_cluster: kernel.needs_cluster().into(),
        cluster: [0, 1, 2].map(|axis| cluster.map_or(0, |shape| shape.axis(axis) as i32)),
        cluster_policy: set.cluster_policy.into(),
        large_clusters: set.large_clusters.into(),
        shared_mode: set.large_shared.map_or(0, |large| 1 + i32::from(large)),
        ..Attributes::default()
    })
}

pub fn attribute(device: &Device, function: Handle, attribute: i32) -> Result<i32> {
    let all = attributes(device, function)?;
    Ok(match attribute {
        0 => all.max_threads,
        1 => all.shared_bytes as i32,
        2 => all.constant_bytes as i32,
        3 => all.local_bytes as i32,
        4 => all.registers,
        5 => all.ptx_target,
        6 => all.binary_target,
        7 => all.caches_globals,
        MAX_DYNAMIC_SHARED_BYTES => all.max_dynamic_shared_bytes,
        PREFERRED_CARVEOUT => all.preferred_carveout,
        10 => all.needs_cluster,
        CLUSTER_WIDTH..=CLUSTER_DEPTH => all.cluster[(attribute - CLUSTER_WIDTH) as usize],
        LARGE_CLUSTERS => all.large_clusters,
        CLUSTER_POLICY => all.cluster_policy,
        16 => all.updates_nodes,
        SHARED_MODE => all.shared_mode,
        _ => return Err(Failure::INVALID_VALUE),
    })
}

pub fn set_attribute(call: Call, kernel: &Kernel, attribute: i32, value: i32) -> Result {
    let up_to = |limit: u32| {
        u32::try_from(value).ok().filter(|&it| it <= limit).ok_or(Failure::INVALID_VALUE)
    };
    match attribute {
        MAX_DYNAMIC_SHARED_BYTES => kernel.allow_dynamic_shared(up_to(u32::MAX)?.into())?,
        PREFERRED_CARVEOUT if value == -1 => kernel.attributes().carveout = None,
        PREFERRED_CARVEOUT => kernel.attributes().carveout = Some(up_to(100)? as u8),
        CLUSTER_WIDTH..=CLUSTER_DEPTH => {
            if !kernel.require_cluster((attribute - CLUSTER_WIDTH) as u8, up_to(u32::MAX)?) {
                return Err(Failure::NOT_PERMITTED);
            }
        }
        LARGE_CLUSTERS => kernel.attributes().large_clusters = value != 0,
        CLUSTER_POLICY => kernel.attributes().cluster_policy = up_to(2)? as u8,
        // The runtime API has one attribute fewer before this one.
        _ if attribute + i32::from(!call.is_driver) == SHARED_MODE => {
            kernel.attributes().large_shared = allows_more(value as u32, 4)?
        }
        _ => return Err(Failure::INVALID_VALUE),
    }
    Ok(())
}

export! {
    fn cudaFuncGetAttributes(call, result: Out<Attributes>, function: Handle) {
        result.set(attributes(call.device()?, function)?)
    }

    fn cuFuncGetAttribute(call, value: Out<i32>, attribute: i32, function: Handle) {
        value.set(self::attribute(call.device()?, function, attribute)?)
    }

    fn cudaFuncSetAttribute | cuFuncSetAttribute(
        call, function: Handle, attribute: i32, value: i32,
    ) {
        call.device()?;
        set_attribute(call, &*probed_kernel(function)?, attribute, value)
    }

    /// Accepts a hint about a cache that does not exist here.
    fn cudaFuncSetCacheConfig | cuFuncSetCacheConfig(call, function: Handle, preference: u32) {
        call.device()?;
        kernel(function)?;
        require(preference <= LAST_CACHE_PREFERENCE)
    }

    /// Does nothing, since every device from sm_50 on has banks of one width.
    fn cudaFuncSetSharedMemConfig | cuFuncSetSharedMemConfig(
        call, function: Handle, bank_width: u32,
    ) {
        call.device()?;
        kernel(function)?;
        require(bank_width <= EIGHT_BYTE_BANKS)
    }
}
