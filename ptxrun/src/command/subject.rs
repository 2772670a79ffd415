//! The *subject* of `check`, `debug` and `profile`: a file or a program, which runs in a child
//! process with a tool inside.
//!
//! For a file, the child is `ptxrun FILE`, so both kinds of subject are handled alike.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use clap::Args;
use ptxrun_runtime::{Options, Timeout};
use tempfile::TempDir;

use super::input::{Input, is_standard_input};
use super::launch::Launch;
use super::nvcc::{self, Object};
use super::options::MachineFlags;
use super::{Failure, Result, cannot, exec, output};

#[derive(Args, Clone)]
pub struct Subject {
    /// PTX, CUDA source or a capture; - for standard input
    #[arg(value_name = "FILE", required_unless_present = "program", conflicts_with = "program")]
    file: Option<PathBuf>,
    /// A CUDA program, or any command that starts some, with its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten, next_help_heading = "Launch")]
    launch: Launch,
    #[arg(skip)]
    substitute: Option<Arc<Substitute>>,
}

/// A temporary file that runs in place of CUDA source, or of a stream that can be read only once.
struct Substitute {
    path: PathBuf,
    is_program: bool,
    _folder: TempDir,
}

impl Substitute {
    fn file(input: &Input) -> Result<Self> {
        let folder = output::temporary_folder()?;
        Ok(Self { path: input.save_in(folder.path())?, is_program: false, _folder: folder })
    }

    fn program(object: Object) -> Result<Self> {
        object.link().map(|(path, folder)| Self { path, is_program: true, _folder: folder })
    }
}

impl Subject {
    /// Compiles CUDA source, or saves a stream in a file. Call this before any other method.
    pub fn prepare(mut self) -> Result<Self> {
        let device = self.machine.options().device;
        let substitute = match (&self.file, self.program.first().map(Path::new)) {
            (_, Some(program)) if nvcc::is_source(program) => {
                Substitute::program(Object::compile(program, device)?)?
            }
            (Some(file), _) if nvcc::is_source(file) => match Object::compile(file, device)? {
                object if object.is_program() && self.launch.to_flags().is_empty() => {
                    Substitute::program(object)?
                }
                object => Substitute::file(&object.ptx()?)?,
            },
            (Some(file), _) if is_standard_input(file) || !file.is_file() => {
                Substitute::file(&Input::open(file, device)?)?
            }
            _ => return Ok(self),
        };
        self.substitute = Some(Arc::new(substitute));
        Ok(self)
    }

    /// Returns whether the subject is one launch of a module or a capture, and not a program.
    pub fn is_file(&self) -> bool {
        self.substitute.as_ref().map_or(self.file.is_some(), |it| !it.is_program)
    }

    /// Returns the name that limits the tool to some of a program's launches. For a file,
    /// `--kernel` picks the kernel to launch instead, so this is `None`.
    pub fn kernel_filter(&self) -> Option<String> {
        self.launch.kernel.clone().filter(|_| !self.is_file())
    }

    /// Returns the message for a run in which the tool saw no launch.
    pub fn nothing_launched(&self) -> String {
        let name = self.kernel_filter().map_or(String::new(), |name| format!(" named {name}"));
        format!("no kernel{name} was launched")
    }

    /// Returns the same subject under a random schedule, or under the ascending one for `None`.
    pub fn with_seed(&self, seed: Option<u64>) -> Self {
        Self { machine: self.machine.with_seed(seed), ..self.clone() }
    }

    /// Returns the shell command that runs `script` in the debugger on this subject. For a program
    /// it leaves out `--kernel`, which `debug` does not take.
    pub fn debug_command(&self, script: &[String]) -> String {
        let mut words = vec!["ptxrun".to_owned(), "debug".into()];
        words.extend(script.iter().flat_map(|command| ["-ex".into(), command.clone()]));
        words.extend(self.machine.to_flags());
        words.extend(self.file.iter().flat_map(|_| self.launch.to_flags()));
        let file = self.file.as_ref().map(|file| file.to_string_lossy());
        let is_like_a_flag = |name: &str| name.starts_with('-') && name != "-";
        words.extend(
            file.iter()
                .map(|it| if is_like_a_flag(it) { format!("./{it}") } else { it.to_string() }),
        );
        words.extend(self.program.first().map(|_| "--".into()));
        words.extend(self.program.iter().map(|word| word.to_string_lossy().into_owned()));
        shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no zero byte")
    }

    /// Makes the command that starts the subject.
    pub fn command(&self, timeout: Option<Timeout>) -> Result<Command> {
        let options = Options { timeout, ..self.machine.options() };
        let words = self.launch.to_flags();
        let named = self.file.as_deref().or(self.program.first().map(Path::new));
        let path =
            self.substitute.as_ref().map(|it| &*it.path).or(named).expect("clap requires one");
        let mut command = if self.is_file() {
            let mut command =
                Command::new(std::env::current_exe().map_err(cannot("find this command"))?);
            command.envs(options.variables()).args(words).arg("--").arg(path);
            command
        } else if let Some(word) = words.iter().find(|word| !word.starts_with("--kernel=")) {
            let flag = word.split('=').next().unwrap_or_default();
            return Err(Failure::Input(format!(
                "{flag} is for a PTX file: a program makes its own launches"
            )));
        } else {
            exec::command(&options, path.as_os_str(), self.program.get(1..).unwrap_or_default())?
        };
        if timeout.is_none() {
            command.env_remove(Timeout::VARIABLE);
        }
        Ok(command)
    }
}
