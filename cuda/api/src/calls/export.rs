//! What every exported function does on the way in and out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_runtime::{DefaultFloatMode, Error};

use crate::state::call::RUNTIME_WAS_CALLED;
use crate::state::last_error::Instance;
use crate::state::{devices, sanitizers};
use crate::types::call::Call;
use crate::types::status::{Result, Status};

/// Exports one body under each of several names. The name tells the API and the default stream.
macro_rules! export {
    ($($(#[$meta:meta])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@each [$($name)+] ($($parameters)*) $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $body:block) => {
        $(export!(@one $name $parameters $body);)+
    };
    (@one $name:ident ($call:pat_param $(, $parameter:ident: $type:ty)* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> $crate::types::status::Status {
            #[allow(unused_imports, reason = "the types of the arguments decide which are used")]
            use $crate::calls::trace::{self as tracing, ByArgument as _, ByDebug as _, Opaque as _};
            let line = tracing::is_on().then(|| {
                let arguments = vec![$((stringify!($parameter), (&&&tracing::Probe(&$parameter)).show())),*];
                tracing::Line::start(stringify!($name), arguments)
            });
            tracing::finish(line, const { $crate::types::call::Call::named(stringify!($name)) }.enter(|$call| $body))
        }
    };
}

impl Call {
    pub fn enter(self, body: impl FnOnce(Self) -> Result) -> Status {
        let run = || sanitizers::in_order(self.name, || contain(|| body(self)));
        if self.is_driver {
            if !(self.precedes_init || devices::has_started() || RUNTIME_WAS_CALLED.load(Relaxed)) {
                return Status::NOT_INITIALIZED;
            }
            return run().map_or_else(Status::for_driver, |()| Status::SUCCESS);
        }
        let instance = Instance::of_this_call();
        // Reading first keeps the cache line shared among threads.
        if !RUNTIME_WAS_CALLED.load(Relaxed) {
            RUNTIME_WAS_CALLED.store(true, Relaxed);
        }
        let Err(status) = run() else { return Status::SUCCESS };
        if status != Status::NOT_READY {
            instance.set_error(status);
        }
        status
    }
}

/// Keeps panics from the caller, and the caller's floating-point mode from us.
pub fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let _mode = DefaultFloatMode::enter();
    let _unwatched = sanitizers::Unwatched::call();
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload).into()))
}
