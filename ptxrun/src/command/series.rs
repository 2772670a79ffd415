//! Runs a subject one or more times under a tool, as `check` and `profile` do.

use std::process::Stdio;
use std::sync::mpsc::channel;
use std::sync::{Mutex, PoisonError};

use ptxrun_runtime::Timeout;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::process::{Event, SubjectProcess, exit_code, survive_interrupt};
use super::subject::Subject;
use super::{Result, progress};

/// Consecutive runs under one tool, such as one for each schedule. Only the first run's standard
/// output is shown, since the others would repeat it.
pub struct Series {
    tool: &'static str,
    timeout: Option<Timeout>,
    /// The highest exit status so far, or `None` before the first run.
    status: Option<u8>,
}

impl Series {
    /// Prepares the runs. From here on, Ctrl-C ends only the subject.
    pub fn new(tool: &'static str, timeout: Option<Timeout>) -> Result<Self> {
        survive_interrupt()?;
        Ok(Self { tool, timeout, status: None })
    }

    /// Returns the highest exit status of the runs so far.
    pub fn status(&self) -> u8 {
        self.status.unwrap_or(0)
    }

    /// Runs the subject to its end, and returns its exit status.
    ///
    /// The tool in each process is sent `settings`. `on_message` gets each of its messages with the
    /// number of the process, and may return a new line of progress.
    pub fn run<Settings: Serialize + Send + 'static, Message: DeserializeOwned + Send + 'static>(
        &mut self,
        subject: &Subject,
        settings: &Settings,
        mut on_message: impl FnMut(usize, Message) -> Option<String>,
    ) -> Result<u8> {
        let mut command = subject.command(self.timeout)?;
        if self.status.is_some() {
            command.stdout(Stdio::null());
        }
        let (sender, events) = channel::<Event<Settings, Message>>();
        let _process =
            SubjectProcess::start(command, self.tool, move |event| drop(sender.send(event)))?;

        let line = Mutex::new(format!("running {}", self.tool));
        let line = || line.lock().unwrap_or_else(PoisonError::into_inner);
        let listen = || {
            for event in events {
                match event {
                    Event::Connected(_, outbox) => outbox.send(settings),
                    Event::Message(process, message) => {
                        if let Some(text) = on_message(process, message) {
                            *line() = text;
                        }
                    }
                    Event::Exited(exit) => return exit_code(exit),
                    Event::Disconnected(_) | Event::Output(..) => {}
                }
            }
            unreachable!("the subject's end is told")
        };
        let status = progress::during(listen, || Some(line().clone()));
        self.status = self.status.max(Some(status));
        Ok(status)
    }
}
