//! The command line: parses it, calls the subcommand's module, and turns the outcome into an exit
//! status.
//!
//! clap makes the help from the doc comments of the types that derive `Parser`, `Subcommand` or
//! `Args`, so those comments are text for users.

mod analyze;
mod argument;
mod array;
mod check;
mod clients;
mod coverage;
mod debug;
mod doctor;
mod exec;
mod extract;
mod file;
mod input;
mod launch;
mod library;
mod nvcc;
mod opt;
mod options;
mod output;
mod process;
mod profile;
mod progress;
mod series;
mod subject;
mod trace;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use ptxrun_runtime::{self as runtime, Options};

use launch::Launch;
use options::{DeviceFlag, EngineFlags};
use trace::TraceFlags;

const USAGE: &str = "\
ptxrun FILE [LAUNCH] [OPTIONS]
       ptxrun exec [OPTIONS] -- PROGRAM [ARGS]...
       ptxrun check|debug|profile|coverage FILE [LAUNCH] [OPTIONS]
       ptxrun check|debug|profile|coverage [OPTIONS] -- PROGRAM [ARGS]...
       ptxrun COMMAND --help";

const AFTER_HELP: &str = "\
A comment `// ptxrun: LAUNCH` in the file gives defaults for the launch options.

Examples:
  ptxrun saxpy.ptx --grid 4 --block 256 --arg u32:1024 --arg f32:2.5 \\
      --arg buf:f32:1024:iota --arg y.npy --print 3 --save 3=result.npy
  ptxrun sum.cu
  ptxrun exec -- ./app
  ptxrun exec -- python script.py
  ptxrun check -- ./tests
  ptxrun debug -ex 'break divergence' -ex run -- ./app
  ptxrun profile --html profile.html -- ./app
  LD_PRELOAD=$(ptxrun library) ./app

Exit status: 0 success; 1 the kernel faulted or timed out, a replay differs, or `check` or `doctor` found a problem;
2 bad usage or input. `exec`, `profile` and `coverage` pass on the program's.";

/// CUDA on a CPU: runs a PTX kernel, or a whole CUDA program
#[derive(Parser)]
#[command(
    version,
    after_help = AFTER_HELP,
    override_usage = USAGE,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    /// PTX, CUDA source or a capture; - for standard input
    #[arg(required = true)]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: EngineFlags,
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
        device: EngineFlags,
        #[command(flatten)]
        capture: exec::CaptureFlags,
        /// An executable, or CUDA source
        program: OsString,
        /// Its arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
        #[command(flatten)]
        trace: TraceFlags,
    },
    /// Find memory errors, races and synchronisation bugs
    Check(check::Check),
    /// Step through kernels, forwards and backwards, and see why lanes parted
    Debug(debug::Debug),
    /// Count bytes, FLOPs, divergence and bank conflicts, by line and by region
    Profile(profile::Profile),
    /// Count the threads that run each line of device code, for lcov
    Coverage(coverage::Coverage),
    /// Be an editor's debugger, by the Debug Adapter Protocol on standard input and output
    Dap,
    /// Say whether a program can run and, if not, what fixes it
    Doctor {
        /// An executable, a shared library, or a Python whose PyTorch and JAX to try
        program: PathBuf,
        #[command(flatten)]
        gpu: DeviceFlag,
    },
    /// Show each kernel's regions, divergent branches, access patterns and phases
    Analyze(analyze::Analyze),
    /// Run passes over PTX, and write PTX again
    Opt(opt::Opt),
    /// List the kernels of a file, or write one as a module of its own
    Extract(extract::Extract),
    /// Print the path of the library that replaces libcudart and libcuda
    Library,
    /// Print the script with which a shell completes this command
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write it into this folder instead, with a page for each command
        folder: Option<PathBuf>,
    },
}

/// Why the command ends with a status other than 0.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    /// The usage or the input is wrong, or a file or process is not available. This is the message.
    #[error("{0}")]
    Input(String),
    /// A problem was found, and the output has described it already.
    #[error("a problem was found")]
    Found,
    /// The command ends with this status. The reason has been printed already, mostly by a child
    /// process.
    #[error("status {0}")]
    Status(u8),
}

impl Failure {
    /// Passes on a child's exit status.
    fn unless_zero(status: u8) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(Self::Status(status)) }
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// Returns a function for `map_err` that makes the message "cannot `what`: cause".
fn cannot<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> Failure {
    move |cause| Failure::Input(format!("cannot {what}: {cause}"))
}

/// Writes to standard output. A closed pipe is no failure, since its reader just wants no more.
fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut output = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map_err(cannot("write to standard output")),
    }
}

/// Writes to standard error. Unlike `eprint!`, it ignores a failure, which has nowhere to be
/// reported.
fn print_error(text: impl std::fmt::Display) {
    let _ = write!(std::io::stderr(), "{text}");
}

/// Writes a line that starts with `note:` to standard error.
fn note(text: &str) {
    print_error(format_args!("note: {text}\n"));
}

fn run(line: CommandLine, matches: &ArgMatches) -> Result<()> {
    match line.command {
        Some(Command::Exec { device, capture, program, args, trace }) => {
            exec::run(&device.options(), &trace.options(), capture, &program, &args)
        }
        Some(Command::Check(arguments)) => check::run(arguments),
        Some(Command::Debug(arguments)) => debug::run(arguments, matches),
        Some(Command::Profile(arguments)) => profile::run(arguments),
        Some(Command::Coverage(arguments)) => coverage::run(arguments),
        Some(Command::Dap) => debug::serve_editor(),
        Some(Command::Doctor { program, gpu }) => {
            doctor::run(Options { device: gpu.device, ..Options::default() }, &program)
        }
        Some(Command::Analyze(arguments)) => analyze::run(arguments),
        Some(Command::Opt(arguments)) => opt::run(arguments),
        Some(Command::Extract(arguments)) => extract::run(arguments),
        Some(Command::Library) => {
            let path = library::unpack()?;
            print(|output| output.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "ptxrun", &mut script);
            print(|output| output.write_all(&script))
        }
        Some(Command::Man { folder: None }) => {
            print(|output| clap_mangen::Man::new(CommandLine::command()).render(output))
        }
        Some(Command::Man { folder: Some(folder) }) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(CommandLine::command(), &folder))
            .map_err(cannot(format!("write into {}", folder.display()))),
        None => file::run(
            &line.file.unwrap_or_default(),
            line.launch,
            line.device.options(),
            &line.trace.options(),
        ),
    }
}

pub fn main() -> ExitCode {
    let matches = CommandLine::command()
        .get_matches_from(debug::with_gdb_flags(std::env::args_os().collect()));
    let line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let failure = match run(line, &matches) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Found) => return ExitCode::FAILURE,
        Err(Failure::Status(status)) => return ExitCode::from(status),
        Err(failure) => failure,
    };
    print_error(format_args!("error: {failure}\n"));
    let is_fault = matches!(failure, Failure::Runtime(runtime::Error::Fault { .. }));
    ExitCode::from(if is_fault { 1 } else { 2 })
}
