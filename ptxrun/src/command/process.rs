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

/// Runs the command to its end, and returns its status. `on_message` takes each message with the
/// number of its process, and may give a new line of progress.
pub fn observe<Out: Serialize + Send + 'static, In: DeserializeOwned + Send + 'static>(
    command: Command,
    tool: &str,
    settings: &Out,
    mut on_message: impl FnMut(usize, In) -> Option<String>,
) -> Result<u8> {
    let (sender, events) = channel::<Event<Out, In>>();
    let line = Mutex::new(format!("running {tool}"));
    let line = || line.lock().unwrap_or_else(PoisonError::into_inner);
    let _running = SubjectProcess::start(command, tool, move |event| drop(sender.send(event)))?;
    let listen = || {
        for event in events {
            match event {
                Event::Connected(_, outbox) => outbox.send(settings),
                Event::Message(process, message) => {
                    on_message(process, message).into_iter().for_each(|it| *line() = it)
                }
                Event::Exited(exit) => return exit_code(exit),
                Event::Disconnected(_) | Event::Output(..) => {}
            }
        }
        unreachable!("the subject's end is told")
    };
    Ok(progress::during(listen, || Some(line().clone())))
}

/// Ctrl-C then ends the child alone, so that this process can still report and tidy up.
pub fn survive_interrupt() -> Result<()> {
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
pub struct SubjectProcess {
    id: u32,
    has_exited: Arc<AtomicBool>,
    connections: Connections,
    _folder: TempDir,
}

impl SubjectProcess {
    /// `on_event` is called on other threads.
    pub fn start<Out: 'static, In: DeserializeOwned + 'static>(
        mut command: Command,
        tool: &str,
        on_event: impl Fn(Event<Out, In>) + Clone + Send + 'static,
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
        let on_connection_event = on_event.clone();
        thread::spawn(move || {
            for (number, stream) in
                listener.incoming().flatten().take_while(|_| !has_exited.load(SeqCst)).enumerate()
            {
                let Ok((outbox, inbox)) = stream.try_clone().and_then(link::open) else { continue };
                let mut connections = connections.lock().unwrap_or_else(PoisonError::into_inner);
                let on_event = on_connection_event.clone();
                let reader = thread::spawn(move || {
                    on_event(Event::Connected(number, outbox));
                    inbox.for_each(|message| on_event(Event::Message(number, message)));
                    on_event(Event::Disconnected(number));
                });
                connections.retain(|(_, reader)| !reader.is_finished());
                connections.push((stream, reader));
            }
        });
        let output =
            child.stdout.take().map(|pipe| forward(pipe, Channel::Output, on_event.clone()));
        let errors =
            child.stderr.take().map(|pipe| forward(pipe, Channel::Error, on_event.clone()));
        let has_exited = running.has_exited.clone();
        let connections = running.connections.clone();
        thread::spawn(move || {
            let status = child.wait().unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
            has_exited.store(true, SeqCst);
            let _wakes_the_listener = UnixStream::connect(socket);
            for reader in close_connections(&connections).into_iter().chain(output).chain(errors) {
                let _it_has_said_why = reader.join();
            }
            on_event(Event::Exited(status));
        });
        Ok(running)
    }
}

impl Drop for SubjectProcess {
    fn drop(&mut self) {
        if !self.has_exited.load(SeqCst) {
            // SAFETY: this needs nothing of the caller.
            unsafe { libc::kill(self.id as i32, libc::SIGKILL) };
        }
        close_connections(&self.connections);
    }
}

/// What has been sent can still be read.
fn close_connections(connections: &Connections) -> Vec<JoinHandle<()>> {
    let close = |(stream, reader): (UnixStream, _)| {
        let _it_may_be_closed = stream.shutdown(Shutdown::Both);
        reader
    };
    connections.lock().unwrap_or_else(PoisonError::into_inner).drain(..).map(close).collect()
}

fn forward<Out, In>(
    mut pipe: impl Read + Send + 'static,
    channel: Channel,
    on_event: impl Fn(Event<Out, In>) + Send + 'static,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            on_event(Event::Output(channel, buffer[..length].to_vec()));
        }
    })
}

/// As a shell has it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
