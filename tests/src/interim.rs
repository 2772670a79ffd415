//! Small launches, which the JIT leaves to the emulator until compiling pays.

use libtest_mimic::{Failed, Trial};

use crate::tools::Build;
use crate::workshop::{self, Outcome, Test, Workshop};

const TESTS: &[Test] = &[
    ("short_kernel_is_not_compiled", short_kernel_is_not_compiled),
    ("busy_process_affords_compiling", busy_process_affords_compiling),
    ("long_block_starts_again", long_block_starts_again),
    ("no_effect_is_repeated", no_effect_is_repeated),
    ("approximations_keep_their_bits", approximations_keep_their_bits),
    ("tensor_cores_keep_their_bits", tensor_cores_keep_their_bits),
    ("fault_after_an_approximation", fault_after_an_approximation),
];

pub fn trials() -> Vec<Trial> {
    workshop::trials("interim", TESTS)
}

/// Runs a kernel on blocks of one thread. It has `%out`, the address of one word. Returns all that
/// is printed, and whether any code was compiled.
fn run(shop: &Workshop, flags: &str, body: &str) -> Result<(String, bool), Failed> {
    run_launch(shop, &format!("--block 1 --arg buf:u32:1 {flags}"), body)
}

fn run_launch(shop: &Workshop, flags: &str, body: &str) -> Result<(String, bool), Failed> {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 arguments);
        .global .b8 letter[2] = {{120, 0}};
        .entry counted(.param .u64 out) {{
            .reg .b64 %out, %address; .reg .b32 %word, %round; .reg .pred %more;
            .local .u32 own; ld.param.u64 %out, [out];
            {body}
        }}"
    );
    std::fs::write(shop.path("k.ptx"), text)?;
    watch(shop, &format!("k.ptx --print 0 --threads 1 {flags}"))
}

fn watch(shop: &Workshop, arguments: &str) -> Result<(String, bool), Failed> {
    let [printed, map] = shop.run(&format!(
        r#"PTXRUN_PERF_MAP=1 sh -c 'echo /tmp/perf-$$.map > name; rm -f $(cat name); exec "$@"' - \
            $PTXRUN {arguments}
        if [ -e $(cat name) ]; then cat $(cat name) >&2; rm $(cat name); fi"#
    ))?;
    Ok((printed.split_whitespace().collect(), map.contains("counted")))
}

fn expect(found: (String, bool), printed: &str, is_compiled: bool) -> Outcome {
    match found == (printed.into(), is_compiled) {
        true => Ok(()),
        false => Err(format!("expected {printed} and {is_compiled}, but found {found:?}").into()),
    }
}

const COUNT: &str = "red.global.add.u32 [%out], 1;";
/// A store through a generic address is no effect if it stays in the thread.
const LONG_LOOP: &str = "mov.u32 %round, 0; cvta.local.u64 %address, own;
    again: add.u32 %round, %round, 1; st.u32 [%address], %round;
    setp.lt.u32 %more, %round, 500000; @%more bra again;";

fn short_kernel_is_not_compiled(shop: &Workshop) -> Outcome {
    expect(run(shop, "--grid 1 --compile auto", COUNT)?, "1", false)?;
    ["--compile always", "--compile auto --backend cranelift", "--compile auto --specialise never"]
        .into_iter()
        .try_for_each(|flags| expect(run(shop, &format!("--grid 1 {flags}"), COUNT)?, "1", true))?;
    expect(run(shop, "--grid 100000 --compile auto", COUNT)?, "100000", true)
}

fn busy_process_affords_compiling(shop: &Workshop) -> Outcome {
    let source = "#include <ctime>
        __global__ void counted() {}
        int main(int count, char **) {
            while (clock() < CLOCKS_PER_SEC / 20) {}
            while (count--) counted<<<1, 1>>>();
            return cudaDeviceSynchronize();
        }";
    let program = Build::OPTIMISED.compile("busy", source)?;
    let run = |twice| watch(shop, &format!("exec --compile auto {} {twice}", program.display()));
    expect(run("")?, "", false)?;
    expect(run("twice")?, "", true)
}

fn long_block_starts_again(shop: &Workshop) -> Outcome {
    expect(run(shop, "--grid 1 --compile auto", &format!("{LONG_LOOP} {COUNT}"))?, "1", true)
}

fn no_effect_is_repeated(shop: &Workshop) -> Outcome {
    let increment = |space| {
        format!(
            "ld{space}.u32 %word, [%out]; add.u32 %word, %word, 1; st{space}.u32 [%out], %word;"
        )
    };
    let print = "cvta.global.u64 %address, letter; call (%word), vprintf, (%address, 0);";
    for (effect, once, thrice) in [
        (COUNT.into(), "1", "3"),
        (increment(".global"), "1", "3"),
        (increment(""), "1", "3"),
        (print.into(), "x0", "xxx0"),
    ] {
        let body = format!("{effect} {LONG_LOOP}");
        expect(run(shop, "--grid 1 --compile auto", &body)?, once, false)?;
        expect(run(shop, "--grid 3 --compile auto", &body)?, thrice, true)?;
    }
    Ok(())
}

fn approximations_keep_their_bits(shop: &Workshop) -> Outcome {
    let singles = "sin.approx cos.approx lg2.approx ex2.approx rcp.approx sqrt.approx rsqrt.approx";
    let mut forms = vec!["tanh.approx.f32 %result, %x".to_owned()];
    for flush in ["", ".ftz"] {
        forms.extend(singles.split(' ').map(|name| format!("{name}{flush}.f32 %result, %x")));
        forms.extend(["approx", "full"].map(|it| format!("div.{it}{flush}.f32 %result, %y, %x")));
    }
    for name in ["rcp.approx.ftz", "rsqrt.approx.ftz", "rsqrt.approx"] {
        forms.push(format!("{name}.f64 %wide, %double; mov.b64 {{%low, %result}}, %wide; xor.b32 %result, %result, %low"));
    }
    let bytes = 4 * forms.len();
    let stores = (0..)
        .step_by(4)
        .zip(&forms)
        .map(|(at, it)| format!("{it}; st.u32 [%out+{at}], %result;\n"));
    let stores: String = stores.collect();
    // The threads have each sign and exponent, so the first mask gives zeros and infinities too.
    for mask in [0, 0x3f_ffff, 0x7ff_ffff] {
        let body = format!(
            ".reg .b32 %x, %y, %low, %result; .reg .b64 %double, %wide;
            mov.u32 %word, %tid.x; mad.wide.u32 %out, %word, {bytes}, %out;
            mul.lo.u32 %y, %word, 0x9e3779b9; and.b32 %x, %y, {mask}; shl.b32 %word, %word, 22;
            xor.b32 %x, %x, %word; mov.b64 %double, {{%y, %x}}; st.u32 [%out], 0;
            {stores} setp.eq.u32 %more, %word, 1; @%more bra last; exit; last: trap;"
        );
        let launch = format!("--grid 1 --block 1024 --arg buf:u32:{}", 256 * bytes);
        expect_bits_of_compiled_code(shop, &launch, &body)?;
    }
    Ok(())
}

fn expect_bits_of_compiled_code(shop: &Workshop, launch: &str, body: &str) -> Outcome {
    let [emulated, compiled, interim] = ["--engine emulator", "--compile always", "--compile auto"]
        .map(|flags| run_launch(shop, &format!("{launch} {flags}"), body));
    let (compiled, _) = compiled?;
    expect(interim?, &compiled, false)?;
    match emulated?.0 == compiled {
        true => Err("these operands do not tell the engines apart".into()),
        false => Ok(()),
    }
}

fn tensor_cores_keep_their_bits(shop: &Workshop) -> Outcome {
    let products = [
        "m16n8k16.row.col.f32.f16.f16.f32 {%c0, %c1, %c2, %c3}",
        "m16n8k16.row.col.f32.bf16.bf16.f32 {%c0, %c1, %c2, %c3}",
        "m16n8k8.row.col.f32.tf32.tf32.f32 {%c0, %c1, %c2, %c3}",
        "m16n8k16.row.col.f16.f16.f16.f16 {%c0, %c1}",
    ];
    // The masks give ordinary numbers; tiny ones, whose products underflow; and any, with NaNs.
    let cases =
        products.iter().flat_map(|it| [0xbfff_bfffu32, 0xa0ff_a0ff, !0].map(|mask| (it, mask)));
    let mut body =
        ".reg .b32 %c<4>, %x<6>; mov.u32 %word, %tid.x; mad.wide.u32 %out, %word, 192, %out;"
            .to_owned();
    for (at, (product, mask)) in (0..).step_by(16).zip(cases) {
        for name in "x0 x1 x2 x3 x4 x5 c0 c1 c2 c3".split(' ') {
            body += &format!(
                "mad.lo.u32 %word, %word, 0x9e3779b9, 7; shf.l.wrap.b32 %word, %word, %word, 11;
                and.b32 %{name}, %word, {};",
                if name < "x" { mask >> 8 } else { mask }
            );
        }
        let sums = &product[product.find('{').unwrap_or(0)..];
        let step =
            format!("mma.sync.aligned.{product}, {{%x0, %x1, %x2, %x3}}, {{%x4, %x5}}, {sums};");
        body += &format!("{step} {step} st.v4.b32 [%out+{at}], {{%c0, %c1, %c2, %c3}};\n");
    }
    expect_bits_of_compiled_code(shop, "--grid 1 --block 32 --arg buf:u32:1536", &body)
}

fn fault_after_an_approximation(shop: &Workshop) -> Outcome {
    let body = "sin.approx.f32 %word, 3.0; st.global.u32 [%out+1], %word;\nst.u32 [%out], 1;";
    let failure = run(shop, "--grid 1 --compile auto", body).err().ok_or("there is no fault")?;
    let names_store = failure.message().is_some_and(|it| it.contains("in counted at k.ptx:9"));
    if names_store { Ok(()) } else { Err(failure) }
}
