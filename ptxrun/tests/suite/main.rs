//! Tests of the command, of how it runs CUDA programs, and of the Rust API.

mod analyze;
mod api;
mod file;
mod limits;
mod passes;
mod pointers;
mod program;
mod signatures;

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

const SAXPY: &str = include_str!("../../../examples/saxpy.ptx");

/// A folder in which commands run, and which is also their cache folder.
struct Sandbox(TempDir);

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().unwrap())
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.0.path())
            .env("PTXRUN_CACHE", "off");
        command
    }

    /// The command with these words as its arguments.
    fn ptxrun(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_ptxrun"));
        command.args(words.split_whitespace());
        command
    }

    fn run(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.ptxrun(words))
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn prints(&self, stdout: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (Some(0), stdout, ""));
    }

    /// Standard error must hold the parts, in order.
    #[track_caller]
    fn fails(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        let mut rest = &*self.stderr;
        for part in parts {
            rest = rest
                .split_once(part)
                .unwrap_or_else(|| panic!("no `{part}` in:\n{}", self.stderr))
                .1;
        }
    }
}

/// A module with this text after its header, which takes one line.
fn module(body: &str) -> String {
    format!(".version 8.0 .target sm_80 .address_size 64\n{body}")
}
