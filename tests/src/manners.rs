//! How the command behaves in a shell: pipes, terminals, source files and time limits.

use libtest_mimic::Trial;

use crate::tools::{self, ENGINES};
use crate::workshop::{self, Outcome, Test, Workshop};

const TESTS: &[Test] = &[
    ("standard_input", standard_input),
    ("cuda_source", cuda_source),
    ("a_closed_pipe", closed_pipe),
    ("a_timeout_in_a_program", timeout_in_a_program),
    ("the_shell_completes", completions),
    ("terminal", |shop| {
        shop.passes("timeout 120 $TOOLS/clients/bin/python $TESTS/manners/terminal.py").map(drop)
    }),
];

/// Each kernel of `endless.cu`, with where it must be said to stand.
const ENDLESS: [(&str, &str, &[&str]); 7] = [
    ("counts", "--block 70", &["counts at", "running"]),
    (
        "one_lane_counts",
        "--block 64 --grid 5",
        &["block (3,0,0), thread (37,0,0)", "endless.cu:11"],
    ),
    ("meets_for_ever", "--block 128", &["where its warps stood", "endless.cu:15"]),
    ("polls", "--block 96 --grid 3", &["endless.cu:20", "barrier 0 waits", "endless.cu:21"]),
    ("recurses", "--block 32", &["called from recurses"]),
    ("returns", "--block 1024 --grid 2000000000,60000", &[]),
    ("polls", "--block 33 --grid 4 --cluster 2 --device sm_90", &["endless.cu:20"]),
];

pub fn trials() -> Vec<Trial> {
    let timeouts = ENGINES.map(|engine| {
        workshop::trial(format!("manners::timeout::{engine}"), move |shop| timeout(shop, engine))
    });
    workshop::trials("manners", TESTS).into_iter().chain(timeouts).collect()
}

const SETUP: &str =
    "cp $TESTS/../examples/*.{cu,ptx} $TESTS/manners/*.cu .; PATH=$CUDA13/bin:$PATH";

fn timeout(shop: &Workshop, engine: &str) -> Outcome {
    let ptx = tools::build(
        "nvcc",
        &["-ptx", "-lineinfo"],
        &[("endless.cu", include_str!("../manners/endless.cu"))],
    )?;
    for (kernel, launch, parts) in ENDLESS {
        let mut command = tools::file_command(engine, &ptx)?;
        command
            .args(["--timeout=0.3", "--arg=buf:u32:1", "--kernel", kernel])
            .args(launch.split(' '));
        let output = command.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        if output.status.code() != Some(1)
            || !parts.iter().chain(&["timeout"]).all(|part| said.contains(part))
        {
            return Err(
                format!("expected {parts:?}\n{}", tools::describe(&command, &output)).into()
            );
        }
    }
    shop.says(&format!("{SETUP}; ptxrun saxpy.ptx --timeout 100"), 0, &["100 102.5 105"])
}

fn timeout_in_a_program(shop: &Workshop) -> Outcome {
    shop.run(&format!("{SETUP}; nvcc -lineinfo endless.cu -o app"))?;
    shop.says(
        "ptxrun exec --timeout 0.2 -- ./app",
        0,
        &["where its warps stood", "cudaErrorLaunchTimeout, then cudaSuccess"],
    )?;
    shop.says(
        "PTXRUN_TIMEOUT=0.2 ptxrun check -- ./app 2>&1 | grep -A9 'error.fault'",
        0,
        &["endless.cu:20 in", "sleep"],
    )?;
    shop.says("ptxrun profile --timeout 0.2 -- ./app", 0, &["cudaErrorLaunchTimeout"])?;
    shop.says("ptxrun exec --timeout 0 -- ./app", 2, &["seconds above 0"])
}

fn standard_input(shop: &Workshop) -> Outcome {
    shop.run(SETUP)?;
    shop.says(
        "ptxrun opt - --passes dead-code < saxpy.ptx | ptxrun extract - | grep -x saxpy",
        0,
        &[],
    )?;
    shop.says("cat saxpy.ptx | ptxrun opt - --passes inline | ptxrun -", 0, &["100 102.5 105"])?;
    shop.says("cat saxpy.ptx | ptxrun analyze -", 0, &["Kernel saxpy at <stdin>:"])?;
    shop.says("cat saxpy.ptx | ptxrun check --schedules 3 -", 0, &["0 findings in 3 launches"])?;
    shop.says("ptxrun check <(cat saxpy.ptx)", 0, &["0 findings in 1 launch"])?;
    shop.says("ptxrun - < /dev/null", 2, &["<stdin> is not PTX: it is empty"])?;
    shop.says("yes | ptxrun -", 2, &["more than 128 MiB"])
}

fn cuda_source(shop: &Workshop) -> Outcome {
    let says = |script: &str, status, parts: &[&str]| {
        shop.says(&format!("{SETUP}; export TMPDIR=$PWD/temporary; {script}"), status, parts)
    };
    shop.run("mkdir temporary")?;
    says(
        "mkdir -- '-a b'; cp squares.cu './-a b'; ptxrun --block 3 -- '-a b/squares.cu'",
        0,
        &["0 1 4 0 0"],
    )?;
    says("ptxrun check smooth.cu", 1, &["smooth.cu:7: error[race]", "' smooth.cu\n"])?;
    says("echo 'int main(int n, char **) { return n; }' > n.cu; ptxrun exec -- n.cu a b", 3, &[])?;
    says("echo 'oops' > bad.cu; ptxrun bad.cu", 2, &["cannot build bad.cu: nvcc has failed"])?;
    says("cp squares.cu '$(touch x).cu'; ptxrun '$(touch x).cu'", 2, &["nvcc misreads"])?;
    says("PATH= $PTXRUN sum.cu", 2, &["there is no nvcc on the PATH"])?;
    says("test ! -e x; rmdir temporary", 0, &[])
}

fn closed_pipe(shop: &Workshop) -> Outcome {
    let script = |words: &str| {
        format!(
            "{SETUP}; ptxrun {words} 2> errors | head -c 1; status=${{PIPESTATUS[0]}}; test ! -s errors; exit $status"
        )
    };
    shop.says(&script("endless.cu --kernel prints --arg buf:u32:1"), 141, &[])?;
    shop.says(
        &script("saxpy.ptx --arg u32:0 --arg f32:0 --arg u64:0 --arg buf:f32:1000000 --print 3"),
        0,
        &[],
    )?;
    ["--help", "man", "completions zsh", "analyze saxpy.ptx"]
        .iter()
        .try_for_each(|words| shop.says(&script(words), 0, &[]))
}

fn completions(shop: &Workshop) -> Outcome {
    let script = r#"set +eu; . <(ptxrun completions bash); COMP_WORDS=(ptxrun exec --engine em); COMP_CWORD=3
        _ptxrun ptxrun em --engine; echo "<${COMPREPLY[*]}>""#;
    shop.says(script, 0, &["<emulator>"])
}
