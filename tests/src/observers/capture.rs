//! Launches that are captured from programs, and replayed in new processes.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use serde_json::Value;

use super::Case;
use crate::tools::Build;
use crate::workshop::{self, Outcome, Test, Workshop};

const TESTS: &[Test] = &[
    ("thrust", thrust),
    ("numba", numba),
    ("version_1", version_1),
    ("a_difference_is_located", a_difference_is_located),
    ("damage_is_refused", damage_is_refused),
    ("a_killed_program_leaves_whole_files", a_killed_program_leaves_whole_files),
];

const PROGRAMS: &[&str] = &[
    "cancellation",
    "clusters",
    "control",
    "graphs",
    "memory",
    "progress",
    "services",
    "surfaces",
    "tensor_maps",
    "textures",
];

/// A replay has no host to wait for, and has other words for the fault of a texture whose memory
/// was freed.
const NOT_REPLAYED: &[&str] = &["kernel_waits_for_the_host", "unusable_objects_fault"];

/// A case's later launches are much like these.
const REPLAYED_LAUNCHES: usize = 12;

const FIRST_LINE: &[u8] = b"ptxrun capture 1\n";
const LAST_LINE: &[u8] = b"\nend of capture\n";
const VERSION_1: &[u8] = include_bytes!("../../debug/list.ptxcap");

pub fn trials() -> Vec<Trial> {
    let cases =
        Case::all_of(PROGRAMS).into_iter().filter(|case| !NOT_REPLAYED.contains(&&*case.name));
    let cases = cases.map(|case| {
        workshop::trial(format!("capture::cuda::{case}"), move |shop| replay_case(shop, &case))
    });
    cases.chain(workshop::trials("capture", TESTS)).collect()
}

/// A capture, as `docs/capture.md` defines it.
struct Parts {
    header: Value,
    ptx: String,
    /// Each region before the launch, and after it if that is different.
    memory: Vec<u8>,
}

impl Parts {
    fn read(image: &[u8]) -> Result<Self, Failed> {
        let frame = image.strip_prefix(FIRST_LINE).and_then(|rest| rest.strip_suffix(LAST_LINE));
        let mut frame = FrameDecoder::new(frame.ok_or("not a whole capture")?);
        let mut memory = Vec::new();
        let mut text = || -> Result<String, Failed> {
            let mut length = [0; 8];
            frame.read_exact(&mut length)?;
            Ok(std::io::read_to_string(frame.by_ref().take(u64::from_le_bytes(length)))?)
        };
        let header = text()?.parse()?;
        let ptx = text()?;
        frame.read_to_end(&mut memory)?;
        Ok(Self { header, ptx, memory })
    }

    fn write(&self, path: &Path) -> Outcome {
        let mut frame = FrameEncoder::new(FIRST_LINE.to_vec());
        for text in [&self.header.to_string(), &self.ptx] {
            frame.write_all(&[&text.len().to_le_bytes(), text.as_bytes()].concat())?;
        }
        frame.write_all(&self.memory)?;
        Ok(fs::write(path, [&frame.finish()?, LAST_LINE].concat())?)
    }

    fn holds(&self, bytes: &[u8]) -> bool {
        self.memory.windows(bytes.len()).any(|found| found == bytes)
    }
}

fn captures(shop: &Workshop) -> Result<Vec<PathBuf>, Failed> {
    let mut files: Vec<_> = fs::read_dir(shop.path("saved"))?
        .map(|it| Ok(it?.path()))
        .collect::<Result<_, Failed>>()?;
    files.sort();
    Ok(files)
}

/// It must leave the same memory, or end with the same fault.
fn replay(shop: &Workshop, file: &Path, flags: &str) -> Result<Parts, Failed> {
    let parts = Parts::read(&fs::read(file)?)?;
    let script = format!("ptxrun {flags} {file:?}");
    match parts.header["fault"].as_str() {
        Some(fault) => {
            shop.says(&script, 1, &[&format!("): {fault}"), &format!("ended with: {fault}")])?
        }
        None => shop.says(&script, 0, &["the replay matches the capture"])?,
    }
    Ok(parts)
}

fn replay_case(shop: &Workshop, case: &Case) -> Outcome {
    let (program, device) = case.build()?;
    let log = shop.passes(&format!(
        "ptxrun exec {device} --trace --capture saved -- {program:?} {}",
        case.name
    ))?;
    let files = captures(shop)?;
    let launches = log.lines().filter(|line| line.contains(">>>(")).count();
    // A case may take standard error for itself.
    assert!(files.len() >= launches, "a launch has no file");
    files.iter().take(REPLAYED_LAUNCHES).try_for_each(|file| replay(shop, file, "").map(drop))?;
    Ok(fs::remove_dir_all(shop.path("saved"))?)
}

/// The program sorts 0 to 19999, which takes more than one block.
fn thrust(shop: &Workshop) -> Outcome {
    let program = Build::OPTIMISED.compile("sort", include_str!("../passes/sort.cu"))?;
    shop.passes(&format!("ptxrun exec --capture saved -- {program:?}"))?;
    let sorted = Vec::from_iter((0..20000_u32).flat_map(u32::to_le_bytes));
    let mut kernels = String::new();
    let mut holds_result = false;
    for file in captures(shop)? {
        replay(shop, &file, "--engine emulator")?;
        let parts = replay(shop, &file, "")?;
        assert_eq!(parts.ptx.matches(".entry ").count(), 1);
        holds_result |= parts.holds(&sorted);
        kernels += &parts.header["kernel"].to_string();
    }
    assert!(
        holds_result && kernels.contains("RadixSort") && kernels.contains("MergeSort"),
        "{kernels}"
    );
    Ok(())
}

fn numba(shop: &Workshop) -> Outcome {
    shop.passes(
        "ptxrun exec --capture saved -- $TOOLS/clients/bin/python $SOURCES/clients/with_numba.py",
    )?;
    let [file] = &captures(shop)?[..] else { return Err("not one capture".into()) };
    replay(shop, file, "--engine emulator")?;
    let sum_of_squares: u64 = (0..128 * 64).map(|value| value * value).sum();
    assert!(replay(shop, file, "")?.holds(&sum_of_squares.to_le_bytes()));
    shop.says(&format!("ptxrun profile {file:?}"), 0, &["grid (128,1,1) and block (64,1,1)"])?;
    let session = format!("ptxrun debug --batch -ex 'block 5' -ex 'print blockIdx.x' {file:?}");
    shop.says(&session, 0, &["blockIdx.x = 5"])
}

/// The file was made from `list.cu`, and must never be made anew.
fn version_1(shop: &Workshop) -> Outcome {
    fs::write(shop.path("list.ptxcap"), VERSION_1)?;
    ["--engine jit", "--engine emulator"].iter().try_for_each(|flags| {
        let parts = replay(shop, &shop.path("list.ptxcap"), flags)?;
        assert!(parts.holds([1061, 1051, 1031, 1001].map(u32::to_le_bytes).as_flattened()));
        Ok(())
    })
}

fn a_difference_is_located(shop: &Workshop) -> Outcome {
    let mut parts = Parts::read(VERSION_1)?;
    let third_sum =
        parts.memory.windows(4).position(|it| it == 1031_u32.to_le_bytes()).ok_or("no sum")?;
    parts.memory[third_sum] = 0xff;
    parts.write(&shop.path("other"))?;
    let report = [
        "the replay differs",
        "buffer of parameter 1",
        "1 of 4 words",
        "byte 8: 0x00000407, captured 0x000004ff",
        "The capture comes from an earlier release",
    ];
    shop.says("ptxrun other", 1, &report)?;

    parts.header["fault"] = "trap".into();
    parts.write(&shop.path("other"))?;
    shop.says("ptxrun other", 1, &["it ended well, and the captured launch did not: trap"])
}

fn damage_is_refused(shop: &Workshop) -> Outcome {
    let refused = |image: &[u8], cause: &str| {
        fs::write(shop.path("bad"), image)?;
        ["", "debug --batch", "profile"]
            .iter()
            .try_for_each(|tool| shop.says(&format!("ptxrun {tool} bad"), 2, &[cause]))
    };
    let rest = &VERSION_1[FIRST_LINE.len()..];
    refused(
        &[b"ptxrun capture 2\n", rest].concat(),
        "of version 2, and this ptxrun reads up to version 1",
    )?;
    refused(&[b"ptxrun capture 1\r\n", rest].concat(), "its line ends were changed")?;
    refused(&[VERSION_1, b"more"].concat(), "something follows its end")?;
    for length in [16, 17, 100, VERSION_1.len() - 1] {
        refused(&VERSION_1[..length], "cut short")?;
    }
    for at in (FIRST_LINE.len()..VERSION_1.len()).step_by(97) {
        let mut image = VERSION_1.to_vec();
        image[at] ^= 0x10;
        refused(&image, "bad is a damaged capture")?;
    }
    let changes: [(fn(&mut Parts), _); 5] = [
        (|it| _ = it.memory.pop(), "less data than it describes"),
        (|it| it.header["grid"] = Value::Null, "in its header"),
        (|it| it.header["kernel"] = "absent".into(), "absent"),
        (|it| it.header["parameters"] = serde_json::json!([1]), "the arguments take 1 bytes"),
        (|it| it.header["regions"][0]["address"] = 8.into(), "cannot replay bad"),
    ];
    changes.into_iter().try_for_each(|(change, cause)| {
        let mut parts = Parts::read(VERSION_1)?;
        change(&mut parts);
        parts.write(&shop.path("bad"))?;
        refused(&fs::read(shop.path("bad"))?, cause)
    })
}

/// A limit on the size of files kills the program in the middle of its write.
fn a_killed_program_leaves_whole_files(shop: &Workshop) -> Outcome {
    super::furnish(shop)?;
    shop.run("ptxrun exec --capture saved -- ./flow irreducible")?;
    shop.says(
        "ptxrun exec --capture saved -- sh -c 'ulimit -c 0; ulimit -f 1; ./flow irreducible'",
        153,
        &[],
    )?;
    let [file] = &captures(shop)?[..] else { return Err("a partial file is left".into()) };
    replay(shop, file, "").map(drop)
}
