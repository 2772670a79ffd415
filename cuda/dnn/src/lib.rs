//! The replacement for cuDNN. It has versions and handles, and refuses all the rest.
//!
//! XLA compiles nothing, not even an addition, until it has a handle of cuDNN's.

use std::ffi::CStr;
use std::sync::Mutex;

use ptxrun_common::{
    Address, Call, Failure, Form, Handle, Kind, Library, Out, Result, export, host, require,
};

static LIBRARY: Library = Library {
    statuses: &[
        (0, c"CUDNN_STATUS_SUCCESS", c""),
        (1001, c"CUDNN_STATUS_NOT_INITIALIZED", c""),
        (2000, c"CUDNN_STATUS_BAD_PARAM", c""),
        (3000, c"CUDNN_STATUS_NOT_SUPPORTED", c""),
        (4000, c"CUDNN_STATUS_INTERNAL_ERROR", c""),
        (4003, c"CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED", c""),
        (5000, c"CUDNN_STATUS_EXECUTION_FAILED", c""),
    ],
    not_initialised: 1001,
    bad_value: 2000,
    not_supported: 3000,
    out_of_memory: 4003,
    execution_failed: 5000,
    internal: 4000,
    first_handle: 0xd221_0000_0000,
    // Frameworks refuse a minor version below their headers', and this is the highest there can be.
    versions: [[9, 99, 0]; 2],
    on_bad_value: None,
};

ptxrun_common::fallbacks!(LIBRARY, refusal);

const fn form_of(_name: &str) -> Form {
    Form::PLAIN
}

/// The cause of the last refusal, until the program asks for it.
static LAST_REFUSAL: Mutex<String> = Mutex::new(String::new());

fn replace_last_refusal(cause: String) -> String {
    LAST_REFUSAL.lock().map(|mut last| std::mem::replace(&mut *last, cause)).unwrap_or_default()
}

fn refusal(name: &dyn std::fmt::Display) -> Failure {
    let cause = format!("{name} is not implemented, as ptxrun has none of cuDNN's computations");
    replace_last_refusal(cause.clone());
    Failure::new(Kind::NotSupported, cause)
}

/// A text that is too long is cut short.
#[export("cudnnGetLastErrorString")]
fn take_last_error(message: Address, capacity: u64) -> Result {
    let Some(room) = capacity.checked_sub(1) else { return Ok(()) };
    let cause = replace_last_refusal(String::new());
    message.write(&cause.bytes().take(room as usize).chain([0]).collect::<Vec<_>>())
}

#[export("cudnnGetErrorString")]
fn error_string(status: i32) -> &'static CStr {
    LIBRARY.describe(status).map_or(c"CUDNN_UNKNOWN_STATUS", |(name, _)| name)
}

#[export("cudnnGetVersion")]
fn get_version() -> usize {
    let [major, minor, patch] = LIBRARY.version();
    (major * 10_000 + minor * 100 + patch) as usize
}

/// These ask whether the parts of NVIDIA's library are of one release. Ours is one file.
#[export("cudnn{Graph,Ops,Cnn,Adv,SubquadraticOps}VersionCheck")]
fn check_versions() -> Result {
    Ok(())
}

#[export("cudnnGetProperty")]
fn get_property(which: usize, value: Out<i32>) -> Result {
    LIBRARY.property(which, value)
}

#[export("cudnnGetCudartVersion")]
fn get_runtime_version() -> usize {
    host::driver_version().unwrap_or_default() as usize
}

/// This is the compute capability of the newest device, 12.1.
#[export("cudnnGetMaxDeviceVersion")]
fn get_newest_device() -> usize {
    1210
}

#[export("cudnnCreate")]
fn create(call: Call, handle: Out<u64>) -> Result {
    Handle::create(call, handle)
}

#[export("cudnnDestroy")]
fn destroy(handle: Handle) -> Result {
    handle.destroy()
}

/// NVIDIA's front end destroys the null that a refusal has left it with.
#[export("cudnnBackendDestroyDescriptor")]
fn destroy_descriptor(descriptor: u64) -> Result {
    require(descriptor == 0, "descriptor", "is no descriptor")
}

#[export("cudnnSetStream")]
fn set_stream(handle: Handle, stream: u64) -> Result {
    handle.set_stream(stream)
}

#[export("cudnnGetStream")]
fn get_stream(handle: Handle, stream: Out<u64>) -> Result {
    stream.set(handle.stream().handle)
}
