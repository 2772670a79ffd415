//! `ptxrun FILE.ptx`.

use crate::{Outcome, SAXPY, Sandbox, module};

fn saxpy() -> Sandbox {
    Sandbox::new().with("k.ptx", SAXPY)
}

/// Its kernel leaves its one buffer as it is.
fn identity() -> Sandbox {
    Sandbox::new().with("k.ptx", module(".entry keep(.param .u64 buffer) { ret; }"))
}

/// An `.npy` file as NumPy writes it.
fn npy(ty: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{ty}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

#[test]
fn comments_give_defaults_that_flags_override() {
    saxpy().run("k.ptx").prints("100 102.5 105 107.5 110 112.5 115 117.5 120 122.5\n");
    saxpy().run("k.ptx --grid 1 --block 2").prints("100 102.5 100 100 100 100 100 100 100 100\n");
    let arguments = "--arg u32:3 --arg f32:-1 --arg buf:f32:3:1,2 --arg buf:f32:3";
    saxpy().run(&format!("k.ptx {arguments} --print 3 --print 2")).prints("-1 -2 -1\n1 2 1\n");
}

#[test]
fn a_file_as_editors_and_tools_save_it_runs_the_same() {
    let expected = saxpy().run("k.ptx").stdout;
    for text in [
        SAXPY.replace('\n', "\r\n").into_bytes(),
        SAXPY.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{}", &SAXPY[SAXPY.find("// ptxrun:").unwrap()..]).into_bytes(),
        format!("{}\0", SAXPY.trim_end()).into_bytes(),
        [b"// caf\xe9\n", SAXPY.as_bytes()].concat(),
        SAXPY.trim_end().into(),
        format!("\u{feff}{SAXPY}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        Sandbox::new().with("k.ptx", text).run("k.ptx").prints(&expected);
    }
}

#[test]
fn a_file_of_another_kind_is_named() {
    for (file, kind) in [
        (npy("<f4", "False", "(0,)", &[]), "a NumPy array"),
        (b"BC\xc0\xde".into(), "LLVM bitcode"),
        (b"\x1f\x8b\x08".into(), "compressed with gzip"),
        (b"__global__ void k() {}".into(), "CUDA source"),
        (format!("{SAXPY}\0{SAXPY}").into(), "a binary file"),
        (b" \n".into(), "empty"),
    ] {
        Sandbox::new()
            .with("k.ptx", file)
            .run("k.ptx")
            .fails(2, &["k.ptx is not PTX: it is ", kind]);
    }
    Sandbox::new().run(".").fails(2, &["cannot read .", "directory"]);
}

#[test]
fn every_line_end_gives_the_same_line_numbers() {
    for end in ["\n", "\r\n", "\r"] {
        let text = module(".entry k() {\n trap;\n}").replace('\n', end);
        Sandbox::new().with("k.ptx", text).run("k.ptx").fails(1, &["k.ptx:3"]);
    }
}

#[test]
fn npy_files_of_every_version_and_byte_order_give_the_same_values() {
    for version in [2, 3] {
        let header =
            format!("{:115}\n", "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 1), }");
        let file = [
            &b"\x93NUMPY"[..],
            &[version, 0, 116, 0, 0, 0],
            header.as_bytes(),
            &[63, 128, 0, 0, 192, 0, 0, 0],
        ];
        identity().with("a.npy", file.concat()).run("k.ptx --arg a.npy --print 0").prints("1 -2\n");
    }
}

#[test]
fn values_of_every_type_print_in_their_shortest_form() {
    for (buffer, printed) in [
        ("u8:3:255,0x10", "255 16 255"),
        ("s8:2:-128,127", "-128 127"),
        ("u16:3:iota", "0 1 2"),
        ("s32:2", "0 0"),
        ("u64:1:18446744073709551615", "18446744073709551615"),
        ("s64:1:-9223372036854775808", "-9223372036854775808"),
        ("f16:4:0.1,65504,6e-8,-inf", "0.1 65500 6e-8 -inf"),
        ("f32:6:0.1,-0,1e30,1e-45,nan,16777217", "0.1 -0 1e30 1e-45 NaN 16777216"),
        ("f64:2:0.30000000000000004,3", "0.30000000000000004 3"),
        ("f32:0", ""),
    ] {
        identity()
            .run(&format!("k.ptx --arg buf:{buffer} --print 0"))
            .prints(&format!("{printed}\n"));
    }
}

#[test]
fn random_buffers_repeat_from_run_to_run_and_differ_from_each_other() {
    let words = "k.ptx --arg u32:0 --arg f32:0 --arg buf:f32:500:random --arg buf:f32:500:random --print 2 --print 3";
    let printed = saxpy().run(words).stdout;
    saxpy().run(words).prints(&printed);
    assert_ne!(printed.lines().next(), printed.lines().nth(1));
    let values: Vec<f32> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    assert!(values.iter().all(|value| (0.0..1.0).contains(value)));
    assert!((450.0..550.0).contains(&values.iter().sum::<f32>()));
}

#[test]
fn arrays_keep_their_type_and_shape_through_npy_files() {
    let sandbox =
        identity().with("big.npy", npy(">i2", "False", "(2, 2)", &[0, 1, 0, 2, 1, 0, 255, 255]));
    sandbox.run("k.ptx --arg big.npy --save 0=out.npy --print 0").prints("1 2 256 -1\n");
    let saved = sandbox.read("out.npy");
    let header = String::from_utf8_lossy(&saved).replace(' ', "");
    assert!(header.contains("'<i2'") && header.contains("'shape':(2,2"), "{header}");
    assert!(saved.ends_with(&[b'\n', 1, 0, 2, 0, 0, 1, 255, 255]));
    sandbox.run("k.ptx --arg out.npy --save 0=out.npy --print 0").prints("1 2 256 -1\n");
}

#[test]
fn an_array_that_cannot_be_used_gives_the_cause() {
    for (file, cause) in [
        (npy("<i2", "True", "(2, 2)", &[0; 8]), "Fortran order"),
        (npy("<c8", "False", "(1,)", &[0; 8]), "<c8"),
        (npy("<f4", "False", "(1000000000000,)", &[0; 8]), "ends early"),
        (b"1, 2, 3, 4, 5, 6\n".to_vec(), "magic"),
    ] {
        identity().with("a.npy", file).run("k.ptx --arg a.npy").fails(2, &["a.npy", cause]);
    }
}

#[test]
fn a_failed_run_leaves_an_earlier_result_alone() {
    let sandbox = saxpy().with("out.npy", "earlier");
    let faulting = "k.ptx --arg u32:1 --arg f32:1 --arg u64:0 --arg buf:f32:1";
    sandbox.run(&format!("{faulting} --save 3=out.npy")).fails(1, &["illegal address"]);
    assert_eq!(sandbox.read("out.npy"), b"earlier");
    sandbox
        .run(&format!("{faulting} --save 3=absent/out.npy"))
        .fails(2, &["cannot write absent/out.npy"]);
    assert_eq!(std::fs::read_dir(&sandbox.0).unwrap().count(), 2);
}

#[test]
fn wrong_arguments_show_the_parameters() {
    let buffers = "--arg buf:f32:1 --arg buf:f32:1";
    for (words, cause) in [
        ("--arg u32:1", "1 given, 4 wanted"),
        (&format!("--arg f32:1 --arg f32:1 {buffers}"), "argument 0 is a float of 32 bits"),
        (&format!("--arg u32:1 --arg f64:1 {buffers}"), "argument 1 is a float of 64 bits"),
        (&format!("{buffers} {buffers}"), "argument 0 is a buffer"),
        ("--arg u32:-1", "'-1' is not a value of type u32"),
        ("--arg f32:1e39", "'1e39' is not a value of type f32"),
        ("--arg int:1", "'int' is not one of the types"),
        ("--arg buf:u8:1:1,2", "more values than elements"),
        ("--arg buf:f64:18446744073709551615", "there is memory for only"),
        ("--arg 7", "expected TYPE:VALUE"),
        ("--print 1", "parameter 1 is not given a buffer"),
        ("--save 4=a.npy", "parameter 4 is not given a buffer"),
    ] {
        saxpy()
            .run(&format!("k.ptx {words}"))
            .fails(2, &[cause, "parameters of saxpy:", "0: u32  n", "3: u64  y"]);
    }
}

#[test]
fn a_structure_takes_a_list_of_values() {
    let kernel = ".entry second(.param .u64 out, .param .align 4 .b8 pair[8]) {
        .reg .u64 %out; .reg .u32 %x;
        ld.param.u64 %out, [out]; ld.param.u32 %x, [pair+4]; st.global.u32 [%out], %x; ret; }";
    Sandbox::new()
        .with("k.ptx", module(kernel))
        .run("k.ptx --arg buf:u32:1 --arg u32:5,6 --print 0")
        .prints("6\n");
}

#[test]
fn bad_usage_exits_2_with_the_cause() {
    for (words, cause) in [
        ("absent.ptx", "cannot read absent.ptx"),
        ("k.ptx --grid 0", "grid (0,1,1)"),
        ("k.ptx --grid 1,2,3,4", "one to three sizes"),
        ("k.ptx --block 64,32", "2048 threads"),
        ("k.ptx --shared 200000", "shared memory"),
        ("k.ptx --cooperative --grid 1000000", "a cooperative launch can have"),
        ("k.ptx --threads 0", "--threads"),
        ("k.ptx --threads 100000", "at most 4096 threads"),
        ("k.ptx --engine fast", "jit, emulator"),
        ("exec -- ./absent", "cannot run ./absent"),
        ("", "Usage"),
    ] {
        saxpy().run(words).fails(2, &[cause]);
    }
    for (comment, cause) in [("--gird 1", "--gird"), ("--save 0=a.npy", "only the command line")] {
        let sandbox = Sandbox::new().with("k.ptx", format!("// ptxrun: {comment}\n{SAXPY}"));
        sandbox.run("k.ptx").fails(2, &["comment of k.ptx", cause]);
    }
}

#[test]
fn a_flag_overrides_its_variable() {
    let sandbox = saxpy();
    let run = |words| Outcome::of(sandbox.ptxrun(words).env("PTXRUN_BACKEND", "fastest"));
    run("k.ptx").fails(2, &["fastest"]);
    run("k.ptx --backend cranelift --block 1 --grid 1 --print 2").prints("0 1 2 3 4 5 6 7 8 9\n");
}

#[test]
fn kernels_are_found_by_plain_or_mangled_name() {
    let names = ["_ZN2ns4stepIiEEvPT_", "_ZN2ns4stepIfEEvPT_", "_Z4donev"];
    let sandbox = Sandbox::new()
        .with("k.ptx", module(&names.map(|name| format!(".entry {name}() {{ trap; }}")).concat()));
    for (wanted, plain) in
        [("done", "done"), ("step<int>", "ns::step<int>"), (names[1], "ns::step<float>")]
    {
        sandbox.run(&format!("k.ptx --kernel {wanted}")).fails(1, &[&format!("kernel {plain},")]);
    }
    sandbox
        .run("k.ptx --kernel step")
        .fails(2, &["several kernels named step", names[0], names[1]]);
    sandbox.run("k.ptx --kernel absent").fails(2, &["no kernel named absent", names[2]]);
    sandbox.run("k.ptx").fails(2, &["several kernels", names[2]]);
}

#[test]
fn a_syntax_error_gets_a_caret() {
    let sandbox = Sandbox::new().with("k.ptx", module(".entry k() {\n  mov.u32 %missing, 1;\n}"));
    sandbox.run("k.ptx").fails(2, &["k.ptx:3:11", "3 |   mov.u32 %missing, 1;\n  |           ^"]);
    for text in ["", "\u{e9}", &module(".entry k() {"), &module(".entry k() {\n")] {
        Sandbox::new().with("k.ptx", text).run("k.ptx").fails(2, &["error: ", "k.ptx"]);
    }
}

#[test]
fn the_lowest_faulting_block_is_the_one_reported() {
    let kernel = ".entry k() { .reg .u32 %b; .reg .pred %p;
        mov.u32 %b, %ctaid.x; setp.ge.u32 %p, %b, 5000; @%p trap; ret; }";
    let sandbox = Sandbox::new().with("k.ptx", module(kernel));
    sandbox
        .run("k.ptx --grid 100000 --threads 8")
        .fails(1, &["block (5000,0,0)", "trap", "k.ptx:3"]);
}
