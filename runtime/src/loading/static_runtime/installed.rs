//! The copies of `libcudart_static.a` on this machine, which teach the releases that the table
//! lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{HostFile, Releases};

const ARCHIVE: &str = "libcudart_static.a";
/// These variables name toolkits, or environments of Python or conda.
const PREFIX_VARIABLES: [&str; 8] = [
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDAToolkit_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "PYTHONUSERBASE",
];
const LIBRARY_FOLDERS: [&str; 4] =
    ["lib", "lib64", "lib/x86_64-linux-gnu", "targets/x86_64-linux/lib"];
const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];

/// Returns the paths of the installed archives. It looks at no folder until the first is asked for.
pub fn archives(file: &Path, program: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let mut seen = BTreeSet::new();
    (std::iter::once_with(move || folders(file, program)).flatten())
        .filter_map(|folder| folder.join(ARCHIVE).canonicalize().ok())
        .filter(move |archive| archive.is_file() && seen.insert(archive.clone()))
}

/// Returns a table with the archive's release, unless it cannot be described. A process reads each
/// archive once.
pub fn learn(archive: PathBuf) -> Option<&'static Releases<'static>> {
    static LEARNED: Mutex<BTreeMap<PathBuf, Option<&Releases>>> = Mutex::new(BTreeMap::new());
    *LEARNED.lock().entry(archive).or_insert_with_key(|archive| {
        let mut releases = Releases::default();
        releases.add("", HostFile::open(archive).ok()?.bytes()).ok()?;
        Some(Box::leak(Box::new(releases)))
    })
}

fn folders(file: &Path, program: Option<&Path>) -> Vec<PathBuf> {
    let prefixes = prefixes([file].into_iter().chain(program));
    let file = file.canonicalize().unwrap_or_default();
    let around_file =
        file.ancestors().filter(|it| PACKAGE_FOLDERS.iter().any(|name| it.ends_with(name)));
    let pythons = prefixes.iter().flat_map(|prefix| children(&prefix.join("lib"), "python3"));
    let packages = (around_file.map(Path::to_owned).chain(listed("PYTHONPATH")))
        .chain(pythons.flat_map(|python| PACKAGE_FOLDERS.map(|name| python.join(name))));
    // The wheels of CUDA 12 have a folder for each package, and those of 13 one for all.
    let toolkits = packages.flat_map(|packages| children(&packages.join("nvidia"), "cu"));
    (toolkits.chain(prefixes.iter().cloned()))
        .flat_map(|prefix| LIBRARY_FOLDERS.map(|name| prefix.join(name)))
        .chain(["LIBRARY_PATH", "LD_LIBRARY_PATH"].into_iter().flat_map(listed))
        .collect()
}

fn prefixes<'a>(files: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let on_path =
        listed("PATH").flat_map(|folder| ["nvcc", "python3"].map(|name| folder.join(name)));
    let commands = on_path.chain(listed("CUDACXX")).chain(files.map(Path::to_owned));
    // nvcc is often a link into its toolkit, while Python is a link out of its environment.
    let commands =
        commands.filter_map(|it| Some([std::path::absolute(&it).ok()?, it.canonicalize().ok()?]));
    let prefix_of = |file: PathBuf| {
        let folder = file
            .parent()
            .filter(|it| ["bin", "lib", "lib64"].iter().any(|name| it.ends_with(name)));
        Some(folder?.parent()?.into())
    };
    let mut seen = BTreeSet::new();
    (PREFIX_VARIABLES.into_iter().flat_map(listed))
        .chain(commands.flatten().filter_map(prefix_of))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(children("/usr/local".as_ref(), "cuda"))
        .chain(["/usr/local".into(), "/opt/cuda".into()])
        .filter(|prefix| seen.insert(prefix.clone()))
        .collect()
}

/// Returns the paths in a variable such as `PATH`.
fn listed(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: Vec<_> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    paths.into_iter().filter(|path| !path.as_os_str().is_empty())
}

/// Returns the entries of a folder whose names have this start.
fn children(folder: &Path, start: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().map_while(Result::ok);
    entries
        .filter(move |it| it.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
        .map(|it| it.path())
}
