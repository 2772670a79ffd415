//! Output files, which are never left half written.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

use super::array::Array;
use super::{Result, cannot, print};

/// Creates a file in the folder of `path`, to be renamed to `path` once it is complete.
pub fn temporary_file_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    file.map_err(|error| error.kind()).map_err(cannot(format!("write {}", path.display())))
}

/// Creates a temporary folder that only this user can enter.
pub fn temporary_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix("ptxrun")
        .permissions(Permissions::from_mode(0o700))
        .tempdir();
    folder.map_err(cannot("make a temporary folder"))
}

/// Returns whether the path is a device or a pipe, such as `/dev/null`, which must be written to
/// and not replaced.
fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

/// Checks that a file can be written, so that a wrong path shows before a long run.
pub fn ensure_writable(path: &Path) -> Result<()> {
    if is_special(path) { Ok(()) } else { temporary_file_beside(path).map(drop) }
}

/// Writes `text` to a file, or to standard output if there is no path.
pub fn write(path: Option<&Path>, text: &str) -> Result<()> {
    let Some(path) = path else { return print(|output| output.write_all(text.as_bytes())) };
    let what = format!("write {}", path.display());
    if is_special(path) {
        return std::fs::write(path, text).map_err(cannot(what));
    }
    // Follow a symbolic link, so that its target is replaced and not the link.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let mut file = temporary_file_beside(&target)?;
    file.write_all(text.as_bytes())
        .and_then(|()| Ok(file.persist(target)?))
        .map(drop)
        .map_err(cannot(what))
}

/// Writes an array as a `.npy` file.
pub fn save(path: &Path, array: &Array) -> Result<()> {
    let file = temporary_file_beside(path)?;
    let written = array.save(file.as_file()).and_then(|()| Ok(file.persist(path)?));
    written.map(drop).map_err(cannot(format!("write {}", path.display())))
}
