//! The file that a command is given: one on disk, standard input, or CUDA source.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ptxrun_runtime::loading::HostFile;
use ptxrun_runtime::{CodeFile, DeviceChoice, KernelIndex};

use super::nvcc::{self, Object};
use super::{Failure, Result, cannot};

/// The most that is read from a pipe, which may never end and must be held in memory whole.
const MAX_PIPED_BYTES: usize = 128 << 20;

/// The contents of an input file.
pub struct Input {
    /// The name by which messages refer to the file.
    pub name: String,
    contents: Contents,
}

enum Contents {
    /// A regular file. It is mapped, since a library may be far larger than the PTX in it.
    Mapped(HostFile),
    /// The contents of a stream, or generated text.
    Read(Vec<u8>),
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

impl Input {
    /// Opens a file, or reads standard input for `-`. CUDA source is compiled to PTX for `device`.
    pub fn open(path: &Path, device: DeviceChoice) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let unreadable = cannot(format!("read {name}"));
        if is_standard_input(path) {
            Self::read("<stdin>".into(), std::io::stdin())
        } else if nvcc::is_source(path) {
            Object::compile(path, device)?.ptx()
        } else if path.is_file() {
            Ok(Self { contents: Contents::Mapped(HostFile::open(path).map_err(unreadable)?), name })
        } else {
            Self::read(name, File::open(path).map_err(unreadable)?)
        }
    }

    pub fn new(name: String, bytes: Vec<u8>) -> Self {
        Self { name, contents: Contents::Read(bytes) }
    }

    fn read(name: String, stream: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        stream
            .take(MAX_PIPED_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(cannot(format!("read {name}")))?;
        if bytes.len() > MAX_PIPED_BYTES {
            let limit = MAX_PIPED_BYTES >> 20;
            return Err(Failure::Input(format!(
                "{name} holds more than {limit} MiB, which is the limit for a pipe. Save it as a file"
            )));
        }
        Ok(Self::new(name, bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Mapped(file) => file.bytes(),
            Contents::Read(bytes) => bytes,
        }
    }

    /// Parses every module that the file holds for `device`.
    pub fn code(&self, device: DeviceChoice) -> Result<CodeFile> {
        Ok(CodeFile::read(&self.name, self.bytes(), device)?)
    }

    /// Indexes the kernels that the file holds for `device`.
    pub fn kernel_index(&self, device: DeviceChoice) -> Result<KernelIndex<'_>> {
        Ok(KernelIndex::read(&self.name, self.bytes(), device)?)
    }

    /// Saves the contents as a file in `folder`, which other processes can read any number of
    /// times.
    pub fn save_in(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(Path::new(&self.name).file_name().unwrap_or("input".as_ref()));
        std::fs::write(&path, self.bytes()).map_err(cannot(format!("write {}", path.display())))?;
        Ok(path)
    }
}
