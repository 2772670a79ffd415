//! Copies and fills, and when each of them makes the host wait.

pub mod batch;
pub mod batch_3d;
pub mod region;
pub mod strided;

use ptxrun_runtime::{Device, Element, Fill, Pageable, Transfer};

use self::When::{InStream, Now};
use crate::state::action::Action;
use crate::state::context::Context;
use crate::state::copy::{CheckedCopy, check_fill};
use crate::state::{devices, registration};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::copy::{DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED, restricted};
use crate::types::status::{Result, require};
use ptxrun_runtime::HostKernel;

#[derive(Clone, Copy)]
pub enum When {
    /// The copy is synchronous, in the default stream.
    Now,
    InStream(Handle),
}

impl When {
    fn stream(self) -> Handle {
        match self {
            Now => 0,
            InStream(stream) => stream,
        }
    }
}

impl CheckedCopy {
    fn run(self, call: Call, when: When) -> Result {
        let Self { pageable, touches_host, stays_on_host, .. } = self;
        let waits = matches!(when, Now) && touches_host;
        let is_queued = pageable == Pageable::default() && !stays_on_host;
        if !waits && (is_queued || call.is_capturing(when.stream())?) {
            return call.enqueue(when.stream(), Action::Copy(self));
        }
        self.read_now(call, when.stream(), waits || stays_on_host)
    }

    /// Starts the copy, and returns once its source has been read. If it `waits`, or must, it
    /// returns only when the copy is done.
    fn read_now(self, call: Call, stream: Handle, waits: bool) -> Result {
        let Self { transfer, pageable, .. } = self;
        let device = call.device()?;
        let stream = call.stream(stream)?;
        // SAFETY: an address that the device does not know is the caller's own memory, valid for
        // this call.
        Ok(unsafe {
            if waits || pageable.to {
                device.run_host_kernel(stream, &HostKernel::pageable_copy(transfer, pageable))
            } else {
                device.upload(stream, transfer, pageable.from)
            }
        }?)
    }
}

pub fn copy(call: Call, transfer: Transfer, direction: u32, when: When) -> Result {
    let checked = CheckedCopy::new(call.device()?, transfer, direction)?;
    if transfer.extent.contains(&0) {
        call.stream_info(when.stream()).map(drop)
    } else {
        checked.run(call, when)
    }
}

fn copy_range(call: Call, to: u64, from: u64, bytes: u64, direction: u32, when: When) -> Result {
    copy(call, Transfer::linear(to, from, bytes), direction, when)
}

pub fn fill(call: Call, fill: Fill, when: When) -> Result {
    let device = call.device()?;
    if fill.extent.contains(&0) {
        return call.stream_info(when.stream()).map(drop);
    }
    let is_visible_to_host = check_fill(device, fill)?;
    let awaited =
        (matches!(when, Now) && is_visible_to_host).then(|| call.stream(0)).transpose()?;
    call.enqueue(when.stream(), Action::Fill(fill))?;
    Ok(awaited.map_or(Ok(()), |stream| device.synchronize_stream(stream))?)
}

fn fill_range(call: Call, to: u64, element: &[u8], count: u64, when: When) -> Result {
    fill(call, Fill::linear(to, Element::new(element), count), when)
}

/// The address of a part of a variable, for a copy whose direction from or to the host is
/// `natural`.
pub fn symbol_part(
    call: Call, symbol: Handle, offset: u64, bytes: u64, direction: u32, natural: u32,
) -> Result<u64> {
    let variable = registration::variable(call, symbol)?;
    restricted(direction, natural)?;
    require(offset.checked_add(bytes).is_some_and(|end| end <= variable.bytes))?;
    Ok(variable.start + offset)
}

export! {
    fn cudaMemcpy | cudaMemcpy_ptds(call, to: u64, from: u64, bytes: u64, direction: u32) {
        copy_range(call, to, from, bytes, direction, Now)
    }

    fn cudaMemcpyAsync | cudaMemcpyAsync_ptsz(
        call, to: u64, from: u64, bytes: u64, direction: u32, stream: Handle
    ) {
        copy_range(call, to, from, bytes, direction, InStream(stream))
    }

    fn cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds(
        call, symbol: Handle, from: u64, bytes: u64, offset: u64, direction: u32
    ) {
        let to = symbol_part(call, symbol, offset, bytes, direction, HOST_TO_DEVICE)?;
        copy_range(call, to, from, bytes, direction, Now)
    }

    fn cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz(
        call, symbol: Handle, from: u64, bytes: u64, offset: u64, direction: u32, stream: Handle
    ) {
        let to = symbol_part(call, symbol, offset, bytes, direction, HOST_TO_DEVICE)?;
        copy_range(call, to, from, bytes, direction, InStream(stream))
    }

    fn cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds(
        call, to: u64, symbol: Handle, bytes: u64, offset: u64, direction: u32
    ) {
        let from = symbol_part(call, symbol, offset, bytes, direction, DEVICE_TO_HOST)?;
        copy_range(call, to, from, bytes, direction, Now)
    }

    fn cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz(
        call, to: u64, symbol: Handle, bytes: u64, offset: u64, direction: u32, stream: Handle
    ) {
        let from = symbol_part(call, symbol, offset, bytes, direction, DEVICE_TO_HOST)?;
        copy_range(call, to, from, bytes, direction, InStream(stream))
    }

    fn cudaMemset | cudaMemset_ptds(call, to: u64, value: i32, bytes: u64) {
        fill_range(call, to, &[value as u8], bytes, Now)
    }

    fn cudaMemsetAsync | cudaMemsetAsync_ptsz(
        call, to: u64, value: i32, bytes: u64, stream: Handle,
    ) {
        fill_range(call, to, &[value as u8], bytes, InStream(stream))
    }

    fn cudaMemcpyPeer | cudaMemcpyPeer_ptds(
        call, to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64,
    ) {
        copy_between(
            call,
            [devices::select(to_device)?, devices::select(from_device)?],
            to,
            from,
            bytes,
        )
    }

    fn cuMemcpyPeer | cuMemcpyPeer_ptds(
        call, to: u64, to_owner: Handle, from: u64, from_owner: Handle, bytes: u64,
    ) {
        let devices = [Context::named(to_owner)?.device()?, Context::named(from_owner)?.device()?];
        copy_between(call, devices, to, from, bytes)
    }

    fn cudaMemcpyPeerAsync | cudaMemcpyPeerAsync_ptsz(
        call, to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64, stream: Handle
    ) {
        devices::select(to_device).and(devices::select(from_device))?;
        copy_range(call, to, from, bytes, DEVICE_TO_DEVICE, InStream(stream))
    }

    fn cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(
        call, to: u64, to_owner: Handle, from: u64, from_owner: Handle, bytes: u64, stream: Handle
    ) {
        Context::named(to_owner).and(Context::named(from_owner))?;
        copy_range(call, to, from, bytes, DEVICE_TO_DEVICE, InStream(stream))
    }
}

/// Copies between devices. The copy follows the work of both and of the current device, and
/// precedes what comes later.
fn copy_between(call: Call, devices: [&Device; 2], to: u64, from: u64, bytes: u64) -> Result {
    let own = call.device()?;
    let stream = call.stream(0)?;
    for device in devices {
        own.wait_for_event(stream, &device.record(device.legacy_stream())?)?;
    }
    copy_range(call, to, from, bytes, DEVICE_TO_DEVICE, Now)?;
    let copied = own.record(stream)?;
    Ok(devices
        .into_iter()
        .try_for_each(|device| device.wait_for_event(device.legacy_stream(), &copied))?)
}

macro_rules! driver_copies {
    ($($direction:ident: $($now:ident)|+, $($queued:ident)|+;)*) => {$(export! {
        fn $($now)|+(call, to: u64, from: u64, bytes: u64) {
            copy_range(call, to, from, bytes, $direction, Now)
        }

        fn $($queued)|+(call, to: u64, from: u64, bytes: u64, stream: Handle) {
            copy_range(call, to, from, bytes, $direction, InStream(stream))
        }
    })*};
}

driver_copies! {
    INFERRED: cuMemcpy | cuMemcpy_ptds, cuMemcpyAsync | cuMemcpyAsync_ptsz;
    HOST_TO_DEVICE: cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds,
        cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz;
    DEVICE_TO_HOST: cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds,
        cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz;
    DEVICE_TO_DEVICE: cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds,
        cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz;
}

macro_rules! driver_fills {
    ($($element:ty: $($now:ident)|+, $($queued:ident)|+;)*) => {$(export! {
        fn $($now)|+(call, to: u64, value: $element, count: u64) {
            fill_range(call, to, &value.to_le_bytes(), count, Now)
        }

        fn $($queued)|+(call, to: u64, value: $element, count: u64, stream: Handle) {
            fill_range(call, to, &value.to_le_bytes(), count, InStream(stream))
        }
    })*};
}

driver_fills! {
    u8: cuMemsetD8_v2 | cuMemsetD8_v2_ptds, cuMemsetD8Async | cuMemsetD8Async_ptsz;
    u16: cuMemsetD16_v2 | cuMemsetD16_v2_ptds, cuMemsetD16Async | cuMemsetD16Async_ptsz;
    u32: cuMemsetD32_v2 | cuMemsetD32_v2_ptds, cuMemsetD32Async | cuMemsetD32Async_ptsz;
}
