//! The link between the command and a tool, which runs inside each process that uses CUDA.
//!
//! The command listens on a Unix socket. Each message is a line of JSON. Both ends come from one
//! build, so the messages need no version.

use std::io::{self, BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The environment variable that names the tool which a process should load.
pub const TOOL_VARIABLE: &str = "PTXRUN_TOOL";
/// The environment variable that holds the path of the command's socket.
pub const SOCKET_VARIABLE: &str = "PTXRUN_TOOL_SOCKET";

/// The sending half of a link. Its clones share the socket, and never interleave their messages.
pub struct Outbox<M>(Arc<Mutex<UnixStream>>, PhantomData<fn(M)>);

/// The receiving half of a link, as a blocking iterator that ends when the other side has gone.
pub struct Inbox<M>(BufReader<UnixStream>, PhantomData<fn() -> M>);

/// Splits a connected socket into the two halves of a link.
pub fn open<Out, In>(stream: UnixStream) -> io::Result<(Outbox<Out>, Inbox<In>)> {
    let inbox = Inbox(BufReader::new(stream.try_clone()?), PhantomData);
    Ok((Outbox(Arc::new(Mutex::new(stream)), PhantomData), inbox))
}

/// Connects a tool to the command. It also returns the first message, which the command sends at
/// once.
pub fn connect<Out, In: DeserializeOwned>() -> Result<(Outbox<Out>, Inbox<In>, In)> {
    let path = std::env::var_os(SOCKET_VARIABLE).unwrap_or_default();
    let lost = |cause| {
        Error::InvalidValue(format!("cannot reach the command that set {TOOL_VARIABLE}: {cause}"))
    };
    let (outbox, mut inbox) =
        UnixStream::connect(path).and_then(open).map_err(|error| lost(error.kind()))?;
    let first = inbox.next().ok_or_else(|| lost(io::ErrorKind::UnexpectedEof))?;
    Ok((outbox, inbox, first))
}

impl<M: Serialize> Outbox<M> {
    /// Sends a message. A failure is ignored, since the inbox shows that the other side has gone.
    pub fn send(&self, message: &M) {
        let mut line = serde_json::to_vec(message).expect("messages are plain data");
        line.push(b'\n');
        let _ = self.0.lock().write_all(&line);
    }
}

impl<M> Clone for Outbox<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<M: DeserializeOwned> Iterator for Inbox<M> {
    type Item = M;

    fn next(&mut self) -> Option<M> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        // A process that is killed may leave half a line.
        line.ends_with(b"\n")
            .then(|| serde_json::from_slice(&line).expect("both ends are of one build"))
    }
}
