//! The choices that a user makes for a device, and the variables that carry them into a program.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{CacheChoice, DeviceChoice, Error, Result, Timeout};

pub const MAX_THREADS: usize = 4096;
pub const MAX_DEVICES: usize = 16;

/// The settings of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub engine: Engine,
    pub backend: Backend,
    pub compile: Compile,
    pub specialise: Specialise,
    /// Which of a kernel's possible vector widths the JIT starts with. It lets tests run each.
    pub width: usize,
    /// Whether the JIT gathers as it would on a processor of the other kind. Only tests set it.
    pub other_gathers: bool,
    /// The cache is off unless it is asked for, as the command and the environment do by default.
    pub cache: CacheChoice,
    pub cache_megabytes: Option<u32>,
    pub schedule: Schedule,
    /// The seed of a random schedule.
    pub seed: u64,
    /// The number of host threads that run kernels. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
    pub device: DeviceChoice,
    /// The number of devices that a CUDA program finds. The default is one.
    pub devices: Option<NonZeroUsize>,
    /// Whether each call of a CUDA program, and each kernel that ends, is logged.
    pub trace: bool,
    pub timeout: Option<Timeout>,
}

/// An option whose value is one of a fixed list of names.
pub trait Choice: FromStr<Err = UnknownChoice> {
    const NAMES: &[&str];
}

/// The error for a name that a [`Choice`] does not have. It holds those that it has.
#[derive(Debug, thiserror::Error)]
#[error("expected one of {}", .0.join(", "))]
pub struct UnknownChoice(pub(crate) &'static [&'static str]);

/// Declares an enum whose values users name in flags and variables.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$default:meta])? $variant:ident = $text:literal),* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { $($(#[$default])? $variant),* }

        impl Choice for $name {
            const NAMES: &[&str] = &[$($text),*];
        }

        impl FromStr for $name {
            type Err = UnknownChoice;

            fn from_str(text: &str) -> std::result::Result<Self, UnknownChoice> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(UnknownChoice(Self::NAMES)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $text),* })
            }
        }
    };
}

choice!(Engine { #[default] Jit = "jit", Emulator = "emulator", Audit = "audit" });
choice!(Backend { #[default] Auto = "auto", Cranelift = "cranelift", Avx2 = "avx2", Avx512 = "avx512" });
choice!(
    /// Whether the JIT may leave a kernel's first, small launches to the emulator.
    Compile { #[default] Auto = "auto", Always = "always" }
);
choice!(
    /// When the JIT makes code for a launch's own parameters and grid.
    Specialise { #[default] Auto = "auto", Always = "always", Never = "never" }
);
choice!(
    /// The order in which the emulator runs lanes, warps and blocks.
    Schedule { #[default] Ascending = "ascending", Random = "random" }
);

impl Options {
    /// Reads the `PTXRUN_*` variable of each option.
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            engine: variable("PTXRUN_ENGINE")?.unwrap_or_default(),
            backend: variable("PTXRUN_BACKEND")?.unwrap_or_default(),
            compile: variable("PTXRUN_COMPILE")?.unwrap_or_default(),
            specialise: variable("PTXRUN_SPECIALISE")?.unwrap_or_default(),
            width: 0,
            other_gathers: false,
            cache: variable("PTXRUN_CACHE")?.unwrap_or(CacheChoice::Auto),
            cache_megabytes: variable("PTXRUN_CACHE_SIZE")?,
            schedule: variable("PTXRUN_SCHEDULE")?.unwrap_or_default(),
            seed: variable("PTXRUN_SEED")?.unwrap_or_default(),
            threads: variable("PTXRUN_THREADS")?,
            device: variable("PTXRUN_DEVICE")?.unwrap_or_default(),
            devices: variable("PTXRUN_DEVICES")?,
            trace: switch("PTXRUN_TRACE")?,
            timeout: variable(Timeout::VARIABLE)?,
        })
    }

    /// Returns the variables from which [`Self::from_environment`] gets these options back.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("PTXRUN_ENGINE", self.engine.to_string()),
            ("PTXRUN_BACKEND", self.backend.to_string()),
            ("PTXRUN_COMPILE", self.compile.to_string()),
            ("PTXRUN_SPECIALISE", self.specialise.to_string()),
            ("PTXRUN_CACHE", self.cache.to_string()),
            ("PTXRUN_SCHEDULE", self.schedule.to_string()),
            ("PTXRUN_SEED", self.seed.to_string()),
            ("PTXRUN_DEVICE", self.device.to_string()),
        ];
        variables.extend(self.cache_megabytes.map(|size| ("PTXRUN_CACHE_SIZE", size.to_string())));
        variables.extend(self.threads.map(|threads| ("PTXRUN_THREADS", threads.to_string())));
        variables.extend(self.devices.map(|devices| ("PTXRUN_DEVICES", devices.to_string())));
        variables.extend(self.trace.then(|| ("PTXRUN_TRACE", "1".to_owned())));
        variables.extend(self.timeout.map(|timeout| (Timeout::VARIABLE, timeout.to_string())));
        variables
    }

    pub fn validate(&self) -> Result<()> {
        if self.threads.is_some_and(|threads| threads.get() > MAX_THREADS) {
            return Err(Error::InvalidValue(format!("a device has at most {MAX_THREADS} threads")));
        }
        if self.devices.is_some_and(|devices| devices.get() > MAX_DEVICES) {
            return Err(Error::InvalidValue(format!("there are at most {MAX_DEVICES} devices")));
        }
        self.backend.resolve().map(drop)
    }

    /// Whoever chooses something about compiled code means to run it, and a timeout must not count
    /// the emulator's time or the compiler's.
    pub(crate) fn may_put_off_compiling(&self) -> bool {
        (self.compile, self.backend, self.specialise) == Default::default()
            && self.timeout.is_none()
    }

    /// Returns the seed, if the schedule is random.
    pub(crate) fn schedule_seed(&self) -> Option<u64> {
        (self.schedule == Schedule::Random).then_some(self.seed)
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
    }
}

/// The error for a switch that is neither on nor off.
#[derive(Debug, thiserror::Error)]
#[error("expected 1 or 0")]
pub struct InvalidSwitch;

/// Parses the value of a variable that turns something on or off.
pub fn parse_switch(text: &str) -> std::result::Result<bool, InvalidSwitch> {
    match text {
        "1" | "true" => Ok(true),
        "0" | "false" | "" => Ok(false),
        _ => Err(InvalidSwitch),
    }
}

struct Switch(bool);

impl FromStr for Switch {
    type Err = InvalidSwitch;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        parse_switch(text).map(Self)
    }
}

/// Whether an environment variable is set, and turns something on.
pub(crate) fn switch(name: &str) -> Result<bool> {
    Ok(variable(name)?.is_some_and(|Switch(is_on)| is_on))
}

/// Parses an environment variable, if it is set.
pub(crate) fn variable<T: FromStr<Err: fmt::Display>>(name: &str) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name) else { return Ok(None) };
    let value = value.to_string_lossy();
    let invalid =
        |cause| Error::InvalidValue(format!("invalid value '{value}' for {name}: {cause}"));
    value.parse().map(Some).map_err(invalid)
}
