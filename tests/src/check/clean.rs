//! Correct programs, which must draw no finding.

use libtest_mimic::{Failed, Trial};

use super::Checked;
use crate::programs::Case;
use crate::{api, programs, tools};

/// These cases pin what GPUs do beyond the memory model, or launch nothing.
const NOT_CLEAN: [&str; 6] = [
    "lockstep_",
    "warp_looks_back",
    "last_block_sums",
    "a_histogram_spread",
    "attributes_and",
    "plain_spin",
];

/// The files of `tests/ptx/` whose memory is of an unusual kind.
const FILES: [&str; 3] = ["block_memory", "module_locals", "module_registers"];

pub fn trials() -> Vec<Trial> {
    let builds = |case| ["algorithms", "algorithms_120"].map(|program| (program, case));
    let algorithms =
        programs::cases(api::source("algorithms")).flat_map(builds).map(|(program, case)| {
            Trial::test(format!("check::clean::{program}::{case}"), move || {
                // The radix sort polls, so that each of its stores after a fence may release.
                Checked::run(
                    &[&"--max-shadow=12", &"--", &api::build(program)?, &case],
                    |command| _ = command.env("COUNT", "50001"),
                )?
                .expect_clean()
            })
        });
    let triton = ["sm_80", "sm_90"].map(|device| {
        Trial::test(format!("check::clean::triton::{device}"), move || triton(device))
    });
    let own = Case::all_of(&[
        "barriers",
        "bulk",
        "cancellation",
        "clusters",
        "pipelines",
        "progress",
        "tensor_maps",
        "warps",
    ]);
    let own = own
        .into_iter()
        .filter(|case| !NOT_CLEAN.iter().any(|start| case.name.starts_with(start)))
        .map(|case| {
            Trial::test(format!("check::clean::{case}"), move || {
                let (program, device) = case.build()?;
                Checked::run(&[&device, &"--", &program, &case.name], |_| ())?.expect_clean()
            })
        });
    let files = FILES.map(|name| {
        let path = format!("{}/ptx/{name}.ptx", env!("CARGO_MANIFEST_DIR"));
        Trial::test(format!("check::clean::{name}"), move || {
            Checked::run(&[&path], |_| ())?.expect_clean()
        })
    });
    algorithms.chain(triton).chain(own).chain(files).collect()
}

fn triton(device: &str) -> Result<(), Failed> {
    let python = tools::toolkit()?.with_file_name("clients/bin/python");
    let cache = tempfile::tempdir()?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/dropin/clients/with_triton.py");
    let words: [&dyn AsRef<_>; 5] = [&"--device", &device, &"--", &python, &script];
    Checked::run(&words, |command| _ = command.env("TRITON_CACHE_DIR", cache.path()))?
        .expect_clean()
}
