//! `ptxrun check`: the bugs that it must find, the programs that it must pass, and its reports.

mod barriers;
mod clean;
mod command;
mod naive;
mod planted;

use std::ffi::OsStr;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use serde_json::Value;

use crate::tools;

pub fn trials() -> Vec<Trial> {
    [planted::trials, barriers::trials, clean::trials, naive::trials, command::trials]
        .iter()
        .flat_map(|it| it())
        .collect()
}

struct Checked {
    findings: Vec<Value>,
    /// For a failure's message.
    log: String,
}

impl Checked {
    /// The exit status must agree with the findings.
    fn run(
        words: &[&dyn AsRef<OsStr>],
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Self, Failed> {
        let folder = tempfile::tempdir()?;
        let mut command = tools::ptxrun()?;
        let json = folder.path().join("report.json");
        prepare(command.args(["check", "--json"]).arg(&json).args(words));
        let output = command.output()?;
        let log = tools::describe(&command, &output);
        let report: Value = serde_json::from_slice(&std::fs::read(json).map_err(|_| &log)?)?;
        let findings = report["findings"].as_array().ok_or(&log)?.clone();
        if output.status.code() == Some(i32::from(!findings.is_empty())) {
            Ok(Self { findings, log })
        } else {
            Err(log.into())
        }
    }

    fn of<'a>(&'a self, check: &'a str) -> impl Iterator<Item = &'a Value> {
        self.findings.iter().filter(move |finding| finding["check"] == check)
    }

    fn expect(&self, holds: bool, what: &str) -> Result<(), Failed> {
        if holds { Ok(()) } else { Err(format!("expected {what}\n{}", self.log).into()) }
    }

    fn expect_clean(&self) -> Result<(), Failed> {
        self.expect(self.findings.is_empty(), "no finding")
    }
}
