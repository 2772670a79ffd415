//! Virtual memory management. None of it belongs to a context.

use std::sync::Arc;

use ptxrun_runtime::Device;

use crate::state::memory::mapping::{Description, access, hand_out, physical};
use crate::state::{PROCESS, handles};
use crate::types::Handle;
use crate::types::ipc::{give_descriptor, is_shareable, require_descriptor, with_descriptor};
use crate::types::mapping::{GRANULARITY, PAGE_BYTES, Properties, RECOMMENDED};
use crate::types::memory::{Access, Location};
use crate::types::pointers::{List, Out};
use crate::types::pool::PINNED;
use crate::types::status::{Failure, Result, require};

fn checked(properties: Option<&Properties>) -> Result<(Properties, &'static Device)> {
    let properties =
        *properties.filter(|properties| properties.kind == PINNED).ok_or(Failure::INVALID_VALUE)?;
    Ok((properties, properties.location.device()?))
}

export! {
    fn cuMemGetAllocationGranularity(
        _, bytes: Out<u64>, properties: Option<&Properties>, option: u32,
    ) {
        checked(properties)?;
        require(option <= RECOMMENDED)?;
        bytes.set(GRANULARITY)
    }

    /// The address that the program would like is only a hint.
    fn cuMemAddressReserve(
        call, start: Out<u64>, bytes: u64, alignment: u64, hint: u64, flags: u64,
    ) {
        let memory = call.ready()?.memory();
        require(
            flags == 0
                && bytes > 0
                && (bytes | hint).is_multiple_of(PAGE_BYTES)
                && alignment.count_ones() <= 1,
        )?;
        start.set_with(|| {
            Ok(PROCESS.address_space.lock().reserve(memory, bytes, alignment.max(GRANULARITY))?)
        })
    }

    fn cuMemAddressFree(call, start: u64, bytes: u64) {
        let memory = call.ready()?.memory();
        Ok(PROCESS.address_space.lock().unreserve(memory, start, bytes)?)
    }

    fn cuMemCreate(
        call, result: Out<Handle>, bytes: u64, properties: Option<&Properties>, flags: u64,
    ) {
        call.ready()?;
        let (properties, device) = checked(properties)?;
        require(flags == 0 && bytes > 0 && bytes.is_multiple_of(GRANULARITY))?;
        let is_shareable = is_shareable(call, properties.handle_types, properties.location)?;
        let note = is_shareable.then(|| properties.location.to_note()).transpose()?;
        result.set_with(|| {
            let description = Description { handle: handles::fresh(), properties, device };
            Ok(hand_out(device.memory().create_physical(bytes, note, description)?))
        })
    }

    fn cuMemExportToShareableHandle(
        call, result: Out<i32>, handle: Handle, handle_type: u32, flags: u64,
    ) {
        call.ready()?;
        require(flags == 0)?;
        require_descriptor(call, handle_type)?;
        give_descriptor(result, || Ok(physical(handle)?.export()?))
    }

    fn cuMemImportFromShareableHandle(
        call, result: Out<Handle>, descriptor: usize, handle_types: u32,
    ) {
        let current = call.ready()?;
        require_descriptor(call, handle_types)?;
        let describe = |note| {
            let location = Location::or_current(Location::from_note(note));
            let properties =
                Properties { kind: PINNED, handle_types, location, ..Properties::default() };
            Description {
                handle: handles::fresh(),
                properties,
                device: location.device().unwrap_or(current),
            }
        };
        result.set_with(|| {
            with_descriptor(descriptor, |it| {
                Ok(hand_out(current.memory().import_physical(it, describe)?))
            })
        })
    }

    fn cuMemRelease(call, handle: Handle) {
        call.ready()?;
        let _one_at_a_time = PROCESS.address_space.lock();
        match PROCESS.physical_allocations.get(handle).map_err(|_| Failure::INVALID_VALUE)? {
            (_, 1) => PROCESS.physical_allocations.remove(handle).map(drop),
            _ => PROCESS.physical_allocations.update(handle, |(_, references)| *references -= 1),
        }
    }

    fn cuMemRetainAllocationHandle(call, result: Out<Handle>, address: u64) {
        call.ready()?;
        let space = PROCESS.address_space.lock();
        let physical = &space.mapping(address).ok_or(Failure::INVALID_VALUE)?.physical;
        let handle = physical.description.handle;
        result.set(handle)?;
        PROCESS.physical_allocations.insert(
            handle,
            (
                Arc::clone(physical),
                PROCESS.physical_allocations.get(handle).map_or(0, |held| held.1) + 1,
            ),
        );
        Ok(())
    }

    fn cuMemGetAllocationPropertiesFromHandle(call, properties: Out<Properties>, handle: Handle) {
        call.ready()?;
        properties.set(physical(handle)?.description.properties)
    }

    fn cuMemMap(call, start: u64, bytes: u64, offset: u64, handle: Handle, flags: u64) {
        call.ready()?;
        require(
            flags == 0 && offset == 0 && bytes > 0 && (start | bytes).is_multiple_of(GRANULARITY),
        )?;
        Ok(PROCESS.address_space.lock().map(start, bytes, physical(handle)?)?)
    }

    fn cuMemUnmap(call, start: u64, bytes: u64) {
        let memory = call.ready()?.memory();
        Ok(PROCESS.address_space.lock().unmap(memory, start, bytes)?)
    }

    fn cuMemSetAccess(call, start: u64, bytes: u64, access: List<Access>, count: usize) {
        call.ready()?;
        require(count > 0)?;
        let access =
            access.read(count)?.into_iter().map(Access::check).collect::<Result<Vec<_>>>()?;
        let range = start..start.saturating_add(bytes);
        Ok(PROCESS
            .address_space
            .lock()
            .set_access(range, &access, |description| description.device.memory())?)
    }

    fn cuMemGetAccess(call, flags: Out<u64>, location: Option<&Location>, address: u64) {
        call.ready()?;
        let ordinal = location.ok_or(Failure::INVALID_VALUE)?.ordinal()?;
        flags.set(access(address, ordinal).ok_or(Failure::INVALID_VALUE)?.into())
    }
}
