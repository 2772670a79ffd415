//! The replacements for cuBLAS and its like. Their tests are in `tests/libraries/`.

use libtest_mimic::Trial;

use crate::workshop::{self, Outcome, Test, Workshop};
use crate::{programs, tools};

const LIBRARIES: [&str; 7] = ["blas", "fft", "rand", "solver", "sparse", "nvml", "dnn"];

const TESTS: &[Test] = &[
    ("loading::linked", linked),
    ("loading::by_path", by_path),
    ("loading::another_release", another_release),
    ("loading::every_name_resolves", every_name_resolves),
    ("loading::only_when_used", only_when_used),
    ("messages", messages),
];

/// `$NVIDIA` has the real headers and libraries, `$OURS` is ptxrun's folder, and `$LINK` names all
/// five to a linker.
const SETUP: &str = r#"
    export NVIDIA=$TOOLS/libraries OURS=$(dirname "$(ptxrun library)") PATH=$TOOLS/clients/bin:$PATH
    export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$TESTS/libraries
    LINK=$(printf -- '-l:lib%s ' cublas{,Lt}.so.13 cu{fft,solver,sparse}.so.12 curand.so.10)
"#;

pub fn trials() -> Vec<Trial> {
    let mut trials = workshop::trials("libraries", TESTS);
    for library in LIBRARIES {
        let name = format!("libraries::{library}");
        trials.push(workshop::trial(name, move |shop| routines(shop, library)));
    }
    trials
}

fn passes(shop: &Workshop, script: &str) -> Outcome {
    shop.passes_in_silence(&format!("{SETUP}\n{script}"))
}

/// Runs a library's tests against NumPy and SciPy. They must call each routine that it has, and give
/// the same bits with any number of threads.
fn routines(shop: &Workshop, library: &str) -> Outcome {
    let script = r#"
        run() { ptxrun "$@" -- pytest -qs -p no:cacheprovider $TESTS/libraries/test_$library*.py; }
        run exec --threads 1 --trace > one 2> trace || { cat one; exit 1; }
        run exec --threads 5 > five 2>&1 || { cat five; exit 1; }
        diff <(grep ^digest one) <(grep ^digest five)

        file=$OURS/libptxrun_$library.so
        nm $file | awk '$3 ~ /^missing_/ { print $1 }' > missing
        nm -D --defined-only $file | grep -vFf missing | awk '$2 == "T" && $3 !~ /^ptxrun/ { print $3 }' | sort > implemented
        grep -oP '^ptxrun: \K\w+(?=\()' trace | sort -u | comm -23 implemented - | sed 's/$/ is not tested/'
        echo passed"#;
    passes(shop, &format!("library={library}\n{script}"))
}

/// A program gets ours however it finds NVIDIA's, and where that is not installed.
fn linked(shop: &Workshop) -> Outcome {
    let script = r#"
        nvcc -c --extended-lambda -arch=compute_80 -I$NVIDIA/include -I$TESTS/cuda $TESTS/libraries/streams.cu
        link() { g++ streams.o $CUDA13/lib/libcudart_static.a $LINK "$@"; }
        link -L$NVIDIA/lib -Wl,-rpath-link,$NVIDIA/lib -o absent
        link -L$NVIDIA/lib -Wl,-rpath,$NVIDIA/lib,--disable-new-dtags -o rpath
        link -L$NVIDIA/lib -Wl,-rpath,$NVIDIA/lib,--disable-new-dtags,-z,now -o bound
        link -L$NVIDIA/lib -Wl,-rpath,$NVIDIA/lib,--enable-new-dtags -o runpath
        link -L"$OURS" -o ours"#;
    shop.run(&format!("{SETUP}\n{script}"))?;
    for program in ["absent", "rpath", "bound", "runpath", "ours"] {
        shop.passes_in_silence(&format!("ptxrun exec ./{program} every_library"))?;
    }
    shop.passes_in_silence("LD_PRELOAD=$(ptxrun library) ./rpath every_library")?;
    shop.says("ptxrun doctor rpath", 0, &["ok: ptxrun replaces libcublas.so.13", "rpath can run"])?;

    let (_, _, source) = &tools::sources("libraries", "cu")[0];
    for case in programs::cases(source) {
        let script = format!("ptxrun exec ./absent {case}");
        match case {
            "a_host_pointer_is_a_fault" => {
                let parts =
                    ["cublasSgemm_v2: `a`, 16 bytes at", "is not memory that the device can use"];
                shop.says(&script, 0, &parts)?
            }
            "a_misaligned_pointer_is_a_fault" => {
                shop.says(&script, 0, &["is not aligned to 4 bytes"])?
            }
            _ => shop.passes_in_silence(&script)?,
        }
    }
    Ok(())
}

/// Python's packages open each library by its path, and look its functions up.
fn by_path(shop: &Workshop) -> Outcome {
    passes(
        shop,
        r#"ptxrun exec -- python -c "
from ctypes import *
for name, create in [('blasLt.so.13', 'blasLtCreate'), ('blas.so.13', 'blasCreate_v2'), ('fft.so.12', 'fftCreate'),
                     ('solver.so.12', 'solverDnCreate'), ('sparse.so.12', 'sparseCreate')]:
    assert CDLL('$NVIDIA/lib/libcu' + name)['cu' + create](byref(c_void_p())) == 0
print('passed')""#,
    )
}

/// The library here stands for one of CUDA 12 that has a function which we have never heard of.
fn another_release(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        echo 'void abort(); __attribute__((constructor, destructor)) void start() { abort(); }
            long cublasLtGetVersion() { abort(); } int cublasLtNovel() { abort(); }' > theirs.c
        echo 'libcublasLt.so.12 { global: cublas*; local: *; };' > versions
        gcc -w -shared -fPIC theirs.c -Wl,-soname,libcublasLt.so.12,--version-script,versions -o libcublasLt.so.12
        echo 'long cublasLtGetVersion(); int cublasLtNovel(), printf(const char *, ...);
            int main() { printf("%ld, %d, %d", cublasLtGetVersion() / 10000, cublasLtNovel(), cublasLtNovel()); }' > app.c
        gcc app.c libcublasLt.so.12 -Wl,-rpath,$PWD,--disable-new-dtags -o app"#,
    )?;
    shop.says("ptxrun exec ./app", 0, &["12, 15, 15", "ptxrun: cublasLtNovel is not implemented"])
}

fn every_name_resolves(shop: &Workshop) -> Outcome {
    passes(
        shop,
        r#"
        names() { nm -D --defined-only --without-symbol-versions "$1" | awk '$2 == "T" { print $3 }' | sort -u; }
        for link in $LINK; do
            test $(names $NVIDIA/lib/${link#-l:} | wc -l) -gt 20
            comm -23 <(names $NVIDIA/lib/${link#-l:}) <(names "$OURS/${link#-l:}")
        done
        grep -oP 'DECLDIR\W+\Knvml\w+' $NVIDIA/include/nvml.h | sort -u | comm -23 - <(names "$OURS/libnvidia-ml.so.1")
        echo passed"#,
    )
}

fn only_when_used(shop: &Workshop) -> Outcome {
    passes(
        shop,
        "ptxrun exec -- cat /proc/self/maps > maps; grep -q libptxrun.so maps; grep libptxrun_ maps || echo passed",
    )
}

fn messages(shop: &Workshop) -> Outcome {
    let python = |command: &str, code: &str| {
        format!(
            "{SETUP} ptxrun {command} -- python -c 'from with_blas import *; from harness import *; {code}'"
        )
    };
    let scale = "blas.Sscal_v2(handle, 1, np.float32(2), Device(np.float32(1)), 1)";
    let bad = "status_of(blas.Sgemv_v2, handle, 0, 4, 4, None, 256, 3, 256, 1, None, 256, 1)";
    let cause = "`a` has 4 rows, and a leading dimension of 3";
    let parts = ["host kernel cublasSscal_v2 = ok", "m=4, n=4, alpha=0, a=(256, 3)", cause];
    shop.says(&python("exec --trace", &format!("{scale}; {bad}")), 0, &parts)?;
    shop.says(&python("check", bad), 1, &["error[bad-argument]: cublasSgemv_v2", cause])?;
    shop.says(&python("check", scale), 0, &["0 findings in 0 launches and 1 library call"])?;
    let missing = "print([blas.file.cublasXtCreate(0) for _ in range(2)])";
    shop.says(&python("exec", missing), 0, &["[15, 15]", "cublasXtCreate is not implemented"])
}
