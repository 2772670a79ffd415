//! `ptxrun analyze`, on hand-written PTX and on what nvcc makes.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Outcome, Sandbox, module};

const REDUCE: &str = include_str!("../../../examples/reduce.cu");

/// Each instruction is on the line that its comment gives.
const LANES: &str = ".global .u32 table[64]; .extern .shared .u32 scratch[]; .global .u32 unused;
.entry k(.param .u64 out, .param .u32 n) { .reg .pred %p, %q; .reg .u32 %t, %n, %v, %w; .reg .u64 %a, %b;
    ld.param.u64 %a, [out]; ld.param.u32 %n, [n];           // 4
    mov.u32 %t, %tid.x;                                     // 5
    mad.wide.u32 %b, %t, 4, %a; ld.global.u32 %v, [%b];     // 6
    mad.wide.u32 %b, %t, 12, %a; st.global.u32 [%b], %t;    // 7
    mad.wide.u32 %b, %v, 4, %a; st.global.u32 [%b], %t;     // 8
    ld.global.u32 %w, [table];                              // 9
    setp.lt.u32 %p, %t, %n; @%p bra JOIN;                   // 10
    st.shared.u32 [scratch], %t;                            // 11
JOIN: bar.sync 0;                                           // 12
    setp.eq.u32 %q, %n, 7; @%q bra END;                     // 13
    add.u32 %v, %v, %w; add.u32 %v, %v, %t; st.global.u32 [%a], %v;
END: ret; }";

fn report(sandbox: &Sandbox, words: &str) -> Value {
    let outcome = sandbox.run(&format!("analyze --format json {words}"));
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn kernel_of(ptx: &str) -> Value {
    report(&Sandbox::new().with("k.ptx", module(ptx)), "k.ptx")["kernels"][0].take()
}

/// These fields of each element of an array.
fn columns(array: &Value, pointers: &[&str]) -> Value {
    let row = |element: &Value| -> Value {
        pointers.iter().map(|at| element.pointer(at).cloned()).collect()
    };
    array.as_array().unwrap().iter().map(row).collect()
}

fn nvcc(sandbox: &Sandbox, words: &str) {
    let toolkit = std::env::var_os("PTXRUN_TEST_TOOLKIT")
        .expect("PTXRUN_TEST_TOOLKIT must name the root of a CUDA toolkit: tests/run installs one");
    let mut nvcc = sandbox.command(PathBuf::from(toolkit).join("bin/nvcc"));
    Outcome::of(nvcc.args(words.split_whitespace()).arg("-Wno-deprecated-gpu-targets")).prints("");
}

#[test]
fn branches_accesses_and_crossings_are_classed() {
    let kernel = kernel_of(LANES);
    let execution = &kernel["execution"];
    assert_eq!(
        columns(
            &execution["branches"],
            &["/at/line", "/divergent", "/condition", "/cause/result", "/meets_at"]
        ),
        json!([[10, true, "%p", "%t", 2], [13, false, "%q", null, null]])
    );
    let mut accesses = execution["accesses"].clone();
    accesses.as_array_mut().unwrap().retain(|access| access["space"] == "global");
    assert_eq!(
        columns(&accesses, &["/at/line", "/operation", "/pattern", "/stride", "/cause/result"]),
        json!([
            [6, "load", "contiguous", null, null],
            [7, "store", "strided", 12, null],
            [8, "store", "scattered", null, "%v"],
            [9, "load", "uniform", null, null],
            [14, "store", "uniform", null, null],
        ])
    );
    assert_eq!(columns(&execution["phases"], &["/after/line"]), json!([[null], [12]]));
    let crossings = columns(&execution["crossings"], &["/value/result", "/kept"]);
    for expected in [["%v", "private"], ["%w", "shared"], ["%t", "recomputed"]] {
        assert!(crossings.as_array().unwrap().contains(&json!(expected)), "{crossings}");
    }
    assert_eq!(
        columns(&kernel["uses"]["variables"], &["/name", "/bytes"]),
        json!([["table", 256], ["scratch", 0]])
    );
    assert_eq!(kernel["uses"]["dynamic_shared"], true);
}

#[test]
fn a_region_has_the_documented_fields() {
    let kernel = kernel_of(
        ".entry k(.param .u32 n) { .reg .pred %p; .reg .u32 %n; ld.param.u32 %n, [n];
            setp.eq.u32 %p, %n, 0; @%p bra B;
         A: sub.u32 %n, %n, 1;
         B: setp.gt.s32 %p, %n, 0; @%p bra A;
            ret;
            trap; }",
    );
    let function = &kernel["functions"][0];
    assert_eq!(
        columns(&function["regions"], &["/kind", "/parent"]),
        json!([
            ["sequence", null],
            ["block", 0],
            ["improper", 0],
            ["block", 2],
            ["block", 2],
            ["block", 0]
        ])
    );
    let improper = json!({
        "id": 2, "kind": "improper", "parent": 0, "children": [3, 4], "predecessors": [1], "successors": [5],
        "entry": 1, "exit": 3, "blocks": { "start": 1, "end": 3 }, "side_entries": [[0, 2]], "side_exits": [],
        "loop": { "headers": [1, 2], "back_edges": [[1, 2], [2, 1]], "exits": [[2, 3]] },
    });
    assert_eq!(function["regions"][2], improper);
    assert_eq!(function["leaves"], json!([0, 1, 2, 3]));
    assert_eq!(
        columns(&function["blocks"], &["/label", "/lines/first", "/region"]),
        json!([[null, 2, 1], ["A", 4, 3], ["B", 5, 4], [null, 6, 5], [null, 7, null]])
    );
}

#[test]
fn a_callee_is_classed_for_each_call() {
    let kernel = kernel_of(
        ".func f(.reg .u32 %x) { .reg .pred %p; setp.eq.u32 %p, %x, 3; @%p bra SKIP; membar.gl; SKIP: ret; }
         .entry k() { .reg .u32 %x; mov.u32 %x, %ctaid.x; call f, (%x);
            mov.u32 %x, %tid.x; call f, (%x); }",
    );
    assert_eq!(columns(&kernel["uses"]["callees"], &["/name", "/function"]), json!([["f", 1]]));
    assert_eq!(
        columns(
            &kernel["execution"]["branches"],
            &["/at/function", "/at/calls/0/line", "/divergent"]
        ),
        json!([[1, 3, false], [1, 4, true]])
    );
}

#[test]
fn a_kernel_that_cannot_run_still_has_its_tree() {
    let ptx = ".entry k() { .reg .pred %p;\nAGAIN: frobnicate.b32 1; @%p bra AGAIN; }";
    let kernel = kernel_of(ptx);
    assert_eq!(kernel["functions"][0]["regions"][1]["kind"], "self-loop");
    assert_eq!(kernel["execution"], Value::Null);
    let text = Sandbox::new().with("k.ptx", module(ptx)).run("analyze k.ptx").stdout;
    assert!(
        text.contains("self-loop")
            && text.contains("missing: line 3: the instruction `frobnicate.b32`"),
        "{text}"
    );
}

#[test]
fn a_very_deep_nest_gives_its_regions_in_few_bytes_each() {
    const DEPTH: usize = 10_000;
    let headers: String = (0..DEPTH).map(|level| format!("L{level}: membar.gl;\n")).collect();
    let latches: String = (0..DEPTH).rev().map(|level| format!("@%p bra L{level};\n")).collect();
    let sandbox = Sandbox::new()
        .with("k.ptx", module(&format!(".entry k() {{ .reg .pred %p; {headers}{latches} }}")));
    for format in ["text", "json", "dot"] {
        let output = sandbox.run(&format!("analyze k.ptx --format {format}")).stdout;
        assert_eq!(output.matches("natural-loop").count(), DEPTH - 1);
        assert!(output.contains("20000 basic blocks, and --max-basic-blocks is 5000"));
        assert!(output.len() < 2000 * DEPTH);
    }
}

#[test]
fn the_block_shape_says_where_it_is_from() {
    let kernels = "// ptxrun: --kernel a --block 8,8
        .entry a() .maxntid 128 {} .entry b() .reqntid 16, 2 {} .entry c() .maxntid 128 {} .entry d() {}";
    let sandbox = Sandbox::new().with("k.ptx", module(kernels));
    let shapes =
        |words| columns(&report(&sandbox, words)["kernels"], &["/block/shape", "/block/from"]);
    assert_eq!(
        shapes("k.ptx"),
        json!([
            [[8, 8, 1], "comment"],
            [[16, 2, 1], "reqntid"],
            [[128, 1, 1], "maxntid"],
            [[256, 1, 1], "default"]
        ])
    );
    assert_eq!(shapes("k.ptx --kernel a --block 7,5,3"), json!([[[7, 5, 3], "option"]]));
    sandbox.run("analyze k.ptx --block 64,64").fails(2, &["4096 threads"]);
    sandbox.run("analyze k.ptx --block 0").fails(2, &["block (0,1,1)"]);
}

#[test]
fn bad_input_gets_its_cause() {
    let sandbox = Sandbox::new()
        .with("two.ptx", module(".entry _Z1ki() {} .entry _Z1kf() {} .entry other() {}"))
        .with("none.ptx", module(""))
        .with("broken.ptx", module(".entry k() { bra NOWHERE; }"))
        .with("cut", b"\x7fELF\x02\x01\x01");
    sandbox
        .run("analyze two.ptx --kernel j")
        .fails(2, &["no kernel named j", "k  (_Z1ki)", "other"]);
    sandbox
        .run("analyze two.ptx --kernel k")
        .fails(2, &["several kernels named k", "_Z1ki", "_Z1kf"]);
    sandbox.run("analyze none.ptx").fails(2, &["none.ptx has no kernel"]);
    sandbox.run("analyze broken.ptx").fails(2, &["NOWHERE", "broken.ptx:2"]);
    sandbox.run("analyze cut").fails(2, &["cut is damaged"]);
    sandbox.run("analyze absent").fails(2, &["cannot read absent"]);
    sandbox.run("analyze /bin/sh").fails(2, &["holds no fatbin"]);
}

#[test]
fn names_are_escaped_and_each_run_gives_the_same_bytes() {
    let ptx = format!(
        ".file 1 \"a\\\"b&c\\012.cu\"\n{}",
        LANES.replace("ld.param.u64", ".loc 1 9 1\nld.param.u64")
    );
    let sandbox = Sandbox::new().with("q\"\\.ptx", module(&ptx));
    let report = report(&sandbox, "q\"\\.ptx");
    assert_eq!(report["kernels"][0]["functions"][0]["blocks"][0]["source"]["file"], "a\"b&c\n.cu");
    assert_eq!((&report["version"], &report["file"]), (&json!(1), &json!("q\"\\.ptx")));
    let [_, _, dot] = ["text", "json", "dot"].map(|format| {
        let run = || sandbox.run(&format!("analyze q\"\\.ptx --format {format}"));
        let first = run().stdout;
        run().prints(&first);
        first
    });
    assert!(
        dot.starts_with(r#"digraph "q\"\\.ptx" {"#) && dot.contains(r#"a\"b&amp;c\n.cu:9""#),
        "{dot}"
    );
    assert_eq!(dot.matches('{').count(), dot.matches('}').count());
    let coloured: Vec<_> =
        dot.lines().filter(|line| line.contains("->") && line.contains("color")).collect();
    assert!(
        coloured.len() == 2 && coloured.iter().all(|edge| edge.starts_with("k0_f0_b0 ")),
        "{dot}"
    );
}

#[test]
fn every_kind_of_binary_gives_the_report_of_its_ptx() {
    let sandbox = Sandbox::new()
        .with("reduce.cu", REDUCE)
        .with("main.cu", "__global__ void idle() {} int main() {}");
    let link = "-cudart none -Xlinker --unresolved-symbols=ignore-all";
    for words in [
        "-lineinfo -ptx reduce.cu",
        "-lineinfo -fatbin reduce.cu",
        "-lineinfo -c -Xcompiler -fPIC reduce.cu",
        "-lib reduce.o -o libreduce.a",
        &format!("-shared reduce.o -o libreduce.so {link}"),
        &format!("main.cu reduce.o -o app {link}"),
        "-fatbin -gencode arch=compute_80,code=sm_80 reduce.cu -o machine.fatbin",
    ] {
        nvcc(&sandbox, words);
    }
    for file in ["reduce.ptx", "reduce.fatbin", "reduce.o", "libreduce.a", "libreduce.so", "app"] {
        let kernel = &report(&sandbox, &format!("{file} --kernel reduce"))["kernels"][0];
        assert_eq!(kernel["uses"]["static_shared_bytes"], 1024);
        let mut branches = kernel["execution"]["branches"].clone();
        branches.as_array_mut().unwrap().retain(|branch| branch["divergent"] == true);
        assert_eq!(columns(&branches, &["/at/source/0/line"]), json!([[6], [11], [15]]), "{file}");
    }
    assert_eq!(
        columns(&report(&sandbox, "app")["kernels"], &["/plain_name"]),
        json!([["idle"], ["reduce"]])
    );
    sandbox.run("analyze machine.fatbin").fails(2, &["holds no PTX"]);
}
