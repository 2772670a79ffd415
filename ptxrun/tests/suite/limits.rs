//! Input beyond each limit is refused by name, and in little memory. `--nocapture` shows what each
//! refusal takes.

use crate::{Outcome, Sandbox, module};

const MAX_MEGABYTES: u32 = 200;

/// A child starts with its parent's peak of memory, so a small process stands between.
const MEASURE: &str = "import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(used.ru_maxrss // 1000, 'MB', round(used.ru_utime + used.ru_stime, 2), 's')
sys.exit(os.waitstatus_to_exitcode(status))";

#[track_caller]
fn refuses(sandbox: &Sandbox, cause: &str) {
    let outcome = Outcome::of(sandbox.command("python3").args([
        "-c",
        MEASURE,
        env!("CARGO_BIN_EXE_ptxrun"),
        "k",
    ]));
    print!("{cause}: {}", outcome.stdout);
    outcome.fails(2, &[cause]);
    assert!(outcome.stdout.split(' ').next().unwrap().parse::<u32>().unwrap() < MAX_MEGABYTES);
}

#[test]
fn a_module_beyond_a_limit() {
    let kernel = |body: &str| format!(".entry k() {{ .reg .b32 %r; {body} }}");
    let used =
        |space: &str, bytes: u64| format!(".{space} .b8 x[{bytes}]; {}", kernel("mov.u32 %r, x;"));
    let call = "{ .param .b8 p[60000]; call f, (p); }\n".repeat(20_000);
    for (text, cause) in [
        (kernel(&"{".repeat(1_000_000)), "256 scopes"),
        (kernel(&format!("mov.u32 %r, {}1;", "(".repeat(1_000_000))), "64 levels"),
        (format!(".global .b8 x{};", "[1]".repeat(1_000_000)), "32 dimensions"),
        (kernel(&"add.u32 %r, %r, 1;\n".repeat(600_000)), "500000 statements"),
        (format!(".func f(.param .b8 p[60000]) {{ ret; }} {}", kernel(&call)), "over 8388608"),
        ((0..4000).map(|it| format!(".global .b8 x{it}_<256>;")).collect(), "65536 scalars"),
        (format!(".global .b8 {}<256>;", "x".repeat(1_000_000)), "256 characters"),
        (used("const", 65_537), "65536 bytes"),
        (used("global", 1 << 41), "global"),
        (used("global", 1 << 39), "cannot allocate"),
        (used("shared", 1 << 30), "shared"),
        (kernel(".local .b8 x[524289]; mov.u32 %r, x;"), "local"),
        (".entry k(.param .b8 p[32765]) { ret; }".into(), "32764"),
    ] {
        refuses(&Sandbox::new().with("k", module(&text)), cause);
    }
}

#[test]
fn a_file_beyond_the_limit() {
    let sandbox = Sandbox::new().with("k", module(""));
    std::fs::File::options()
        .write(true)
        .open(sandbox.0.path().join("k"))
        .unwrap()
        .set_len(20 << 30)
        .unwrap();
    refuses(&sandbox, "more than 1024 MiB");
}

#[test]
fn fatbins_that_decompress_beyond_the_limit() {
    let mut entry = [0; 64];
    entry[0] = 1;
    entry[4] = 64;
    entry[28] = 80;
    entry[41] = 0x20;
    entry[56..].copy_from_slice(&(600u64 << 20).to_le_bytes());
    let fatbin =
        [&0xBA55_ED50_u32.to_le_bytes()[..], &[1, 0, 16, 0], &64u64.to_le_bytes(), &entry].concat();
    refuses(&Sandbox::new().with("k", fatbin.repeat(2)), "more than 1024 MiB");
}

#[test]
fn declared_registers_cost_nothing() {
    let kernel = ".entry k() { .reg .b32 %r<4000000000>; mov.u32 %r3999999999, 1; }";
    Sandbox::new().with("k", module(kernel)).run("k").prints("");
}
