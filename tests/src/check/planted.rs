//! Each `CASE` of `tests/check/`, with its bug and as its corrected twin.

use std::sync::Arc;

use libtest_mimic::{Failed, Trial};
use serde_json::Value;

use super::Checked;
use crate::{programs, tools};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (_, program, source) in tools::sources("check", "cu") {
        let source: Arc<str> = source.into();
        let lines: Vec<_> = (1..).zip(source.lines()).collect();
        let mark_in = |&(line, text): &(u64, &str)| {
            Some((text.split_once("// reported: ")?.1.to_owned(), line))
        };
        let mut marks = lines.iter().filter_map(mark_in);
        for (_, text) in &lines {
            for case in programs::cases(text) {
                let (check, line) = marks.next().expect("each case has a marked line");
                for (build, flag) in [("optimised", "-lineinfo"), ("debug", "-G")] {
                    // With `-G`, sums of products live in the stack, and `ptxas` waits for each.
                    if case.starts_with("optimised_") && flag == "-G" {
                        continue;
                    }
                    let name = format!("check::planted::{program}::{case}::{build}");
                    let file = format!("{program}.cu");
                    let source = source.clone();
                    let case = case.to_owned();
                    let check = check.clone();
                    trials.push(Trial::test(name, move || {
                        find((&file, &source), flag, &case, &check, line)
                    }));
                }
            }
        }
    }
    trials
}

fn find(file: (&str, &str), flag: &str, case: &str, check: &str, line: u64) -> Result<(), Failed> {
    let (number, suffix) =
        if file.1.starts_with("// builds: hopper") { (90, "a") } else { (80, "") };
    let target = format!("-gencode=arch=compute_{number}{suffix},code=compute_{number}{suffix}");
    let mut flags = vec!["-std=c++17", "--extended-lambda", "-g", flag, &target];
    let nvidia = tools::toolkit()?.with_file_name("libraries");
    let [include, library] = ["include", "lib"].map(|it| nvidia.join(it).display().to_string());
    if file.1.contains("<cublas_v2.h>") {
        flags.extend(["-I", &include, "-L", &library, "-l:libcublas.so.13"]);
    }
    let headers = [
        ("check.h", include_str!("../../cuda/check.h")),
        ("planted.h", include_str!("../../check/planted.h")),
    ];
    let program = tools::build("nvcc", &flags, &[file, headers[0], headers[1]])?;
    let run = |is_planted: bool| {
        Checked::run(&[&format!("--device=sm_{number}")], |command| {
            let flag = match check {
                "leak" => Some("--leaks"),
                "nan" => Some("--nan"),
                "permission" => Some("--devices=2"),
                _ => None,
            };
            command.args(flag).arg("--").arg(&program).arg(case);
            command.envs(is_planted.then_some(("PLANTED", "1")));
        })
    };
    let is_marked = |frame: &Value| {
        frame["line"] == line && frame["file"].as_str().is_some_and(|it| it.ends_with(file.0))
    };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let buggy = run(true)?;
    let mut frames =
        buggy.of(check).flat_map(|it| list(&it["events"])).flat_map(|event| list(&event["stack"]));
    buggy.expect(frames.any(|frame| is_marked(&frame)), &format!("{check} at line {line}"))?;
    run(false)?.expect_clean()
}
