//! What cannot run gets one message with the cause and the fix, from `exec` and from `doctor`.

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("refuses::programs_that_were_built_otherwise", programs_that_were_built_otherwise),
    ("refuses::no_ptx", no_ptx),
    ("refuses::calls_that_are_not_implemented", calls_that_are_not_implemented),
];

fn programs_that_were_built_otherwise(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        nvcc -c -Xcompiler -fPIC $SOURCES/part.cu $SOURCES/parts.cpp
        runtime=$CUDA13/lib/libcudart_static.a
        g++ parts.o part.o $runtime -static -o alone
        # NVIDIA's libraries are built like this one.
        g++ -shared part.o $runtime -s -o libcutensor.so.2
        g++ parts.o -L. -l:libcutensor.so.2 -Wl,-rpath,$PWD -o closed
        g++ parts.o part.o $runtime -o damaged
        objcopy -O binary -j .nv_fatbin damaged fatbin
        printf '\xff\xff\xff\xff\xff' | dd of=fatbin bs=1 seek=8 conv=notrunc
        objcopy --update-section .nv_fatbin=fatbin damaged"#,
    )?;
    for (program, parts) in [
        ("closed", ["libcutensor.so.2 is one of NVIDIA's closed libraries", "Replace the calls"]),
        ("damaged", ["damaged fatbin", "a size"]),
    ] {
        shop.says(&format!("ptxrun exec ./{program}"), 1, &parts)?;
        shop.says(&format!("ptxrun doctor {program}"), 1, &parts)?;
    }
    shop.says("ptxrun doctor alone", 1, &["Link it without `-static`"])?;
    shop.says("ptxrun doctor absent", 2, &["cannot read absent"])?;
    shop.says("ptxrun doctor fatbin", 2, &["neither an executable nor a shared library"])
}

fn no_ptx(shop: &Workshop) -> Outcome {
    shop.run(
        "nvcc -gencode arch=compute_80,code=sm_80 $SOURCES/part.cu $SOURCES/parts.cpp -o app",
    )?;
    let parts = ["holds no PTX", "-gencode arch=compute_80,code=compute_80"];
    shop.says("ptxrun exec ./app", 1, &parts)?;
    shop.says("ptxrun doctor app", 1, &parts)
}

fn calls_that_are_not_implemented(shop: &Workshop) -> Outcome {
    shop.run(
        r#"
        echo '#include <cuda_runtime_api.h>
            int main() {
                for (int i = 0; i < 2; i++)
                    if (cudaGraphicsUnregisterResource(0) != cudaErrorNotSupported) return 1;
                return cudaGetLastError() != cudaErrorNotSupported;
            }' > app.c
        gcc -I$CUDA13/include app.c $CUDA13/lib/libcudart_static.a -o static
        gcc -I$CUDA13/include app.c $CUDA13/lib/libcudart.so.13 -o shared"#,
    )?;
    for program in ["static", "shared"] {
        let script = format!("ptxrun exec ./{program}");
        shop.says(&script, 0, &["ptxrun: cudaGraphicsUnregisterResource is not implemented"])?;
    }
    shop.says("ptxrun doctor shared", 1, &["not implemented: cudaGraphicsUnregisterResource\n"])
}
