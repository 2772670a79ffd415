//! Files in memory, which other processes can map. They have no name, so they end with their last
//! user.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;

use rustix::fs::{
    FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, fcntl_get_seals,
    memfd_create,
};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Creates a file that can grow but never shrink, so that no process can make another's mapping
/// fault.
pub fn create(bytes: u64) -> io::Result<File> {
    let file = File::from(memfd_create("ptxrun", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    grow(&file, bytes).map(|()| file)
}

/// Whether a file is sealed as [`create`] seals it.
pub fn is_sealed(file: impl AsFd) -> bool {
    fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
}

pub(super) fn grow(file: &File, bytes: u64) -> io::Result<()> {
    // Past `ulimit -f`, the system would end the process with a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes > limit) {
        return Err(Errno::FBIG.into());
    }
    if file.metadata()?.len() < bytes { file.set_len(bytes) } else { Ok(()) }
}

/// Gives the pages back to the host. They read as zeros afterwards.
pub(super) fn clear(file: &File, range: &Range<u64>) -> io::Result<()> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(file, flags, range.start, range.end - range.start)?)
}
