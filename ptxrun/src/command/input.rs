//! The file that a command is given: one on disk, standard input, or CUDA source.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ptxrun_runtime::loading::{HostFile, MAX_PTX_BYTES, check_size};
use ptxrun_runtime::{Architecture, CodeFile};

use super::nvcc::{self, Object};
use super::{Result, cannot};

pub struct Input {
    /// What messages call it.
    pub name: String,
    contents: Contents,
}

enum Contents {
    /// A library may be far larger than the PTX in it.
    Mapped(HostFile),
    Read(Vec<u8>),
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

impl Input {
    /// CUDA source gives its PTX for this device.
    pub fn open(path: &Path, device: Architecture) -> Result<Self> {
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
            .take(MAX_PTX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(cannot(format!("read {name}")))?;
        check_size(&name, bytes.len())?;
        Ok(Self::new(name, bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Mapped(file) => file.bytes(),
            Contents::Read(bytes) => bytes,
        }
    }

    pub fn code(&self, device: Architecture) -> Result<CodeFile> {
        Ok(CodeFile::read(&self.name, self.bytes(), device.number())?)
    }

    /// Makes it a file in this folder, which another process can read again and again.
    pub fn save_in(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(Path::new(&self.name).file_name().unwrap_or("input".as_ref()));
        std::fs::write(&path, self.bytes()).map_err(cannot(format!("write {}", path.display())))?;
        Ok(path)
    }
}
