//! Compilers that a program runs hand over their PTX and its source lines, though nobody asks them
//! to.

use std::fs;
use std::path::Path;

use libtest_mimic::Failed;

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("compiler::cuda13", |shop| libraries(shop, 13)),
    ("compiler::cuda12", |shop| libraries(shop, 12)),
    ("compiler::ptxas", ptxas),
    ("compiler::source_lines", source_lines),
    ("compiler::numba_lines", |shop| python_lines(shop, "stray_numba.py", &["stray"])),
    ("compiler::triton::lines", |shop| python_lines(shop, "stray_triton.py", &["put", "stray"])),
    ("compiler::triton::cache", triton_cache),
];

const STRAY: &str = "--kernel stray --arg buf:s32:2 --arg u64:0";

fn libraries(shop: &Workshop, major: u32) -> Outcome {
    let root = if major == 12 {
        "$CUDA12"
    } else {
        "$(echo $TOOLS/clients/lib/*/site-packages/nvidia/cu13)"
    };
    shop.run(&format!(
        r#"
        ln -s {root} cuda
        compile() {{ g++ -c -std=c++17 -Icuda/include $SOURCES/compilers/compile.cpp "$@"; }}
        link() {{
            g++ "$@" -L"$(dirname "$(ptxrun library)")" -lcuda -Lcuda/lib -l:libnvJitLink.so.{major} \
                -Wl,--disable-new-dtags,-rpath,$PWD/cuda/lib
        }}
        compile -o linked.o
        compile -DOPENED -o opened.o
        link linked.o -l:libnvrtc.so.{major} -Wl,-z,lazy -o lazy
        link linked.o -l:libnvrtc.so.{major} -Wl,-z,now,-z,relro -o now
        link opened.o -o opened"#
    ))?;
    let by_name = format!("./opened nvrtc libnvrtc.so.{major}");
    let by_path = format!("./opened nvrtc $PWD/cuda/lib/libnvrtc.so.{major}");
    ["./lazy nvrtc", "./now nvrtc", &by_name, &by_path, "./lazy link", "./now lto"]
        .iter()
        .try_for_each(|program| shop.passes_in_silence(&format!("ptxrun exec -- {program}")))
}

fn ptxas(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        nvcc -arch=sm_80 -ptx $SOURCES/compilers/inlined.cu
        $CUDA13/bin/ptxas -arch=sm_80 inlined.ptx -o plain.cubin
        ptxrun exec -- $CUDA13/bin/nvcc -arch=sm_80 -cubin $SOURCES/compilers/inlined.cu -o 'by nvcc.cubin'
        ptxrun exec -- $CUDA13/bin/ptxas -Werror -lineinfo -suppress-debug-info -arch=sm_80 inlined.ptx -o suppressed.cubin
        ptxrun exec -- $CUDA13/bin/nvcc -Xptxas -Werror -G -arch=sm_80 -cubin $SOURCES/compilers/inlined.cu -o debug.cubin
        # A GPU gets the same machine code.
        code() { readelf -x .text.other "$1" 2>/dev/null | grep 0x; }
        code plain.cubin > plain.hex
        code 'by nvcc.cubin' | cmp plain.hex"#,
    )?;
    ["'by nvcc'", "suppressed", "debug"].iter().try_for_each(|name| {
        let launch = "--kernel other --arg buf:s32:3:iota --print 0";
        shop.says(&format!("ptxrun {name}.cubin {launch}"), 0, &["4 1 2\n"])
    })
}

/// The file's name and the number of the line that ends in a comment of this word, as reports give
/// them.
fn marked(file: &str, mark: &str) -> Result<String, Failed> {
    let text = fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("dropin/compilers").join(file),
    )?;
    let is_marked =
        |line: &str| [" // ", " # "].iter().any(|start| line.ends_with(&format!("{start}{mark}")));
    Ok(format!("{file}:{}", 1 + text.lines().position(is_marked).ok_or("no line has the mark")?))
}

fn source_lines(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        mkdir 'é b'; cp $SOURCES/compilers/inlined.* 'é b'
        nvcc -lineinfo -arch=sm_80 -cubin 'é b/inlined.cu' -o plain.cubin
        # In a link, each module has its own files and its own names of inlined functions.
        echo '__device__ __forceinline__ int first(int *p) { return *p; }
            __global__ void before(int *p) { p[1] = first(p); }' > before.cu
        for source in before.cu 'é b/inlined.cu'; do nvcc -lineinfo -arch=sm_90 -rdc=true -cubin "$source"; done
        $CUDA13/bin/nvlink -arch=sm_90 before.cubin inlined.cubin -o linked.cubin
        printf '\xff\xff\xff\x7f' > garbage
        cp plain.cubin damaged.cubin
        offset=$(readelf -SW plain.cubin 2>/dev/null | sed -n 's/.* \.debug_line *PROGBITS *[0-9a-f]* \([0-9a-f]*\).*/\1/p')
        dd if=garbage of=damaged.cubin bs=1 seek=$((0x$offset)) conv=notrunc"#,
    )?;
    let lines = [
        marked("inlined.h", "third")?,
        marked("inlined.cu", "twice")?,
        marked("inlined.cu", "stray")?,
    ];
    let [third, twice, stray] = lines.map(|line| format!("é b/{line}"));
    for cubin in ["plain.cubin", "linked.cubin --device sm_90"] {
        shop.says(
            &format!("ptxrun {cubin} {STRAY}"),
            1,
            &[&third, &twice, &stray, " in third", " in twice"],
        )?;
    }
    shop.says(&format!("ptxrun damaged.cubin {STRAY}"), 1, &["ld.global"])
}

fn python_lines(shop: &Workshop, file: &str, marks: &[&str]) -> Outcome {
    let lines = marks
        .iter()
        .map(|mark| Ok(marked(file, mark)? + " in "))
        .collect::<Result<Vec<_>, Failed>>()?;
    let script = format!(
        "TRITON_CACHE_DIR=$PWD ptxrun check -- $TOOLS/clients/bin/python $SOURCES/compilers/{file}"
    );
    let script = format!("set -o pipefail; {script} 2>&1 | tee log");
    shop.says(&script, 1, &Vec::from_iter(lines.iter().map(String::as_str)))?;
    // Numba's mangling and the interpreter's frames would bury the line.
    shop.run("! grep -E 'abi:|PyEval' log").map(drop)
}

fn triton_cache(shop: &Workshop) -> Outcome {
    let python = "$TOOLS/clients/bin/python $SOURCES/compilers/stray_triton.py";
    let run =
        format!("TRITON_DISABLE_LINE_INFO=1 TRITON_CACHE_DIR=$PWD/cache ptxrun check -- {python}");
    let finding = "out-of-bounds";
    shop.says(&run, 1, &[finding])?;
    // The second process takes the first one's cubin.
    shop.run("stat -c %y cache/*/fill.cubin > first")?;
    shop.says(&run, 1, &[finding])?;
    shop.run(
        r#"
        stat -c %y cache/*/fill.cubin | cmp first
        # This is the cubin that a run on a GPU would have left.
        cd "$(dirname cache/*/fill.cubin)"
        $CUDA13/bin/ptxas -arch=sm_80 fill.ptx -o fill.cubin"#,
    )?;
    shop.says(&run, 2, &["kernel fill", "holds no PTX", "clear that cache"])
}
