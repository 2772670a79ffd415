//! `PTXRUN_TRACE`: a line on standard error for each call, with its arguments, result and time.

use std::fmt::{Debug, Write as _};
use std::time::Instant;

use ptxrun_runtime::Options;

use crate::state::{PROCESS, errors};
use crate::types::call::Call;
use crate::types::pointers::{Out, Text};
use crate::types::status::Status;
use crate::types::status_names;

/// Whether calls are traced.
#[inline(never)]
pub fn is_on() -> bool {
    let read = || Options::from_environment().is_ok_and(|options| options.trace);
    *PROCESS.flags.traces_calls.get_or_init(read)
}

/// An argument, in a form that says how to show it. It owns nothing and is not yet formatted, so
/// an exported function needs little code to make one.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// A size, a handle or a device address.
    Number(u64),
    Pointer(usize),
    Text(&'a Text),
    Debug(&'a dyn Debug),
    /// The place for a result, which is read after a call that succeeds.
    Result {
        address: usize,
        bytes: usize,
    },
    Opaque,
}

/// The line of a call that is running.
pub struct Line {
    call: Call,
    /// The names of the parameters, with spaces between them.
    parameters: &'static str,
    values: Vec<Value>,
    start: Instant,
}

/// What a line keeps of an argument until the call returns.
enum Value {
    Formatted(String),
    Result { address: usize, bytes: usize },
}

impl Line {
    /// Notes the arguments before the call can change them, and starts the clock.
    #[cold]
    #[inline(never)]
    pub fn start(call: &Call, parameters: &'static str, arguments: &[Argument]) -> Box<Self> {
        let values = arguments.iter().copied().map(Value::of).collect();
        Box::new(Self { call: *call, parameters, values, start: Instant::now() })
    }

    /// Prints the line of a call that returns this status.
    #[cold]
    pub fn finish(self, status: Status) {
        let milliseconds = self.start.elapsed().as_secs_f64() * 1e3;
        let mut text = format!("{}(", self.call.name);
        for (index, (name, value)) in self.parameters.split(' ').zip(self.values).enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            let name = name.trim_start_matches('_');
            let _ = write!(text, "{separator}{name}={}", value.into_text(status));
        }
        let names = if self.call.is_driver { status_names::DRIVER } else { status_names::RUNTIME };
        let status_name = status.name(names).unwrap_or_default().to_string_lossy();
        errors::report(&format!("{text}) = {status_name}, {milliseconds:.3} ms"));
    }
}

impl Value {
    fn of(argument: Argument) -> Self {
        Self::Formatted(match argument {
            Argument::Number(value) => number(value),
            Argument::Pointer(address) => format!("{address:#x}"),
            Argument::Text(text) => text.get().map_or("0x0".into(), |text| format!("{text:?}")),
            Argument::Debug(value) => format!("{value:?}"),
            Argument::Result { address, bytes } => return Self::Result { address, bytes },
            Argument::Opaque => "..".into(),
        })
    }

    fn into_text(self, status: Status) -> String {
        match self {
            Self::Formatted(text) => text,
            Self::Result { address: address @ 1.., bytes: bytes @ (4 | 8) }
                if status == Status::SUCCESS =>
            {
                // SAFETY: the caller passed a place of this size.
                let result = unsafe {
                    match bytes {
                        4 => (address as *const i32).read_unaligned().to_string(),
                        _ => number((address as *const u64).read_unaligned()),
                    }
                };
                format!("[{result}]")
            }
            Self::Result { address, .. } => format!("{address:#x}"),
        }
    }
}

/// Shows a size in decimal and an address in hexadecimal, telling them apart by their magnitude.
fn number(value: u64) -> String {
    if value >> 36 == 0 { value.to_string() } else { format!("{value:#x}") }
}

/// A type whose `Debug` form, if it has one, is not what the trace should show.
pub trait Traced {
    fn argument(&self) -> Argument<'_>;
}

impl Traced for u64 {
    fn argument(&self) -> Argument<'_> {
        Argument::Number(*self)
    }
}

impl Traced for usize {
    fn argument(&self) -> Argument<'_> {
        Argument::Number(*self as u64)
    }
}

impl<T> Traced for Option<&T> {
    fn argument(&self) -> Argument<'_> {
        Argument::Pointer(self.map_or(0, |value| std::ptr::from_ref(value) as usize))
    }
}

impl<T> Traced for Out<T> {
    fn argument(&self) -> Argument<'_> {
        Argument::Result { address: self.address(), bytes: size_of::<T>() }
    }
}

impl Traced for Text {
    fn argument(&self) -> Argument<'_> {
        Argument::Text(self)
    }
}

/// Chooses how to show an argument of any type, by autoref specialisation. Method lookup takes one
/// `&` off at a time, so `(&&&Probe(&argument)).show()` means the first of the three traits below
/// that applies: [`Traced`], then `Debug`, then neither.
pub struct Probe<'a, T>(pub &'a T);

pub trait ByTraced<'a> {
    fn show(&self) -> Argument<'a>;
}

pub trait ByDebug<'a> {
    fn show(&self) -> Argument<'a>;
}

pub trait Opaque {
    fn show(&self) -> Argument<'static> {
        Argument::Opaque
    }
}

impl<'a, T: Traced> ByTraced<'a> for &&Probe<'a, T> {
    fn show(&self) -> Argument<'a> {
        self.0.argument()
    }
}

impl<'a, T: Debug> ByDebug<'a> for &Probe<'a, T> {
    fn show(&self) -> Argument<'a> {
        Argument::Debug(self.0)
    }
}

impl<T> Opaque for Probe<'_, T> {}
