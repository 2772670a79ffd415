//! Which device a program finds, and which of its PTX runs there.

use ptxrun_runtime::Architecture;

use super::{Outcome, Test, Workshop};

pub const TESTS: &[Test] = &[
    ("device::has_a_real_gpus_limits", limits),
    ("device::counts_registers", counts_registers),
    ("device::limits_static_shared_memory", limits_static_shared),
    ("device::follows_the_programs_ptx", follows_the_program),
    ("device::refuses_ptx_that_does_not_fit", refuses),
    ("device::counts_libraries", counts_libraries),
    ("device::follows_a_files_target", follows_a_file),
];

/// `code 80 90a` gives flags for PTX alone, and `cubin 80` for machine code alone.
const FLAGS: &str = "code() { for it; do echo -gencode=arch=compute_$it,code=compute_$it; done; }
    cubin() { for it; do echo -gencode=arch=compute_$it,code=sm_$it; done; }";

fn build(shop: &Workshop, flags: &str, name: &str) -> Outcome {
    shop.run(&format!("{FLAGS}\nnvcc $SOURCES/target.cu {flags} -o {name}")).map(drop)
}

/// `target.cu` must print this, and ptxrun nothing.
fn prints(shop: &Workshop, arguments: &str, expected: &str) -> Outcome {
    let found = shop.run(&format!("ptxrun exec {arguments}"))?;
    if found == [&format!("{expected}\n"), ""] {
        Ok(())
    } else {
        Err(format!("{arguments}: {found:?}").into())
    }
}

fn limits(shop: &Workshop) -> Outcome {
    shop.run("nvcc -arch=compute_75 $SOURCES/limits.cu -o app")?;
    Architecture::ALL
        .iter()
        .try_for_each(|it| shop.passes_in_silence(&format!("ptxrun exec --device {it} ./app")))
}

fn counts_registers(shop: &Workshop) -> Outcome {
    shop.run(
        r#"nvcc -arch=sm_80 -Xptxas -v $SOURCES/registers.cu -o app 2> log
        used() { grep -A3 "entry function '$1'" log | grep -oP 'Used \K[0-9]+'; }
        for kernel in bounded capped hungry; do used $kernel; done > cubin
        ptxrun exec --engine emulator --device sm_86 ./app | diff - cubin
        # The cubin does not fit this device, which leaves the limits that the PTX states.
        { used bounded; echo 72; echo 32; } > stated
        ptxrun exec --engine emulator --device sm_90 ./app | diff - stated
        nvcc -arch=sm_100 -lineinfo -cubin $SOURCES/registers.cu"#,
    )?;
    let launch = "ptxrun registers.cubin --kernel hungry --block 1024 --arg u64:0 --arg u32:0";
    shop.says(launch, 2, &["registers for each thread", "not 1024"])
}

fn limits_static_shared(shop: &Workshop) -> Outcome {
    for (target, bytes) in
        [("80", 49152), ("80", 49156), ("120f", 49156), ("90a", 232_448), ("120a", 101_380)]
    {
        let text = format!(
            ".version 8.8\n.target sm_{target}\n.address_size 64\n\
             .entry k() {{ .shared .align 4 .b8 all[{bytes}]; st.volatile.shared.u32 [all], 1; }}"
        );
        std::fs::write(shop.path("k.ptx"), text)?;
        match shop.run(&format!("$CUDA13/bin/ptxas -arch=sm_{target} k.ptx")) {
            Ok(_) => shop.says("ptxrun k.ptx", 0, &[])?,
            Err(_) => {
                shop.says("ptxrun k.ptx", 2, &["kernel k cannot run", "static shared memory"])?
            }
        }
    }
    Ok(())
}

fn follows_the_program(shop: &Workshop) -> Outcome {
    for (flags, device, expected) in [
        ("-arch=sm_75", "sm_80", "8.0 750"),
        ("$(code 86 90)", "sm_86", "8.6 860"),
        ("$(code 90a 120)", "sm_90", "9.0 900"),
        ("$(code 100f)", "sm_100", "10.0 1000"),
        ("$(cubin 80) $(code 120)", "sm_120", "12.0 1200"),
        // PTX for sm_121 stands in for the machine code of its twin, and for no other.
        ("$(cubin 120) $(code 121)", "sm_120", "12.0 1210"),
        ("$(cubin 100) $(code 121)", "sm_121", "12.1 1210"),
        ("$(cubin 86) $(code 89)", "sm_89", "8.9 890"),
        // Only its cubin has PTX.
        ("$(cubin 89) -lineinfo", "sm_89", "8.9 890"),
        // NVIDIA's device runtime, which is linked in, has PTX for sm_121.
        ("-arch=compute_80 -rdc=true", "sm_80", "8.0 800"),
    ] {
        build(shop, flags, "app")?;
        prints(shop, "./app", expected)?;
        shop.says("ptxrun doctor app", 0, &[&format!("`--device auto` takes {device}\n")])?;
    }
    Ok(())
}

fn refuses(shop: &Workshop) -> Outcome {
    build(shop, "$(code 90a)", "hopper")?;
    let parts = ["is for sm_90a, which the device", "`--device sm_90`"];
    for device in ["sm_80", "sm_120"] {
        let script = format!("ptxrun exec --device {device} ./hopper");
        shop.says(
            &script,
            0,
            &[&parts[..], &["kernel report_target of ./hopper", " -209\n"]].concat(),
        )?;
        shop.says(&format!("ptxrun doctor --device {device} hopper"), 1, &parts)?;
    }
    // Without the fields of the ELF header that locate its sections, as `sstrip` leaves a file.
    shop.run(r"cp hopper bare; printf '\0\0\0\0' | dd of=bare bs=1 seek=60 conv=notrunc")?;
    shop.run(r"head -c 8 /dev/zero | dd of=bare bs=1 seek=40 conv=notrunc")?;
    shop.says("ptxrun doctor --device sm_80 bare", 1, &parts)?;
    // A GPU runs the newest cubin that fits it, so that one's PTX comes before all other PTX.
    build(shop, "$(code 75 90) $(cubin 80) -lineinfo", "mixed")?;
    prints(shop, "--device sm_75 ./mixed", "7.5 750")?;
    prints(shop, "--device sm_86 ./mixed", "8.6 800")?;
    prints(shop, "--device sm_100 ./mixed", "10.0 900")
}

fn counts_libraries(shop: &Workshop) -> Outcome {
    let library = "-shared -Xcompiler -fPIC -DLIBRARY";
    build(shop, "$(code 80)", "app")?;
    build(shop, &format!("{library} $(code 120)"), "new.so")?;
    prints(shop, "./app early:./new.so", "12.0 800 1200")?;
    shop.says(
        "ptxrun exec ./app ./new.so",
        0,
        &["8.0 800 -209\n", "of ./new.so", "`--device sm_120`"],
    )?;

    // This one asks for the device before the program's own constructors have registered anything.
    build(shop, &format!("{library} $(code 80) -DLOOKS_AT_ONCE"), "libcurious.so")?;
    build(shop, "$(code 90) -Xlinker --no-as-needed,-rpath,$PWD -L. -lcurious", "linked")?;
    prints(shop, "./linked", "9.0 900")?;
    shop.says("ptxrun doctor linked", 0, &["takes sm_90\n"])
}

fn follows_a_file(shop: &Workshop) -> Outcome {
    shop.run(
        r"for target in 75 86 90a 100f 103a; do
            printf '.version 8.8\n.target sm_%s\n.address_size 64\n.entry k() { ret; }' $target > $target.ptx
        done",
    )?;
    // Only sm_90 and sm_100 have room for the first, and sm_80 for the second too.
    shop.run(
        "ptxrun 90a.ptx --shared 230000; ptxrun 100f.ptx --shared 230000; ptxrun 75.ptx --shared 160000",
    )?;
    shop.says("ptxrun 86.ptx --shared 160000", 2, &["room for 101376 more"])?;
    shop.says("ptxrun 86.ptx --device sm_80", 2, &["86.ptx is for sm_86", "`--device sm_86`"])?;
    shop.says("ptxrun 100f.ptx --device sm_120", 2, &["is for sm_100f", "`--device sm_100`"])?;
    shop.says("ptxrun 103a.ptx", 2, &["is for sm_103a", "No device"])?;
    // To read code, the device need not run it.
    shop.says("ptxrun extract 103a.ptx --device sm_80", 0, &["k\n"])
}
