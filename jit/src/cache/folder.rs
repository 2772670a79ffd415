//! The cache's files: who may touch them, and how much room they take.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::process::{Resource, geteuid, getrlimit};

use super::Key;

/// The unit in which files take room.
const BLOCK_BYTES: u64 = 4 << 10;
/// This file has a byte for each block that entries take. Appending is atomic, so processes count
/// together without a lock, and none has to list the folder until it is full.
const TALLY: &str = "ptxrun-tally";
/// The extension of each entry, finished or not. Other files are never removed.
const EXTENSION: &str = ".entry";

pub struct Folder {
    path: PathBuf,
    max_blocks: u64,
}

/// Makes a folder, and returns a path to it that no other user can change.
pub fn private_folder(folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    for step in folder.ancestors() {
        let status = step.metadata()?;
        // Others can add files to a sticky folder, but not replace ours.
        let is_sticky = status.mode() & Mode::SVTX.bits() != 0 && step != folder;
        let is_trusted = [0, geteuid().as_raw()].contains(&status.uid());
        if !is_trusted || status.mode() & 0o022 != 0 && !is_sticky {
            return Err(io::Error::other(format!("another user can write to {}", step.display())));
        }
    }
    Ok(folder)
}

impl Folder {
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        Ok(Self { path: private_folder(path)?, max_blocks: max_bytes / BLOCK_BYTES })
    }

    fn entry(&self, name: Key) -> PathBuf {
        self.path.join(format!("{name}{EXTENSION}"))
    }

    pub fn read(&self, name: Key) -> io::Result<Vec<u8>> {
        let path = self.entry(name);
        let status = fs::symlink_metadata(&path)?;
        // Reading a pipe or a huge file in an entry's place might never end.
        let is_entry = status.is_file() && status.len() / BLOCK_BYTES <= self.max_blocks;
        if is_entry { fs::read(path) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// Adds or replaces an entry, unless it would push much of the rest out.
    pub fn write(&self, name: Key, bytes: &[u8]) -> io::Result<()> {
        let blocks = (bytes.len() as u64).div_ceil(BLOCK_BYTES);
        // A file that passes `ulimit -f` ends the program with a signal.
        let longest = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        if blocks > self.max_blocks / 4 || longest < (bytes.len() as u64).max(2 * self.max_blocks) {
            return Ok(());
        }
        self.make_room(blocks)?;
        let mut file = tempfile::Builder::new().suffix(EXTENSION).tempfile_in(&self.path)?;
        file.write_all(bytes)?;
        // Something else may have the name, which spoils only this entry.
        let _is_removed_then = file.persist(self.entry(name));
        Ok(())
    }

    /// Counts an entry before it is written, so that one which a crash leaves unfinished counts
    /// too.
    fn make_room(&self, blocks: u64) -> io::Result<()> {
        let mut tally =
            File::options().append(true).create(true).mode(0o600).open(self.path.join(TALLY))?;
        let before = tally.metadata()?.len();
        // A tally that is empty may have been deleted.
        if before == 0 || before + blocks > self.max_blocks {
            let kept = self.evict()?;
            let added_meanwhile = tally.metadata()?.len().saturating_sub(before);
            tally.set_len(kept + added_meanwhile)?;
        }
        tally.write_all(&vec![0; blocks as usize])
    }

    /// Keeps the entries that were used last, in three quarters of the room. Returns their blocks.
    fn evict(&self) -> io::Result<u64> {
        let describe = |file: fs::DirEntry| {
            let is_entry = file.file_name().as_encoded_bytes().ends_with(EXTENSION.as_bytes());
            let status = file.metadata().ok().filter(|_| is_entry)?;
            Some((
                Reverse(status.accessed().ok()?),
                status.len().div_ceil(BLOCK_BYTES),
                file.path(),
            ))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.path)?.flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut kept = 0;
        for (_, blocks, path) in entries {
            if kept + blocks <= self.max_blocks / 4 * 3 {
                kept += blocks;
            } else {
                let _another_process_was_first = fs::remove_file(path);
            }
        }
        Ok(kept)
    }
}
