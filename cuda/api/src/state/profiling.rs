//! What a profiler has asked of CUPTI, and the callbacks and times of launches that it gets.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, UNIX_EPOCH};

use ptxrun_runtime::{Device, Dim3, Event, Stream};

use super::action::Action;
use super::context::Context;
use super::function::lasting;
use super::{PROCESS, errors};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::cupti::{
    CONCURRENT_KERNEL, CallDetails, Callback, DRIVER_DOMAIN, LAUNCH_KERNEL, LAUNCHES, Record,
    RequestBuffer, ReturnBuffer,
};
use crate::types::status::{Result, Status};

#[derive(Default)]
pub struct Profiler {
    pub subscriber: Option<(Callback, usize)>,
    /// The domain and id of each enabled callback.
    pub callbacks: BTreeSet<(u32, u32)>,
    pub records_kernels: bool,
    pub buffers: Option<(RequestBuffer, ReturnBuffer)>,
    /// The records that await a flush, each with the events before and after its launch.
    pub launches: Vec<(Record, [Event; 2])>,
    last_correlation: u32,
}

/// Reads or changes the profiler. `access` must not call the program.
pub fn with<T>(access: impl FnOnce(&mut Profiler) -> T) -> T {
    let mut profiler = PROCESS.profiler.lock();
    let profiler = profiler.get_or_insert_default();
    let result = access(profiler);
    let is_on = profiler.records_kernels || !profiler.callbacks.is_empty();
    PROCESS.flags.is_profiled.store(is_on, Relaxed);
    result
}

pub fn is_on() -> bool {
    PROCESS.flags.is_profiled.load(Relaxed)
}

/// Returns CUPTI's form of a time, which is nanoseconds since the epoch.
pub fn timestamp(time: Instant) -> u64 {
    static ORIGIN: LazyLock<(Instant, Duration)> =
        LazyLock::new(|| (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default()));
    let (origin, since_epoch) = *ORIGIN;
    (since_epoch + (time - origin)).saturating_sub(origin - time).as_nanos() as u64
}

/// Calls the subscriber, if it has enabled this callback.
pub fn notify<T>(domain: u32, id: u32, details: &T) {
    let subscriber = with(|it| it.subscriber.filter(|_| it.callbacks.contains(&(domain, id))));
    if let Some((callback, data)) = subscriber {
        callback(data, domain, id, std::ptr::from_ref(details).cast::<c_void>());
    }
}

/// Says once that a profiler, if there is one, does not see this kind of work.
pub fn miss(work: &str) {
    if is_on() {
        errors::report_once(format!("CUPTI: the profiler does not see {work}"));
    }
}

/// Queues a kernel or a library's routine between its two callbacks, and between two events.
/// As on a GPU, a launch by the runtime API or by a library appears as one by the driver.
#[cold]
pub fn launch(
    call: Call, device: &'static Device, (handle, stream): (Handle, Stream), action: Action,
) -> Result {
    let context = Context::implied();
    let (correlation, is_recorded) = with(|it| {
        it.last_correlation = it.last_correlation.wrapping_add(1);
        (it.last_correlation, it.records_kernels)
    });
    let mut record = Record {
        kind: CONCURRENT_KERNEL,
        device: device.ordinal() as u32,
        context_id: context.id() as u32,
        stream: stream.number() as u32,
        grid: [1; 3],
        block: [1; 3],
        correlation,
        grid_id: correlation.into(),
        ..Record::default()
    };
    let (mut function, mut parameters, mut values) = (0, Vec::new(), Vec::new());
    if let Action::Kernel(launch) = &action {
        let (kernel, configuration) = (&launch.kernel, &launch.configuration);
        let usage = kernel.usage()?;
        [record.grid, record.block] =
            [configuration.grid, configuration.block].map(|Dim3 { x, y, z }| [x, y, z]);
        record.registers = usage.registers as u16;
        record.static_shared_bytes = usage.static_shared_bytes;
        record.dynamic_shared_bytes = configuration.dynamic_shared_bytes as u32;
        record.local_bytes = usage.local_bytes;
        record.name = lasting(kernel.name())? as usize;
        function = launch.function;
        parameters.clone_from(&launch.parameters);
        let offsets = kernel.parameters().iter().map(|it| it.offset as usize);
        values.extend(offsets.map(|offset| parameters.as_ptr().wrapping_add(offset)));
    } else if let Action::Library(routine) = &action {
        record.name = lasting(routine.name())? as usize;
    }

    // These words have the layouts of `CUlaunchConfig` and of the calls' structures of arguments.
    let (id, name) = LAUNCHES.into_iter().find(|it| it.1 == call.name).unwrap_or(LAUNCH_KERNEL);
    let ([x, y, z], [width, height, depth]) = (record.grid, record.block);
    let [first, second, third, shared] =
        [(x, y), (z, width), (height, depth), (record.dynamic_shared_bytes, 0)]
            .map(|(low, high)| low as usize | (high as usize) << 32);
    let configuration = [first, second, third, shared, handle, 0, 0];
    let pointers = values.as_ptr() as usize;
    let arguments: &[usize] = match name.trim_end_matches("_ptsz") {
        "cuLaunchKernelEx" => &[configuration.as_ptr() as usize, function, pointers, 0],
        "cuLaunchGridAsync" => &[function, first, handle],
        _ => &[function, first, second, third, shared, handle, pointers, 0],
    };
    let (name, correlation_data) = (lasting(name)?, Cell::new(0));
    let tell = |is_exit, status: Status| {
        let details = CallDetails {
            is_exit,
            function: name,
            arguments: arguments.as_ptr(),
            status: &status.0,
            kernel: record.name as _,
            context: context.handle,
            context_id: record.context_id,
            correlation_data: correlation_data.as_ptr(),
            correlation,
        };
        notify(DRIVER_DOMAIN, id, &details);
    };

    let enqueue = || -> Result {
        let operation = action.into_operation(device)?;
        let start = device.record(stream)?;
        device.enqueue(stream, operation)?;
        let end = device.record(stream)?;
        with(|it| it.launches.extend(is_recorded.then_some((record, [start, end]))));
        Ok(())
    };
    tell(0, Status::SUCCESS);
    let outcome = enqueue();
    tell(1, outcome.as_ref().map_or_else(|it| it.status().for_driver(), |()| Status::SUCCESS));
    outcome
}
