//! Compiles and links CUDA source with the nvcc on the `PATH`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ptxrun_runtime::loading::{HostFile, Image};
use ptxrun_runtime::{Architecture, DeviceChoice};
use tempfile::TempDir;

use super::input::Input;
use super::{Result, cannot, launch, library, output};

/// Returns whether the path names CUDA source.
pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "cu")
}

/// A compiled source file, in a temporary folder that lasts until this is dropped.
pub struct Object {
    source: PathBuf,
    /// The source text, whose comments may hold a launch.
    text: String,
    device: Architecture,
    file: HostFile,
    folder: TempDir,
}

const OBJECT_NAME: &str = "object.o";
/// The characters that a path cannot have, since nvcc hands it to a shell in double quotes.
const SHELL_METACHARACTERS: [char; 4] = ['$', '`', '"', '\\'];

/// Makes an nvcc command that generates only PTX for the device.
fn nvcc(device: Architecture) -> Command {
    let mut command = Command::new("nvcc");
    // Of the targets with instructions of their own, only sm_90a is implemented.
    let target = format!("compute_{}{}", device.number, if device.number == 90 { "a" } else { "" });
    command
        .arg(format!("-gencode=arch={target},code={target}"))
        .stdin(Stdio::null())
        .stdout(std::io::stderr());
    command
}

/// Runs nvcc. `source` is the file that an error names.
fn run(command: &mut Command, source: &Path) -> Result<()> {
    let failure = |cause: &str| Err(cannot(format!("build {}", source.display()))(cause));
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => failure("nvcc has failed"),
        Err(error) if error.kind() == ErrorKind::NotFound => failure(
            "there is no nvcc on the PATH. `pip install nvidia-cuda-nvcc` installs one, which needs no GPU",
        ),
        Err(error) => failure(&error.to_string()),
    }
}

impl Object {
    pub fn compile(source: &Path, device: DeviceChoice) -> Result<Self> {
        let device = device.or_else(|| Architecture::BASELINE);
        let unreadable = || cannot(format!("read {}", source.display()));
        let text = ptxrun_observe::read_text(source).map_err(unreadable())?;
        let path = source.canonicalize().map_err(unreadable())?;
        if path.to_string_lossy().contains(SHELL_METACHARACTERS) {
            return Err(cannot(format!("build {}", path.display()))(
                "nvcc misreads $, `, \" and \\ in a path",
            ));
        }
        let folder = output::temporary_folder()?;
        let object = folder.path().join(OBJECT_NAME);
        run(
            nvcc(device).args(["-c", "-g", "-lineinfo", "-x", "cu", "-o"]).args([&object, &path]),
            source,
        )?;
        let file = HostFile::open(&object).map_err(cannot("read what nvcc has made"))?;
        Ok(Self { source: source.into(), text, device, file, folder })
    }

    /// Returns whether the source has a `main`, and no launch in a comment.
    pub fn is_program(&self) -> bool {
        self.file.defines("main") && launch::comments(&self.text).next().is_none()
    }

    /// Returns the object's PTX, with the source's `// ptxrun:` comments at its start.
    pub fn ptx(&self) -> Result<Input> {
        let name = self.source.to_string_lossy();
        let ptx = Image::read(&name, self.file.bytes())?.into_ptx(self.device)?.to_text()?;
        Ok(Input::new(format!("{name}[ptx]"), (launch::comment_lines(&self.text) + &ptx).into()))
    }

    /// Links the object against our library. Returns the program, and the folder that must outlive
    /// it.
    pub fn link(self) -> Result<(PathBuf, TempDir)> {
        let program = self.folder.path().join("program");
        let mut command = nvcc(self.device);
        // The library's folder goes through the environment, where nvcc's shell does not see it.
        let search =
            super::exec::prepend(library::unpack()?.with_file_name("").as_os_str(), "LIBRARY_PATH");
        command.env("LIBRARY_PATH", search).args([
            "-cudart=none",
            "-cudadevrt=none",
            "-l:libcuda.so.1",
            "-o",
        ]);
        run(command.arg(&program).arg(self.folder.path().join(OBJECT_NAME)), &self.source)?;
        Ok((program, self.folder))
    }
}
