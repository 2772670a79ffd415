//! The cases of `sharing.cu`, on both engines and under the checker.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use libtest_mimic::{Failed, Trial};

use crate::{programs, tools, workshop};

const SOURCE: &str = include_str!("sharing.cu");

/// In these, kernels use what another process has written, and no call is wrong.
const CHECKED: [&str; 5] = ["each_side", "atomics", "events", "pools", "virtual_memory"];

pub fn trials() -> Vec<Trial> {
    let is_root = std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0);
    let mut trials = Vec::new();
    for case in programs::cases(SOURCE) {
        for engine in ["jit", "emulator"] {
            let run = move || tools::expect_pass(engine, &build()?, &[case.to_owned()]);
            let trial = Trial::test(format!("host::sharing::{case}::{engine}"), run);
            trials.push(trial.with_ignored_flag(case.starts_with("as_root") && !is_root));
        }
        if CHECKED.iter().any(|start| case.starts_with(start)) {
            trials.push(workshop::trial(format!("host::sharing::{case}::checked"), move |shop| {
                shop.passes(&format!("ptxrun check -- {:?} {case}", build()?)).map(drop)
            }));
        }
    }
    trials
}

fn build() -> Result<PathBuf, Failed> {
    let files = [
        ("sharing.cu", SOURCE),
        ("processes.h", include_str!("processes.h")),
        ("check.h", include_str!("../../cuda/check.h")),
    ];
    tools::build("nvcc", &[super::COMMON_FLAGS, &["-arch=compute_80"]].concat(), &files)
}
