//! Libraries whose modules are parsed a kernel at a time.

use std::fmt::Write;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("large::modules", |shop| modules(shop, "")),
    ("large::linked_modules", |shop| modules(shop, "-rdc=true")),
    ("large::doctor_finds_each_refusal", doctor),
    ("large::library", library),
];

fn modules(shop: &Workshop, flags: &str) -> Outcome {
    shop.run(&format!(
        "for part in 0 1; do nvcc -arch=compute_80 -lineinfo {flags} -DPART=$part -c $SOURCES/large.cu -o $part.o; done
        nvcc -arch=compute_80 {flags} 0.o 1.o -o app"
    ))?;
    shop.passes_in_silence("ptxrun exec ./app")?;
    // The second run has some kernels from the cache, and the third has all.
    let cache = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    let cached = format!("ptxrun exec --cache {} ./app", cache.path().display());
    let stray =
        |run: &str| shop.says(&format!("STRAY=1 {run}"), 1, &["| st.global.u32", "large.cu:35:"]);
    stray(&cached)?;
    (0..2).try_for_each(|_| shop.passes_in_silence(&cached))?;
    stray(&cached)?;
    shop.says("ptxrun check -- ./app", 0, &["passed"])?;
    shop.says("ptxrun doctor app", 0, &["126 kernels"])?;
    stray("ptxrun exec ./app")?;
    shop.run("ptxrun exec --capture saved --kernel 'bulk<7>' ./app; for it in saved/*; do ptxrun $it; done")?;
    Ok(())
}

/// A module of plain kernels with this many bytes, and then these other lines.
fn module(number: usize, bytes: usize, more: &str) -> String {
    let mut text = String::from(".version 8.0\n.target sm_90\n.address_size 64\n");
    let body = "add.u32 %r1, %r1, %r1;\n".repeat(800);
    for kernel in 0..bytes / body.len() + 1 {
        let _ =
            write!(text, ".entry _k{number}_{kernel}()\n{{\n.reg .b32 %r<2>;\n{body}ret;\n}}\n");
    }
    text + more
}

/// A library with a fatbin for each of these files, in a loadable section as nvcc's are.
fn pack(shop: &Workshop, files: &str) -> Outcome {
    shop.run(&format!(
        r#"for it in {files}; do
            [ -e $it.fatbin ] || $CUDA13/bin/fatbinary --64 --create $it.fatbin --image3=kind=ptx,sm=90,file=$it.ptx
            printf '.section .nv_fatbin, "a"\n.balign 8\n.incbin "%s.fatbin"\n' $it
        done | gcc -shared -Wa,--noexecstack -x assembler - -o library.so"#
    ))
    .map(drop)
}

fn doctor(shop: &Workshop) -> Outcome {
    // Each good kernel comes first, so that its bad twin differs from a proven one in just one
    // respect.
    let more = ".extern .func _absent();
        .func _present() { ret; }
        .func _strange() { frobnicate; }
        .entry _calls() { call _present; }
        .entry _calls_absent() { call _absent; }
        .entry _calls_strange() { call _strange; }
        .entry _calls_strange_too() { call _strange; }
        .entry _fits() { .reg .b32 %r; .shared .b8 _x[100]; mov.u32 %r, _x; }
        .entry _too_shared() { .reg .b32 %r; .shared .b8 _x[49153]; mov.u32 %r, _x; }
        .entry _small() { .reg .b32 %r; .local .b64 _x[2]; mov.u32 %r, _x; }
        .entry _too_local() { .reg .b32 %r; .local .b64 _x[70000]; mov.u32 %r, _x; }";
    std::fs::write(shop.path("a.ptx"), module(0, 1 << 20, more))?;
    pack(shop, "a")?;
    let parts = [
        "kernel _calls_absent cannot run",
        "kernel _calls_strange cannot run",
        "1 more kernel of ./library.so:\n  _calls_strange_too\n",
        "kernel _too_shared cannot run",
        "kernel _too_local cannot run",
        "has PTX for 60 kernels that",
    ];
    shop.says("ptxrun doctor library.so", 1, &parts)
}

fn library(shop: &Workshop) -> Outcome {
    std::fs::write(shop.path("a.ptx"), module(0, 20 << 20, ""))?;
    std::fs::write(shop.path("b.ptx"), module(1, 1 << 20, ""))?;
    pack(shop, &("a ".repeat(15) + "b"))?;
    // 300 MB of PTX are read in less memory than that.
    let limited = "ulimit -d 200000; RAYON_NUM_THREADS=2 ptxrun";
    shop.run(&format!("{limited} extract library.so --kernel _k1_7 -o one.ptx"))?;
    shop.says("ptxrun one.ptx && ptxrun extract one.ptx", 0, &["_k1_7\n"])?;
    shop.says("ptxrun analyze library.so --kernel _k1_7", 0, &["library.so[15]"])?;
    shop.says(
        "ptxrun extract library.so --kernel absent",
        2,
        &["_k0_49\n", "more, which `ptxrun extract"],
    )
}
