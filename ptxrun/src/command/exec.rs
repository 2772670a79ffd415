//! `ptxrun exec`: replaces this process by the program, with the library preloaded.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use ptxrun_capture::{FOLDER_VARIABLE, KERNEL_VARIABLE, Recorder};
use ptxrun_runtime::{COMPILER_PASSES, Options, TraceOptions};

use super::nvcc::{self, Object};
use super::process::{exit_code, survive_interrupt};
use super::{Failure, Result, cannot, library};

/// Lets AddressSanitizer accept a library that is loaded before its own. Our library makes this a
/// default, but a program that has defaults of its own hides ours.
const ASAN_ACCEPTS_PRELOADS: &str = "verify_asan_link_order=0";

#[derive(Args, Default)]
pub struct CaptureFlags {
    /// Save each launch in this folder, as a file that ptxrun can replay, debug and profile
    #[arg(long, env = FOLDER_VARIABLE, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// Capture only the kernels of this name, mangled or plain
    #[arg(long, env = KERNEL_VARIABLE, value_name = "NAME", requires = "capture")]
    kernel: Option<String>,
}

pub fn run(
    options: &Options,
    trace: &TraceOptions,
    capture: CaptureFlags,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<()> {
    if nvcc::is_source(program.as_ref()) {
        let object = Object::compile(program.as_ref(), options.device)?;
        return run_source(options, trace, capture, object, arguments);
    }
    let error = capture.add_to(traced(options, trace, program, arguments)?)?.exec();
    Err(cannot(format!("run {}", program.display()))(error))
}

/// Links compiled CUDA source, and runs it as a child. This process stays, to delete the program
/// afterwards.
pub fn run_source(
    options: &Options,
    trace: &TraceOptions,
    capture: CaptureFlags,
    object: Object,
    arguments: &[OsString],
) -> Result<()> {
    survive_interrupt()?;
    let (program, _folder) = object.link()?;
    let status = capture.add_to(traced(options, trace, program.as_os_str(), arguments)?)?.status();
    Failure::unless_zero(exit_code(status.map_err(cannot("run what nvcc has made"))?))
}

impl CaptureFlags {
    /// Makes `command` capture its launches, if the flags ask for that.
    fn add_to(self, mut command: Command) -> Result<Command> {
        if let Some(folder) = self.capture {
            command.env(FOLDER_VARIABLE, Recorder::prepare(&folder)?);
            command.envs(self.kernel.map(|kernel| (KERNEL_VARIABLE, kernel)));
        }
        Ok(command)
    }
}

/// Makes a [`command`] whose compiler passes are traced as `trace` says.
fn traced(
    options: &Options,
    trace: &TraceOptions,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<Command> {
    trace.validate(COMPILER_PASSES)?;
    let mut command = command(options, program, arguments)?;
    command.envs(trace.variables());
    Ok(command)
}

/// Makes the command that runs a program with ptxrun in place of CUDA.
pub fn command(options: &Options, program: &OsStr, arguments: &[OsString]) -> Result<Command> {
    options.validate()?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .envs(options.variables())
        .envs(super::clients::variables())
        .env("ASAN_OPTIONS", prepend(ASAN_ACCEPTS_PRELOADS.as_ref(), "ASAN_OPTIONS"))
        .envs(loader_variables(&library::unpack()?));
    Ok(command)
}

/// Returns the variables that make the dynamic loader take our library in place of NVIDIA's.
pub fn loader_variables(library: &Path) -> [(&'static str, OsString); 2] {
    // The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. A path is the better choice
    // where it can be used, since it also beats a run path in the program.
    let has_space = library.as_os_str().as_encoded_bytes().contains(&b' ');
    let preload = if has_space { library::SONAME.as_ref() } else { library.as_os_str() };
    [("LD_PRELOAD", preload), ("LD_LIBRARY_PATH", library.with_file_name("").as_os_str())]
        .map(|(variable, first)| (variable, prepend(first, variable)))
}

/// Returns the value of a colon-separated variable, with `first` put at its front.
pub fn prepend(first: &OsStr, variable: &str) -> OsString {
    match std::env::var_os(variable) {
        Some(rest) if !rest.is_empty() => [first, &rest].join(":".as_ref()),
        _ => first.to_owned(),
    }
}
