//! The flags, the reports and the exit status.

use libtest_mimic::{Failed, Trial};

use crate::workshop::{self, Outcome, Test, Workshop};
use crate::{api, tools};

const TESTS: &[Test] = &[
    ("the_debugger_opens_at_the_access", debugger),
    ("a_finding_in_a_child_fails_the_run", children),
    ("only_and_kernel_choose", choices),
    ("suppressions", suppressions),
    ("sarif", sarif),
    ("schedules", schedules),
    ("an_unchecked_run_is_never_clean", unchecked),
    ("a_capture", capture),
    ("races_of_cub_are_suppressed_by_default", default_suppression),
];

pub fn trials() -> Vec<Trial> {
    let trial = |&(name, test): &Test| {
        workshop::trial(format!("check::command::{name}"), move |shop| {
            let source = include_str!("../../../examples/smooth.cu");
            let program = tools::build("nvcc", &["-lineinfo", "-g"], &[("smooth.cu", source)])?;
            shop.run(&format!(
                "cp {program:?} smooth; cp $TESTS/../examples/{{smooth.cu,saxpy.ptx}} $TESTS/check/*.ptx ."
            ))?;
            test(shop)
        })
    };
    TESTS.iter().map(trial).collect()
}

fn debugger(shop: &Workshop) -> Outcome {
    let script = r#"hint=$(ptxrun check --only race -- ./smooth 2>&1 | sed -n 's/  to see it: //p' | head -1)
        eval "${hint/ -- / --batch -- }""#;
    let [said, _] = shop.run(script)?;
    if said.contains("warp 1, mask 0xffffffff, in smooth at smooth.cu:7") {
        Ok(())
    } else {
        Err(said.into())
    }
}

fn children(shop: &Workshop) -> Outcome {
    shop.says(
        "ptxrun check --only race -- sh -c './smooth; ./smooth; exit 0'",
        1,
        &["error[race]", "(4 times)", "in 4 launches"],
    )?;
    shop.says(
        "ptxrun check --only sync -- sh -c './smooth; exit 7'",
        7,
        &["0 findings in 2 launches"],
    )
}

fn choices(shop: &Workshop) -> Outcome {
    shop.says("ptxrun check --only out-of-bounds,barrier -- ./smooth", 0, &["0 findings"])?;
    shop.says("ptxrun check --kernel fill -- ./smooth", 0, &["0 findings in 1 launch\n"])?;
    shop.says(
        "ptxrun check --kernel smooth --only sync -- ./smooth",
        0,
        &["0 findings in 1 launch\n"],
    )?;
    shop.says(
        "ptxrun check --only leak -- ./smooth",
        1,
        &["error[leak]: 512 bytes are never freed"],
    )?;
    shop.says(
        "ptxrun check --only races -- ./smooth",
        2,
        &["'races' is not memory, sync or one of"],
    )
}

fn suppressions(shop: &Workshop) -> Outcome {
    let with = |lines: &str| {
        format!("printf '{lines}' > known; ptxrun check --suppressions known -- ./smooth")
    };
    for lines in [
        "race smooth",
        r"\xef\xbb\xbf# Known\r\n\r\n  *\tsmooth.cu:7 \r\n",
        r"# Known\rrace *th.cu",
    ] {
        shop.says(&with(lines), 0, &["0 findings in 2 launches, and 1 suppressed"])?;
    }
    shop.says(&with(r"memory smooth\nrace smooth.cu:70\nrace fill"), 1, &["1 finding in"])?;
    shop.says(&with(r"race smooth\n\nrace"), 2, &["known:3: expected a check and a pattern"])?;
    shop.says(&with(r"# Known\nrase smooth"), 2, &["known:2: 'rase' is not"])
}

fn sarif(shop: &Workshop) -> Outcome {
    let [text, _] = shop.run(
        "cp tickets.ptx 'a b#.ptx'; ptxrun check --sarif out 'a b#.ptx' --arg buf:u32:1 || cat out",
    )?;
    let log: serde_json::Value = serde_json::from_str(&text)?;
    let result = &log["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!((&log["version"], &result["ruleId"]), (&"2.1.0".into(), &"out-of-bounds".into()));
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"a%20b%23.ptx".into(), &12.into())
    );
    Ok(())
}

fn schedules(shop: &Workshop) -> Outcome {
    let tickets = |flags: &str| {
        shop.run(&format!("ptxrun tickets.ptx --print 0 {flags}")).map(|[printed, _]| printed)
    };
    let seeded = |seed: u32| tickets(&format!("--schedule random --seed {seed}"));
    let ascending = tickets("--engine emulator --threads 1")?;
    let first = seeded(1)?;
    let second = seeded(2)?;
    assert!(ascending.starts_with("256 0 1 2 3 ") && first.starts_with("256 "));
    assert!(first == seeded(1)? && first != second && first != ascending);
    let groups = "the buffer of parameter 0 has 3 results, one with each of: the ascending schedule; seed 1; seed 2";
    shop.says("ptxrun check --schedules 3 tickets.ptx", 1, &[groups])?;
    shop.says("ptxrun check --schedules 5 saxpy.ptx", 0, &["0 findings in 5 launches"])
}

fn unchecked(shop: &Workshop) -> Outcome {
    let large = "--grid 4096 --block 256 --arg u32:1048576 --arg f32:2 --arg buf:f32:1048576 --arg buf:f32:1048576";
    shop.says(
        &format!(
            "ptxrun check --max-shadow 1 saxpy.ptx {large} 2>&1 | tail -2; exit ${{PIPESTATUS[0]}}"
        ),
        2,
        &["over 1 MB of shadow memory", "incomplete"],
    )?;
    shop.says(
        "ptxrun check --kernel smoth -- ./smooth",
        2,
        &["no kernel named smoth was launched"],
    )?;
    shop.says("ptxrun check -- true", 2, &["no kernel was launched"])?;
    shop.says("ptxrun check missing.ptx", 2, &["cannot read missing.ptx"])
}

fn capture(shop: &Workshop) -> Outcome {
    shop.run("ptxrun exec --capture saved --kernel smooth -- ./smooth")?;
    shop.says("ptxrun check saved/*", 1, &["error[race]", "1 finding in 1 launch"])?;
    shop.says(
        "ptxrun check --only schedule --schedules 6 saved/*",
        1,
        &["error[schedule]", "in 6 launches"],
    )
}

fn default_suppression(shop: &Workshop) -> Outcome {
    let with = |flags: &str| -> Result<_, Failed> {
        Ok(format!(
            "COUNT=50001 ptxrun check {flags} -- {:?} cub_in_place",
            api::build("algorithms")?
        ))
    };
    shop.says(&with("")?, 0, &["0 findings", "suppressed"])?;
    shop.says(&with("--no-default-suppressions")?, 1, &["passed"])
}
