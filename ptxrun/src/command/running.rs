//! A subject's process, and the messages of the tools inside it and its children.

use std::io::Read;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use ptxrun_capture::FOLDER_VARIABLE;
use ptxrun_observe::link::{self, Outbox, SOCKET_VARIABLE, TOOL_VARIABLE};
use ptxrun_runtime::Channel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{Result, cannot, output, progress};

/// Runs the command to its end, and returns its status. `hear` takes each message with the number of its process,
/// and may give a new line of progress.
pub fn observe<Out: Serialize + Send + 'static, In: DeserializeOwned + Send + 'static>(
    command: Command,
    tool: &str,
    settings: &Out,
    mut hear: impl FnMut(usize, In) -> Option<String>,
) -> Result<u8> {
    let (post, events) = channel::<Event<Out, In>>();
    let line = Mutex::new(format!("running {tool}"));
    let line = || line.lock().unwrap_or_else(PoisonError::into_inner);
    let _running = Running::start(command, tool, move |event| drop(post.send(event)))?;
    let listen = || {
        for event in events {
            match event {
                Event::Connected(_, outbox) => outbox.send(settings),
                Event::Message(process, message) => {
                    hear(process, message).into_iter().for_each(|it| *line() = it)
                }
                Event::Exited(exit) => return status_number(exit),
                Event::Disconnected(_) | Event::Output(..) => {}
            }
        }
        unreachable!("the subject's end is told")
    };
    Ok(progress::during(listen, || Some(line().clone())))
}

/// Ctrl-C then ends the child alone, so that this process can still report and tidy up.
pub fn outlive_interrupt() -> Result<()> {
    ctrlc::set_handler(|| {}).map_err(cannot("handle Ctrl-C"))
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
        let folder = output::temporary_folder()?;
        let socket = folder.path().join("socket");
        let listener = UnixListener::bind(&socket)
            .map_err(cannot(format!("listen at {}", socket.display())))?;
        command.env(TOOL_VARIABLE, tool).env(SOCKET_VARIABLE, &socket).env_remove(FOLDER_VARIABLE);
        let mut child =
            command.spawn().map_err(cannot(format!("run {}", command.get_program().display())))?;
        let running = Self {
            id: child.id(),
            has_exited: Arc::default(),
            connections: Arc::default(),
            _folder: folder,
        };

        let has_exited = running.has_exited.clone();
        let connections = running.connections.clone();
        let teller = tell.clone();
        thread::spawn(move || {
            for (number, stream) in
                listener.incoming().flatten().take_while(|_| !has_exited.load(SeqCst)).enumerate()
            {
                let Ok((outbox, inbox)) = stream.try_clone().and_then(link::open) else { continue };
                let mut connections = connections.lock().unwrap_or_else(PoisonError::into_inner);
                let tell = teller.clone();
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
        let has_exited = running.has_exited.clone();
        let connections = running.connections.clone();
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
