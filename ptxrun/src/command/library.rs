//! The replacement libraries and the Python adapters, which the command carries and unpacks where
//! only its user can write.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use ptxrun_bridge::libraries::{BLAS, DNN, FFT, Library, NVML, RAND, SOLVER, SPARSE};
use ptxrun_runtime::cache::private_folder;

use super::{Failure, Result};

/// The embedded libraries, in the order in which [`embedded`] names their crates.
pub const LIBRARIES: [Library; 8] =
    [Library { file_name: FILE_NAME, links: &LINKS }, BLAS, FFT, RAND, SOLVER, SPARSE, NVML, DNN];

/// Returns a hash of all the libraries, which names their folder, and the bytes of each.
fn embedded() -> (&'static str, [&'static [u8]; LIBRARIES.len()]) {
    ptxrun_embed::libraries!(
        ptxrun_cuda,
        ptxrun_blas,
        ptxrun_fft,
        ptxrun_rand,
        ptxrun_solver,
        ptxrun_sparse,
        ptxrun_nvml,
        ptxrun_dnn
    )
}

/// A hash of the adapters, and their files. The library looks for those beside itself.
const PYTHON: (&str, &[(&str, &[u8])]) = ptxrun_embed::python_files!();

const FILE_NAME: &str = "libptxrun.so";
pub const SONAME: &str = "libcudart.so.13";
/// The names by which programs load the runtime and driver library, and linkers find it.
pub const LINKS: [&str; 5] =
    [SONAME, "libcudart.so.12", "libcudart.so", "libcuda.so.1", "libcuda.so"];

/// Unpacks the libraries into one folder, and returns the path of the runtime and driver library.
/// A container's user often has no cache folder, so a temporary one may stand in.
pub fn unpack() -> Result<PathBuf> {
    // SAFETY: this needs nothing of the caller.
    let user = unsafe { libc::geteuid() };
    let cache = dirs::cache_dir().map(|folder| folder.join("ptxrun"));
    let temporary = [Some(std::env::temp_dir()), dirs::runtime_dir(), Some("/var/tmp".into())];
    let temporary =
        temporary.into_iter().flatten().map(|folder| folder.join(format!("ptxrun-{user}")));
    let (hash, contents) = embedded();
    let mut causes = String::new();
    for home in cache.into_iter().chain(temporary) {
        let folder = claim(&home.join(format!("{hash}{}", PYTHON.0)));
        match folder.and_then(|folder| fill(&folder, contents).map(|()| folder)) {
            Ok(folder) => return Ok(folder.join(FILE_NAME)),
            Err(cause) => causes += &format!("\n  {}: {cause}", home.display()),
        }
    }
    Err(Failure::Input(format!(
        "there is no place for the library. Set XDG_CACHE_HOME to a folder of your own, from \
         which programs can run{causes}"
    )))
}

/// Makes a private folder from which programs can load the libraries.
fn claim(folder: &Path) -> io::Result<PathBuf> {
    let folder = private_folder(folder)?;
    if folder.to_string_lossy().contains([':', ';', '$']) {
        return Err(io::Error::other("the loader misreads :, ; and $ in a path"));
    }
    if is_mounted_noexec(&folder)? {
        return Err(io::Error::other("it is mounted `noexec`"));
    }
    Ok(folder)
}

fn is_mounted_noexec(folder: &Path) -> io::Result<bool> {
    Ok(rustix::fs::statvfs(folder)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
}

/// Writes every file and link into the folder. Each step is atomic, so first runs may race.
fn fill(folder: &Path, contents: [&[u8]; LIBRARIES.len()]) -> io::Result<()> {
    for (library, contents) in LIBRARIES.iter().zip(contents) {
        write_unless_whole(folder, library.file_name, contents)?;
        for link in library.links {
            unless_present(symlink(library.file_name, folder.join(link)))?;
        }
    }
    PYTHON.1.iter().try_for_each(|(name, contents)| write_unless_whole(folder, name, contents))
}

fn write_unless_whole(folder: &Path, file_name: &str, contents: &[u8]) -> io::Result<()> {
    let path = folder.join(file_name);
    let is_whole = || path.metadata().map(|status| status.len() == contents.len() as u64).ok();
    if is_whole() == Some(true) {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    unfinished.write_all(contents)?;
    unfinished.as_file().sync_all()?;
    // Only a damaged file is replaced. A library that a program has loaded must stay the same file,
    // or its other names would load it again.
    let saved = match is_whole() {
        Some(false) => unfinished.persist(&path),
        _ => unfinished.persist_noclobber(&path),
    };
    unless_present(saved.map(drop).map_err(|failure| failure.error))
}

/// Treats a file that another process has created meanwhile as success.
fn unless_present(creation: io::Result<()>) -> io::Result<()> {
    match creation {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}
