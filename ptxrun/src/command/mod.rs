//! The command line, and the exit status that each outcome gets.

mod analyze;
mod argument;
mod array;
mod check;
mod debug;
mod doctor;
mod exec;
mod extract;
mod file;
mod launch;
mod library;
mod opt;
mod output;
mod profile;
mod schedule;
mod subject;
mod trace;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use ptxrun_runtime::{self as runtime, Architecture, Backend, Engine, Options, Specialise};

use launch::Launch;
use schedule::ScheduleFlags;
use trace::TraceFlags;

const AFTER_HELP: &str = "\
A comment `// ptxrun: LAUNCH` in the file gives defaults for the launch options.

Examples:
  ptxrun saxpy.ptx --grid 4 --block 256 --arg u32:1024 --arg f32:2.5 \\
      --arg buf:f32:1024:iota --arg y.npy --print 3 --save 3=result.npy
  ptxrun exec -- ./app
  ptxrun exec -- python script.py
  ptxrun check -- ./tests
  ptxrun debug -ex 'break divergence' -ex run -- ./app
  ptxrun profile --html profile.html -- ./app
  LD_PRELOAD=$(ptxrun library) ./app

Exit status: 0 success; 1 the kernel faulted, a replay differs, or `check` or `doctor` found a problem;
2 bad usage or input. `exec` and `profile` pass on the program's.";

/// CUDA on a CPU: runs a PTX kernel, or a whole CUDA program
#[derive(Parser)]
#[command(
    version,
    after_help = AFTER_HELP,
    override_usage = "ptxrun FILE.ptx [LAUNCH] [OPTIONS]\n       ptxrun exec [OPTIONS] -- PROGRAM [ARGS]...\n       ptxrun check|debug|profile FILE.ptx [LAUNCH] [OPTIONS]\n       ptxrun check|debug|profile [OPTIONS] -- PROGRAM [ARGS]...\n       ptxrun dap\n       ptxrun doctor PROGRAM\n       ptxrun analyze FILE [--format text|json|dot]\n       ptxrun opt FILE.ptx --passes A,B [-o OUT.ptx]\n       ptxrun extract FILE [--kernel NAME] [-o OUT.ptx]\n       ptxrun library",
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    /// The PTX file whose kernel to run, or a capture to replay
    #[arg(required = true, value_name = "FILE.ptx")]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten, next_help_heading = "Launch")]
    launch: Launch,
    #[command(flatten)]
    trace: TraceFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a CUDA program, or any command that starts some
    Exec {
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        capture: exec::CaptureFlags,
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
        #[command(flatten)]
        trace: TraceFlags,
    },
    /// Find memory errors, races and synchronisation bugs
    Check(check::Check),
    /// Step through kernels, forwards and backwards, and see why lanes parted
    Debug(debug::Debug),
    /// Count instructions, divergence, sectors and bank conflicts, by line and by region
    Profile(profile::Profile),
    /// Be an editor's debugger, by the Debug Adapter Protocol on standard input and output
    Dap,
    /// Say whether a program can run and, if not, what fixes it
    Doctor {
        /// An executable or a shared library
        program: PathBuf,
        /// The GPU that the device reports: sm_80 or sm_90
        #[arg(long, env = "PTXRUN_DEVICE", default_value_t)]
        device: Architecture,
    },
    /// Show each kernel's regions, divergent branches, access patterns and phases
    Analyze(analyze::Analyze),
    /// Run passes over PTX, and write PTX again
    Opt(opt::Opt),
    /// List the kernels of a file, or write one as a module of its own
    Extract(extract::Extract),
    /// Print the path of the library that replaces libcudart and libcuda
    Library,
}

#[derive(Args)]
struct DeviceFlags {
    /// What runs kernels: jit, emulator or audit
    #[arg(long, env = "PTXRUN_ENGINE", default_value_t)]
    engine: Engine,
    /// The JIT's code generator: auto, cranelift or avx512
    #[arg(long, env = "PTXRUN_BACKEND", default_value_t)]
    backend: Backend,
    /// When the JIT makes code for a launch's parameters and grid: auto, always or never
    #[arg(long, env = "PTXRUN_SPECIALISE", default_value_t, value_name = "WHEN")]
    specialise: Specialise,
    #[command(flatten)]
    schedule: ScheduleFlags,
    /// Host threads that run blocks [default: all cores]
    #[arg(long, env = "PTXRUN_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The GPU that the device reports: sm_80 or sm_90
    #[arg(long, env = "PTXRUN_DEVICE", default_value_t)]
    device: Architecture,
    /// How many devices a CUDA program finds [default: 1]
    #[arg(long, env = "PTXRUN_DEVICES", value_name = "N")]
    devices: Option<NonZeroUsize>,
    /// Log each call of a CUDA program, with its arguments, result and time
    #[arg(long, env = "PTXRUN_TRACE", value_parser = runtime::parse_switch)]
    trace: bool,
}

impl DeviceFlags {
    fn options(&self) -> Options {
        Options {
            engine: self.engine,
            backend: self.backend,
            specialise: self.specialise,
            threads: self.threads,
            architecture: self.device,
            devices: self.devices,
            trace: self.trace,
            ..self.schedule.options()
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error("{0}")]
    Input(String),
    /// The output has said what.
    #[error("a problem was found")]
    Found,
    /// Another process has said what.
    #[error("status {0}")]
    Status(u8),
}

type Result<T> = std::result::Result<T, Failure>;

/// Says what could not be done, and then why.
fn cannot<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> Failure {
    move |cause| Failure::Input(format!("cannot {what}: {cause}"))
}

/// A reader that has closed its pipe wants no more, which is no failure.
fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut output = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map_err(cannot("write to standard output")),
    }
}

fn run(line: CommandLine, matches: &ArgMatches) -> Result<()> {
    match line.command {
        Some(Command::Exec { device, capture, program, args, trace }) => {
            exec::run(&device.options(), &trace.options(), capture, &program, &args)
        }
        Some(Command::Check(arguments)) => check::run(arguments),
        Some(Command::Debug(arguments)) => debug::run(arguments, matches),
        Some(Command::Profile(arguments)) => profile::run(arguments),
        Some(Command::Dap) => debug::serve_editor(),
        Some(Command::Doctor { program, device }) => {
            doctor::run(Options { architecture: device, ..Options::default() }, &program)
        }
        Some(Command::Analyze(arguments)) => analyze::run(arguments),
        Some(Command::Opt(arguments)) => opt::run(arguments),
        Some(Command::Extract(arguments)) => extract::run(arguments),
        Some(Command::Library) => {
            let path = library::unpack()?;
            print(|output| output.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))
        }
        None => file::run(
            &line.file.unwrap_or_default(),
            line.launch,
            line.device.options(),
            &line.trace.options(),
        ),
    }
}

pub fn main() -> ExitCode {
    let matches =
        CommandLine::command().get_matches_from(debug::with_gdb_flags(std::env::args_os().collect()));
    let line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let failure = match run(line, &matches) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Found) => return ExitCode::FAILURE,
        Err(Failure::Status(status)) => return ExitCode::from(status),
        Err(failure) => failure,
    };
    let _nowhere_to_complain = writeln!(std::io::stderr(), "error: {failure}");
    ExitCode::from(if matches!(failure, Failure::Runtime(runtime::Error::Fault { .. })) { 1 } else { 2 })
}
