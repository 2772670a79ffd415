//! Going back in time gives the state that a run had which never went back, and changes no result.

use std::fs;
use std::path::Path;

use libtest_mimic::{Failed, Trial};

use super::Case;
use super::session::Session;
use crate::seeds::{self, Dice};
use crate::workshop::{self, Outcome, Workshop};
use crate::{kernels, tools};

/// Between them they have each kind of state that a kernel can change, and each way of waiting.
const PROGRAMS: &[&str] = &[
    "barriers",
    "bulk",
    "cancellation",
    "clusters",
    "control",
    "graphs",
    "memory",
    "pipelines",
    "progress",
    "services",
    "streams",
    "surfaces",
    "tensor_maps",
];

/// In the first a callback writes the kernel's memory while it is stopped. The second sees that the
/// debugger keeps an unloaded module.
const NOT_REWOUND: &[&str] = &["a_host_function_holds_its_stream_and_no_other", "references"];

/// Later launches of a program only run.
const REWOUND_LAUNCHES: usize = 12;

pub fn trials() -> Vec<Trial> {
    let random = seeds::requested("PTXRUN_TEST_KERNELS", 30).map(|seed| {
        workshop::trial(format!("travel::kernel::{seed}"), move |shop| {
            there_and_back(shop, &kernels::generate(seed), seed)
        })
    });
    let long = workshop::trial("travel::long".into(), |shop| {
        there_and_back(shop, include_str!("../../debug/long.ptx"), 0)
    });
    let programs =
        Case::all_of(PROGRAMS).into_iter().filter(|case| !NOT_REWOUND.contains(&&*case.name));
    let programs = programs
        .map(|case| Trial::test(format!("travel::cuda::{case}"), move || rewind_launches(&case)));
    let host =
        workshop::trial("travel::keeps_what_the_host_wrote".into(), keeps_what_the_host_wrote);
    random.chain([long, host]).chain(programs).collect()
}

/// The time, some warps' lanes and registers, and memory of each space. It moves the focus.
fn state(session: &mut Session) -> Result<String, Failed> {
    let time = session.time()?;
    let kernel_frame = session.ask("lane all\nbacktrace")?.matches("\n#").count() - 1;
    let spaces = "x/8192xw out\nx/256xw region\nx/16xw frame";
    let memory = session
        .ask(&format!("info warps\nframe {kernel_frame}\n{spaces}\ninfo registers /x\nframe 0"))?;
    let of_warp = "lanes\nregions\nbacktrace\nwhy 0\nwhy 13\ninfo registers /x";
    let warps = session.ask(&format!(
        "{of_warp}\nwarp 0\n{of_warp}\nwarp 1\n{of_warp}\nlane 31\n{of_warp}\nlane all"
    ))?;
    Ok(format!("time {time}\n{memory}{warps}"))
}

fn expect_same(what: &str, found: &str, expected: &str) -> Outcome {
    match found.lines().zip(expected.lines()).find(|(found, expected)| found != expected) {
        None if found == expected => Ok(()),
        lines => Err(format!("{what}: found and expected {lines:#?}").into()),
    }
}

fn there_and_back(shop: &Workshop, ptx: &str, seed: u64) -> Outcome {
    let file = shop.path("kernel.ptx");
    let saved = shop.path("out.npy");
    let dice = Dice::new(seed);
    fs::write(&file, ptx)?;
    let mut traveller = Session::start(&[&file, &"--save", &format!("0={}", saved.display())])?;
    traveller.ask("catch end\nrun\ndelete")?;
    let length = traveller.time()? as u32;

    for _ in 0..3 {
        let start = dice.below(length);
        for step in ["stepi", "step"] {
            traveller.ask(&format!("goto {start}"))?;
            steps(&mut traveller, &file, &dice, step)?;
        }
    }
    // The plain run is the JIT's, which shares no state with the debugger.
    let end = traveller.ask("continue")?;
    if end.contains("ended with status 0")
        && fs::read(saved)?.ends_with(&tools::first_buffer("jit", &file)?)
    {
        Ok(())
    } else {
        Err(format!("the result differs from a plain run's:\n{end}").into())
    }
}

/// From where the traveller is, n steps forwards and k back, against n - k in a new process.
fn steps(traveller: &mut Session, file: &Path, dice: &Dice, step: &str) -> Outcome {
    let start = traveller.time()?;
    let mut times = Vec::new();
    for _ in 0..dice.pick(&[2, 20, 200]) {
        let before = traveller.time()?;
        traveller.ask(step)?;
        // The launch's last instruction stays.
        times.extend((traveller.time()? > before).then_some(before));
    }
    let n = times.len();
    let k = dice.below(times.len() as u32 + 1) as usize;
    let what = format!("from time {start}, {n} times `{step}` and {k} back");
    for expected in times.drain(n - k..).rev() {
        traveller.ask(&format!("reverse-{step}"))?;
        expect_same(&what, &traveller.time()?.to_string(), &expected.to_string())?;
    }
    let mut fresh = Session::start(&[&file])?;
    fresh.ask(&format!("goto {start}{}", format!("\n{step}").repeat(n - k)))?;
    let expected = state(&mut fresh)?;
    assert!(
        expected.contains("%rank = ") && expected.contains(":\t0x"),
        "nothing to compare in\n{expected}"
    );
    expect_same(&what, &state(traveller)?, &expected)
}

/// Runs each launch to its end, back, and to its end again. The program's host code judges the
/// results.
fn rewind_launches(case: &Case) -> Outcome {
    let (program, device) = case.build()?;
    let mut session = Session::start(&[&device, &"--", &program, &case.name])?;
    let mut answer = session.ask("catch end\nrun")?;
    for _ in 0..REWOUND_LAUNCHES {
        if answer.contains("The program has ended") {
            break;
        }
        let end = session.time()?;
        session.ask(&format!("goto {}\nreverse-continue\ngoto {end}", end / 2))?;
        answer = session.ask("continue")?;
    }
    answer += &session.ask("delete")?;
    // Each fault stops.
    while !answer.contains("The program has ended") {
        answer += &session.ask("continue")?;
    }
    if answer.ends_with("passed\nThe program has ended with status 0.\n") {
        Ok(())
    } else {
        Err(answer.into())
    }
}

/// The host's flag is beside a word that the kernel writes, so going back would clear it.
fn keeps_what_the_host_wrote(shop: &Workshop) -> Outcome {
    super::furnish(shop)?;
    let script = format!("cd {:?} && ./flow wait_for_host", shop.path(""));
    for back in ["", "reverse-stepi 3"] {
        let mut session = Session::start(&[&"--", &"sh", &"-c", &script])?;
        let stop =
            session.ask(&format!("break flow.cu:85 if words[1] == 5000\nrun\ndelete\n{back}"))?;
        assert!(stop.contains("holds in lane 0"), "{stop}");
        // The write may come while the debugger waits, or while it answers.
        std::fs::write(shop.path("go"), "")?;
        let told = std::time::Instant::now();
        while shop.path("go").exists() {
            assert!(told.elapsed().as_secs() < 120, "the host has not answered");
            session.ask(&"info registers\n".repeat(20))?;
        }
        let end = session.ask("reverse-continue\nprint words[0]\ncontinue")?;
        let parts = ["History starts where the host", "words[0] = 1", "ended with status 0"];
        assert!(parts.iter().all(|part| end.contains(part)), "{end}");
    }
    Ok(())
}
