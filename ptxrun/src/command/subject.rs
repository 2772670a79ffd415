//! What `check`, `debug` and `profile` work on: a file or a program, in a process of its own with a tool inside.
//!
//! A file is run by this same command, so both kinds take one path.

use std::ffi::OsString;
use std::io::Read;
use std::net::Shutdown;
use std::num::NonZeroUsize;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use clap::Args;
use ptxrun_capture::FOLDER_VARIABLE;
use ptxrun_observe::link::{self, Outbox, SOCKET_VARIABLE, TOOL_VARIABLE};
use ptxrun_runtime::{Architecture, Channel, Options};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::launch::Launch;
use super::schedule::ScheduleFlags;
use super::{Failure, Result, cannot, exec};

#[derive(Args, Clone)]
pub struct Subject {
    /// A PTX file, or a capture
    #[arg(value_name = "FILE", required_unless_present = "program", conflicts_with = "program")]
    file: Option<PathBuf>,
    /// A CUDA program, or any command that starts some, with its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
    /// The GPU that the device reports: sm_80 or sm_90
    #[arg(long, env = "PTXRUN_DEVICE", default_value_t)]
    device: Architecture,
    /// How many devices a CUDA program finds [default: 1]
    #[arg(long, env = "PTXRUN_DEVICES", value_name = "N")]
    devices: Option<NonZeroUsize>,
    #[command(flatten)]
    pub schedule: ScheduleFlags,
    #[command(flatten, next_help_heading = "Launch")]
    launch: Launch,
}

impl Subject {
    pub fn is_file(&self) -> bool {
        self.file.is_some()
    }

    /// With a program, `--kernel` picks among its launches.
    pub fn kernel_filter(&self) -> Option<String> {
        self.launch.kernel.clone().filter(|_| !self.is_file())
    }

    pub fn with_seed(&self, seed: Option<u64>) -> Self {
        Self { schedule: ScheduleFlags::of(seed), ..self.clone() }
    }

    /// What a user types to run these commands in the debugger. A program stops in all its kernels.
    pub fn debug_command(&self, script: &[String]) -> String {
        let mut words = vec!["ptxrun".to_owned(), "debug".into()];
        words.extend(script.iter().flat_map(|command| ["-ex".into(), command.clone()]));
        words.extend((self.device != Architecture::default()).then(|| format!("--device={}", self.device)));
        words.extend(self.devices.map(|devices| format!("--devices={devices}")));
        words.extend(self.schedule.seed_of_run(0).iter().flat_map(|_| self.schedule.words()));
        words.extend(self.file.iter().flat_map(|_| self.launch.words()));
        let file = self.file.as_ref().map(|file| file.to_string_lossy());
        words.extend(
            file.iter().map(|it| if it.starts_with('-') { format!("./{it}") } else { it.to_string() }),
        );
        words.extend(self.program.first().map(|_| "--".into()));
        words.extend(self.program.iter().map(|word| word.to_string_lossy().into_owned()));
        shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no zero byte")
    }

    pub fn command(&self) -> Result<Command> {
        let Some((program, arguments)) = self.program.split_first() else {
            let mut command = Command::new(std::env::current_exe().map_err(cannot("find this command"))?);
            command
                .arg(format!("--device={}", self.device))
                .args(self.schedule.words())
                .args(self.launch.words())
                .arg("--")
                .args(&self.file);
            return Ok(command);
        };
        if let Some(word) = self.launch.words().iter().find(|word| !word.starts_with("--kernel=")) {
            let flag = word.split('=').next().unwrap_or_default();
            return Err(Failure::Input(format!(
                "{flag} is for a PTX file: a program makes its own launches"
            )));
        }
        exec::command(
            &Options { architecture: self.device, devices: self.devices, ..self.schedule.options() },
            program,
            arguments,
        )
    }
}

/// Each process that uses CUDA has a number, from 0.
pub enum Event<Out, In> {
    /// The process waits for its first message.
    Connected(usize, Outbox<Out>),
    Message(usize, In),
    Disconnected(usize),
    /// From a stream that the command was given a pipe for.
    Output(Channel, Vec<u8>),
    /// Comes after every message that was sent before the subject ended.
    Exited(ExitStatus),
}

type Connections = Arc<Mutex<Vec<(UnixStream, JoinHandle<()>)>>>;

/// Dropping it kills the subject.
pub struct Running {
    id: u32,
    has_exited: Arc<AtomicBool>,
    connections: Connections,
    _folder: TempDir,
}

impl Running {
    /// `tell` is called on other threads.
    pub fn start<Out: 'static, In: DeserializeOwned + 'static>(
        mut command: Command,
        tool: &str,
        tell: impl Fn(Event<Out, In>) + Clone + Send + 'static,
    ) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("ptxrun").tempdir().map_err(cannot("make a temporary folder"))?;
        let socket = folder.path().join("socket");
        let listener =
            UnixListener::bind(&socket).map_err(cannot(format!("listen at {}", socket.display())))?;
        command.env(TOOL_VARIABLE, tool).env(SOCKET_VARIABLE, &socket).env_remove(FOLDER_VARIABLE);
        let mut child =
            command.spawn().map_err(cannot(format!("run {}", command.get_program().display())))?;
        let running =
            Self { id: child.id(), has_exited: Arc::default(), connections: Arc::default(), _folder: folder };

        let (has_exited, connections, teller) =
            (running.has_exited.clone(), running.connections.clone(), tell.clone());
        thread::spawn(move || {
            for (number, stream) in
                listener.incoming().flatten().take_while(|_| !has_exited.load(SeqCst)).enumerate()
            {
                let Ok((outbox, inbox)) = stream.try_clone().and_then(link::open) else { continue };
                let (mut connections, tell) =
                    (connections.lock().unwrap_or_else(PoisonError::into_inner), teller.clone());
                let reader = thread::spawn(move || {
                    tell(Event::Connected(number, outbox));
                    inbox.for_each(|message| tell(Event::Message(number, message)));
                    tell(Event::Disconnected(number));
                });
                connections.retain(|(_, reader)| !reader.is_finished());
                connections.push((stream, reader));
            }
        });
        let output = child.stdout.take().map(|pipe| forward(pipe, Channel::Output, tell.clone()));
        let errors = child.stderr.take().map(|pipe| forward(pipe, Channel::Error, tell.clone()));
        let (has_exited, connections) = (running.has_exited.clone(), running.connections.clone());
        thread::spawn(move || {
            let status = child.wait().unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
            has_exited.store(true, SeqCst);
            let _wakes_the_listener = UnixStream::connect(socket);
            for reader in hang_up(&connections).into_iter().chain(output).chain(errors) {
                let _it_has_said_why = reader.join();
            }
            tell(Event::Exited(status));
        });
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_exited.load(SeqCst) {
            // SAFETY: this needs nothing of the caller.
            unsafe { libc::kill(self.id as i32, libc::SIGKILL) };
        }
        hang_up(&self.connections);
    }
}

/// What has been sent can still be read.
fn hang_up(connections: &Connections) -> Vec<JoinHandle<()>> {
    let close = |(stream, reader): (UnixStream, _)| {
        let _it_may_be_closed = stream.shutdown(Shutdown::Both);
        reader
    };
    connections.lock().unwrap_or_else(PoisonError::into_inner).drain(..).map(close).collect()
}

fn forward<Out, In>(
    mut pipe: impl Read + Send + 'static,
    channel: Channel,
    tell: impl Fn(Event<Out, In>) + Send + 'static,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            tell(Event::Output(channel, buffer[..length].to_vec()));
        }
    })
}

/// As a shell has it.
pub fn status_number(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
