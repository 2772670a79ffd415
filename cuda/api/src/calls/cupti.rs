//! The functions of CUPTI that trace kernels. They take the place of those in NVIDIA's file.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::time::Instant;

use crate::state::errors;
use crate::state::profiling::{self, Profiler, notify, timestamp};
use crate::types::cupti::{
    CONCURRENT_KERNEL, Callback, DRIVER_DOMAIN, GRAPH_CALLS, GRAPH_NODES, LAUNCH_ON_MANY_DEVICES,
    LAUNCHES, NVTX_DOMAIN, RANGE_POP, RANGE_PUSH, RESOURCE_DOMAIN, Record, RequestBuffer,
    ReturnBuffer,
};

const SUCCESS: c_int = 0;
const INVALID_PARAMETER: c_int = 1;
const INVALID_OPERATION: c_int = 7;
const OUT_OF_MEMORY: c_int = 8;
const MAX_LIMIT_REACHED: c_int = 12;
const NOT_SUPPORTED: c_int = 27;
const MULTIPLE_SUBSCRIBERS: c_int = 39;

/// The handle of the only subscriber.
const SUBSCRIBER: usize = 1;

pub fn implementation(name: &str) -> Option<*const ()> {
    Some(match name {
        "cuptiGetResultString" | "cuptiGetErrorMessage" => describe as _,
        "cuptiGetTimestamp" => now as _,
        "cuptiSubscribe" => subscribe as _,
        "cuptiUnsubscribe" => unsubscribe as _,
        "cuptiFinalize" => finalize as _,
        "cuptiEnableCallback" => enable_callback as _,
        "cuptiActivityEnable" => enable_activity as _,
        "cuptiActivityDisable" => disable_activity as _,
        "cuptiActivityRegisterCallbacks" => register_buffers as _,
        "cuptiActivityFlushAll" => flush as _,
        "cuptiActivityGetNextRecord" => next_record as _,
        "InitializeInjectionNvtx2" => attach_to_nvtx as _,
        _ => return None,
    })
}

pub fn refuse(what: &str) -> c_int {
    errors::report_once(format!(
        "CUPTI: {what} is not implemented. To profile kernels, use `ptxrun profile`"
    ));
    NOT_SUPPORTED
}

fn change(change: impl FnOnce(&mut Profiler)) -> c_int {
    profiling::with(change);
    SUCCESS
}

extern "C" fn describe(result: c_int, text: Option<&mut *const c_char>) -> c_int {
    let Some(text) = text else { return INVALID_PARAMETER };
    let name = match result {
        SUCCESS => Some(c"CUPTI_SUCCESS"),
        INVALID_PARAMETER => Some(c"CUPTI_ERROR_INVALID_PARAMETER"),
        INVALID_OPERATION => Some(c"CUPTI_ERROR_INVALID_OPERATION"),
        OUT_OF_MEMORY => Some(c"CUPTI_ERROR_OUT_OF_MEMORY"),
        MAX_LIMIT_REACHED => Some(c"CUPTI_ERROR_MAX_LIMIT_REACHED"),
        NOT_SUPPORTED => Some(c"CUPTI_ERROR_NOT_SUPPORTED"),
        MULTIPLE_SUBSCRIBERS => Some(c"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"),
        _ => None,
    };
    *text = name.unwrap_or(c"<unknown>").as_ptr();
    name.map_or(INVALID_PARAMETER, |_| SUCCESS)
}

extern "C" fn now(time: Option<&mut u64>) -> c_int {
    let Some(time) = time else { return INVALID_PARAMETER };
    *time = timestamp(Instant::now());
    SUCCESS
}

extern "C" fn subscribe(
    handle: Option<&mut usize>, callback: Option<Callback>, data: usize,
) -> c_int {
    let Some(handle) = handle else { return INVALID_PARAMETER };
    extern "C" fn ignore(_: usize, _: u32, _: u32, _: *const std::ffi::c_void) {}
    profiling::with(|it| {
        if it.subscriber.is_some() {
            return MULTIPLE_SUBSCRIBERS;
        }
        (it.subscriber, *handle) = (Some((callback.unwrap_or(ignore), data)), SUBSCRIBER);
        SUCCESS
    })
}

fn is_subscriber(handle: usize) -> bool {
    handle == SUBSCRIBER && profiling::with(|it| it.subscriber.is_some())
}

extern "C" fn unsubscribe(handle: usize) -> c_int {
    if !is_subscriber(handle) {
        return INVALID_PARAMETER;
    }
    change(|it| (it.subscriber, it.callbacks) = Default::default())
}

extern "C" fn finalize() -> c_int {
    change(|it| *it = Profiler::default())
}

extern "C" fn enable_callback(enable: u32, handle: usize, domain: u32, id: u32) -> c_int {
    // A launch on many devices is not implemented, and the use of a graph is reported.
    let is_known = match domain {
        DRIVER_DOMAIN if id == LAUNCH_ON_MANY_DEVICES || GRAPH_CALLS.contains(&id) => true,
        DRIVER_DOMAIN => LAUNCHES.iter().any(|it| it.0 == id),
        RESOURCE_DOMAIN => GRAPH_NODES.contains(&id),
        NVTX_DOMAIN => matches!(id, RANGE_PUSH | RANGE_POP),
        _ => false,
    };
    match enable {
        _ if !is_subscriber(handle) => INVALID_PARAMETER,
        0 => change(|it| _ = it.callbacks.remove(&(domain, id))),
        _ if is_known => change(|it| _ = it.callbacks.insert((domain, id))),
        _ => refuse(&format!("callback {id} of domain {domain}")),
    }
}

extern "C" fn enable_activity(kind: u32) -> c_int {
    if kind != CONCURRENT_KERNEL {
        return refuse(&format!("activity kind {kind}"));
    }
    change(|it| it.records_kernels = true)
}

extern "C" fn disable_activity(kind: u32) -> c_int {
    change(|it| it.records_kernels &= kind != CONCURRENT_KERNEL)
}

extern "C" fn register_buffers(
    request: Option<RequestBuffer>, give_back: Option<ReturnBuffer>,
) -> c_int {
    request.zip(give_back).map_or(INVALID_PARAMETER, |both| change(|it| it.buffers = Some(both)))
}

/// Delivers the launches that have ended. A forced flush delivers the others too, without times.
extern "C" fn flush(flags: u32) -> c_int {
    let Some((request, give_back)) = profiling::with(|it| it.buffers) else {
        return INVALID_OPERATION;
    };
    let records = profiling::with(|it| {
        let due =
            it.launches.extract_if(.., |(_, [_, end])| flags & 1 != 0 || end.time().is_some());
        Vec::from_iter(due.map(|(record, [start, end])| {
            let times = end.time().zip(start.time());
            let (end, start) = times.map_or((0, 0), |it| (timestamp(it.0), timestamp(it.1)));
            Record { start, end, completed: end, ..record }
        }))
    });
    let mut rest = &records[..];
    while !rest.is_empty() {
        let (mut buffer, mut bytes, mut limit) = (null_mut(), 0, 0);
        request(&mut buffer, &mut bytes, &mut limit);
        if buffer.is_null() {
            return OUT_OF_MEMORY;
        }
        let limit = if limit == 0 { usize::MAX } else { limit };
        let count = rest.len().min(bytes / size_of::<Record>()).min(limit);
        // SAFETY: the profiler's buffer has room for these records, and CUPTI requires it aligned.
        unsafe { buffer.copy_from(rest.as_ptr(), count) };
        give_back(0, 0, buffer, bytes, count * size_of::<Record>());
        if count == 0 {
            return OUT_OF_MEMORY;
        }
        rest = &rest[count..];
    }
    SUCCESS
}

extern "C" fn next_record(buffer: usize, used: usize, record: Option<&mut usize>) -> c_int {
    let Some(record) = record else { return INVALID_PARAMETER };
    let next = if *record == 0 { buffer } else { *record + size_of::<Record>() };
    if next + size_of::<Record>() > buffer + used {
        return MAX_LIMIT_REACHED;
    }
    *record = next;
    SUCCESS
}

/// `NvtxExportTableCallbacks`, from NVTX's public headers.
#[repr(C)]
struct NvtxCallbacks {
    bytes: usize,
    slots_of: extern "C" fn(module: u32, &mut *const *mut *const (), count: &mut c_uint) -> c_int,
}

/// Fills NVTX's slots for the two calls that have callbacks. NVTX makes the others do nothing.
/// This is exported because Proton points NVTX at the file that holds CUPTI's functions.
#[unsafe(export_name = "InitializeInjectionNvtx2")]
extern "C" fn attach_to_nvtx(table: extern "C" fn(u32) -> Option<&'static NvtxCallbacks>) -> c_int {
    const CALLBACKS: u32 = 1;
    const CORE: u32 = 1;
    const PUSH_SLOT: usize = 9;
    const POP_SLOT: usize = 11;
    let (mut slots, mut count) = (null(), 0);
    if table(CALLBACKS).is_none_or(|it| (it.slots_of)(CORE, &mut slots, &mut count) == 0) {
        return 0;
    }
    // SAFETY: every version of NVTX has these slots, and they hold functions of these types.
    unsafe { (**slots.add(PUSH_SLOT), **slots.add(POP_SLOT)) = (push_range as _, pop_range as _) };
    1
}

extern "C" fn push_range(message: usize) -> c_int {
    notify_of_range(RANGE_PUSH, c"nvtxRangePushA", message)
}

extern "C" fn pop_range() -> c_int {
    notify_of_range(RANGE_POP, c"nvtxRangePop", 0)
}

fn notify_of_range(id: u32, function: &CStr, argument: usize) -> c_int {
    static DEPTH_IS_NOT_TRACKED: c_int = -2;
    let details: [*const (); 3] = [
        function.as_ptr().cast(),
        (&raw const argument).cast(),
        (&raw const DEPTH_IS_NOT_TRACKED).cast(),
    ];
    notify(NVTX_DOMAIN, id, &details);
    DEPTH_IS_NOT_TRACKED
}
