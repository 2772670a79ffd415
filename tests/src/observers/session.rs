//! A run of `ptxrun debug` whose next command may depend on its answers.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::process::{Child, Stdio};

use libtest_mimic::Failed;

use crate::tools;

const END_OF_ANSWER: &str = "-- end of answer --";

pub struct Session {
    child: Child,
    /// Both streams, of the debugger and of its subject.
    output: BufReader<PipeReader>,
}

impl Session {
    pub fn start(arguments: &[&dyn AsRef<OsStr>]) -> Result<Self, Failed> {
        let (output, writer) = std::io::pipe()?;
        let mut command = tools::ptxrun()?;
        // On a terminal that is said to be dumb, the prompt would be printed.
        command.arg("debug").args(arguments).env_remove("TERM");
        let child =
            command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self { child, output: BufReader::new(output) })
    }

    /// Takes one command on each line.
    pub fn ask(&mut self, commands: &str) -> Result<String, Failed> {
        writeln!(self.child.stdin.as_ref().ok_or("no input")?, "{commands}\necho {END_OF_ANSWER}")?;
        let mut answer = String::new();
        while self.output.read_line(&mut answer)? > 0 {
            if let Some(answer) = answer.trim_end().strip_suffix(END_OF_ANSWER) {
                return Ok(answer.into());
            }
        }
        Err(format!("the debugger ended during `{commands}`:\n{answer}").into())
    }

    pub fn time(&mut self) -> Result<u64, Failed> {
        let answer = self.ask("info launch")?;
        Ok(answer.lines().find_map(|line| line.strip_prefix("Time: ")).ok_or(&answer)?.parse()?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _it_ends_with_its_input = self.child.wait();
    }
}
