//! Starts a subject's process, and receives the messages of the tools inside it and its children.
//!
//! Each process that uses CUDA connects to a Unix socket, which an environment variable names. In
//! this module, `Out` is the type of the messages to a tool, and `In` that of the messages from it.

use std::io::Read;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use ptxrun_capture::FOLDER_VARIABLE;
use ptxrun_observe::link::{self, Outbox, SOCKET_VARIABLE, TOOL_VARIABLE};
use ptxrun_runtime::Channel;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{Result, cannot, output};

/// Makes this process ignore Ctrl-C, which then ends only the child, so that the report can still
/// be written and temporary files removed.
///
/// It sets an empty handler, since a child would inherit `SIG_IGN`.
pub fn survive_interrupt() -> Result<()> {
    ctrlc::set_handler(|| {}).map_err(cannot("handle Ctrl-C"))
}

/// Something that has happened in the subject. Its processes that use CUDA are numbered from 0, in
/// the order in which they connect.
pub enum Event<Out, In> {
    /// A process has connected, and waits for its first message.
    Connected(usize, Outbox<Out>),
    Message(usize, In),
    Disconnected(usize),
    /// The subject has written to a standard stream for which the command was given a pipe.
    Output(Channel, Vec<u8>),
    /// The subject has ended. This follows every message that was sent before then.
    Exited(ExitStatus),
}

/// The open connections, each with the thread that reads it.
type Connections = Arc<Mutex<Vec<(UnixStream, JoinHandle<()>)>>>;

/// A running subject. Dropping it kills the process.
pub struct SubjectProcess {
    id: u32,
    has_exited: Arc<AtomicBool>,
    connections: Connections,
    /// The folder that holds the socket.
    _folder: TempDir,
}

impl SubjectProcess {
    /// Starts `command` with the named tool inside it. `on_event` is called on other threads.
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
        // This thread accepts connections, and starts a reader for each.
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
        // This thread waits for the subject to end, and reports that after all else has been read.
        thread::spawn(move || {
            let status = child.wait().unwrap_or(ExitStatus::from_raw(libc::SIGKILL));
            has_exited.store(true, SeqCst);
            // Wake the accepting thread, so that it sees `has_exited`.
            let _ = UnixStream::connect(socket);
            for reader in close_connections(&connections).into_iter().chain(output).chain(errors) {
                // A reader that has panicked has printed its message already.
                let _ = reader.join();
            }
            on_event(Event::Exited(status));
        });
        Ok(running)
    }
}

impl Drop for SubjectProcess {
    fn drop(&mut self) {
        if !self.has_exited.load(SeqCst) {
            // SAFETY: `kill` takes no pointer and touches no memory of this process.
            unsafe { libc::kill(self.id as i32, libc::SIGKILL) };
        }
        close_connections(&self.connections);
    }
}

/// Shuts every connection down, and returns their readers, which can still read what was sent
/// before.
fn close_connections(connections: &Connections) -> Vec<JoinHandle<()>> {
    let close = |(stream, reader): (UnixStream, _)| {
        // This fails if the other end has closed the connection already.
        let _ = stream.shutdown(Shutdown::Both);
        reader
    };
    connections.lock().unwrap_or_else(PoisonError::into_inner).drain(..).map(close).collect()
}

/// Starts a thread that turns what arrives through a pipe into [`Event::Output`].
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

/// Returns an exit status as a shell reports it: 128 plus the signal's number for a process that
/// was killed.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
