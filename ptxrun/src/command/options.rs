//! The flags that set a device's options.

use std::num::NonZeroUsize;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ptxrun_runtime::{
    Backend, CacheChoice, Choice, Compile, DeviceChoice, Engine, Options, Schedule, Specialise,
    Timeout, parse_switch,
};

/// Makes a parser that knows the values of `T`, so that the help and the shell's completion can
/// list them.
fn choice<T: Choice + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::NAMES).try_map(|name| name.parse::<T>())
}

#[derive(Args, Clone, Copy)]
pub struct DeviceFlag {
    /// The GPU that the device reports, and whose PTX is taken from a fatbin. `auto` is the oldest
    /// from sm_80 up that can run the PTX
    #[arg(long, env = "PTXRUN_DEVICE", default_value_t, value_parser = choice::<DeviceChoice>())]
    pub device: DeviceChoice,
}

#[derive(Args, Clone, Copy)]
pub struct BackendFlag {
    /// The JIT's code generator
    #[arg(long, env = "PTXRUN_BACKEND", default_value_t, value_parser = choice::<Backend>())]
    pub backend: Backend,
}

// The flags that also apply under `check`, `debug` and `profile`, which always use the emulator.
#[derive(Args, Clone, Copy)]
pub struct MachineFlags {
    #[command(flatten)]
    gpu: DeviceFlag,
    /// How many devices a CUDA program finds [default: 1]
    #[arg(long, env = "PTXRUN_DEVICES", value_name = "N")]
    devices: Option<NonZeroUsize>,
    /// The order of lanes, warps and blocks. A random one runs the emulator on one thread
    #[arg(long, env = "PTXRUN_SCHEDULE", default_value_t, value_parser = choice::<Schedule>())]
    schedule: Schedule,
    /// Picks the random schedule
    #[arg(long, env = "PTXRUN_SEED", value_name = "N", default_value_t)]
    seed: u64,
}

#[derive(Args, Clone, Copy)]
pub struct TimeoutFlag {
    /// End a kernel that runs for longer, and say where its warps stood
    #[arg(long, env = Timeout::VARIABLE, value_name = "SECONDS")]
    pub timeout: Option<Timeout>,
}

// All the flags of a plain run and of `exec`.
#[derive(Args)]
pub struct EngineFlags {
    /// What runs kernels
    #[arg(long, env = "PTXRUN_ENGINE", default_value_t, value_parser = choice::<Engine>())]
    engine: Engine,
    #[command(flatten)]
    generator: BackendFlag,
    /// When the JIT compiles a kernel. With `auto`, small launches run on the emulator until
    /// compiling pays
    #[arg(long, env = "PTXRUN_COMPILE", default_value_t, value_name = "WHEN")]
    #[arg(value_parser = choice::<Compile>())]
    compile: Compile,
    /// When the JIT makes code for a launch's parameters and grid
    #[arg(long, env = "PTXRUN_SPECIALISE", default_value_t, value_name = "WHEN")]
    #[arg(value_parser = choice::<Specialise>())]
    specialise: Specialise,
    /// Where compiled code is kept between runs: `auto` for ~/.cache/ptxrun/code, a folder, or `off`
    #[arg(long, env = "PTXRUN_CACHE", default_value = "auto", value_name = "WHERE")]
    cache: CacheChoice,
    /// The most that the cache may hold [default: 1024]
    #[arg(long, env = "PTXRUN_CACHE_SIZE", value_name = "MIB")]
    cache_size: Option<u32>,
    /// Host threads that run blocks [default: all cores]
    #[arg(long, env = "PTXRUN_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    limit: TimeoutFlag,
    /// Log each call of a CUDA program, with its arguments, result and time
    #[arg(long, env = "PTXRUN_TRACE", value_parser = parse_switch)]
    trace: bool,
}

impl MachineFlags {
    /// Selects the random schedule with this seed, or the ascending schedule for `None`.
    pub fn with_seed(self, seed: Option<u64>) -> Self {
        Self {
            schedule: seed.map_or(Schedule::Ascending, |_| Schedule::Random),
            seed: seed.unwrap_or(0),
            ..self
        }
    }

    /// Returns the seed of a run in a series, or `None` for the ascending schedule. Run 0 has the
    /// schedule that the flags ask for. The others are random, with the seeds that follow.
    pub fn seed_of_run(self, number: u64) -> Option<u64> {
        (number > 0 || self.schedule == Schedule::Random).then_some(self.seed.wrapping_add(number))
    }

    /// Returns the flags whose values differ from their defaults.
    pub fn to_flags(self) -> Vec<String> {
        let device = (self.gpu.device != DeviceChoice::default())
            .then(|| format!("--device={}", self.gpu.device));
        let devices = self.devices.map(|devices| format!("--devices={devices}"));
        let schedule =
            self.seed_of_run(0).map(|seed| ["--schedule=random".into(), format!("--seed={seed}")]);
        device.into_iter().chain(devices).chain(schedule.into_iter().flatten()).collect()
    }

    pub fn options(self) -> Options {
        let Self { gpu: DeviceFlag { device }, devices, schedule, seed } = self;
        Options { device, devices, schedule, seed, ..Options::default() }
    }
}

impl EngineFlags {
    pub fn options(self) -> Options {
        let Self {
            engine,
            generator: BackendFlag { backend },
            compile,
            specialise,
            cache,
            cache_size: cache_megabytes,
            threads,
            machine,
            limit: TimeoutFlag { timeout },
            trace,
        } = self;
        Options {
            engine,
            backend,
            compile,
            specialise,
            cache,
            cache_megabytes,
            threads,
            timeout,
            trace,
            ..machine.options()
        }
    }
}
