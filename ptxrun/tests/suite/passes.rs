//! `ptxrun opt`, `ptxrun extract`, and the flags that show passes.

use crate::{Outcome, SAXPY, Sandbox, module};

const KERNELS: &str = ".extern .func _Z7missingv();
    .entry _Z4fillPi() { call _Z7missingv; }
    .entry _Z4fillPf() {}
    .entry plain() {}";

#[test]
fn optimised_ptx_keeps_its_launch_and_its_result() {
    let sandbox = Sandbox::new().with("a.ptx", SAXPY);
    let listing = sandbox.run("opt --list").stdout;
    let passes: Vec<_> = listing.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(passes.len(), 7);
    sandbox.run(&format!("opt a.ptx --passes {} -o b.ptx", passes.join(","))).prints("");
    sandbox.run("b.ptx").prints(&sandbox.run("a.ptx").stdout);
}

#[test]
fn bad_input_leaves_the_output_as_it_was() {
    let sandbox = Sandbox::new()
        .with("a.ptx", module(KERNELS))
        .with("bad.ptx", module("}"))
        .with("out.ptx", "old");
    sandbox
        .run("opt a.ptx --passes inline,fold -o out.ptx")
        .fails(2, &["'fold'", "structurize, inline"]);
    sandbox
        .run("opt a.ptx --passes inline --print-after x -o out.ptx")
        .fails(2, &["`x`", "inline"]);
    sandbox.run("opt bad.ptx --passes inline -o out.ptx").fails(2, &["bad.ptx:2:1"]);
    sandbox
        .run("extract a.ptx --kernel x -o out.ptx")
        .fails(2, &["no kernel named x", "fill", "plain"]);
    sandbox
        .run("extract a.ptx --kernel fill -o out.ptx")
        .fails(2, &["several", "_Z4fillPi", "_Z4fillPf"]);
    sandbox
        .run("extract a.ptx --kernel plain -o none/out.ptx")
        .fails(2, &["cannot write none/out.ptx"]);
    assert_eq!(sandbox.read("out.ptx"), b"old");
}

#[test]
fn extract_lists_kernels_and_names_missing_bodies() {
    let sandbox = Sandbox::new().with("a.ptx", module(KERNELS));
    sandbox.run("extract a.ptx").prints("fill  (_Z4fillPi)\nfill  (_Z4fillPf)\nplain\n");
    sandbox
        .run("extract a.ptx --kernel _Z4fillPi -o b.ptx")
        .fails(0, &["missing  (_Z7missingv) has no body"]);
    sandbox.run("extract b.ptx").prints("fill  (_Z4fillPi)\n");
}

#[test]
fn opt_shows_its_passes() {
    let sandbox =
        Sandbox::new().with("a.ptx", module(".entry k() { .reg .b32 %r;\nadd.u32 %r, 2, 3; }"));
    let flags = "--remarks --stats --time-passes --verify-each --print-after constant-fold";
    let parts = [
        "remark: k: line 3: `add.u32`",
        "// k after constant-fold",
        "%r, 5;",
        "1 folded",
        "1 removed",
        "total",
    ];
    sandbox.run(&format!("opt a.ptx --passes constant-fold,dead-code {flags}")).fails(0, &parts);
}

#[test]
fn a_run_shows_the_passes_of_the_jit() {
    let sandbox = Sandbox::new().with("a.ptx", SAXPY);
    let outcome =
        sandbox.run("a.ptx --remarks --stats --time-passes --verify-each --print-after vectorise");
    outcome.fails(
        0,
        &["remark: saxpy: line ", "// saxpy after vectorise", "runs", "milliseconds", "total"],
    );
    assert_eq!(outcome.stdout, sandbox.run("a.ptx").stdout);
    sandbox.run("a.ptx --print-after x").fails(2, &["`x`", "vectorise"]);
    sandbox.run("exec --print-after x -- true").fails(2, &["`x`", "vectorise"]);
    Outcome::of(sandbox.ptxrun("a.ptx").env("PTXRUN_STATS", "1")).fails(0, &["runs", "vectorise"]);
    Outcome::of(sandbox.ptxrun("a.ptx").env("PTXRUN_STATS", "0")).prints(&outcome.stdout);
}
