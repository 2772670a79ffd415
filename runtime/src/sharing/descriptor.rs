//! Files whose descriptors programs pass to each other. Each ends in a trailer that says what it
//! is.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use bytemuck::{bytes_of, bytes_of_mut};
use ptxrun_machine::memory::file;

use super::refused;
use crate::{Error, Memory, Result};

/// What the exporter wants importers to know, such as the location of the memory.
pub type Note = u64;

/// What a file stands for. The value is the magic number of its trailer.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Subject {
    Pages = u64::from_le_bytes(*b"ptxpage1"),
    Pool = u64::from_le_bytes(*b"ptxpool1"),
}

/// The end of a file: the subject, and then three words that depend on it.
type Trailer = [u64; 4];
const TRAILER_BYTES: u64 = size_of::<Trailer>() as u64;

/// Makes a file of `bytes` zeros and a trailer.
pub(crate) fn create_described(subject: Subject, bytes: u64, words: [u64; 3]) -> Result<File> {
    let trailer: Trailer = [subject as u64, words[0], words[1], words[2]];
    let file = file::create(bytes + TRAILER_BYTES).map_err(refused)?;
    file.write_all_at(bytes_of(&trailer), bytes).map_err(refused)?;
    Ok(file)
}

/// Checks a file's trailer. Returns a descriptor of our own, and the size and words that the file
/// was created with.
pub(crate) fn open_described(
    subject: Subject,
    descriptor: BorrowedFd,
) -> Result<(File, u64, [u64; 3])> {
    let foreign = || Error::InvalidValue("the descriptor was not exported for this call".into());
    if !file::is_sealed(descriptor) {
        return Err(foreign());
    }
    let file = File::from(descriptor.try_clone_to_owned().map_err(refused)?);
    let bytes =
        file.metadata().map_err(refused)?.len().checked_sub(TRAILER_BYTES).ok_or_else(foreign)?;
    let mut trailer = Trailer::default();
    file.read_exact_at(bytes_of_mut(&mut trailer), bytes).map_err(|_| foreign())?;
    let [found, words @ ..] = trailer;
    if found == subject as u64 { Ok((file, bytes, words)) } else { Err(foreign()) }
}

/// A name that tells a pool from every other on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolIdentity {
    pub(super) process: u64,
    pub(super) number: u64,
}

impl PoolIdentity {
    pub fn import(descriptor: BorrowedFd) -> Result<(Self, Note)> {
        let (_, _, [process, number, note]) = open_described(Subject::Pool, descriptor)?;
        Ok((Self { process, number }, note))
    }
}

impl Memory {
    /// Makes a descriptor that stands for a pool. `pool` is the number in the labels of its
    /// allocations.
    pub fn export_pool(&self, pool: usize, note: Note) -> Result<OwnedFd> {
        Ok(create_described(Subject::Pool, 0, [self.exchange.name, pool as u64, note])?.into())
    }
}
