//! Programs under sanitizers and gdb, and machines that restrict where the library can lie.

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("host::address_sanitizer", address_sanitizer),
    ("host::thread_sanitizer", thread_sanitizer),
    ("host::gdb", gdb),
    ("host::noexec", noexec),
];

/// GCC links a sanitizer's runtime as a library, and clang into the executable. Both take GCC's
/// instrumentation.
fn sanitize(shop: &Workshop, sanitizer: &str) -> Outcome {
    shop.run(&format!(
        r#"
        nvcc -c -Xcompiler -g,-fsanitize={sanitizer} $SOURCES/sanitized.cu
        g++ -fsanitize={sanitizer} sanitized.o $CUDA13/lib/libcudart_static.a -o gcc
        clang++-19 -fsanitize={sanitizer} sanitized.o $CUDA13/lib/libcudart_static.a -o clang"#
    ))?;
    shop.passes_in_silence("ptxrun exec ./gcc")?;
    shop.passes_in_silence("ptxrun exec ./clang")
}

fn address_sanitizer(shop: &Workshop) -> Outcome {
    sanitize(shop, "address")?;
    shop.passes_in_silence("ptxrun exec -- sh -c 'ASAN_OPTIONS=detect_leaks=1 ./gcc'")?;
    shop.passes_in_silence(
        r#"
        echo 'const char *__asan_default_options() { return "detect_leaks=1"; }' > defaults.c
        gcc -fsanitize=address defaults.c sanitized.o $CUDA13/lib/libcudart_static.a -lstdc++ -o defaults
        ptxrun exec ./defaults"#,
    )?;
    for program in ["gcc", "clang"] {
        let run = format!("ASAN_OPTIONS=exitcode=9:symbolize=0 ptxrun exec ./{program}");
        shop.says(
            &format!("{run} overflow"),
            9,
            &["ERROR: AddressSanitizer: heap-buffer-overflow"],
        )?;
        shop.says(&format!("{run} leak"), 9, &["Direct leak of"])?;
    }
    Ok(())
}

fn thread_sanitizer(shop: &Workshop) -> Outcome {
    sanitize(shop, "thread")?;
    for program in ["gcc", "clang"] {
        let run = format!("TSAN_OPTIONS=symbolize=0 ptxrun exec ./{program} race");
        shop.says(&run, 66, &["WARNING: ThreadSanitizer: data race"])?;
    }
    Ok(())
}

fn gdb(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        nvcc $SOURCES/part.cu $SOURCES/parts.cpp -o new
        strip new -o stripped
        # The functions of this release make no frames, so gdb stops at their first byte.
        $TOOLS/cuda12/bin/nvcc $SOURCES/part.cu $SOURCES/parts.cpp -cudart none -o old \
            $TOOLS/runtimes/12.0.*/targets/x86_64-linux/lib/libcudart_static.a"#,
    )?;
    let before = "break cudaFree\nrun";
    for (program, start) in [
        ("new", before),
        ("old", before),
        ("stripped", before),
        ("new", "break *cudaFree\nbreak __cudaLaunchKernel\nignore 2 9\nbreak cudaFree\nrun"),
        ("new", "break cudaFree\ndisable\nstart\nenable\ncontinue"),
        ("new", "start\nbreak cudaFree\ncontinue"),
    ] {
        let script = format!(
            "set breakpoint pending on\n{start}\nbacktrace\nwhile $_isvoid($_exitcode)\ncontinue\nend"
        );
        std::fs::write(shop.path("script"), &script)?;
        // gdb 13 may lose track of any program that exits with several threads, so its status tells
        // nothing.
        let [said, _] = shop
            .run(&format!("ptxrun exec -- gdb -nx -q -batch -x script {program} 2>&1 || true"))?;
        let is_hit = said.lines().any(|line| line.starts_with("#0") && line.contains("cudaFree"));
        if !is_hit || !said.contains("passed\n") || said.contains("SIG") {
            return Err(format!("{program}\n{script}\n{said}").into());
        }
    }
    Ok(())
}

fn noexec(shop: &Workshop) -> Outcome {
    shop.run("nvcc $SOURCES/part.cu $SOURCES/parts.cpp -o app; mkdir closed")?;
    let in_own_mounts = |last: &str| {
        format!(
            r#"unshare --map-root-user --mount bash -euc '
            mount -t tmpfs -o noexec,mode=700 none closed
            export XDG_CACHE_HOME=$PWD/closed TMPDIR=$PWD/closed XDG_RUNTIME_DIR=$PWD/closed
            mount -t tmpfs -o {last} none /var/tmp
            $PTXRUN exec ./app'"#
        )
    };
    shop.passes_in_silence(&in_own_mounts("mode=1777"))?;
    let causes = [
        "Set XDG_CACHE_HOME",
        "closed/ptxrun: it is mounted `noexec`",
        "another user can write to /var/tmp",
    ];
    shop.says(&in_own_mounts("mode=777"), 2, &causes)
}
