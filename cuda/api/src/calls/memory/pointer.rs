//! What the device knows of an address.

use ptxrun_runtime::graph::GRAPH_POOL;
use ptxrun_runtime::{Allocation, MemoryKind};

use super::ipc;
use crate::state::context::Context;
use crate::state::memory::{mapping, pool};
use crate::types::call::Call;
use crate::types::memory::{Access, Location, REGISTER_READ_ONLY};
use crate::types::pointer_attributes::{
    DEVICE, HOST_POINTER, LocatedAttributes, NO_LOCALITY_DOMAIN, PointerAttributes, SYNCHRONOUS,
    UNREGISTERED, memory_type,
};
use crate::types::pointers::Scalar::{Byte, Int, Long};
use crate::types::pointers::{List, Out, OutList, Scalar};
use crate::types::status::{Failure, Result, require};

/// Returns one attribute of an address. For an address that the device does not know, each is null.
fn attribute(found: Option<Allocation>, address: u64, attribute: i32) -> Result<Scalar> {
    let int = |read: fn(Allocation) -> i32| Int(found.map_or(0, read));
    let long = |read: &dyn Fn(Allocation) -> u64| Long(found.map_or(0, read));
    let range = |found: Allocation| {
        mapping::reservation(address).unwrap_or(found.start..found.start + found.bytes)
    };
    let ordinal = found.map_or(Location::NO_ORDINAL, |found| found.device.into());
    Ok(match attribute {
        1 => long(&|found| owner(found) as u64), // CU_POINTER_ATTRIBUTE_CONTEXT
        2 => int(|found| memory_type(found.kind).min(DEVICE)), // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        3 => long(&|_| address),                 // CU_POINTER_ATTRIBUTE_DEVICE_POINTER
        HOST_POINTER => long(&|found| if found.kind.is_visible_to_host() { address } else { 0 }),
        // Programs read a truth value into a `bool` as well as into a zeroed `int`.
        SYNCHRONOUS => Byte(found.is_some_and(|found| found.label.synchronous).into()),
        7 => long(&|found| found.id), // CU_POINTER_ATTRIBUTE_BUFFER_ID
        8 => int(|found| found.kind.is_managed().into()), // CU_POINTER_ATTRIBUTE_IS_MANAGED
        9 => Int(ordinal),            // CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        10 => Byte(found.is_some_and(ipc::has_handle).into()), // CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE
        11 => long(&|found| range(found).start), // CU_POINTER_ATTRIBUTE_RANGE_START_ADDR
        12 => long(&|found| range(found).count() as u64), // CU_POINTER_ATTRIBUTE_RANGE_SIZE
        13 => Byte(found.is_some().into()),      // CU_POINTER_ATTRIBUTE_MAPPED
        14 => int(|found| handle_types(found) as i32), // CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES
        15 => Byte(0),                           // CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE
        16 => int(|found| access(found) as i32), // CU_POINTER_ATTRIBUTE_ACCESS_FLAGS
        17 => long(&|found| pool(found) as u64), // CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
        18 => long(&|found| found.bytes),        // CU_POINTER_ATTRIBUTE_MAPPING_SIZE
        19 => long(&|found| found.start),        // CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR
        20 => long(&|found| found.id),           // CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID
        21 => Byte(0),                           // CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE
        22 => Int(-1),                           // CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL
        _ => return Err(Failure::INVALID_VALUE),
    })
}

/// Returns the context of an allocation. Pools and mappings belong to none.
fn owner(found: Allocation) -> usize {
    match found.label.context {
        0 if found.label.pool == 0 && found.kind != MemoryKind::Mapped => {
            Context::primary(found.device.into()).handle
        }
        context => context,
    }
}

fn pool(found: Allocation) -> usize {
    if found.label.pool == GRAPH_POOL { 0 } else { found.label.pool }
}

fn handle_types(found: Allocation) -> u32 {
    mapping::handle_types(found.start).unwrap_or_else(|| pool::handle_types(found.label.pool))
}

fn access(found: Allocation) -> u32 {
    match found.kind {
        MemoryKind::Registered if found.label.flags & REGISTER_READ_ONLY != 0 => Access::READ,
        MemoryKind::Mapped => {
            mapping::access(found.start, Context::implied().ordinal as i32).unwrap_or(Access::NONE)
        }
        _ => Access::READ_WRITE,
    }
}

fn describe(call: Call, address: u64) -> Result<PointerAttributes> {
    Ok(match call.device()?.memory().find(address) {
        Some(found) => PointerAttributes {
            kind: memory_type(found.kind),
            device: found.device.into(),
            device_pointer: address,
            host_pointer: if found.kind.is_visible_to_host() { address } else { 0 },
        },
        None => PointerAttributes {
            kind: UNREGISTERED,
            device: Location::NO_ORDINAL,
            device_pointer: 0,
            host_pointer: address,
        },
    })
}

export! {
    fn cudaPointerGetAttributes(call, attributes: Out<LocatedAttributes>, address: u64) {
        attributes.set(LocatedAttributes {
            common: describe(call, address)?,
            locality_domain: NO_LOCALITY_DOMAIN,
        })
    }

    fn cudaPointerGetAttributes_cuda12(call, attributes: Out<PointerAttributes>, address: u64) {
        attributes.set(describe(call, address)?)
    }

    fn cuPointerGetAttribute(call, value: OutList<u8>, number: i32, address: u64) {
        let found = call.ready()?.memory().find(address).ok_or(Failure::INVALID_VALUE)?;
        require(number != HOST_POINTER || found.kind.is_visible_to_host())?;
        value.write_scalar(attribute(Some(found), address, number)?)
    }

    fn cuPointerGetAttributes(
        call, count: u32, numbers: List<i32>, values: List<OutList<u8>>, address: u64,
    ) {
        let found = call.ready()?.memory().find(address);
        let mut asked = numbers.read(count as usize)?.into_iter().zip(values.read(count as usize)?);
        asked.try_for_each(|(number, value)| value.write_scalar(attribute(found, address, number)?))
    }

    fn cuPointerSetAttribute(call, value: List<u8>, number: i32, address: u64) {
        let memory = call.ready()?.memory();
        let found =
            memory.find(address).filter(|_| number == SYNCHRONOUS).ok_or(Failure::INVALID_VALUE)?;
        let [is_set] = value.read_bytes()?;
        memory.relabel(found.start, |label| label.synchronous = is_set != 0);
        Ok(())
    }
}
