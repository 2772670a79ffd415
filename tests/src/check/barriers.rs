//! The benchmark's kernels race without any barrier that they need.

use std::fs;

use libtest_mimic::{Failed, Trial};

use super::Checked;
use crate::tools;

const BUFFER: &str = "--arg buf:f32:16384:random";

/// Each with its launch. `B` stands for a buffer.
const KERNELS: [(&str, &str); 10] = [
    ("transpose", "--grid 2,2 --block 32,8 --arg u32:64 B B"),
    ("sgemm_tiled", "--block 16,16 --arg u32:32 B B B"),
    ("sgemm_blocked", "--block 16,16 --arg u32:64 B B B"),
    ("hgemm", "--block 128 --arg u32:128 B B B"),
    ("convolution", "--grid 2,2 --block 16,16 --arg u32:32 B B B"),
    ("reduce", "--grid 2 --block 256 --arg u32:512 B B"),
    ("scan", "--block 256 B B"),
    ("bitonic", "--block 256 B B"),
    ("histogram", "--block 256 --arg u32:4096 B B"),
    ("fft", "--block 256 B B B B"),
];

pub fn trials() -> Vec<Trial> {
    let trial = |(name, launch)| {
        Trial::test(format!("check::barriers::{name}"), move || remove_each(name, launch))
    };
    KERNELS.map(trial).into()
}

/// Without optimisation, each barrier of the source is one instruction.
fn remove_each(name: &str, launch: &str) -> Result<(), Failed> {
    let source =
        fs::read_to_string(format!("{}/../benches/kernels/{name}.cu", env!("CARGO_MANIFEST_DIR")))?;
    let built = tools::build(
        "nvcc",
        &["-ptx", "-G", "-arch=compute_80", "-Dindex_t=int"],
        &[(&format!("{name}.cu"), &source)],
    )?;
    let ptx = format!("// ptxrun: {}\n{}", launch.replace('B', BUFFER), fs::read_to_string(built)?);
    let file = tools::kept_file("check", &format!("{name}.ptx"))?;
    let check = |text: &str| {
        fs::write(&file, text).map_err(Failed::from).and_then(|()| Checked::run(&[&file], |_| ()))
    };
    check(&ptx)?.expect_clean()?;
    assert_eq!(ptx.matches("bar.sync").count(), source.matches("__syncthreads").count());
    ptx.match_indices("bar.sync").enumerate().try_for_each(|(number, (at, _))| {
        let checked = check(&format!("{}// {}", &ptx[..at], &ptx[at..]))?;
        // In its first stage, each thread reads only what it has written.
        if (name, number) == ("fft", 0) {
            return checked.expect_clean();
        }
        checked.expect(checked.of("race").count() > 0, "a race")
    })
}
