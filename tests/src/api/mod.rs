//! The host API against the real headers, and programs that need flags of their own or only one
//! engine.

mod headers;
mod hosts;
mod sharing;

use std::path::PathBuf;

use libtest_mimic::{Failed, Trial};

use crate::{programs, tools};

const COMMON_FLAGS: &[&str] = &["-std=c++17", "--extended-lambda"];

/// Each with its flags and its engines.
const PROGRAMS: [(&str, &str, &[&str], &[&str]); 4] = [
    ("nested", include_str!("nested.cu"), &["-arch=sm_80", "-rdc=true"], &["jit", "emulator"]),
    ("load", include_str!("load.cu"), &["-arch=compute_80"], &["jit"]),
    ("algorithms", include_str!("algorithms.cu"), &["-arch=compute_80", "-O1"], &["jit"]),
    (
        "algorithms_120",
        include_str!("algorithms.cu"),
        &["-arch=compute_120", "-O1"],
        &["jit", "emulator"],
    ),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = headers::trials();
    trials.extend(hosts::trials());
    trials.extend(sharing::trials());
    for (program, source, _, engines) in PROGRAMS {
        for (case, engine) in programs::cases(source)
            .flat_map(|case| engines.iter().map(move |engine| (case, engine)))
        {
            trials.push(Trial::test(format!("host::{program}::{case}::{engine}"), move || {
                tools::expect_pass(engine, &build(program)?, &[case.to_owned()])
            }));
        }
    }
    trials
}

pub fn source(program: &str) -> &'static str {
    PROGRAMS.iter().find(|it| it.0 == program).expect("a program of this name").1
}

pub fn build(program: &str) -> Result<PathBuf, Failed> {
    let (_, source, flags, _) =
        PROGRAMS.iter().find(|it| it.0 == program).expect("a program of this name");
    let files =
        [(&*format!("{program}.cu"), *source), ("check.h", include_str!("../../cuda/check.h"))];
    tools::build("nvcc", &[COMMON_FLAGS, flags].concat(), &files)
}
