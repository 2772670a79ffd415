//! The boundary between the program and a library: what every exported function does on the way in
//! and out.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use ptxrun_bridge::{Closure, Report};

use crate::arguments::{Registers, Taken};
use crate::{Arguments, Element, Failure, Kind, Out, Result, host};

/// What the boundary must know of a library. Each has one, as `crate::LIBRARY`.
pub struct Library {
    /// Each status code, with its name and its description.
    pub statuses: &'static [(i32, &'static CStr, &'static CStr)],
    pub not_initialised: i32,
    pub bad_value: i32,
    pub not_supported: i32,
    pub out_of_memory: i32,
    pub execution_failed: i32,
    pub internal: i32,
    /// The first handle. Libraries differ in this, so that one's handle is no other's.
    pub first_handle: u64,
    /// The major, minor and patch version that the library reports to CUDA 13, and to CUDA 12.
    pub versions: [[i32; 3]; 2],
    /// What the library does about a bad argument, besides returning its status.
    pub on_bad_value: Option<fn(Call, &[Taken], &Failure)>,
}

impl Library {
    fn status(&self, kind: Kind) -> i32 {
        match kind {
            Kind::NotInitialised => self.not_initialised,
            Kind::BadValue => self.bad_value,
            Kind::NotSupported => self.not_supported,
            Kind::OutOfMemory => self.out_of_memory,
            Kind::ExecutionFailed => self.execution_failed,
            Kind::Internal => self.internal,
            Kind::Specific(status) | Kind::Answer(status) => status,
        }
    }

    /// Returns the name and the description of a status.
    pub fn describe(&self, status: i32) -> Option<(&'static CStr, &'static CStr)> {
        self.statuses.iter().find(|it| it.0 == status).map(|&(_, name, text)| (name, text))
    }

    /// Returns the version that goes with the soname by which the program has loaded the library.
    pub fn version(&self) -> [i32; 3] {
        let [new, old] = self.versions;
        let is_old = old[0] != new[0] && host::own_path().ends_with(&format!(".so.{}", old[0]));
        if is_old { old } else { new }
    }

    /// Answers a query with a `libraryPropertyType`.
    pub fn property(&self, which: usize, value: Out<i32>) -> Result {
        value.set(*self.version().get(which).ok_or_else(|| Failure::bad("type", &"is unknown"))?)
    }
}

/// One exported name. The `export` attribute makes these.
pub struct Export {
    pub name: &'static str,
    /// The part of the name that tells it from those of the other element types.
    pub variant: &'static str,
    pub form: Form,
    pub library: &'static Library,
    pub run: fn(&mut Arguments) -> Result<u64>,
    /// Takes every argument, good or bad, if the routine has an `info`.
    pub take_all: fn(&mut Arguments),
}

/// The call that is running. As a parameter, it takes none of C's arguments.
pub type Call = &'static Export;

/// How a name's arguments differ from those of the routine's plainest form. Each library reads that
/// from its names, in `crate::form_of`.
#[derive(Clone, Copy)]
pub struct Form {
    /// Whether sizes have 64 bits.
    pub is_wide: bool,
    /// Whether each array comes with its `cudaDataType`.
    pub is_typed: bool,
    /// Whether that type stands before the array's address, and not after it.
    pub type_leads: bool,
    pub batching: Batching,
}

impl Form {
    pub const PLAIN: Self =
        Self { is_wide: false, is_typed: false, type_leads: false, batching: Batching::None };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batching {
    None,
    /// Each array's address is that of an array of pointers.
    Pointers,
    /// Each array is followed by the distance to the next of its batch.
    Strided,
}

/// Does what `str::contains` does, in a constant.
pub const fn has(name: &str, part: &str) -> bool {
    let name = name.as_bytes();
    let part = part.as_bytes();
    let mut start = 0;
    while start + part.len() <= name.len() {
        let mut matched = 0;
        while matched < part.len() && name[start + matched] == part[matched] {
            matched += 1;
        }
        if matched == part.len() {
            return true;
        }
        start += 1;
    }
    false
}

impl Export {
    /// Returns the type of the arrays, as the variant gives it. In `Scnrm2` that is its second
    /// letter.
    pub fn element(&self) -> Element {
        match self.variant.as_bytes() {
            b"Sc" | [b'C' | b'c', ..] => Element::C32,
            b"Dz" | [b'Z' | b'z', ..] => Element::C64,
            [b'D' | b'd', ..] => Element::F64,
            [b'H', ..] => Element::F16,
            [b'T', ..] => Element::Bf16,
            _ => Element::F32,
        }
    }

    /// Whether the variant is one such as `Che`, in which a symmetric matrix is Hermitian.
    pub fn is_hermitian(&self) -> bool {
        self.variant.as_bytes().get(1) == Some(&b'h')
    }
}

/// What an exported function may return.
pub trait Returned {
    fn into_word(self) -> Result<u64>;
}

impl Returned for Result {
    fn into_word(self) -> Result<u64> {
        self.map(|()| 0)
    }
}

impl Returned for usize {
    fn into_word(self) -> Result<u64> {
        Ok(self as u64)
    }
}

impl Returned for &'static CStr {
    fn into_word(self) -> Result<u64> {
        Ok(self.as_ptr() as u64)
    }
}

/// Every exported name jumps here, with its [`Export`] in `r11`. This saves the registers in which
/// the System V ABI passes arguments, so that [`Arguments`] can take them one by one.
///
/// # Safety
/// Only the thunks that the `export` attribute makes may use this.
#[unsafe(naked)]
pub unsafe extern "C" fn gateway() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 72; .cfi_adjust_cfa_offset 72",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "movq [rsp + 48], xmm0; movq [rsp + 56], xmm1",
        "mov rdi, r11; mov rsi, rsp; lea rdx, [rsp + 80]",
        "call {}",
        "add rsp, 72; .cfi_adjust_cfa_offset -72",
        "ret",
        ".cfi_endproc",
        sym enter,
    )
}

extern "C" fn enter(call: Call, registers: &Registers, stack: usize) -> u64 {
    contained(&|| {
        let started = host::is_traced().then(Instant::now);
        let mut arguments = Arguments::new(call, registers, stack, started.is_some());
        let outcome = catch_unwind(AssertUnwindSafe(|| (call.run)(&mut arguments)))
            .unwrap_or_else(|payload| Err(Failure::from_panic(&*payload)));
        if let Some(started) = started {
            trace(call.library, call.name, &arguments.to_trace(), &outcome, started);
        }
        if let (Err(failure), Some(react)) = (&outcome, call.library.on_bad_value)
            && failure.kind() == Kind::BadValue
        {
            let mut all = Arguments::new(call, registers, stack, true);
            all.is_lenient = true;
            (call.take_all)(&mut all);
            react(call, all.taken(), failure);
        }
        outcome.unwrap_or_else(|failure| raise(call.library, call.name, &failure) as u64)
    })
}

/// Runs a call's body as `libptxrun.so` runs its own.
fn contained(body: &(dyn Fn() -> u64 + Sync)) -> u64 {
    let Ok(table) = host::table() else { return body() };
    let result = AtomicU64::new(0);
    (table.enter)(Closure::new(&|_| result.store(body(), Relaxed)));
    result.into_inner()
}

/// Tells the user what the status alone cannot say, and returns the status.
#[cold]
fn raise(library: &Library, name: &str, failure: &Failure) -> i32 {
    let message = format!("{name}: {}", failure.cause());
    match failure.kind() {
        Kind::NotSupported | Kind::OutOfMemory => host::report(Report::Once, &message),
        Kind::Internal => host::report(Report::Once, &format!("internal error: {message}")),
        Kind::NotInitialised | Kind::BadValue | Kind::Specific(_) => {
            host::report(Report::BadArgument, &message)
        }
        // CUDA has reported a fault already.
        Kind::ExecutionFailed | Kind::Answer(_) => {}
    }
    library.status(failure.kind())
}

#[cold]
fn trace(library: &Library, name: &str, arguments: &str, outcome: &Result<u64>, started: Instant) {
    let milliseconds = started.elapsed().as_secs_f64() * 1e3;
    let status = |code| library.describe(code).unwrap_or_default().0.to_string_lossy();
    let result = match outcome {
        Ok(0) => status(0).into_owned(),
        Ok(word) => crate::arguments::number(*word),
        Err(failure) => format!("{} ({})", status(library.status(failure.kind())), failure.cause()),
    };
    host::report(Report::Trace, &format!("{name}({arguments}) = {result}, {milliseconds:.3} ms"));
}

/// Reports a function that is not implemented, and returns the library's status for that.
///
/// # Safety
/// `name` is a C string.
pub unsafe fn refuse(
    library: &'static Library, name: *const c_char, explain: fn(&dyn Display) -> Failure,
) -> i32 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    let status = contained(&|| {
        let name = name.to_string_lossy();
        let failure = explain(&name);
        host::report(Report::Once, failure.cause());
        if host::is_traced() {
            trace(library, &name, "", &Err(failure), Instant::now());
        }
        library.not_supported as u64
    });
    status as i32
}

/// Gives each name of the library's `names.txt` that it does not define a function that refuses.
/// A second argument makes the failure from the name.
#[macro_export]
macro_rules! fallbacks {
    ($library:ident) => {
        $crate::fallbacks!($library, $crate::Failure::not_implemented);
    };
    ($library:ident, $explain:path) => {
        std::arch::global_asm!(
            include_str!(concat!(env!("OUT_DIR"), "/fallbacks.s")),
            report = sym ptxrun_not_implemented,
        );

        #[unsafe(no_mangle)]
        unsafe extern "C" fn ptxrun_not_implemented(name: *const std::ffi::c_char) -> i32 {
            // SAFETY: each fallback passes its name as a C string.
            unsafe { $crate::refuse(&$library, name, $explain) }
        }
    };
}
