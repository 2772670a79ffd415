//! The table of functions by which the replaced libraries, such as cuBLAS, reach the device.

use std::marker::PhantomData;
use std::sync::OnceLock;

use ptxrun_bridge::{self as bridge, Closure, Context, Fault, Kernel, Report, Table, Text};
use ptxrun_runtime::tool::HostEvent;
use ptxrun_runtime::{
    Borrow, Device, Error, FaultKind, HostContext, Options, Properties, StridedRange, Use,
};

use super::export::contain;
use super::trace;
use crate::state::action::Action;
use crate::state::{architecture, devices, errors};
use crate::types::call::Call;

static TABLE: Table = Table {
    enter,
    launch,
    borrow,
    fail,
    parallel_for,
    thread_count,
    is_watched,
    is_device_only,
    is_traced,
    report,
    unit_count,
    capability,
    memory,
};

#[unsafe(no_mangle)]
extern "C" fn ptxrun_library_table(version: u32) -> Option<&'static Table> {
    (version == bridge::VERSION).then_some(&TABLE)
}

/// One run of a library's kernel, which is what a [`Context`] points to.
struct Run<'a> {
    name: &'static str,
    context: &'a HostContext<'a>,
    error: OnceLock<Error>,
}

impl<'a> Run<'a> {
    fn of(context: Context<'a>) -> &'a Self {
        // SAFETY: a library has no context but the one that its kernel was called with.
        unsafe { &*context.0.cast() }
    }

    fn fail(&self, error: Error) {
        self.error.get_or_init(|| error);
    }
}

extern "C" fn enter(body: Closure) {
    let _the_body_has_its_own_status = contain(&mut || {
        body.call(0);
        Ok(())
    });
}

extern "C" fn launch(stream: u64, kernel: Kernel, waits: bool) -> i32 {
    let name = kernel.name();
    let call = Call { name, is_driver: false, per_thread: false, precedes_init: false };
    let mut body = Some(move |context: &HostContext| {
        let run = Run { name, context, error: OnceLock::new() };
        kernel.run(Context(std::ptr::from_ref(&run).cast(), PhantomData));
        run.error.into_inner().map_or(Ok(()), Err)
    });
    let status = contain(&mut || {
        let Some(body) = body.take() else { return Ok(()) };
        let device = call.ready()?;
        let awaited = waits.then(|| call.stream(stream as usize)).transpose()?;
        call.enqueue(stream as usize, Action::Library(device.host_kernel(name, body)))?;
        Ok(awaited.map_or(Ok(()), |stream| device.synchronize_stream(stream))?)
    });
    status.0
}

extern "C" fn borrow(context: Context, operand: &bridge::Borrow) -> *mut u8 {
    let run = Run::of(context);
    let &bridge::Borrow { argument, address, bytes, count, pitch, alignment, usage } = operand;
    let usage = match usage {
        bridge::Use::Read => Use::Read,
        bridge::Use::ReadSome => Use::ReadSome,
        bridge::Use::Write => Use::Write,
        bridge::Use::Update => Use::Update,
    };
    let range = match pitch == bytes {
        true => StridedRange::linear(address, bytes.saturating_mul(count)),
        false => StridedRange::matrix(address, bytes, if pitch == 0 { 1 } else { count }, pitch),
    };
    let borrow = Borrow { argument: argument.get(), range, alignment, usage };
    run.context.borrow(borrow).unwrap_or_else(|error| {
        run.fail(error);
        std::ptr::null_mut()
    })
}

extern "C" fn fail(context: Context, fault: Fault, cause: Text) {
    let run = Run::of(context);
    let report = format!("{}: {}", run.name, cause.get());
    run.fail(match fault {
        Fault::BadData => {
            run.context.tell_bad_data(cause.get());
            Error::Fault { kind: FaultKind::Trap, report }
        }
        Fault::Internal => Error::Internal(report),
    });
}

extern "C" fn parallel_for(context: Context, count: usize, part: Closure) {
    let run = Run::of(context);
    let _no_part_returns_an_error = run.context.parallel_for(count, |number| {
        part.call(number);
        Ok(())
    });
}

extern "C" fn thread_count(context: Context) -> usize {
    Run::of(context).context.thread_count()
}

extern "C" fn is_watched(context: Context) -> bool {
    Run::of(context).context.is_watched()
}

extern "C" fn is_device_only(address: u64) -> bool {
    started_device().is_some_and(|device| device.memory().is_device_only(address))
}

extern "C" fn is_traced() -> bool {
    trace::is_on()
}

extern "C" fn report(report: Report, message: Text) {
    let message = message.get();
    match report {
        Report::Trace => errors::report(message),
        Report::Once => errors::report_once(message.into()),
        Report::BadArgument => {
            if let Ok(device) = devices::device() {
                device.memory().tell(HostEvent::BadArgument(message));
            }
        }
    }
}

/// Returns the device, unless that would start it.
fn started_device() -> Option<&'static Device> {
    devices::has_started().then(|| devices::devices().ok()?.first()).flatten()
}

/// Returns the options that the devices have, or will have.
fn options() -> Option<Options> {
    if let Some(device) = started_device() {
        return Some(device.options().clone());
    }
    let options = Options::from_environment().and_then(|it| it.validate().map(|()| it));
    options.map_err(|error| errors::report_once(error.to_string())).ok()
}

extern "C" fn unit_count() -> usize {
    options().map_or(0, |options| options.devices.map_or(1, usize::from))
}

extern "C" fn capability() -> u32 {
    options().map_or(0, |options| architecture::with_options(&options).number)
}

extern "C" fn memory() -> bridge::Memory {
    let device = started_device();
    let total =
        device.map_or_else(Properties::expected_memory_bytes, |it| it.properties().memory_bytes);
    let free = device.map_or(total, |device| device.memory().free_bytes());
    bridge::Memory { total, free, is_in_use: device.is_some() }
}
