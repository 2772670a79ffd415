//! A folder in which a test builds and runs programs by the shell commands that a user would type.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Failed, Trial};

use crate::tools;

pub type Outcome = Result<(), Failed>;
pub type Test = (&'static str, fn(&Workshop) -> Outcome);

pub fn trials(kind: &str, tests: &[Test]) -> Vec<Trial> {
    tests.iter().map(|&(name, test)| trial(format!("{kind}::{name}"), test)).collect()
}

pub fn trial(name: String, test: impl FnOnce(&Workshop) -> Outcome + Send + 'static) -> Trial {
    Trial::test(name.clone(), move || test(&Workshop::new(&name)?))
}

pub struct Workshop(PathBuf);

impl Workshop {
    fn new(name: &str) -> Result<Self, Failed> {
        let folder = tools::kept_file("workshops", &name.replace("::", "-"))?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        Ok(Self(folder))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// `ptxrun` and CUDA 13's `nvcc` are commands, and `$PTXRUN` is the first one's file.
    /// `$TESTS`, `$SOURCES`, `$TOOLS`, `$CUDA12` and `$CUDA13` are folders.
    pub fn shell(&self, script: &str) -> Result<Command, Failed> {
        let cuda13 = tools::toolkit()?;
        let tools = cuda13.parent().ok_or("the toolkit has no parent")?;
        let ptxrun = tools::ptxrun()?;
        let mut command = Command::new("bash");
        command.current_dir(&self.0).arg("-euc");
        command.arg(format!(
            "ptxrun() {{ {ptxrun:?} \"$@\"; }}; nvcc() {{ $CUDA13/bin/nvcc \"$@\"; }}\n{script}"
        ));
        command
            .env("SOURCES", Path::new(env!("CARGO_MANIFEST_DIR")).join("dropin"))
            .env("TOOLS", tools);
        command.env("CUDA12", tools.join("cuda12/targets/x86_64-linux")).env("CUDA13", &cuda13);
        command.env("TESTS", env!("CARGO_MANIFEST_DIR")).env("PTXRUN", tools::command_file()?);
        Ok(command)
    }

    /// Returns its standard output and its standard error.
    pub fn run(&self, script: &str) -> Result<[String; 2], Failed> {
        let output = tools::succeed(&mut self.shell(script)?)?;
        Ok([output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// It must print `passed` and nothing else. Returns its standard error.
    pub fn passes(&self, script: &str) -> Result<String, Failed> {
        let [stdout, stderr] = self.run(script)?;
        if stdout == "passed\n" {
            Ok(stderr)
        } else {
            Err(format!("{script}\n{stdout}{stderr}").into())
        }
    }

    pub fn passes_in_silence(&self, script: &str) -> Outcome {
        let stderr = self.passes(script)?;
        if stderr.is_empty() { Ok(()) } else { Err(format!("{script}\n{stderr}").into()) }
    }

    /// It must end with this status, and say each part once.
    pub fn says(&self, script: &str, status: i32, parts: &[&str]) -> Outcome {
        let mut command = self.shell(script)?;
        let output = command.output()?;
        let said =
            String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
        match parts.iter().find(|&part| said.matches(part).count() != 1) {
            None if output.status.code() == Some(status) => Ok(()),
            part => Err(format!(
                "expected status {status}, and once {part:?}\n{script}\n{}\n{said}",
                output.status
            )
            .into()),
        }
    }
}
