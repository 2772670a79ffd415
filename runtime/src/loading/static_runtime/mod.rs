//! Finds the copies of NVIDIA's runtime in an executable or library, with or without its symbols.
//!
//! A release's entry points all lie in one section of `libcudart_static.a`, which a linker copies
//! whole and changes only at its relocations. So a release is told by a hash of the rest, and its
//! entry points by their offsets.

mod archive;
mod installed;
mod search;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use object::{Object, ObjectSymbol, SymbolKind};

pub use archive::ArchiveError;
pub use table::Releases;

use super::host_file::contains;
use super::{HostFile, Obstacle};

/// Every release has more entry points than this, so a file that names fewer has lost some of its
/// symbols.
const FEWEST_FUNCTIONS: usize = 350;

/// A copy of NVIDIA's runtime that was linked into a file, as nvcc does by default.
pub struct StaticRuntime {
    /// The major version of CUDA, such as 12.
    pub major: i32,
    pub functions: Vec<RuntimeFunction>,
}

/// An entry point of a static runtime.
pub struct RuntimeFunction {
    pub name: String,
    /// The address before relocation. It is a multiple of [`Self::ALIGNMENT`], so that many bytes
    /// are the function's own or padding.
    pub address: u64,
    pub bytes: u64,
}

impl RuntimeFunction {
    pub const ALIGNMENT: u64 = 16;

    fn of<'a>(symbol: &impl ObjectSymbol<'a>) -> Option<Self> {
        let is_function = symbol.kind() == SymbolKind::Text && symbol.is_definition();
        let name = is_function.then(|| symbol.name().ok())??;
        // The runtime's inner functions have names such as `__cudart123`.
        let rest = name.trim_start_matches('_').strip_prefix("cuda")?;
        (!rest.starts_with("rt")).then(|| Self {
            name: name.into(),
            address: symbol.address(),
            bytes: symbol.size(),
        })
    }
}

impl StaticRuntime {
    /// Returns `None` unless these are all the functions of CUDA 12 or later.
    fn of(functions: Vec<RuntimeFunction>) -> Option<Self> {
        let has = |name| functions.iter().any(|function| function.name == name);
        let major = match (has("cudaGetDeviceProperties_v2"), has("__cudaLaunchKernel")) {
            (true, _) => 12,
            (_, true) => 13,
            _ => return None,
        };
        let is_whole = functions.len() >= FEWEST_FUNCTIONS
            && functions
                .iter()
                .all(|function| function.address.is_multiple_of(RuntimeFunction::ALIGNMENT));
        is_whole.then_some(Self { major, functions })
    }
}

/// Whether the names of a file's dynamic symbols include what the runtime imports, and little else
/// does.
pub fn imports_like_the_runtime(names: &[u8]) -> bool {
    ["dlvsym\0", "mkfifo\0", "pthread_rwlockattr_setpshared\0"]
        .iter()
        .all(|name| contains(names, name))
}

impl HostFile {
    /// Returns the runtimes that ptxrun replaces. Only a file that has none can have an obstacle.
    ///
    /// `program` is the executable that loads the file, if that is known. Archives are looked for
    /// around it too.
    pub fn static_runtimes(&self, program: Option<&Path>) -> Result<Vec<StaticRuntime>, Obstacle> {
        let found = self.replaceable_runtimes(program);
        if !found.is_empty() || !imports_like_the_runtime(self.dynamic_names()) {
            return Ok(found);
        }
        let path = self.path().to_string_lossy();
        if Obstacle::is_closed_library(&path) {
            return Err(Obstacle::ClosedLibrary);
        }
        if Obstacle::is_compiler(&path) || !self.has_constant("cudaErrorInsufficientDriver") {
            return Ok(found);
        }
        // A runtime keeps the name of each function that it has or had. CUDA 12 added the second of
        // these.
        let is_old = self.has_constant("cudaBindTexture")
            && !self.has_constant("cudaGraphInstantiateWithParams");
        Err(if is_old { Obstacle::OldRuntime } else { Obstacle::UnknownRuntime })
    }

    /// Like [`Self::static_runtimes`], without the search for an obstacle, which may read all of
    /// the file's constants.
    pub fn replaceable_runtimes(&self, program: Option<&Path>) -> Vec<StaticRuntime> {
        let path = self.path().to_string_lossy();
        // These need NVIDIA's driver beyond what their runtime does, or no device at all.
        let is_left_alone = Obstacle::is_closed_library(&path) || Obstacle::is_compiler(&path);
        if is_left_alone || !imports_like_the_runtime(self.dynamic_names()) {
            return Vec::new();
        }
        let learned = installed::archives(self.path(), program).filter_map(installed::learn);
        (std::iter::once(Releases::published()).chain(learned))
            .map(|releases| search::runtimes(self, releases))
            .find(|found| !found.is_empty())
            .unwrap_or_else(|| self.named_runtime().into_iter().collect())
    }

    /// Finds a runtime by the file's symbols. The program's own functions may start with `cuda`
    /// too, so only the names of published releases count.
    fn named_runtime(&self) -> Option<StaticRuntime> {
        let elf = self.elf().ok()?;
        let functions: BTreeMap<_, _> = (elf.symbols().chain(elf.dynamic_symbols()))
            .filter_map(|symbol| RuntimeFunction::of(&symbol))
            .filter(|function| Releases::published().has_function(&function.name))
            .map(|function| (function.address, function))
            .collect();
        StaticRuntime::of(functions.into_values().collect())
    }
}
