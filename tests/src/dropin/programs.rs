//! Programs as their authors build them.

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("runtimes_in_one_process", runtimes_in_one_process),
    ("every_name_resolves", every_name_resolves),
    ("linked_against_the_library", linked_against_the_library),
    ("relocatable_code", relocatable_code),
    ("loading", loading),
    ("no_cuda", no_cuda),
    ("trace", trace),
    ("two_ranks", two_ranks),
];

fn runtimes_in_one_process(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        nvcc -c -Xcompiler -fPIC $SOURCES/part.cu -o 13.o
        $TOOLS/cuda12/bin/nvcc -c -Xcompiler -fPIC --default-stream per-thread $SOURCES/part.cu -o 12.o
        # clang wants the classic layout, and a header of cuRAND.
        mkdir root; ln -s $TOOLS/cuda12/{bin,nvvm} $CUDA12/include root; ln -s $CUDA12/lib root/lib64
        touch curand_mtgp32_kernel.h
        clang++-19 -c -fPIC -O2 -I. --cuda-path=root --cuda-gpu-arch=sm_80 $SOURCES/part.cu -o clang.o

        g++ -shared 13.o -o static13.so $CUDA13/lib/libcudart_static.a
        g++ -shared 12.o -o static12.so $CUDA12/lib/libcudart_static.a
        g++ -shared 13.o -o shared13.so $CUDA13/lib/libcudart.so.13 -Wl,-rpath,$CUDA13/lib
        g++ -shared 12.o -o shared12.so $CUDA12/lib/libcudart.so.12 -Wl,-rpath,$CUDA12/lib
        g++ -shared clang.o -o clang.so $CUDA12/lib/libcudart.so.12
        g++ -c $SOURCES/parts.cpp
        g++ parts.o 13.o -o static $CUDA13/lib/libcudart_static.a
        g++ parts.o 12.o -o fixed -no-pie $CUDA12/lib/libcudart_static.a
        g++ parts.o clang.o -o shared $CUDA12/lib/libcudart.so.12
        g++ parts.o ./static12.so -o linked"#,
    )?;
    let libraries = "./static13.so ./shared12.so ./shared13.so ./clang.so";
    shop.passes_in_silence(&format!("ptxrun exec -- sh -c './static ./static12.so {libraries}'"))?;
    shop.passes_in_silence(&format!("LD_PRELOAD=$(ptxrun library) ./linked {libraries}"))?;
    shop.passes_in_silence("ptxrun exec ./fixed")?;
    shop.passes_in_silence("ptxrun exec ./shared")?;
    shop.says(
        "ptxrun doctor linked",
        0,
        &["static12.so has the static runtime of CUDA 12", "1 kernel", "linked can run"],
    )
}

/// The names come from NVIDIA's libraries, and from the header where there is no library.
fn every_name_resolves(shop: &Workshop) -> Outcome {
    shop.passes_in_silence(
        r#"
        names() { nm -D --defined-only --without-symbol-versions "$@" | awk '$2 == "T" { print $3 }' | sort -u; }
        names $CUDA13/lib/libcudart.so.13 $CUDA12/lib/{libcudart.so.12,stubs/libcuda.so} > theirs
        gcc -E -D__CUDA_API_VERSION_INTERNAL $CUDA13/include/cuda.h | grep -oP '^ *CUresult +\Kcu\w+' >> theirs
        test $(wc -l < theirs) -gt 1500
        sort -u theirs | grep -v ^cudbg | comm -23 - <(names "$(ptxrun library)")
        echo passed"#,
    )
}

/// The linker takes the runtime's calls from ptxrun too, and records no version for them.
fn linked_against_the_library(shop: &Workshop) -> Outcome {
    for nvcc in
        ["nvcc", "$TOOLS/cuda12/bin/nvcc", "$TOOLS/cuda12/bin/nvcc -Xcompiler -fuse-ld=mold"]
    {
        let folder = r#""$(dirname "$(ptxrun library)")""#;
        shop.run(&format!(
            "{nvcc} -w -arch=compute_80 $SOURCES/two_forms.cu -lcuda -L{folder} -o app"
        ))?;
        shop.passes_in_silence("ptxrun exec ./app")?;
    }
    Ok(())
}

fn relocatable_code(shop: &Workshop) -> Outcome {
    // The second also links the PTX of NVIDIA's device runtime, and the third has PTX only inside
    // cubins.
    for flags in ["", "-arch=compute_80", "-gencode arch=compute_80,code=sm_80 -lineinfo"] {
        shop.run(&format!("nvcc -rdc=true {flags} $SOURCES/caller.cu $SOURCES/callee.cu -o app"))?;
        shop.passes_in_silence("ptxrun exec ./app")?;
        shop.says("ptxrun doctor app", 0, &["2 kernels", "app can run"])?;
    }
    Ok(())
}

fn loading(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        for target in 75 80 90 120; do nvcc -ptx -arch=compute_$target $SOURCES/kernels.cu -o $target.ptx; done
        fatbin() { $CUDA13/bin/fatbinary --64 --create "$@"; }
        ptx() { for target; do echo --image3=kind=ptx,sm=$target,file=$target.ptx; done; }
        fatbin 75-80-90.fatbin $(ptx 90 75 80)
        fatbin concat.fatbin --concat $(ptx 75 80 90)
        fatbin 90-120.fatbin $(ptx 120 90)
        $CUDA13/bin/ptxas -arch=sm_80 80.ptx -o plain.cubin
        $CUDA13/bin/ptxas -arch=sm_80 80.ptx -o lineinfo.cubin -lineinfo
        fatbin lineinfo.fatbin --compress-all --image3=kind=elf,sm=80,file=lineinfo.cubin
        nvcc -rdc=true -ptx $SOURCES/caller.cu
        nvcc -rdc=true -c $SOURCES/callee.cu
        ln -s $CUDA13/lib/libcudadevrt.a
        g++ -I$CUDA13/include $SOURCES/loading.cpp -L"$(dirname "$(ptxrun library)")" -lcuda -o app"#,
    )?;
    shop.passes("ptxrun exec --devices 2 ./app").map(drop)
}

fn no_cuda(shop: &Workshop) -> Outcome {
    shop.says("ptxrun exec -- grep Threads /proc/self/status", 0, &["Threads:\t1\n"])?;
    shop.says("ptxrun doctor grep", 0, &["is linked to no CUDA code"])
}

fn trace(shop: &Workshop) -> Outcome {
    shop.run("nvcc $SOURCES/part.cu $SOURCES/parts.cpp -o app")?;
    let calls = [
        "ptxrun: cudaMallocManaged(",
        "=[0x",
        "bytes=160, flags=1) = cudaSuccess, ",
        "ptxrun: __cudaLaunchKernel(",
        "ptxrun: cudaFree(",
    ];
    let log = shop.passes("ptxrun exec --trace ./app")?;
    let has_all = calls.iter().all(|call| log.contains(call))
        && log.lines().all(|line| line.ends_with(" ms"));
    if has_all { Ok(()) } else { Err(log.into()) }
}

fn two_ranks(shop: &Workshop) -> Outcome {
    shop.run("nvcc $(mpicc --showme:compile) $SOURCES/halo.cu -lmpi -o halo")?;
    shop.passes(
        r#"
        # The ranks talk through shared memory.
        export OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        export -f ptxrun
        mpirun -n 2 --oversubscribe bash -c 'ptxrun exec -- ./halo'"#,
    )
    .map(drop)
}
