//! The boundary between the program and the library: what every exported function does on the way
//! in and out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::{DefaultFloatMode, Error};

use super::trace::Line;
use crate::state::last_error::Instance;
use crate::state::{PROCESS, devices, errors, log, sanitizers};
use crate::types::call::Call;
use crate::types::status::{Result, Status};
use crate::types::status_names;

/// Exports one body under each of several names. The body's first parameter is the [`Call`], which
/// tells from the name which API and which default stream the caller means. It returns a
/// [`Result`].
///
/// ```ignore
/// export! {
///     fn cudaEventQuery | cuEventQuery(call, event: Handle) { ... }
/// }
/// ```
///
/// There are hundreds of bodies, so what this expands to decides how long the crate takes to
/// compile. Each body becomes one function, and each name a thunk that calls it. All the rest is
/// in [`enter`], which is not generic.
macro_rules! export {
    ($($(#[$meta:meta])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@scope [$($name)+] ($($parameters)*) $body);)*
    };
    (@scope [$($name:ident)+] $parameters:tt $body:block) => {
        const _: () = {
            export!(@body exported_body $parameters $body);
            $(export!(@thunk $name exported_body $parameters);)+
        };
    };
    (@body $function:ident ($call:pat_param $(, $parameter:ident: $type:ty)* $(,)?) $body:block)
        => {
        #[inline(never)]
        #[allow(clippy::too_many_arguments, reason = "CUDA decides the parameters")]
        extern "C" fn $function(
            $($parameter: $type,)*
            call: &$crate::types::call::Call,
        ) -> $crate::types::status::Status {
            #[allow(unused_imports, reason = "the types of the arguments decide which are used")]
            use $crate::calls::trace::{ByDebug as _, ByTraced as _, Opaque as _};
            let line = if $crate::calls::trace::is_on() {
                Some($crate::calls::trace::Line::start(
                    call,
                    concat!($(stringify!($parameter), " "),*),
                    &[$((&&&$crate::calls::trace::Probe(&$parameter)).show()),*],
                ))
            } else {
                None
            };
            // The body consumes its arguments, which an `FnMut` can do only by taking them.
            let mut arguments = Some(($($parameter,)*));
            $crate::calls::export::enter(call, line, &mut || {
                let Some(($($parameter,)*)) = arguments.take() else { return Ok(()) };
                let $call = *call;
                $body
            })
        }
    };
    (@thunk $name:ident $function:ident ($call:pat_param $(, $parameter:ident: $type:ty)* $(,)?))
        => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> $crate::types::status::Status {
            // With the call last, the other arguments stay in the registers that they came in.
            $function($($parameter,)* const { &$crate::types::call::Call::named(stringify!($name)) })
        }
    };
}

/// Runs the body of an exported function, at most once, and returns the status for the caller.
/// `line` is the call's line of the trace, if calls are traced.
#[inline(never)]
pub fn enter(call: &Call, line: Option<Box<Line>>, body: &mut dyn FnMut() -> Result) -> Status {
    let status = if call.is_driver { enter_driver(call, body) } else { enter_runtime(call, body) };
    if !matches!(status, Status::SUCCESS | Status::NOT_READY) {
        log_failure(call, status);
    }
    if let Some(line) = line {
        line.finish(status);
    }
    status
}

#[cold]
fn log_failure(call: &Call, status: Status) {
    let names = if call.is_driver { status_names::DRIVER } else { status_names::RUNTIME };
    let name = status.name(names).unwrap_or(c"an unknown code").to_string_lossy();
    log::add(&format!("{} has returned {name} ({})", call.name, status.0));
}

fn enter_driver(call: &Call, body: &mut dyn FnMut() -> Result) -> Status {
    let runtime_was_called = &PROCESS.flags.runtime_was_called;
    if !(call.precedes_init || devices::has_started() || runtime_was_called.load(Relaxed)) {
        return Status::NOT_INITIALIZED;
    }
    sanitizers::in_order(call.name, || contain(body)).for_driver()
}

fn enter_runtime(call: &Call, body: &mut dyn FnMut() -> Result) -> Status {
    let instance = Instance::of_this_call();
    let runtime_was_called = &PROCESS.flags.runtime_was_called;
    // Reading first keeps the cache line shared among threads.
    if !runtime_was_called.load(Relaxed) {
        runtime_was_called.store(true, Relaxed);
    }
    let status = sanitizers::in_order(call.name, || contain(body));
    if !matches!(status, Status::SUCCESS | Status::NOT_READY) {
        instance.set_error(status);
    }
    status
}

/// Runs our code on a thread of the program's, and raises its failure. This keeps panics from the
/// caller, and the caller's floating-point mode from us.
pub fn contain(body: &mut dyn FnMut() -> Result) -> Status {
    let _mode = DefaultFloatMode::enter();
    let _unwatched = sanitizers::Unwatched::call();
    let run = || body().map_or_else(errors::raise, |()| Status::SUCCESS);
    catch_unwind(AssertUnwindSafe(run))
        .unwrap_or_else(|payload| errors::raise(Error::from_panic(&*payload).into()))
}
