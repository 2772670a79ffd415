//! The calls for memory pools and stream-ordered allocation.

use std::sync::Arc;

use ptxrun_runtime::graph::GRAPH_POOL;
use ptxrun_runtime::sharing::PoolIdentity;
use ptxrun_runtime::{Allocation, Device, MemoryKind, Operation, Stream};

use super::to_be_freed;
use crate::state::graph::content::Content;
use crate::state::graph::{capture, memory};
use crate::state::memory::pool::{Origin, choose, entry, handle_types, own_entry, pools};
use crate::state::memory::starting_at;
use crate::state::{PROCESS, devices};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::ipc::{IpcHandle, give_descriptor, require_descriptor, with_descriptor};
use crate::types::memory::{Access, Location};
use crate::types::pointers::Scalar::{Int, Long};
use crate::types::pointers::{List, Out, OutList};
use crate::types::pool::{
    FIRST_REUSE_POLICY, INVISIBLE, LAST_REUSE_POLICY, PINNED, PoolProperties, RELEASE_THRESHOLD,
    RESERVED_HIGH, USED_HIGH,
};
use crate::types::status::{Failure, Result, require};
use ptxrun_runtime::tool::{Holder, HostEvent, Rights};

fn allocate(call: Call, address: Out<u64>, bytes: u64, handle: Handle, stream: Handle) -> Result {
    let (pool, device, properties) =
        own_entry(handle).map(|entry| (Arc::clone(&entry.pool), entry.device, entry.properties))?;
    address.set_with(|| {
        let stream = call.stream_info(stream)?.stream;
        if bytes == 0 {
            return Ok(0);
        }
        if let Some(point) = capture::point(stream)? {
            let properties = PoolProperties { handle_types: 0, ..properties };
            let node = memory::allocate_node(properties, Vec::new(), bytes, point.frontier())?;
            let start = node.memory.address();
            return capture::add(stream, Content::Allocate(node)).map(|()| start);
        }
        let start = pool.allocate(device, stream, bytes)?;
        device.memory().relabel(start, |label| label.pool = handle);
        Ok(start)
    })
}

fn free_in(device: &'static Device, stream: Stream, found: Allocation) -> Result {
    if found.label.pool == GRAPH_POOL {
        let memory = PROCESS.graphs.memory.free(found.start)?;
        return Ok(device.enqueue(stream, Operation::keep(memory))?);
    }
    if found.label.pool == 0 {
        require(matches!(found.kind, MemoryKind::Device | MemoryKind::Managed))?;
        let release = Operation::task(move || {
            device.memory().free_if_present(found);
            Ok(())
        });
        return Ok(device.enqueue(stream, release)?);
    }
    let owner = pools()?
        .entries
        .get(&found.label.pool)
        .map(|entry| (Arc::clone(&entry.pool), entry.is_destroyed));
    let (pool, is_destroyed) = owner.ok_or(Failure::INVALID_VALUE)?;
    pool.free(device, stream, found.start)?;
    if is_destroyed {
        pools()?.drop_spent();
    }
    Ok(())
}

pub fn free_now(device: &'static Device, found: Allocation) -> Result {
    let stream = device.create_stream(false);
    free_in(device, stream, found)?;
    Ok(device.synchronize_stream(stream)?)
}

export! {
    fn cudaMallocAsync | cudaMallocAsync_ptsz | cuMemAllocAsync | cuMemAllocAsync_ptsz(
        call, address: Out<u64>, bytes: u64, stream: Handle
    ) {
        let properties = PoolProperties::of_device(call.stream_info(stream)?.owner.ordinal as i32);
        let pool = pools()?.current(call, properties)?;
        allocate(call, address, bytes, pool, stream)
    }

    fn cudaMallocFromPoolAsync | cudaMallocFromPoolAsync_ptsz | cuMemAllocFromPoolAsync
    | cuMemAllocFromPoolAsync_ptsz(
        call, address: Out<u64>, bytes: u64, pool: Handle, stream: Handle,
    ) {
        allocate(call, address, bytes, pool, stream)
    }

    fn cudaFreeAsync | cudaFreeAsync_ptsz | cuMemFreeAsync | cuMemFreeAsync_ptsz(
        call, address: u64, stream: Handle,
    ) {
        let device = call.ready()?;
        let stream = call.stream_info(stream)?.stream;
        if address == 0 {
            return Ok(());
        }
        if capture::is_capturing(stream)? {
            return capture::add(stream, memory::free_node(call, address)?);
        }
        free_in(
            device,
            stream,
            to_be_freed(
                device,
                address,
                &[MemoryKind::Device, MemoryKind::Managed, MemoryKind::Pinned],
            )?,
        )
    }

    fn cudaMemPoolCreate | cuMemPoolCreate(
        call, pool: Out<Handle>, properties: Option<&PoolProperties>,
    ) {
        pool.set_with(|| pools()?.create(call, *properties.ok_or(Failure::INVALID_VALUE)?))
    }

    fn cudaMemPoolDestroy | cuMemPoolDestroy(_, pool: Handle) {
        require(!pools()?.defaults.values().any(|&default| default == pool))?;
        entry(pool)?.is_destroyed = true;
        let mut pools = pools()?;
        pools.chosen.retain(|_, chosen| *chosen != pool);
        pools.drop_spent();
        Ok(())
    }

    fn cudaDeviceGetDefaultMemPool | cuDeviceGetDefaultMemPool(
        call, pool: Out<Handle>, ordinal: i32,
    ) {
        devices::select(ordinal)?;
        pool.set(pools()?.default(call, PoolProperties::of_device(ordinal))?)
    }

    fn cudaDeviceGetMemPool | cuDeviceGetMemPool(call, pool: Out<Handle>, ordinal: i32) {
        devices::select(ordinal)?;
        pool.set(pools()?.current(call, PoolProperties::of_device(ordinal))?)
    }

    fn cudaDeviceSetMemPool | cuDeviceSetMemPool(_, ordinal: i32, pool: Handle) {
        devices::select(ordinal)?;
        choose(PoolProperties::of_device(ordinal), pool)
    }

    fn cudaMemGetDefaultMemPool | cuMemGetDefaultMemPool(
        call, pool: Out<Handle>, location: Option<&Location>, kind: u32
    ) {
        pool.set(pools()?.default(call, PoolProperties::at(location, kind)?)?)
    }

    fn cudaMemGetMemPool | cuMemGetMemPool(
        call, pool: Out<Handle>, location: Option<&Location>, kind: u32,
    ) {
        pool.set(pools()?.current(call, PoolProperties::at(location, kind)?)?)
    }

    fn cudaMemSetMemPool | cuMemSetMemPool(
        _, location: Option<&Location>, kind: u32, pool: Handle,
    ) {
        choose(PoolProperties::at(location, kind)?, pool)
    }

    /// A pool itself keeps nothing, but the device keeps some of what the pool has freed.
    fn cudaMemPoolTrimTo | cuMemPoolTrimTo(_, pool: Handle, _keep: u64) {
        entry(pool).map(|entry| entry.device.memory().trim())
    }

    fn cudaMemPoolGetAttribute | cuMemPoolGetAttribute(
        _, pool: Handle, attribute: i32, value: OutList<u8>,
    ) {
        let entry = entry(pool)?;
        let usage = entry.pool.usage(|usage| *usage);
        let properties = entry.properties;
        let location = match entry.origin {
            Some(Origin { is_visible: false, .. }) => {
                Location { kind: INVISIBLE, id: Location::NO_ORDINAL }
            }
            _ => properties.location,
        };
        value.write_scalar(match attribute {
            FIRST_REUSE_POLICY..=LAST_REUSE_POLICY => {
                Int(entry.reuse_policies[attribute as usize - 1])
            }
            RELEASE_THRESHOLD => Long(entry.release_threshold),
            5 => Long(usage.reserved.current), // cudaMemPoolAttrReservedMemCurrent
            RESERVED_HIGH => Long(usage.reserved.high),
            7 => Long(usage.used.current), // cudaMemPoolAttrUsedMemCurrent
            USED_HIGH => Long(usage.used.high),
            9 => Int(properties.kind as i32), // cudaMemPoolAttrAllocationType
            10 => Int(properties.handle_types as i32), // cudaMemPoolAttrExportHandleTypes
            11 => Int(location.id),           // cudaMemPoolAttrLocationId
            12 => Int(location.kind),         // cudaMemPoolAttrLocationType
            13 => Long(properties.max_bytes), // cudaMemPoolAttrMaxPoolSize
            14 => Int(0),                     // cudaMemPoolAttrHwDecompressEnabled
            _ => return Err(Failure::INVALID_VALUE),
        })
    }

    fn cudaMemPoolSetAttribute | cuMemPoolSetAttribute(
        _, pool: Handle, attribute: i32, value: List<u8>,
    ) {
        let mut entry = entry(pool)?;
        match attribute {
            FIRST_REUSE_POLICY..=LAST_REUSE_POLICY => {
                entry.reuse_policies[attribute as usize - 1] =
                    (value.read_bytes()? != [0; 4]).into();
            }
            RELEASE_THRESHOLD => entry.release_threshold = u64::from_le_bytes(value.read_bytes()?),
            RESERVED_HIGH | USED_HIGH if value.read_bytes()? == [0; 8] => {
                entry.pool.usage(|usage| {
                    let gauge =
                        if attribute == USED_HIGH { &mut usage.used } else { &mut usage.reserved };
                    gauge.high = gauge.current;
                })
            }
            _ => return Err(Failure::INVALID_VALUE),
        }
        Ok(())
    }

    fn cudaMemPoolSetAccess | cuMemPoolSetAccess(
        _, pool: Handle, access: List<Access>, count: usize,
    ) {
        let access =
            access.read(count)?.into_iter().map(Access::check).collect::<Result<Vec<_>>>()?;
        let mut entry = entry(pool)?;
        let home = entry.properties.place()?.0;
        if access.iter().any(|&(ordinal, flags)| ordinal == home && flags != Access::READ_WRITE) {
            return Err(Failure::INVALID_DEVICE);
        }
        for &(ordinal, flags) in access.iter().filter(|(ordinal, _)| *ordinal >= 0) {
            let (device, rights) = (ordinal as usize, Rights::of_flags(flags));
            entry.device.memory().tell(HostEvent::Granted { device, to: Holder::Pool(pool), rights });
        }
        entry.access.extend(access);
        Ok(())
    }

    fn cudaMemPoolGetAccess | cuMemPoolGetAccess(
        _, flags: Out<u32>, pool: Handle, location: Option<&Location>,
    ) {
        let ordinal = location.ok_or(Failure::INVALID_VALUE)?.ordinal()?;
        flags.set(entry(pool)?.access.get(&ordinal).copied().unwrap_or(Access::NONE))
    }

    fn cudaMemPoolExportToShareableHandle | cuMemPoolExportToShareableHandle(
        call, result: Out<i32>, pool: Handle, handle_type: u32, flags: u32
    ) {
        require_descriptor(call, handle_type)?;
        let (device, properties) = entry(pool).map(|entry| (entry.device, entry.properties))?;
        require(flags == 0 && properties.handle_types == handle_type)?;
        give_descriptor(result, || {
            Ok(device.memory().export_pool(pool, properties.location.to_note()?)?)
        })
    }

    fn cudaMemPoolImportFromShareableHandle | cuMemPoolImportFromShareableHandle(
        call, pool: Out<Handle>, descriptor: usize, handle_type: u32, flags: u32
    ) {
        require_descriptor(call, handle_type)?;
        require(flags == 0)?;
        let (identity, note) = with_descriptor(descriptor, |it| Ok(PoolIdentity::import(it)?))?;
        let seen = Location::from_note(note);
        pool.set_with(|| {
            let handle = pools()?
                .create(call, PoolProperties::at(Some(&Location::or_current(seen)), PINNED)?)?;
            entry(handle)?.origin = Some(Origin { identity, is_visible: seen.is_some() });
            Ok(handle)
        })
    }

    fn cudaMemPoolExportPointer | cuMemPoolExportPointer(call, data: Out<IpcHandle>, address: u64) {
        let device = call.ready()?;
        let found = starting_at(device, address)?;
        require(handle_types(found.label.pool) != 0)?;
        data.set_with(|| Ok(IpcHandle::of(device.export(found)?)))
    }

    fn cudaMemPoolImportPointer | cuMemPoolImportPointer(
        call, address: Out<u64>, handle: Handle, data: Option<&IpcHandle>
    ) {
        call.ready()?;
        let (pool, device, origin) =
            entry(handle).map(|entry| (Arc::clone(&entry.pool), entry.device, entry.origin))?;
        let (origin, data) = origin.zip(data).ok_or(Failure::INVALID_VALUE)?;
        address.set_with(|| {
            let start = pool.import(device, origin.identity, data.token()?)?;
            device.memory().relabel(start, |label| label.pool = handle);
            Ok(start)
        })
    }
}
