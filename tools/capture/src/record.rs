//! The tool that saves each launch.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use atomic_write_file::AtomicWriteFile;
use ptxrun_runtime::tool::{Launched, Tool, Yield};
use ptxrun_runtime::{Dim3, Error, Kernel, Result, is_called, plain_name};

use crate::code::{Code, uses_textures};
use crate::format::{Capture, Contents, Extent, Header, Region};
use crate::reach::{self, Chosen};
use crate::textures::Texture;

/// This environment variable names the folder for captures, and turns capturing on.
pub const FOLDER_VARIABLE: &str = "PTXRUN_CAPTURE";
/// This environment variable names the only kernel to capture.
pub const KERNEL_VARIABLE: &str = "PTXRUN_CAPTURE_KERNEL";

const EXTENSION: &str = ".ptxcap";
const MAX_NAME_LENGTH: usize = 60;

/// The tool that writes a capture of each launch into a folder.
pub struct Recorder {
    folder: PathBuf,
    kernel: Option<String>,
    /// The number of the next file.
    next: AtomicU64,
    /// The kernels that cannot be captured, and that the user has been warned of.
    refused: Mutex<HashSet<String>>,
    /// Whether a kernel with the wanted name has been launched.
    has_met_kernel: AtomicBool,
}

fn warn(text: &str) {
    let _nowhere_to_complain = writeln!(io::stderr(), "ptxrun: {text}");
}

fn cannot_write(folder: &Path, cause: &io::Error) -> Error {
    Error::InvalidValue(format!("cannot write a capture in {}: {}", folder.display(), cause.kind()))
}

/// Returns the highest number that a capture in the folder has, or 0.
fn highest_number(folder: &Path) -> u32 {
    let number_of = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.strip_suffix(EXTENSION)?.split('-').next()?.parse().ok()
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(number_of).max().unwrap_or(0)
}

impl Recorder {
    /// Returns a recorder if the environment asks for captures.
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(folder) = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty())
        else {
            return Ok(None);
        };
        let folder = Self::prepare(folder.as_ref())?;
        let kernel = std::env::var(KERNEL_VARIABLE).ok();
        let next = AtomicU64::new(u64::from(highest_number(&folder)) + 1);
        Ok(Some(Self {
            folder,
            kernel,
            next,
            refused: Mutex::default(),
            has_met_kernel: AtomicBool::new(false),
        }))
    }

    /// Makes the folder and checks that it can be written. Returns its absolute path, since a
    /// program may change its directory.
    pub fn prepare(folder: &Path) -> Result<PathBuf> {
        let probe = |folder: PathBuf| {
            AtomicWriteFile::open(folder.join(EXTENSION))?.discard().map(|()| folder)
        };
        fs::create_dir_all(folder)
            .and_then(|()| folder.canonicalize())
            .and_then(probe)
            .map_err(|error| cannot_write(folder, &error))
    }

    /// Writes a capture under the next free number. The file has no name until it is whole.
    fn save(&self, capture: &Capture) -> io::Result<()> {
        let plain = plain_name(&capture.header.kernel);
        let own =
            plain.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let name: String = own
            .chars()
            .filter(|it| it.is_ascii_alphanumeric() || *it == '_')
            .take(MAX_NAME_LENGTH)
            .collect();
        // Other processes may be capturing into the same folder.
        let lock = File::open(&self.folder)?;
        lock.lock()?;
        let path = loop {
            let path = self
                .folder
                .join(format!("{:04}-{name}{EXTENSION}", self.next.fetch_add(1, Relaxed)));
            if !path.try_exists()? {
                break path;
            }
        };
        let mut file = BufWriter::new(AtomicWriteFile::open(path)?);
        capture.write(&mut file)?;
        file.into_inner()?.commit()
    }
}

/// Describes a launch, but for its memory, its textures and its fault.
fn header(launched: &Launched, code: &Code) -> Header {
    let Launched { launch, configuration, kernel, .. } = launched;
    let triple = |Dim3 { x, y, z }| [x, y, z];
    let extent = |range: std::ops::Range<u64>| Extent {
        address: range.start,
        bytes: range.end - range.start,
    };
    Header {
        kernel: kernel.name().into(),
        grid: triple(configuration.grid),
        block: triple(configuration.block),
        cluster: launch.cluster.map(triple),
        dynamic_shared_bytes: configuration.dynamic_shared_bytes,
        cooperative: configuration.cooperative,
        parameters: launch.parameters.clone(),
        grid_id: launch.grid_id,
        device: format!("sm_{}", launch.architecture),
        multiprocessors: launch.multiprocessors,
        stack_limit: launched.stack_limit,
        engine: kernel.module().engine().to_string(),
        results_revision: crate::format::RESULTS_REVISION,
        global: extent(launch.memory.accessible()),
        constant: extent(launch.memory.constant_bank()),
        function_base: kernel.module().function_base(),
        function_numbers: code.function_numbers.clone(),
        variables: code.variables.clone(),
        regions: Vec::new(),
        heap_pieces: launched.heap.iter().flat_map(|heap| heap.pieces()).collect(),
        textures: Vec::new(),
        left_out: Vec::new(),
        fault: None,
    }
}

impl Tool for Recorder {
    fn emulates(&self) -> bool {
        false
    }

    fn wants(&self, kernel: &Kernel) -> bool {
        if self.kernel.as_ref().is_some_and(|wanted| !is_called(kernel.name(), wanted)) {
            return false;
        }
        self.has_met_kernel.store(true, Relaxed);
        let Ok(true) = kernel.needs_queue() else { return true };
        if self.refused.lock().unwrap_or_else(PoisonError::into_inner).insert(kernel.name().into())
        {
            let name = plain_name(kernel.name());
            warn(&format!(
                "kernel {name} is not captured: it launches from the device, for which capture is not implemented"
            ));
        }
        false
    }

    fn finish(&self) {
        if let Some(name) = self.kernel.as_ref().filter(|_| !self.has_met_kernel.load(Relaxed)) {
            warn(&format!("nothing is captured: this process launched no kernel named {name}"));
        }
    }

    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()> {
        let code = Code::of(&launched.kernel, launched.launch.memory.constant_bank().start);
        let objects =
            uses_textures(&launched.kernel)?.then(|| launched.launch.memory.textures.objects());
        let textures: Vec<_> = objects.into_iter().flatten().map(Texture::of).collect();
        let roots = code.variables.values().copied().chain(textures.iter().map(|it| it.allocation));
        let Chosen { regions, left_out } = reach::choose(launched, roots);
        let mut header = Header { left_out, textures, ..header(launched, &code) };
        let mut is_abandoned = false;
        let outcome = launched.run_unobserved(&mut || {
            is_abandoned = !yield_now();
            !is_abandoned
        });
        match &outcome {
            Ok(()) if !is_abandoned => {}
            Err(Error::Fault { kind, .. }) => header.fault = Some(kind.to_string()),
            _ => return outcome,
        }
        let mut contents = Vec::new();
        for (region, before) in regions {
            let after = reach::read(launched, &region).filter(|after| *after != before);
            header.regions.push(Region { changed: after.is_some(), ..region });
            contents.push(Contents { before, after });
        }
        self.save(&Capture { header, ptx: code.ptx, contents })
            .map_err(|error| cannot_write(&self.folder, &error))?;
        outcome
    }
}
