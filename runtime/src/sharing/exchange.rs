//! Hands the file behind a token to the processes of the same user.
//!
//! The exporter listens on an abstract Unix socket, which needs no rights over the other process
//! and leaves nothing behind.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use bytemuck::{bytes_of, bytes_of_mut};
use parking_lot::Mutex;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, send, sendmsg, sockopt,
};
use rustix::process::geteuid;

use super::event::Boards;
use super::refused;
use crate::{Error, Result, threads};

const MAGIC: u64 = u64::from_le_bytes(*b"ptxipc01");
/// An importer that connects and then sends nothing holds the others up for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// What a token can be opened as.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Event,
    /// Memory of the pool with this number, or of no pool for 0.
    Memory(u64),
}

impl Purpose {
    fn word(self) -> u64 {
        if let Self::Memory(pool) = self { pool } else { u64::MAX }
    }
}

/// The name of an export, by which other processes open it. No two exports have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    pub(super) process: u64,
    key: u64,
    purpose: u64,
}

impl Token {
    pub fn to_bytes(self) -> [u8; 64] {
        bytemuck::cast([MAGIC, self.process, self.key, self.purpose, 0, 0, 0, 0])
    }

    pub fn from_bytes(bytes: [u8; 64]) -> Result<Self> {
        match bytemuck::cast::<_, [u64; 8]>(bytes) {
            [MAGIC, process, key, purpose, ..] => Ok(Self { process, key, purpose }),
            _ => Err(Error::InvalidValue("no process has exported this handle".into())),
        }
    }

    pub(super) fn require(self, purpose: Purpose) -> Result<()> {
        let mismatch =
            || Error::InvalidValue("the handle was exported for another call or pool".into());
        (self.purpose == purpose.word()).then_some(()).ok_or_else(mismatch)
    }

    /// Asks the exporter where the export lies. Without `wants_file`, no descriptor of its file is
    /// opened here.
    pub(super) fn redeem(self, wants_file: bool) -> Result<(FileRange, Option<File>)> {
        let failed = |cause: &str| {
            Error::InvalidHandle(format!("cannot open another process's handle: {cause}"))
        };
        let gone = || {
            failed(
                "its exporter has ended, or is on another machine or in another network namespace",
            )
        };
        let stream = address(self.process).and_then(|address| UnixStream::connect_addr(&address));
        let stream = stream.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => gone(),
            _ => refused(error),
        })?;
        if !is_same_user(&stream) {
            return Err(failed("it belongs to another user"));
        }
        retry_on_intr(|| send(&stream, bytes_of(&self.key), SendFlags::NOSIGNAL))
            .map_err(|_| gone())?;
        let mut range = FileRange::default();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut files = RecvAncillaryBuffer::new(if wants_file { &mut space } else { &mut [] });
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
        let receive = || {
            recvmsg(&stream, &mut [IoSliceMut::new(bytes_of_mut(&mut range))], &mut files, flags)
        };
        retry_on_intr(receive)
            .ok()
            .filter(|reply| reply.bytes == size_of::<FileRange>())
            .ok_or_else(gone)?;
        let file = files.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
            _ => None,
        });
        match range {
            [_, 0] => Err(failed("its exporter has freed it")),
            // The system drops a descriptor for which the process has no room.
            _ if wants_file && file.is_none() => Err(refused(Errno::MFILE)),
            _ => Ok((range, file)),
        }
    }
}

/// An offset in a file, and a number of bytes.
pub(super) type FileRange = [u64; 2];
type Offers = Mutex<HashMap<u64, (Arc<File>, FileRange)>>;

/// What a family of devices has exported. It costs nothing until the first export.
pub(crate) struct Exchange {
    /// The name by which other processes find the socket. It is random, since process numbers
    /// repeat.
    pub(super) name: u64,
    offers: Arc<Offers>,
    is_listening: Mutex<bool>,
    pub(super) boards: Mutex<Boards>,
}

impl Exchange {
    pub fn new() -> Arc<Self> {
        let name = RandomState::new().hash_one(std::process::id());
        Arc::new(Self {
            name,
            offers: Arc::default(),
            is_listening: Mutex::new(false),
            boards: Mutex::default(),
        })
    }

    /// Lets other processes open a range of a file. `key` must never be used for anything else.
    pub(super) fn offer(
        &self,
        key: u64,
        purpose: Purpose,
        file: Arc<File>,
        range: FileRange,
    ) -> Result<Token> {
        let mut is_listening = self.is_listening.lock();
        if !*is_listening {
            self.listen()?;
            *is_listening = true;
        }
        self.offers.lock().insert(key, (file, range));
        Ok(Token { process: self.name, key, purpose: purpose.word() })
    }

    pub fn withdraw(&self, key: u64) {
        self.offers.lock().remove(&key);
    }

    fn listen(&self) -> Result<()> {
        let listener = address(self.name)
            .and_then(|address| UnixListener::bind_addr(&address))
            .map_err(refused)?;
        let descriptor = listener.as_raw_fd();
        let offers = Arc::clone(&self.offers);
        threads::spawn("share", move || {
            for stream in listener.incoming() {
                match stream {
                    Ok(stream) => drop(serve(stream, &offers)),
                    // The process is out of descriptors, until the program closes one.
                    Err(_) => std::thread::sleep(RETRY_INTERVAL),
                }
            }
        })?;
        close_in_children(descriptor);
        Ok(())
    }
}

fn address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ptxrun-{name:016x}"))
}

fn is_same_user(stream: &UnixStream) -> bool {
    sockopt::socket_peercred(stream).is_ok_and(|peer| peer.uid == geteuid())
}

/// Answers one importer. A failure is the importer's to report.
fn serve(mut stream: UnixStream, offers: &Offers) -> io::Result<()> {
    if !is_same_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut key = 0_u64;
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    stream.read_exact(bytes_of_mut(&mut key))?;
    let offer = offers.lock().get(&key).cloned();
    let descriptors = Vec::from_iter(offer.iter().map(|(file, _)| file.as_fd()));
    let range = offer.as_ref().map_or(FileRange::default(), |&(_, range)| range);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut files = SendAncillaryBuffer::new(&mut space);
    files.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| {
        sendmsg(&stream, &[IoSlice::new(bytes_of(&range))], &mut files, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

/// Closes the socket in forked children, which lack its thread. If a child kept it and outlived us,
/// importers would wait for ever.
fn close_in_children(listener: i32) {
    static LISTENER: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn in_child() {
        // SAFETY: the descriptor's only user is a thread that the child does not have.
        unsafe { libc::close(LISTENER.swap(-1, Relaxed)) };
    }
    LISTENER.store(listener, Relaxed);
    // SAFETY: the handler only closes a descriptor, which is allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}
