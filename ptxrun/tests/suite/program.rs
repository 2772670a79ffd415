//! `ptxrun exec` and `ptxrun library`, with programs that nvcc builds in different ways.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Outcome, Sandbox};

const SUM: &str = include_str!("../../../examples/sum.cu");
const SUM_PRINTS: &str = "1 + 2 + .. + 1000000 = 500000500000\n";

fn library(sandbox: &Sandbox) -> PathBuf {
    sandbox.run("library").stdout.trim_end().into()
}

/// Builds `./app`, linked against the replacement unless the flags choose another runtime.
fn build(source: &str, flags: &str) -> Sandbox {
    let toolkit = std::env::var_os("PTXRUN_TEST_TOOLKIT")
        .expect("PTXRUN_TEST_TOOLKIT must name the root of a CUDA toolkit: tests/run installs one");
    let sandbox = Sandbox::new().with("app.cu", source);
    let mut nvcc = sandbox.command(PathBuf::from(toolkit).join("bin/nvcc"));
    nvcc.args(["app.cu", "-o", "app"]).args(flags.split_whitespace());
    if !flags.contains("-cudart") {
        nvcc.args(["-cudart", "shared", "-L"]).arg(library(&sandbox).parent().unwrap());
    }
    let outcome = Outcome::of(&mut nvcc);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    sandbox
}

#[test]
fn exec_passes_on_the_status_the_arguments_and_the_options() {
    let sandbox = Sandbox::new().with("script", "echo $1 $PTXRUN_THREADS $PTXRUN_DEVICE; exit 7");
    let outcome = Outcome::of(
        sandbox.ptxrun("exec --threads 3 -- sh script --threads").env("PTXRUN_DEVICE", "sm_90"),
    );
    assert_eq!(
        (outcome.status, &*outcome.stdout, &*outcome.stderr),
        (Some(7), "--threads 3 sm_90\n", "")
    );
}

#[test]
fn first_runs_may_race_to_unpack_the_library() {
    let sandbox = Sandbox::new();
    let paths: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| library(&sandbox))).map(|run| run.join().unwrap()).into()
    });
    assert!(paths.iter().all(|path| *path == paths[0] && path.starts_with(&sandbox.0)));
    assert!(std::fs::read(&paths[0]).unwrap().starts_with(b"\x7fELF"));
    for name in ["libcudart.so.13", "libcudart.so.12", "libcudart.so", "libcuda.so.1", "libcuda.so"]
    {
        assert_eq!(
            paths[0].with_file_name(name).canonicalize().unwrap(),
            paths[0].canonicalize().unwrap()
        );
    }
    for entry in std::fs::read_dir(paths[0].parent().unwrap()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(name.starts_with("lib") || name == "python", "the unfinished file {name} is left");
    }
}

#[test]
fn the_library_lies_where_no_other_user_can_replace_it() {
    let sandbox = Sandbox::new();
    let [open, own, colon] =
        ["open", "own", "a:b"].map(|name| sandbox.0.path().canonicalize().unwrap().join(name));
    for (folder, mode) in [(&open, 0o777), (&own, 0o1777)] {
        std::fs::create_dir(folder).unwrap();
        std::fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
    }
    let run = |cache: &Path, temporary: &Path| {
        Outcome::of(sandbox.ptxrun("library").env("XDG_CACHE_HOME", cache).env("TMPDIR", temporary))
    };
    for cache in [&open, &colon, Path::new("/proc/absent")] {
        assert!(Path::new(&run(cache, &own).stdout).starts_with(&own));
    }

    let library = PathBuf::from(run(&own, &own).stdout.trim_end());
    assert_eq!(library.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    std::fs::write(&library, "cut short").unwrap();
    run(&own, &own);
    assert!(std::fs::read(library).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn fatbins_load_with_every_compression() {
    for mode in ["none", "speed", "size"] {
        build(SUM, &format!("--compress-mode={mode}")).run("exec -- ./app").prints(SUM_PRINTS);
    }
}

#[test]
fn the_library_works_by_a_bare_preload_and_from_a_path_with_a_space() {
    let source = r#"
        #include <cstdio>
        #include <dlfcn.h>
        int main() {
            void *driver = dlopen("libcuda.so.1", RTLD_NOW);
            cudaError_t error = cudaFree(0);
            printf("%d %d\n", error, driver && dlsym(driver, "cudaFree") == dlsym(RTLD_DEFAULT, "cudaFree"));
        }"#;
    let sandbox = build(source, "");
    let mut bare = sandbox.command("./app");
    Outcome::of(bare.env("LD_PRELOAD", library(&sandbox))).prints("0 1\n");
    let outcome = Outcome::of(bare.env("PTXRUN_ENGINE", "fast"));
    assert_eq!(outcome.stdout, "3 1\n");
    outcome.fails(0, &["invalid value 'fast' for PTXRUN_ENGINE"]);
    Outcome::of(sandbox.ptxrun("exec ./app").env("XDG_CACHE_HOME", sandbox.0.path().join("a b")))
        .prints("0 1\n");
}

#[test]
fn a_fault_names_its_source_line_through_inlining_and_calls() {
    let source = "\
        __device__ __forceinline__ void put(int *p) { *p = 1; }
        __device__ __noinline__ void callee(int *p) {
            put(p + threadIdx.x);
        }
        __global__ void kernel(int *p) {
            if (blockIdx.y == 2 && threadIdx.x == 5) callee(p);
        }
        int main() {
            kernel<<<dim3(1, 3), 8>>>(nullptr);
            cudaDeviceSynchronize();
            return cudaDeviceSynchronize() == cudaErrorIllegalAddress ? 42 : 0;
        }";
    let outcome = build(source, "-lineinfo").run("exec -- ./app");
    let title = "kernel kernel, block (0,2,0), thread (5,0,0): illegal address";
    let chain = [
        "in callee at ./app[ptx]:",
        "app.cu:1:",
        "inlined at",
        "app.cu:3:",
        "called from kernel",
        "app.cu:6:",
    ];
    outcome.fails(42, &[&[title], &chain[..]].concat());
    assert_eq!(outcome.stderr.matches(title).count(), 1);
}

#[test]
fn kernels_print_when_the_host_waits_and_at_exit() {
    let source = r#"
        #include <cstdio>
        __global__ void say(int word) { printf("%d ", word); }
        struct Late {
            int *buffer;
            ~Late() { printf("%d ", cudaFree(buffer)); }
        } late;
        int main() {
            cudaMalloc(&late.buffer, 4);
            say<<<1, 1>>>(2);
            printf("1 ");
            cudaDeviceSynchronize();
            printf("3 ");
            say<<<1, 1>>>(4);
        }"#;
    build(source, "").run("exec -- ./app").prints("1 2 3 4 0 ");
    build(&source.replace("} late;", "} &late = *new Late;"), "")
        .run("exec -- ./app")
        .prints("1 2 3 4 ");
}

#[test]
fn per_thread_default_streams_do_not_wait_for_each_other() {
    let source = r#"
        #include <cstdio>
        #include <thread>
        __global__ void wait_for(volatile int *flag) { while (!flag[0]) {} flag[1] = flag[0] + 1; }
        int main() {
            int *flag, value = 41;
            cudaMalloc(&flag, 8);
            cudaMemset(flag, 0, 8);
            cudaStreamSynchronize(0);
            wait_for<<<1, 1>>>(flag);
            std::thread([&] { cudaMemcpy(flag, &value, 4, cudaMemcpyHostToDevice); }).join();
            cudaMemcpy(&value, flag + 1, 4, cudaMemcpyDeviceToHost);
            printf("%d", value);
        }"#;
    build(source, "--default-stream per-thread").run("exec -- timeout 60 ./app").prints("42");
}

#[test]
fn exec_shows_the_passes_of_the_jit() {
    let outcome = build(SUM, "").run("exec --remarks --stats --time-passes --verify-each -- ./app");
    outcome.fails(0, &["remark: ", "runs", "vectorise", "milliseconds"]);
    assert_eq!(outcome.stdout, SUM_PRINTS);
}
