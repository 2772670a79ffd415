//! What every exported function does on the way in and out.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ptxrun_runtime::{DefaultFloatMode, Device, Error};

use crate::last_error::Instance;
use crate::loading::sanitizers;
use crate::loading::trace::{Argument, Shown};
use crate::status::{Result, Status};
use crate::{context, process};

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
        extern "C" fn $name($($parameter: $type),*) -> $crate::status::Status {
            #[allow(unused_imports, reason = "the types of the arguments decide which are used")]
            use $crate::loading::trace::{self as tracing, ByArgument as _, ByDebug as _, Opaque as _};
            let line = tracing::is_on().then(|| {
                let arguments = vec![$((stringify!($parameter), (&&&tracing::Probe(&$parameter)).show())),*];
                tracing::Line::start(stringify!($name), arguments)
            });
            tracing::finish(line, const { $crate::call::Call::named(stringify!($name)) }.enter(|$call| $body))
        }
    };
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    /// It belongs to the driver API, not to the runtime API.
    pub is_driver: bool,
    /// The null stream means the calling thread's stream, not the legacy one.
    pub per_thread: bool,
    /// It is one of the driver's few calls that may come before `cuInit`.
    precedes_init: bool,
}

/// Whether the runtime API has been called, which initialises the driver as `cuInit` does.
static RUNTIME_WAS_CALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

impl Call {
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            is_driver: matches!(name.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..]),
            per_thread: matches!(name.as_bytes(), [.., b'_', b'p', b't', _, _]),
            precedes_init: matches!(
                name.as_bytes(),
                b"cuInit"
                    | b"cuDriverGetVersion"
                    | b"cuGetErrorName"
                    | b"cuGetErrorString"
                    | b"cuGetProcAddress"
                    | b"cuGetProcAddress_v2"
                    | b"cuGetExportTable"
            ),
        }
    }

    pub fn enter(self, body: impl FnOnce(Self) -> Result) -> Status {
        let run = || sanitizers::in_order(self.name, || contain(|| body(self)));
        if self.is_driver {
            if !(self.precedes_init || process::has_started() || RUNTIME_WAS_CALLED.load(Relaxed)) {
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

    /// The device, for a call that needs a working context.
    pub fn device(self) -> Result<&'static Device> {
        let device = self.ready()?;
        context::require_current(self)?;
        Ok(device)
    }

    /// The device, for a call whose arguments say which context they belong to.
    pub fn ready(self) -> Result<&'static Device> {
        let device = process::device()?;
        if IN_CALLBACK.get() {
            return Err(Status::NOT_PERMITTED);
        }
        process::sticky_error()?;
        Ok(device)
    }

    pub fn not_implemented(self, what: &str) -> Status {
        Error::NotImplemented(format!("{}: {what}", self.name)).into()
    }
}

/// Keeps panics from the caller, and the caller's floating-point mode from us.
pub fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let _mode = DefaultFloatMode::enter();
    let _unwatched = sanitizers::Unwatched::call();
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload).into()))
}

/// Runs a stream callback, in which CUDA calls are not permitted.
pub fn as_callback(callback: impl FnOnce()) {
    let _mode = DefaultFloatMode::enter();
    IN_CALLBACK.set(true);
    sanitizers::watch_callback(callback);
    IN_CALLBACK.set(false);
}

/// Fails with "invalid value" unless the condition holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Status::INVALID_VALUE) }
}

/// Where the caller wants a result. Only C code can make one.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    pub const NULL: Self = Self(None);

    pub fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// Makes the value only if there is a place for it.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        let place = self.0.ok_or(Status::INVALID_VALUE)?;
        let value = make()?;
        // SAFETY: the caller passed a pointer to a writable `T`.
        unsafe { place.write_unaligned(value) };
        Ok(())
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn offer(self, value: T) {
        let _declined = self.set(value);
    }
}

impl<T> Argument for Out<T> {
    fn shown(&self) -> Shown {
        Shown::Result {
            address: self.0.map_or(0, |place| place.as_ptr() as usize),
            bytes: size_of::<T>(),
        }
    }
}

/// A C string. Only C code can make one.
#[repr(transparent)]
pub struct Text(Option<NonNull<c_char>>);

impl Argument for Text {
    fn shown(&self) -> Shown {
        Shown::Value(self.get().map_or("0x0".into(), |text| format!("{text:?}")))
    }
}

impl Text {
    pub fn get(&self) -> Result<&str> {
        let start = self.0.ok_or(Status::INVALID_VALUE)?;
        // SAFETY: the caller passed a string that ends in NUL and outlives the call.
        unsafe { CStr::from_ptr(start.as_ptr()) }.to_str().map_err(|_| Status::INVALID_VALUE)
    }
}
