//! Streams, and the host functions that run in them.

pub mod values;

use std::cell::Cell;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use ptxrun_runtime::{Device, MAX_DEVICES, Stream};

use crate::action::{Action, Hints, HostFunction};
use crate::call::{Call, Out, as_callback, require};
use crate::context::Context;
use crate::graph::capture;
use crate::handles::{Handle, Handles};
use crate::list::{List, OutList};
use crate::status::{Result, Status};

const LEGACY: Handle = 1; // cudaStreamLegacy CU_STREAM_LEGACY
const PER_THREAD: Handle = 2; // cudaStreamPerThread CU_STREAM_PER_THREAD
const NON_BLOCKING: u32 = 1; // cudaStreamNonBlocking CU_STREAM_NON_BLOCKING
const SPIN_WAIT: u32 = 1; // cudaHostTaskSpinWait

#[derive(Clone, Copy)]
pub struct StreamInfo {
    pub stream: Stream,
    pub owner: Context,
}

static STREAMS: Handles<StreamInfo> = Handles::new();
/// Attributes that are only hints, by the stream's number and their own.
static HINTS: Mutex<BTreeMap<(u64, u32), Vec<u8>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static OWN_STREAMS: [Cell<Option<Stream>>; MAX_DEVICES] = const { [const { Cell::new(None) }; MAX_DEVICES] };
}

impl Call {
    /// For a call that puts no work in the stream and does not wait for it.
    pub fn stream_info(self, handle: Handle) -> Result<StreamInfo> {
        if handle > PER_THREAD {
            return self.ready().and_then(|_| STREAMS.get(handle));
        }
        let device = self.device()?;
        let stream = match (handle, self.per_thread) {
            (LEGACY, _) | (0, false) => device.legacy_stream(),
            _ => OWN_STREAMS.with(|all| {
                let own = all[device.ordinal()].get().unwrap_or_else(|| device.create_stream(true));
                all[device.ordinal()].set(Some(own));
                own
            }),
        };
        Ok(StreamInfo { stream, owner: Context::implied() })
    }

    /// For a call that cannot be captured.
    pub fn stream(self, handle: Handle) -> Result<Stream> {
        let stream = self.stream_info(handle)?.stream;
        capture::refuse(stream).map(|()| stream)
    }

    pub fn is_capturing(self, handle: Handle) -> Result<bool> {
        capture::is_capturing(self.stream_info(handle)?.stream)
    }

    /// The answer to a query about work that may still be running.
    pub fn poll(self, is_done: impl FnOnce(&Device) -> bool) -> Result {
        let device = self.ready()?;
        let is_done = is_done(device);
        device.status()?;
        if is_done {
            device.flush_output();
            return Ok(());
        }
        // The caller is probably spinning, on a core that a worker needs.
        std::thread::yield_now();
        Err(Status::NOT_READY)
    }
}

pub fn destroy_where(is_doomed: impl Fn(Context) -> bool) {
    let doomed: Vec<StreamInfo> =
        STREAMS.values().into_iter().filter(|info| is_doomed(info.owner)).collect();
    STREAMS.retain(|info| !is_doomed(info.owner));
    doomed.into_iter().for_each(|info| forget(info.stream));
}

fn forget(stream: Stream) {
    capture::abandon(|origin| origin == stream);
    HINTS.lock().retain(|&(owner, _), _| owner != stream.number());
}

pub fn create(call: Call, result: Out<Handle>, flags: u32, priority: i32) -> Result {
    let device = call.device()?;
    require(flags <= NON_BLOCKING)?;
    let stream = device.create_stream(flags != NON_BLOCKING).with_priority(priority);
    result.set_with(|| Ok(STREAMS.add(StreamInfo { stream, owner: Context::implied() })))
}

const PRIORITY: u32 = 8; // cudaLaunchAttributePriority
/// The attributes that both streams and kernel nodes have.
const INHERITED: [u32; 4] = [1, PRIORITY, 9, 10];

/// The size of the value of an attribute that streams have.
fn attribute_bytes(attribute: u32) -> Result<usize> {
    Ok(match attribute {
        1 => 32, // cudaLaunchAttributeAccessPolicyWindow
        3 => 4,  // cudaLaunchAttributeSynchronizationPolicy
        PRIORITY => 4,
        9 => 2,  // cudaLaunchAttributeMemSyncDomainMap
        10 => 4, // cudaLaunchAttributeMemSyncDomain
        _ => return Err(Status::INVALID_VALUE),
    })
}

fn get_attribute(stream: Stream, attribute: u32) -> Result<Vec<u8>> {
    let bytes = attribute_bytes(attribute)?;
    let unset = || match attribute {
        3 => 1_u32.to_le_bytes().to_vec(), // cudaLaunchAttributeSynchronizationPolicy
        PRIORITY => stream.priority().to_le_bytes().to_vec(),
        _ => vec![0; bytes],
    };
    Ok(HINTS.lock().get(&(stream.number(), attribute)).cloned().unwrap_or_else(unset))
}

/// Gives a launch that is captured the stream's attributes, where it has none of its own.
pub fn pass_on_attributes(stream: Stream, hints: &mut Hints) -> Result {
    for attribute in INHERITED {
        let mut bytes = get_attribute(stream, attribute)?;
        bytes.resize(size_of::<[u32; 16]>(), 0);
        let words = bytes.as_chunks().0;
        hints
            .entry(attribute)
            .or_insert(std::array::from_fn(|index| u32::from_le_bytes(words[index])));
    }
    Ok(())
}

fn set_attribute(call: Call, handle: Handle, attribute: u32, value: Vec<u8>) -> Result {
    let stream = call.stream_info(handle)?.stream;
    match (attribute, value.first_chunk()) {
        (PRIORITY, Some(&priority)) if handle > PER_THREAD => {
            return STREAMS.update(handle, |info| {
                info.stream = stream.with_priority(i32::from_le_bytes(priority))
            });
        }
        _ => HINTS.lock().insert((stream.number(), attribute), value),
    };
    Ok(())
}

type StreamCallback = extern "C" fn(Handle, Status, data: usize);

export! {
    fn cudaStreamCreate(call, stream: Out<Handle>) {
        create(call, stream, 0, 0)
    }

    fn cudaStreamCreateWithFlags | cuStreamCreate(call, stream: Out<Handle>, flags: u32) {
        create(call, stream, flags, 0)
    }

    fn cudaStreamCreateWithPriority | cuStreamCreateWithPriority(
        call, stream: Out<Handle>, flags: u32, priority: i32
    ) {
        create(call, stream, flags, priority)
    }

    fn cudaDeviceGetStreamPriorityRange | cuCtxGetStreamPriorityRange(call, least: Out<i32>, greatest: Out<i32>) {
        call.device()?;
        least.offer(*Stream::PRIORITIES.end());
        greatest.offer(*Stream::PRIORITIES.start());
        Ok(())
    }

    fn cudaStreamGetPriority | cudaStreamGetPriority_ptsz | cuStreamGetPriority | cuStreamGetPriority_ptsz(
        call, stream: Handle, priority: Out<i32>
    ) {
        priority.set(call.stream_info(stream)?.stream.priority())
    }

    fn cudaStreamGetFlags | cudaStreamGetFlags_ptsz | cuStreamGetFlags | cuStreamGetFlags_ptsz(
        call, stream: Handle, flags: Out<u32>
    ) {
        flags.set(if call.stream_info(stream)?.stream.is_blocking() { 0 } else { NON_BLOCKING })
    }

    fn cudaStreamGetId | cudaStreamGetId_ptsz | cuStreamGetId | cuStreamGetId_ptsz(
        call, stream: Handle, id: Out<u64>
    ) {
        id.set(call.stream_info(stream)?.stream.number())
    }

    fn cudaStreamGetDevice | cudaStreamGetDevice_ptsz | cuStreamGetDevice | cuStreamGetDevice_ptsz(
        call, stream: Handle, ordinal: Out<i32>
    ) {
        ordinal.set(call.stream_info(stream)?.owner.ordinal as i32)
    }

    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(call, stream: Handle, context: Out<Handle>) {
        context.set(call.stream_info(stream)?.owner.handle)
    }

    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(call, stream: Handle, context: Out<Handle>, green: Out<Handle>) {
        context.offer(call.stream_info(stream)?.owner.handle);
        green.offer(0);
        Ok(())
    }

    /// No stream belongs to a green context, since there are none.
    fn cuStreamGetGreenCtx(call, stream: Handle, green: Out<Handle>) {
        call.stream_info(stream)?;
        green.set(0)
    }

    fn cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz | cuStreamGetAttribute | cuStreamGetAttribute_ptsz(
        call, stream: Handle, attribute: u32, value: OutList<u8>
    ) {
        value.write(get_attribute(call.stream_info(stream)?.stream, attribute)?)
    }

    fn cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz | cuStreamSetAttribute | cuStreamSetAttribute_ptsz(
        call, stream: Handle, attribute: u32, value: List<u8>
    ) {
        set_attribute(call, stream, attribute, value.read(attribute_bytes(attribute)?)?)
    }

    fn cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz
        | cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz(call, to: Handle, from: Handle) {
        let from = call.stream_info(from)?.stream;
        let mut values = (0..=10).filter_map(|number| Some((number, get_attribute(from, number).ok()?)));
        values.try_for_each(|(number, value)| set_attribute(call, to, number, value))
    }

    /// Work that is already in the stream still runs.
    fn cudaStreamDestroy | cuStreamDestroy | cuStreamDestroy_v2(call, stream: Handle) {
        call.ready()?;
        STREAMS.remove(stream).map(|info| forget(info.stream))
    }

    fn cudaStreamSynchronize | cudaStreamSynchronize_ptsz | cuStreamSynchronize | cuStreamSynchronize_ptsz(
        call, stream: Handle
    ) {
        let stream = call.stream(stream)?;
        Ok(call.ready()?.synchronize_stream(stream)?)
    }

    fn cudaStreamQuery | cudaStreamQuery_ptsz | cuStreamQuery | cuStreamQuery_ptsz(call, stream: Handle) {
        let stream = call.stream(stream)?;
        call.poll(|device| device.is_idle(stream))
    }

    fn cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz | cuLaunchHostFunc | cuLaunchHostFunc_ptsz(
        call, stream: Handle, function: Option<HostFunction>, data: usize
    ) {
        call.enqueue(stream, Action::Host(function.ok_or(Status::INVALID_VALUE)?, data))
    }

    fn cudaLaunchHostFunc_v2 | cudaLaunchHostFunc_v2_ptsz | cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz(
        call, stream: Handle, function: Option<HostFunction>, data: usize, waiting: u32
    ) {
        require(waiting <= SPIN_WAIT)?;
        call.enqueue(stream, Action::Host(function.ok_or(Status::INVALID_VALUE)?, data))
    }

    fn cudaStreamAddCallback | cudaStreamAddCallback_ptsz | cuStreamAddCallback | cuStreamAddCallback_ptsz(
        call, stream: Handle, callback: Option<StreamCallback>, data: usize, flags: u32
    ) {
        let device = call.ready()?;
        let callback = callback.filter(|_| flags == 0).ok_or(Status::INVALID_VALUE)?;
        let operation = device.callback_operation(move |outcome| {
            let status = outcome.map_or_else(|error| Status::of(&error), |()| Status::SUCCESS);
            as_callback(|| callback(stream, status, data));
        });
        Ok(device.enqueue(call.stream(stream)?, operation)?)
    }
}
