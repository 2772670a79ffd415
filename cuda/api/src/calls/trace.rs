//! `PTXRUN_TRACE`: a line on standard error for each call, with its arguments, result and time.

use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::sync::LazyLock;
use std::time::Instant;

use ptxrun_runtime::Options;

use crate::types::call::Call;
use crate::types::pointers::{Out, Text};
use crate::types::status::Status;
use crate::types::status_names;

impl<T> Argument for Out<T> {
    fn shown(&self) -> Shown {
        Shown::Result { address: self.address(), bytes: size_of::<T>() }
    }
}

impl Argument for Text {
    fn shown(&self) -> Shown {
        Shown::Value(self.get().map_or("0x0".into(), |text| format!("{text:?}")))
    }
}

pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| Options::from_environment().is_ok_and(|it| it.trace));
    *IS_ON
}

pub enum Shown {
    Value(String),
    /// The place for a result, which is read after a call that succeeds.
    Result {
        address: usize,
        bytes: usize,
    },
}

pub struct Line {
    name: &'static str,
    arguments: Vec<(&'static str, Shown)>,
    start: Instant,
}

impl Line {
    pub fn start(name: &'static str, arguments: Vec<(&'static str, Shown)>) -> Self {
        Self { name, arguments, start: Instant::now() }
    }
}

pub fn finish(line: Option<Line>, status: Status) -> Status {
    let Some(Line { name, arguments, start }) = line else { return status };
    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
    let mut text = format!("ptxrun: {name}(");
    for (index, (name, shown)) in arguments.into_iter().enumerate() {
        let value = match shown {
            Shown::Value(value) => value,
            Shown::Result { address, bytes: bytes @ (4 | 8) }
                if address != 0 && status == Status::SUCCESS =>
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
            Shown::Result { address, .. } => format!("{address:#x}"),
        };
        let _ = write!(
            text,
            "{}{}={value}",
            if index == 0 { "" } else { ", " },
            name.trim_start_matches('_')
        );
    }
    let names =
        if Call::named(name).is_driver { status_names::DRIVER } else { status_names::RUNTIME };
    let status_name = status.name(names).unwrap_or_default().to_string_lossy();
    let _ = writeln!(text, ") = {status_name}, {milliseconds:.3} ms");
    let _nowhere_to_complain = std::io::stderr().write_all(text.as_bytes());
    status
}

/// Sizes are told from addresses by their magnitude.
fn number(value: u64) -> String {
    if value >> 36 == 0 { value.to_string() } else { format!("{value:#x}") }
}

/// `(&&&Probe(&argument)).show()` takes the first of the three traits below that the argument's type has.
pub struct Probe<'a, T>(pub &'a T);

pub trait Argument {
    fn shown(&self) -> Shown;
}

pub trait ByArgument {
    fn show(&self) -> Shown;
}

pub trait ByDebug {
    fn show(&self) -> Shown;
}

pub trait Opaque {
    fn show(&self) -> Shown {
        Shown::Value("..".into())
    }
}

impl<T: Argument> ByArgument for &&Probe<'_, T> {
    fn show(&self) -> Shown {
        self.0.shown()
    }
}

impl<T: Debug> ByDebug for &Probe<'_, T> {
    fn show(&self) -> Shown {
        Shown::Value(format!("{:?}", self.0))
    }
}

impl<T> Opaque for Probe<'_, T> {}

impl Argument for u64 {
    fn shown(&self) -> Shown {
        Shown::Value(number(*self))
    }
}

impl Argument for usize {
    fn shown(&self) -> Shown {
        (*self as u64).shown()
    }
}

impl<T> Argument for Option<&T> {
    fn shown(&self) -> Shown {
        Shown::Value(format!("{:?}", self.map_or(std::ptr::null(), std::ptr::from_ref)))
    }
}
