//! Correct programs, which must draw no finding.

use libtest_mimic::{Failed, Trial};

use super::Checked;
use crate::{api, programs, tools};

pub fn trials() -> Vec<Trial> {
    let algorithms = programs::cases(api::source("algorithms")).map(|case| {
        Trial::test(format!("check::clean::algorithms::{case}"), move || {
            Checked::run(&[&"--", &api::build("algorithms")?, &case], |command| {
                _ = command.env("COUNT", "50001")
            })?
            .expect_clean()
        })
    });
    let triton = ["sm_80", "sm_90"]
        .map(|device| Trial::test(format!("check::clean::triton::{device}"), move || triton(device)));
    algorithms.chain(triton).collect()
}

fn triton(device: &str) -> Result<(), Failed> {
    let (python, cache) = (tools::toolkit()?.with_file_name("clients/bin/python"), tempfile::tempdir()?);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/dropin/clients/with_triton.py");
    let words: [&dyn AsRef<_>; 5] = [&"--device", &device, &"--", &python, &script];
    Checked::run(&words, |command| _ = command.env("TRITON_CACHE_DIR", cache.path()))?.expect_clean()
}
