//! The replacement library, which the command carries and unpacks where only its user can write.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::{Failure, Result};

static HASH_AND_CONTENTS: (&str, &[u8]) = ptxrun_embed::library!();

const FILE_NAME: &str = "libptxrun.so";
pub const SONAME: &str = "libcudart.so.13";
/// The names by which programs load it, and by which linkers find it.
pub const LINKS: [&str; 5] =
    [SONAME, "libcudart.so.12", "libcudart.so", "libcuda.so.1", "libcuda.so"];

/// Returns the library's path. A container's user often has no cache folder, so a temporary one may stand in.
pub fn unpack() -> Result<PathBuf> {
    // SAFETY: this needs nothing of the caller.
    let user = unsafe { libc::geteuid() };
    let cache = dirs::cache_dir().map(|folder| folder.join("ptxrun"));
    let temporary = [Some(std::env::temp_dir()), dirs::runtime_dir(), Some("/var/tmp".into())];
    let temporary =
        temporary.into_iter().flatten().map(|folder| folder.join(format!("ptxrun-{user}")));
    let mut causes = String::new();
    for home in cache.into_iter().chain(temporary) {
        match claim(&home.join(HASH_AND_CONTENTS.0), user).and_then(|folder| fill(&folder)) {
            Ok(library) => return Ok(library),
            Err(cause) => causes += &format!("\n  {}: {cause}", home.display()),
        }
    }
    Err(Failure::Input(format!(
        "there is no place for the library. Set XDG_CACHE_HOME to a folder of your own, from which programs can run{causes}"
    )))
}

/// Makes the folder, and returns a path to it that no other user can change.
fn claim(folder: &Path, user: u32) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    if folder.to_string_lossy().contains([':', ';', '$']) {
        return Err(io::Error::other("the loader misreads :, ; and $ in a path"));
    }
    if is_mounted_noexec(&folder)? {
        return Err(io::Error::other("it is mounted `noexec`"));
    }
    for step in folder.ancestors() {
        let status = step.metadata()?;
        // Others can add files to a sticky folder, but not replace ours.
        let is_sticky = status.mode() & libc::S_ISVTX != 0 && step != folder;
        if ![0, user].contains(&status.uid()) || status.mode() & 0o022 != 0 && !is_sticky {
            return Err(io::Error::other(format!("another user can write to {}", step.display())));
        }
    }
    Ok(folder)
}

fn is_mounted_noexec(folder: &Path) -> io::Result<bool> {
    Ok(rustix::fs::statvfs(folder)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
}

/// Each step is atomic, so first runs may race.
fn fill(folder: &Path) -> io::Result<PathBuf> {
    let library = folder.join(FILE_NAME);
    let contents = HASH_AND_CONTENTS.1;
    if !fs::metadata(&library).is_ok_and(|status| status.len() == contents.len() as u64) {
        let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
        unfinished.write_all(contents)?;
        unfinished.as_file().sync_all()?;
        // A library that a program has loaded must stay the same file, or its other names would load it again.
        let saved = if library.metadata().is_ok_and(|status| status.len() != contents.len() as u64)
        {
            unfinished.persist(&library)
        } else {
            unfinished.persist_noclobber(&library)
        };
        unless_present(saved.map(drop).map_err(|failure| failure.error))?;
    }
    LINKS.iter().try_for_each(|name| unless_present(symlink(FILE_NAME, folder.join(name))))?;
    Ok(library)
}

fn unless_present(creation: io::Result<()>) -> io::Result<()> {
    creation.or_else(
        |error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
    )
}
