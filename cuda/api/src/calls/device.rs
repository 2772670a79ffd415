//! The calls that find, choose and wait for devices, and give them access to each other.

use std::sync::atomic::Ordering::Relaxed;

use crate::state::PROCESS;
use crate::state::context::Context;
use crate::state::devices::{self, select};
use crate::state::graph::capture;
use crate::types::call::Call;
use crate::types::device::{
    EIGHT_BYTE_BANKS, FLAGS_ARE_VALID, FOUR_BYTE_BANKS, LAST_CACHE_PREFERENCE, MAP_HOST,
};
use crate::types::pointers::{List, Out};
use crate::types::status::{Failure, Result, require};
use crate::types::{Handle, VERSION, VERSION_12};
use ptxrun_runtime::tool::{Holder, HostEvent, Rights};

pub fn synchronize(call: Call, context: Handle) -> Result {
    call.ready()?;
    let context = Context::named_or_current(call, context)?;
    capture::refuse_on_device(context.ordinal)?;
    Ok(context.device()?.synchronize()?)
}

fn enable_peer(call: Call, peer: Context, flags: u32) -> Result {
    let own = Context::named_or_current(call, 0)?;
    require(flags == 0)?;
    if call.is_driver && peer == own {
        return Err(Failure::INVALID_CONTEXT);
    }
    if peer.ordinal == own.ordinal {
        return Err(if call.is_driver {
            Failure::PEER_ACCESS_UNSUPPORTED
        } else {
            Failure::INVALID_DEVICE
        });
    }
    let is_new = own.settings(|settings| settings.peers.insert(peer.handle));
    tell_of_peer(own, peer, Rights::Write)?;
    if is_new { Ok(()) } else { Err(Failure::PEER_ACCESS_ALREADY_ENABLED) }
}

fn disable_peer(call: Call, peer: Context) -> Result {
    let own = Context::named_or_current(call, 0)?;
    if own.settings(|settings| settings.peers.remove(&peer.handle)) {
        tell_of_peer(own, peer, Rights::None)
    } else {
        Err(Failure::PEER_ACCESS_NOT_ENABLED)
    }
}

fn tell_of_peer(own: Context, peer: Context, rights: Rights) -> Result {
    let event = HostEvent::Granted { device: own.ordinal, to: Holder::Peer(peer.ordinal), rights };
    devices::device().map(|device| device.memory().tell(event))
}

export! {
    fn cuInit(_, flags: u32) {
        require(flags == 0)?;
        devices::device().map(drop)
    }

    fn cudaDriverGetVersion | cudaRuntimeGetVersion | cuDriverGetVersion(_, version: Out<i32>) {
        version.set(VERSION)
    }

    fn cudaRuntimeGetVersion_cuda12(_, version: Out<i32>) {
        version.set(VERSION_12)
    }

    fn cudaGetDeviceCount | cuDeviceGetCount(_, count: Out<i32>) {
        let devices = devices::devices();
        count.set(devices.as_ref().map_or(0, |devices| devices.len()) as i32)?;
        devices.map(drop)
    }

    fn cuDeviceGet(_, device: Out<i32>, ordinal: i32) {
        select(ordinal)?;
        device.set(ordinal)
    }

    fn cudaGetDevice(_, ordinal: Out<i32>) {
        ordinal.set(devices::device()?.ordinal() as i32)
    }

    fn cudaSetDevice(_, ordinal: i32) {
        let primary = Context::primary_of(ordinal).inspect_err(|_| devices::offer_more(ordinal))?;
        primary.hold_for_runtime();
        primary.make_current();
        Ok(())
    }

    fn cudaInitDevice(_, ordinal: i32, device_flags: u32, flags: u32) {
        let primary = Context::primary_of(ordinal)?;
        require(flags <= FLAGS_ARE_VALID)?;
        primary.hold_for_runtime();
        if flags == FLAGS_ARE_VALID { primary.set_flags(device_flags) } else { Ok(()) }
    }

    /// All the devices are alike, so the first suits best.
    fn cudaChooseDevice | cudaChooseDevice_cuda12(_, ordinal: Out<i32>, wanted: usize) {
        devices::device()?;
        require(wanted != 0)?;
        ordinal.set(0)
    }

    fn cudaSetValidDevices(_, ordinals: List<i32>, count: i32) {
        let ordinals =
            ordinals.read(usize::try_from(count).map_err(|_| Failure::INVALID_VALUE)?)?;
        require(ordinals.len() <= devices::devices()?.len())?;
        let devices = ordinals.into_iter().map(select).collect::<Result<Vec<_>>>()?;
        PROCESS
            .contexts
            .default_ordinal
            .store(devices.first().map_or(0, |device| device.ordinal()), Relaxed);
        Ok(())
    }

    fn cudaSetDeviceFlags(_, flags: u32) {
        let primary = Context::primary(devices::device()?.ordinal());
        primary.set_flags(flags).map(|()| primary.hold_for_runtime())
    }

    fn cudaGetDeviceFlags(_, flags: Out<u32>) {
        devices::device()?;
        flags.set(Context::implied().settings(|settings| settings.flags) | MAP_HOST)
    }

    /// There is no cache to configure, and CUDA treats the choice as a hint.
    fn cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig | cuCtxSetCacheConfig(
        call, preference: u32,
    ) {
        let context = Context::named_or_current(call, 0)?;
        require(preference <= LAST_CACHE_PREFERENCE)?;
        context.settings(|settings| settings.cache_preference = preference);
        Ok(())
    }

    fn cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig | cuCtxGetCacheConfig(
        call, preference: Out<u32>,
    ) {
        preference
            .set(Context::named_or_current(call, 0)?.settings(|settings| settings.cache_preference))
    }

    /// On a device whose banks have a fixed size, this does nothing.
    fn cudaDeviceSetSharedMemConfig | cuCtxSetSharedMemConfig(call, banks: u32) {
        call.device()?;
        require(banks <= EIGHT_BYTE_BANKS)
    }

    fn cudaDeviceGetSharedMemConfig | cuCtxGetSharedMemConfig(call, banks: Out<u32>) {
        call.device()?;
        banks.set(FOUR_BYTE_BANKS)
    }

    fn cudaDeviceSynchronize | cudaThreadSynchronize | cuCtxSynchronize(call) {
        synchronize(call, 0)
    }

    fn cuCtxSynchronize_v2(call, context: Handle) {
        synchronize(call, context)
    }

    /// With no profiler attached and nothing kept in the cache, these do nothing on a GPU either.
    fn cudaProfilerStart | cudaProfilerStop | cuProfilerStart | cuProfilerStop
        | cudaCtxResetPersistingL2Cache | cuCtxResetPersistingL2Cache(call) {
        call.device().map(drop)
    }

    fn cudaDeviceCanAccessPeer | cuDeviceCanAccessPeer(_, can: Out<i32>, ordinal: i32, peer: i32) {
        select(ordinal).and(select(peer))?;
        can.set((ordinal != peer).into())
    }

    fn cudaDeviceGetP2PAttribute | cuDeviceGetP2PAttribute(
        _, value: Out<i32>, attribute: i32, ordinal: i32, peer: i32
    ) {
        select(ordinal).and(select(peer))?;
        if ordinal == peer {
            return Err(Failure::INVALID_DEVICE);
        }
        value.set(match attribute {
            1 => 0, // cudaDevP2PAttrPerformanceRank
            2 => 1, // cudaDevP2PAttrAccessSupported
            3 => 1, // cudaDevP2PAttrNativeAtomicSupported
            4 => 1, // cudaDevP2PAttrCudaArrayAccessSupported
            5 => 0, // cudaDevP2PAttrOnlyPartialNativeAtomicSupported
            _ => return Err(Failure::INVALID_VALUE),
        })
    }

    fn cudaDeviceEnablePeerAccess(call, peer: i32, flags: u32) {
        enable_peer(call, Context::primary_of(peer)?, flags)
    }

    fn cuCtxEnablePeerAccess(call, peer: Handle, flags: u32) {
        enable_peer(call, Context::named(peer)?, flags)
    }

    fn cudaDeviceDisablePeerAccess(call, peer: i32) {
        disable_peer(call, Context::primary_of(peer)?)
    }

    fn cuCtxDisablePeerAccess(call, peer: Handle) {
        disable_peer(call, Context::named(peer)?)
    }
}
