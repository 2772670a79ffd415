//! The programs that the tests run: `ptxrun`, `nvcc` and `ptxas`.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, LazyLock, Mutex};
use std::{env, fs};

use libtest_mimic::Failed;
use ptxrun_runtime::Backend;

/// `jit` has the best back end for this processor, and `cranelift` the one that runs everywhere.
pub const ENGINES: [&str; 5] = ["emulator", "jit", "specialised", "cranelift", "audit"];

/// The back ends that this processor can run. Each is also the name of an engine.
pub fn backends() -> impl Iterator<Item = &'static str> {
    let is_available = |name: &&str| name.parse().is_ok_and(Backend::is_available);
    ["cranelift", "avx2", "avx512"].into_iter().filter(is_available)
}

/// These also have `default`, which starts small launches on the emulator.
pub fn engines_and_default() -> impl Iterator<Item = &'static str> {
    ENGINES.into_iter().chain(["default"])
}

fn engine_options(engine: &str) -> Vec<&str> {
    match engine {
        "default" => vec!["--engine", "jit", "--compile", "auto"],
        "specialised" => vec!["--engine", "jit", "--specialise", "always"],
        "cranelift" | "avx2" | "avx512" => vec!["--engine", "jit", "--backend", engine],
        _ => vec!["--engine", engine],
    }
}

/// Only there so that a hang fails its test, and does not stall the suite.
const TIME_LIMIT_SECONDS: &str = "120";

/// The files with this extension in a folder of `tests/`, in order, each with its stem and its
/// text.
pub fn sources(folder: &str, extension: &str) -> Vec<(PathBuf, String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    let describe = |path: PathBuf| {
        let stem = path.file_stem().unwrap().to_string_lossy().into_owned();
        let text = fs::read_to_string(&path).unwrap();
        (path, stem, text)
    };
    paths.into_iter().map(describe).collect()
}

/// A path under `target/tmp/`, in a folder that exists.
pub fn kept_file(folder: &str, name: &str) -> Result<PathBuf, Failed> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    fs::create_dir_all(&folder)?;
    Ok(folder.join(name))
}

pub fn command_file() -> Result<PathBuf, Failed> {
    let beside_tests = env::current_exe()?.with_file_name("../ptxrun");
    let path = env::var_os("PTXRUN_TEST_COMMAND").map_or(beside_tests, PathBuf::from);
    if !path.exists() {
        return Err(format!("{} is not built: use tests/run", path.display()).into());
    }
    Ok(path)
}

pub fn ptxrun() -> Result<Command, Failed> {
    let mut command = Command::new("timeout");
    command.arg(TIME_LIMIT_SECONDS).arg(command_file()?);
    Ok(command)
}

/// The command that runs a PTX file by its own launch line.
pub fn file_command(engine: &str, file: &Path) -> Result<Command, Failed> {
    let mut command = ptxrun()?;
    command.arg(file).args(engine_options(engine));
    Ok(command)
}

pub fn describe(command: &Command, output: &Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    format!("{command:?}\n{}\n{stdout}{stderr}", output.status)
}

pub fn succeed(command: &mut Command) -> Result<Output, Failed> {
    let output = command.output()?;
    if output.status.success() { Ok(output) } else { Err(describe(command, &output).into()) }
}

/// Runs a self-checking CUDA program, which prints `passed` and nothing else.
pub fn expect_pass(engine: &str, program: &Path, arguments: &[String]) -> Result<(), Failed> {
    expect_pass_on("auto", engine, program, arguments)
}

pub fn expect_pass_on(
    device: &str,
    engine: &str,
    program: &Path,
    arguments: &[String],
) -> Result<(), Failed> {
    let mut command = ptxrun()?;
    let output = succeed(
        command
            .args(["exec", "--device", device])
            .args(engine_options(engine))
            .arg("--")
            .args(env::var("PTXRUN_TEST_WRAPPER").unwrap_or_default().split_whitespace())
            .arg(program)
            .args(arguments),
    )?;
    if output.stdout == b"passed\n" { Ok(()) } else { Err(describe(&command, &output).into()) }
}

/// Runs a PTX file, and returns the bytes of the buffer that is its first parameter.
pub fn first_buffer(engine: &str, file: &Path) -> Result<Vec<u8>, Failed> {
    let folder = tempfile::tempdir()?;
    let saved = folder.path().join("buffer.npy");
    succeed(file_command(engine, file)?.arg("--save").arg(format!("0={}", saved.display())))?;
    let mut bytes = fs::read(saved)?;
    let header = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    Ok(bytes.split_off(header))
}

pub fn toolkit() -> Result<PathBuf, Failed> {
    let missing =
        "PTXRUN_TEST_TOOLKIT must name the root of a CUDA toolkit: tests/run installs one";
    Ok(env::var_os("PTXRUN_TEST_TOOLKIT").ok_or(missing)?.into())
}

/// What a tool of the toolkit makes of these files, the first of which is its input. The result is
/// kept under a hash of the tool's version, the flags and the files.
pub fn build(tool: &str, flags: &[&str], files: &[(&str, &str)]) -> Result<PathBuf, Failed> {
    static BUILDING: LazyLock<Mutex<HashMap<u64, Arc<Mutex<()>>>>> = LazyLock::new(Mutex::default);

    let toolkit = toolkit()?;
    let tool = toolkit.join("bin").join(tool);
    let mut hasher = DefaultHasher::new();
    (succeed(Command::new(&tool).arg("--version"))?.stdout, flags, files).hash(&mut hasher);
    let key = hasher.finish();
    let result = kept_file("built", &format!("{}-{key:016x}", files[0].0))?;

    let lock = BUILDING.lock()?.entry(key).or_default().clone();
    let _guard = lock.lock()?;
    if !result.exists() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        for (name, text) in files {
            fs::write(folder.path().join(name), text)?;
        }
        let mut command = Command::new(tool);
        command.current_dir(&folder).env("LIBRARY_PATH", toolkit.join("lib"));
        succeed(command.args(flags).args([files[0].0, "-o", "result"]))?;
        fs::rename(folder.path().join("result"), &result)?;
    }
    Ok(result)
}

/// Fails unless `ptxas` takes this text as valid.
pub fn assemble(name: &str, ptx: &str) -> Result<(), Failed> {
    let architecture =
        if ptx.contains(".target sm_120") { "-arch=sm_120a" } else { "-arch=sm_90a" };
    build("ptxas", &[architecture, "-O0"], &[(name, ptx)]).map(drop)
}

pub fn shared_library(name: &str, source: &str) -> Result<PathBuf, Failed> {
    build("nvcc", &["-shared", "-Xcompiler=-fPIC", "-cudart=none"], &[(name, source)])
}

/// The PTX in a program that was built from one file.
pub fn ptx_of(program: &Path) -> Result<String, Failed> {
    let mut file = ptxrun_runtime::CodeFile::read(
        &program.to_string_lossy(),
        &fs::read(program)?,
        Default::default(),
    )?;
    Ok(file.modules.remove(0).source.text)
}

/// `-arch` would also compile for plain `compute_90`.
const ONLY_SM_90A: &str = "-gencode=arch=compute_90a,code=compute_90a";

/// A way to compile a CUDA program.
#[derive(Clone, Copy)]
pub struct Build {
    pub name: &'static str,
    pub device: &'static str,
    flags: &'static [&'static str],
}

impl Build {
    pub const OPTIMISED: Self =
        Self { name: "optimised", device: "sm_80", flags: &["-arch=compute_80"] };
    pub const DEBUG: Self =
        Self { name: "debug", device: "sm_80", flags: &["-arch=compute_80", "-G"] };
    /// For the newest targets nvcc writes another dialect of PTX.
    pub const NEWEST: Self =
        Self { name: "compute_120", device: "sm_120", flags: &["-arch=compute_120", "-lineinfo"] };

    const HOPPER: Self = Self { name: "hopper", device: "sm_90", flags: &[ONLY_SM_90A] };
    const HOPPER_DEBUG: Self =
        Self { name: "hopper_debug", device: "sm_90", flags: &[ONLY_SM_90A, "-G"] };
    const BLACKWELL: Self = Self {
        name: "blackwell",
        device: "sm_120",
        flags: &["-gencode=arch=compute_120a,code=compute_120a"],
    };

    /// The builds that a program names in a `// builds:` comment, or the usual ones.
    pub fn wanted_by(source: &str) -> Vec<Self> {
        let names = source.lines().find_map(|line| line.strip_prefix("// builds:"));
        let all = [
            Self::OPTIMISED,
            Self::DEBUG,
            Self::NEWEST,
            Self::HOPPER,
            Self::HOPPER_DEBUG,
            Self::BLACKWELL,
        ];
        let build =
            |name| *all.iter().find(|build| build.name == name).expect("a build of this name");
        names.unwrap_or("optimised debug compute_120").split_whitespace().map(build).collect()
    }

    /// Builds a program that may include the headers of `tests/cuda/`.
    pub fn compile(self, name: &str, source: &str) -> Result<PathBuf, Failed> {
        let common = ["-std=c++17", "--extended-lambda", "-cudart=none", "-l:libcudart.so.13"];
        let headers =
            sources("cuda", "h").into_iter().map(|(_, stem, text)| (format!("{stem}.h"), text));
        let files: Vec<_> =
            [(format!("{name}.cu"), source.into())].into_iter().chain(headers).collect();
        let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
        build("nvcc", &[&common, self.flags].concat(), &files)
    }
}
