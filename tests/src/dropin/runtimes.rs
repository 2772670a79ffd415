//! Static runtimes, however they are linked and stripped.

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("runtime::linkers", linkers),
    ("runtime::stripping", stripping),
    ("runtime::releases", releases),
    ("runtime::unknown_release", unknown_release),
    ("runtime::shared_by_path", shared_by_path),
    ("runtime::private_tables", private_tables),
    ("runtime::plug_in", plug_in),
];

/// Makes `part.o` and `parts.o`. `$runtime` is the archive of CUDA 13.
const OBJECTS: &str = "nvcc -c -Xcompiler -fPIC $SOURCES/part.cu $SOURCES/parts.cpp
    runtime=$CUDA13/lib/libcudart_static.a";

/// Leaves ptxrun no archive to learn from, so that the table alone decides.
const ALONE: &str = "env -i HOME=$PWD $PTXRUN";

fn linkers(shop: &Workshop) -> Outcome {
    shop.run(&format!(
        r#"{OBJECTS}
        for linker in bfd gold lld mold; do
            link() {{ g++ -B/usr/lib/llvm-19/bin -fuse-ld=$linker -s -Wl,--gc-sections "$@"; }}
            folding=$([ $linker = bfd ] || echo -Wl,--icf=all)
            link parts.o part.o $runtime $folding -o $linker
            link parts.o part.o $runtime -no-pie -o $linker-fixed
            link -shared part.o $runtime $folding -o $linker.so
            link parts.o ./$linker.so -o $linker-linked
        done
        g++ parts.o part.o $runtime -pg -o profiled
        g++ parts.o ./bfd.so -pg -o profiled-linked
        echo 'void *__dso_handle = &__dso_handle, __cxa_finalize(void *);
            __attribute__((destructor)) static void finalize() {{ __cxa_finalize(__dso_handle); }}' > handle.c
        gcc -shared -fPIC -fvisibility=hidden -nostartfiles handle.c part.o $runtime -lstdc++ -o bare.so"#
    ))?;
    let programs = ["bfd", "gold", "lld", "mold"]
        .map(|it| ["", "-fixed", "-linked"].map(|form| [it, form].concat()));
    for program in programs.as_flattened() {
        shop.passes_in_silence(&format!("{ALONE} exec ./{program}"))?;
    }
    for program in
        ["./mold", "./profiled", "./profiled-linked", "/lib64/ld-linux-x86-64.so.2 ./gold"]
    {
        shop.passes_in_silence(&format!(
            "{ALONE} exec -- {program} ./gold.so ./lld.so ./mold.so ./bare.so"
        ))?;
    }
    Ok(())
}

/// Each runtime has its own last error, and a plug-in's managed variables go when it does.
fn plug_in(shop: &Workshop) -> Outcome {
    shop.passes_in_silence(
        "nvcc -DPLUG_IN -shared -Xcompiler -fPIC $SOURCES/plug_in.cu -o plug_in.so
        nvcc $SOURCES/plug_in.cu -o app
        ptxrun exec ./app",
    )
}

fn stripping(shop: &Workshop) -> Outcome {
    shop.run(&format!(
        r#"{OBJECTS}
        g++ parts.o part.o $runtime -o whole
        strip --keep-symbol={{__cudaRegisterFatBinary,__cudaLaunchKernel}} whole -o partly
        g++ parts.o part.o $runtime -s -Wl,--no-eh-frame-hdr -o unindexed
        # These fields of the header give the place and the number of the sections.
        strip whole -o sectionless
        dd if=/dev/zero of=sectionless bs=1 seek=40 count=8 conv=notrunc
        dd if=/dev/zero of=sectionless bs=1 seek=60 count=4 conv=notrunc

        # Each half has a runtime that only it can see.
        $TOOLS/cuda12/bin/nvcc -c $SOURCES/part.cu -o 12.o -Dpart=part12
        nvcc -c $SOURCES/part.cu -o 13.o -Dpart=part13
        ld -r --force-group-allocation 12.o $CUDA12/lib/libcudart_static.a -o half12.o
        ld -r --force-group-allocation 13.o $runtime -o half13.o
        for major in 12 13; do objcopy --keep-global-symbol=part$major half$major.o; done
        echo 'int part12(int), part13(int); int part(int it) {{ return part12(it) + part13(it + 1); }}' > both.c
        gcc parts.o both.c half12.o half13.o -lstdc++ -s -o twice"#
    ))?;
    for program in ["partly", "unindexed", "sectionless", "twice"] {
        shop.passes_in_silence(&format!("{ALONE} exec ./{program}"))?;
        shop.says(
            &format!("ptxrun doctor {program}"),
            0,
            &["static runtime of CUDA 13, which ptxrun replaces"],
        )?;
    }
    Ok(())
}

/// `tests/install-clients` fetches some releases. Any further ones in that folder are tested too.
fn releases(shop: &Workshop) -> Outcome {
    shop.passes_in_silence(&format!(
        r#"
        nvcc -c $SOURCES/parts.cpp
        nvcc -c -Xcompiler -fPIC $SOURCES/part.cu -o 13.o
        $TOOLS/cuda12/bin/nvcc -c -Xcompiler -fPIC -arch=sm_80 $SOURCES/part.cu -o 12.o
        for folder in $TOOLS/runtimes/*; do
            version=${{folder##*/}}
            g++ -shared -s ${{version%%.*}}.o $folder/targets/x86_64-linux/lib/libcudart_static.a -o $version.so
        done
        g++ -s parts.o 13.o $CUDA13/lib/libcudart_static.a -o app
        {ALONE} exec ./app ./*.so"#
    ))
}

/// Changing the last byte of the runtime's code makes a release that differs least from one in the
/// table.
fn unknown_release(shop: &Workshop) -> Outcome {
    shop.run(&format!(
        r#"{OBJECTS}
        ar x $runtime
        objcopy --dump-section .text=code cudart_static.o
        python3 -c 'if True:
            code, object = (open(name, "rb").read() for name in ["code", "cudart_static.o"])
            open("cudart_static.o", "wb").write(object.replace(code, code[:-1] + bytes([code[-1] ^ 1])))'
        # A later release may also have a function that ptxrun has never heard of.
        objcopy --redefine-sym cudaGraphicsUnregisterResource=cudaOfTomorrow cudart_static.o
        packages=environment/lib/python3.11/site-packages
        mkdir -p 'the toolkit'/{{bin,lib64}} commands $packages/{{wheel,nvidia/cu13/lib}} damaged
        ar rc 'the toolkit/lib64/libcudart_static.a' cudart_static.o
        cp 'the toolkit/lib64/libcudart_static.a' $packages/nvidia/cu13/lib
        head -c 900000 'the toolkit/lib64/libcudart_static.a' > damaged/libcudart_static.a
        touch 'the toolkit/bin/nvcc'; ln -s '../the toolkit/bin/nvcc' commands

        g++ parts.o part.o cudart_static.o -o named
        strip named -o stripped
        sed s/InstantiateWithParams/InstantiateWithout___/g stripped > old; chmod +x old
        strip --keep-symbol={{__cudaRegisterFatBinary,__cudaLaunchKernel}} named -o partly
        g++ -shared -s part.o cudart_static.o -o $packages/wheel/part.so
        g++ parts.o part.o $runtime -o known
        echo 'int cudaOfTomorrow(); int main() {{ return cudaOfTomorrow() != 801; }}' > new.c
        gcc -s new.c cudart_static.o -o new"#
    ))?;
    let with = |variable: &str| format!("env -i HOME=$PWD PATH=/usr/bin {variable} $PTXRUN");
    let misleading = with("LIBRARY_PATH=damaged:$CUDA13/lib");
    for program in ["stripped", "partly"] {
        let cause =
            format!("{program} has a stripped CUDA runtime of a release that ptxrun does not know");
        for verb in ["exec", "doctor"] {
            shop.says(
                &format!("{misleading} {verb} ./{program}"),
                1,
                &[&cause, "`pip install nvidia-cuda-runtime=="],
            )?;
        }
    }
    shop.says("ptxrun exec ./old", 1, &["old has the runtime of CUDA 11 or older"])?;
    shop.passes_in_silence(&format!("{ALONE} exec ./named"))?;
    shop.passes_in_silence(&format!(
        "{ALONE} exec ./known environment/lib/*/site-packages/wheel/part.so"
    ))?;
    for variable in [
        "PATH=/usr/bin:$PWD/commands",
        "CUDA_HOME='the toolkit'",
        "LIBRARY_PATH='damaged:the toolkit/lib64'",
        "VIRTUAL_ENV=environment",
        "PYTHONPATH=environment/lib/python3.11/site-packages",
    ] {
        shop.passes_in_silence(&format!("{} exec ./stripped", with(variable)))?;
        shop.says(&format!("{} doctor stripped", with(variable)), 0, &["stripped can run"])?;
    }
    shop.says(
        &format!("{} exec ./new", with("CUDA_HOME='the toolkit'")),
        0,
        &["cudaOfTomorrow is not implemented"],
    )
}

/// Wheels open NVIDIA's shared runtime so.
fn shared_by_path(shop: &Workshop) -> Outcome {
    shop.passes_in_silence(
        r#"ptxrun exec -- python3 -c 'if True:
            import ctypes, sys
            for path, major in zip(sys.argv[1:], [12, 13]):
                runtime, pointer, version = ctypes.CDLL(path), ctypes.c_void_p(), ctypes.c_int()
                assert runtime.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(64)) == 0
                assert ctypes.CDLL("libcudart.so.13").cudaFree(pointer) == 0
                assert runtime.cudaRuntimeGetVersion(ctypes.byref(version)) == 0 and version.value // 1000 == major
            print("passed")' $CUDA12/lib/libcudart.so.12 $CUDA13/lib/libcudart.so.13"#,
    )
}

/// A file whose runtime is replaced may hold more of NVIDIA's code. A compiler does without the
/// tables.
fn private_tables(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        echo '#include <cuda.h>
            #include <stdio.h>
            int cudaFree(void *);
            const CUuuid id = {1};
            const char inside[] = INSIDE;
            int main() {
                const void *table;
                return cudaFree(0) || cuGetExportTable(&table, &id) != 801 || puts("passed") < 0;
            }' > app.c
        driver=$(dirname "$(ptxrun library)")
        link() { gcc -I$CUDA13/include app.c $CUDA13/lib/libcudart_static.a -L"$driver" -lcuda -s "$@"; }
        link -DINSIDE='"NVRTC_ERROR_COMPILATION"' -o compiling
        link -DINSIDE='""' -o closed"#,
    )?;
    shop.passes_in_silence("ptxrun exec ./compiling")?;
    shop.says("ptxrun exec ./closed", 0, &["closed asks for the private tables"])
}
